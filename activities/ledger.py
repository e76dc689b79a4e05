"""The refunds that were paid, in SQLite."""

import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple


class Entry(NamedTuple):
    run_id: str
    order: str
    amount: Decimal


class Ledger:
    """It has no unique key, so a refund that ran twice would be there twice. Threads and processes may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._execute("CREATE TABLE IF NOT EXISTS refunds (run_id TEXT, order_id TEXT, amount TEXT)")

    def append(self, run_id: str, order: str, amount: Decimal) -> None:
        self._execute("INSERT INTO refunds VALUES (?, ?, ?)", run_id, order, str(amount))

    def append_within(self, most: Decimal, run_id: str, order: str, amount: Decimal) -> bool:
        """Append, unless the order's refunds would pass `most`. One statement, so that two at once cannot both fit."""
        cents = "SELECT total(round(amount * 100)) FROM refunds WHERE upper(trim(order_id)) = ?2"
        statement = f"INSERT INTO refunds SELECT ?1, ?2, ?3 WHERE ({cents}) <= round(?4 * 100) RETURNING 1"
        return bool(self._execute(statement, run_id, order, str(amount), str(most - amount)))

    def entries(self) -> list[Entry]:
        rows = self._execute("SELECT run_id, order_id, amount FROM refunds ORDER BY rowid")
        return [Entry(run_id, order, Decimal(amount)) for run_id, order, amount in rows]

    def _execute(self, statement: str, *values: str) -> list[Any]:
        with closing(sqlite3.connect(self.path, timeout=30)) as connection, connection:
            return connection.execute(statement, values).fetchall()
