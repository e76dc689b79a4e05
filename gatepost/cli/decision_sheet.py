"""The report of decisions as CSV. Later releases may add columns at the end."""

import csv
from collections.abc import AsyncIterator
from typing import TextIO

from gatepost.audit.sheet import cell
from gatepost.core.model.decisions import DecisionRecord

_REQUEST = "id run_id graph status action params question answer started_by decided_by comment"
COLUMNS = [*_REQUEST.split(), "opened_at", "decided_at", "grant", "outcome", "result", "error", "not_before"]


async def write_sheet(out: TextIO, rows: AsyncIterator[DecisionRecord]) -> None:
    out.write("\ufeff")  # makes spreadsheets read UTF-8
    sheet = csv.writer(out)
    sheet.writerow(COLUMNS)
    async for row in rows:
        fields = row.model_dump(mode="json")
        fields = (fields["outcome"] or {}) | fields
        fields |= {"decided_by": ", ".join(row.decided_by), "outcome": outcome_word(row)}
        sheet.writerow(cell(fields.get(column)) for column in COLUMNS)


def outcome_word(row: DecisionRecord) -> str | None:
    """`done`, `failed` or `unknown`."""
    if row.outcome is None:
        return None
    return "unknown" if row.outcome.unknown else row.outcome.status.value
