"""Reads a long inbox a range at a time, by the search attributes that `GATEPOST_INDEX_INBOX` has runs write.

Only engine 2 writes them, and at every change, so they agree with the memo. A run that has none is always listed.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from time import monotonic

from gatepost.core.client.backend import InboxFilter, Listed, Waiting
from gatepost.core.model.errors import Invalid
from gatepost.temporal.listing import Listing
from gatepost.temporal.ranges import SAMPLE, Ranges
from gatepost.temporal.visibility import narrowing
from gatepost.temporal.workflows.attributes import (
    AUDIENCE,
    LAST_RANK,
    SETTLED,
    SPREAD,
    URGENCY,
    age,
    number_of,
    sortable,
    token,
)

LONG = 1000
"""So many runs come in one listing."""
RECHECK_SECONDS = 30.0
MOST_ENTRIES = 200
"""For a person in more groups, the query would be too long. Everyone's requests are then read."""
REMEMBERED = 1000
CLOCKS = timedelta(seconds=10)
"""How far this machine's clock may be ahead of Temporal's."""
# SQLite takes an index for any `=` over one for a range, and would then read every open workflow. So there is none
# here, and naming the division keeps Temporal from adding one of its own.
_OPEN = (
    "ExecutionStatus NOT IN ('Completed', 'Failed', 'Canceled', 'Terminated', 'ContinuedAsNew', 'TimedOut') "
    "AND (TemporalNamespaceDivision IS NULL OR TemporalNamespaceDivision != '')"
)


class Index:
    def __init__(self, listing: Listing, task_queue: str) -> None:
        self._listing, self._task_queue = listing, task_queue
        self._long, self._checked = False, -RECHECK_SECONDS
        self._first_ends: dict[tuple[str, str, int], int] = {}

    async def is_long(self) -> bool:
        """An old answer costs only time: both ways of listing find every run."""
        if monotonic() - self._checked >= RECHECK_SECONDS:
            self._long, self._checked = await self._pays(), monotonic()
        return self._long

    async def waiting(self, wanted: InboxFilter) -> AsyncGenerator[tuple[list[Waiting], int | None]]:
        seen: set[str] = set()

        async def runs(query: str) -> list[Waiting]:
            return [each async for each in self._listing.waiting(query, seen)]

        terms, start = _terms(wanted), wanted.start
        # First, so that a run which enters the index meanwhile is not lost.
        found = await runs(self._unindexed)
        if start:
            found += await runs(f"{self._range(URGENCY.name, 0, start)} AND {terms} AND {AUDIENCE.name} = '{SPREAD}'")
        async with aclosing(self._queries(URGENCY.name, terms, start, LAST_RANK)) as queries:
            async for query, end in queries:
                yield [*found, *await runs(query)], end
                found = []

    async def open_executions(self, since: datetime | None, margin: timedelta) -> AsyncGenerator[Listed]:
        began, seen = datetime.now(UTC) - CLOCKS, set[str | None]()

        async def executions(*queries: str) -> list[Listed]:
            found = {each.execution_id: each for query in queries async for each in self._listing.settling(query)}
            unseen = [each for id, each in found.items() if id not in seen]
            seen.update(found)
            return unseen

        # A run that goes on meanwhile leaves its range, and passes through these in this order.
        moved = (
            f"{self._listing.settling_query} AND {SETTLED.name} IS NULL",
            f"{self._range(SETTLED.name, 0, age(began))} AND {_OPEN}",
            self._listing.closed_query(began),
        )
        held = [each for each in await executions(*moved) if not each.closed]
        last = age(since) + margin // timedelta(milliseconds=1) + 1 if since else LAST_RANK
        async with aclosing(self._queries(SETTLED.name, _OPEN, 0, max(last, 1))) as queries:
            async for query, end in queries:
                held = sorted([*held, *await executions(query, *moved)], key=_age, reverse=True)
                while held and (end is None or _age(held[-1]) < end):
                    yield held.pop()

    @property
    def _unindexed(self) -> str:
        return f"{self._listing.waiting_query} AND {URGENCY.name} IS NULL"

    async def _pays(self) -> bool:
        """Each reader of the index lists for itself all the runs that are not in it, so those must be few."""
        try:
            indexed = await self._listing.count(f"{self._range(URGENCY.name, 0, LAST_RANK)} AND {_OPEN}")
        except Invalid:  # the namespace lacks the attribute
            return False
        return indexed > LONG and indexed > 4 * await self._listing.count(self._unindexed)

    async def _queries(self, name: str, terms: str, start: int, end: int) -> AsyncGenerator[tuple[str, int | None]]:
        """Queries for one range of an attribute after another, each with its end. That of the last is None."""

        def query(low: int, high: int) -> str:
            return f"{self._range(name, low, high)} AND {terms}"

        async def sample(low: int, high: int) -> list[int]:
            return list(map(number_of, await self._listing.sample(query(low, high), name, SAMPLE)))

        ranges, key = Ranges(lambda low, high: self._listing.count(query(low, high)), sample), (name, terms, start)
        async with aclosing(ranges.between(start, end, self._first_ends.get(key))) as found:
            async for low, high in found:
                if low == start:
                    self._remember(key, high)
                yield query(low, high), high if high < end else None

    def _remember(self, key: tuple[str, str, int], end: int) -> None:
        """A page that is read again most likely ends where it did."""
        if len(self._first_ends) >= REMEMBERED:
            self._first_ends.clear()
        self._first_ends[key] = end

    def _range(self, name: str, start: int, end: int) -> str:
        return f"{name} >= '{sortable(self._task_queue, start)}' AND {name} < '{sortable(self._task_queue, end)}'"


def _terms(wanted: InboxFilter) -> str:
    terms = [_OPEN]
    if wanted.entries is not None and len(wanted.entries) <= MOST_ENTRIES:
        tokens = ", ".join(f"'{each}'" for each in sorted(map(token, wanted.entries)))
        terms.append(f"{AUDIENCE.name} IN ({tokens})")
    if wanted.graph:
        terms.append(narrowing("WorkflowType", wanted.graph))
    return " AND ".join(terms)


def _age(listed: Listed) -> int:
    return -1 if listed.latest is None else age(listed.latest)
