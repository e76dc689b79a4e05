"""Reads a long inbox a range at a time, by the search attributes that `GATEPOST_INDEX_INBOX` has runs write.

Only engine 2 writes them, and at every change, so they agree with the memo. A run that has none is always listed.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import NamedTuple, Self

from temporalio.api.workflow.v1 import WorkflowExecutionInfo

from gatepost.core.client.backend import InboxFilter, Listed, Waiting
from gatepost.core.model.errors import Invalid
from gatepost.temporal.listing import MAY_HAVE_SETTLED, Listing, Rows
from gatepost.temporal.ranges import SAMPLE, Ranges
from gatepost.temporal.visibility import STILL_OPEN, in_any_division, narrowing
from gatepost.temporal.workflows.attributes import (
    AUDIENCE,
    INBOX,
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
FIRST_ROWS, MOST_ROWS = 130, 520
"""The fewest runs in the first range, and in a later one once they have doubled. It has up to three times that."""
RECHECK_SECONDS = 30.0
MOST_ENTRIES = 200
"""For a person in more groups, the query would be too long. Everyone's requests are then read."""
REMEMBERED = 1000
CLOCKS = timedelta(seconds=10)
"""How far this machine's clock may be ahead of Temporal's."""
_WAITING = f"{INBOX.name} = 'open'"
_OUTSIDE = f"{SETTLED.name} IS NULL"
"""A run that is not indexed, or is at work. There are few of either while the index is in use."""


class _Query(NamedTuple):
    """For the open runs in a range of an attribute. The store goes by the range's index, unless there is a `lead`."""

    attribute: str
    task_queue: str
    terms: tuple[str, ...] = ()
    graph: str | None = None
    lead: str | None = None

    def between(self, start: int, end: int) -> str:
        low, high = sortable(self.task_queue, start), sortable(self.task_queue, end)
        within = f"({self.attribute} >= '{low}' AND {self.attribute} < '{high}')"
        terms = [self.lead, in_any_division(within)] if self.lead else [within]
        # As a prefix, so that its index is not used.
        terms += [narrowing("WorkflowType", self.graph, "STARTS_WITH")] if self.graph else []
        return " AND ".join([*terms, STILL_OPEN, *self.terms])

    def for_few(self) -> Self:
        """Where few of a range's runs match, it is quicker to go through those of the graph."""
        return self._replace(graph=None, lead=narrowing("WorkflowType", self.graph)) if self.graph else self

    def newest_first(self) -> Self:
        """To list the newest of a range, a store sorts all of it. An equality's index has them in that order."""
        everyone = self == _Query(URGENCY.name, self.task_queue)
        return self._replace(lead=_WAITING) if everyone else self


class Index:
    def __init__(self, listing: Listing, task_queue: str) -> None:
        self._listing, self._task_queue = listing, task_queue
        self._long, self._checked = False, -RECHECK_SECONDS
        self._ends: dict[tuple[_Query, int, int], int] = {}
        self._by_urgency, self._by_age = _Query(URGENCY.name, task_queue), _Query(SETTLED.name, task_queue)

    async def is_long(self) -> bool:
        """An old answer costs only time: both ways of listing find every run."""
        if monotonic() - self._checked >= RECHECK_SECONDS:
            self._long, self._checked = await self._pays(), monotonic()
        return self._long

    async def waiting(self, wanted: InboxFilter) -> AsyncGenerator[tuple[list[Waiting], int | None]]:
        seen: set[str] = set()

        async def runs(rows: Rows) -> list[Waiting]:
            return [each async for each in self._listing.waiting(rows, seen)]

        query, start = self._by_urgency._replace(terms=_audience(wanted), graph=wanted.graph), wanted.start
        # First, so that a run which enters the index meanwhile is not lost.
        found = await runs(self._waiting_outside())
        if start:
            spread = f"{query.between(0, start)} AND {AUDIENCE.name} = '{SPREAD}'"
            found += await runs(self._listing.rows(spread))
        async with aclosing(self._ranges(query, start, LAST_RANK)) as ranges:
            async for rows, end in ranges:
                yield [*found, *await runs(rows)], end
                found = []

    async def open_executions(self, since: datetime | None, margin: timedelta) -> AsyncGenerator[Listed]:
        listing, began, seen = self._listing, datetime.now(UTC) - CLOCKS, set[str | None]()

        async def executions(*listings: Rows) -> list[Listed]:
            found = {each.execution_id: each for rows in listings async for each in listing.settling(rows)}
            unseen = [each for id, each in found.items() if id not in seen]
            seen.update(found)
            return unseen

        def moved() -> list[Rows]:
            """A run that goes on meanwhile leaves its range, and passes through these in this order."""
            return [
                listing.open_rows(_OUTSIDE, MAY_HAVE_SETTLED),
                listing.rows(self._by_age.between(0, age(began))),
                listing.rows(listing.closed_query(began)),
            ]

        held = [each for each in await executions(*moved()) if not each.closed]
        last = age(since) + margin // timedelta(milliseconds=1) + 1 if since else LAST_RANK
        async with aclosing(self._ranges(self._by_age, 0, max(last, 1))) as ranges:
            async for rows, end in ranges:
                held = sorted([*held, *await executions(rows, *moved())], key=_age, reverse=True)
                while held and (end is None or _age(held[-1]) < end):
                    yield held.pop()

    async def count_waiting(self, graph: str) -> int:
        ours = narrowing("TaskQueue", self._task_queue)
        terms = [narrowing("WorkflowType", graph), STILL_OPEN, in_any_division(ours), f"{INBOX.name} IS NOT NULL"]
        return await self._listing.count(" AND ".join(terms))

    def _waiting_outside(self) -> AsyncGenerator[WorkflowExecutionInfo]:
        return self._listing.open_rows(_OUTSIDE, _WAITING)

    async def _pays(self) -> bool:
        """Each reader of the index lists for itself all the runs that are outside it, so those must be few."""
        try:
            indexed = await self._listing.count(self._by_urgency.between(0, LAST_RANK))
        except Invalid:  # the namespace lacks the attribute
            return False
        if indexed <= LONG:
            return False
        outside = 0
        async with aclosing(self._waiting_outside()) as rows:
            async for _ in rows:
                if 4 * (outside := outside + 1) >= indexed:
                    return False
        return True

    async def _ranges(self, wanted: _Query, start: int, end: int) -> AsyncGenerator[tuple[Rows, int | None]]:
        """The rows in one range after another, each with its end. That of the last is None.

        A count of an audience costs the more, the more runs it has. So while many match, everyone's runs are counted,
        and each range is made as much larger as the query left out of the one before.
        """
        listed, counted = wanted, _Query(wanted.attribute, wanted.task_queue)
        ranges, rows, total = self._counting(counted), FIRST_ROWS, 0
        while start < end:
            key = counted, start, rows.bit_length()
            cut = await ranges.cut(start, end, rows, self._ends.get(key))
            if cut.end < end:
                self._remember(key, cut.end)
            found = [each async for each in self._listing.rows(listed.between(start, cut.end))]
            yield _each(found), cut.end if cut.end < end else None
            total += len(found)
            enough = min(max(FIRST_ROWS - total, total), MOST_ROWS)
            start, rows = cut.end, max(enough * cut.rows // max(len(found), 1), enough)
            if rows > 2 * MOST_ROWS:
                listed = counted = wanted.for_few()
                ranges, rows = self._counting(counted), enough

    def _counting(self, query: _Query) -> Ranges:
        async def sample(start: int) -> list[int]:
            newest = query.newest_first().between(start, LAST_RANK)
            return list(map(number_of, await self._listing.sample(newest, query.attribute, SAMPLE)))

        return Ranges(lambda start, end: self._listing.count(query.between(start, end)), sample)

    def _remember(self, key: tuple[_Query, int, int], end: int) -> None:
        """A range that is read again most likely ends where it did."""
        if len(self._ends) >= REMEMBERED:
            self._ends.clear()
        self._ends[key] = end


def _audience(wanted: InboxFilter) -> tuple[str, ...]:
    if wanted.entries is None or len(wanted.entries) > MOST_ENTRIES:
        return ()
    tokens = ", ".join(f"'{each}'" for each in sorted(map(token, wanted.entries)))
    return (f"{AUDIENCE.name} IN ({tokens})",)


async def _each(rows: list[WorkflowExecutionInfo]) -> Rows:
    for row in rows:
        yield row


def _age(listed: Listed) -> int:
    return -1 if listed.latest is None else age(listed.latest)
