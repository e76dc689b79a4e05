"""Merges the decisions of many executions into one stream, newest first.

An execution settles nothing after it has closed, and closed ones are listed newest first. So a row can be given
once no execution is left that closed after it, and only the rows of executions that overlap are held.
"""

import asyncio
from bisect import insort
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from gatepost.core.client.backend import Backend, Listed
from gatepost.core.client.report_filter import ReportFilter
from gatepost.core.client.report_rows import rows_of
from gatepost.core.model.decisions import DecisionRecord, Gap
from gatepost.core.model.errors import NotFound, Unavailable
from gatepost.core.protocol.version import Unreadable

READERS = 8
HELD_BYTES = 8_000_000
"""Of rows that wait for their turn. Past it the oldest are dropped, and read again in a further pass."""
SKEW = timedelta(seconds=1)
"""How far an event's time may lie outside its execution's, which other clocks gave."""
NEVER = datetime.max.replace(tzinfo=UTC)


class Place(NamedTuple):
    """Orders the rows. With the time alone, it lies before every row of that time."""

    time: datetime
    run_id: str = ""
    seq: int = 0


Step = tuple[Place, DecisionRecord | None]
"""A row, or with None how far the scan has come without one. A scan from that place gives all that follows."""


class _Held:
    """The rows that have been read and not yet given. Those at `floor` and before it did not fit."""

    def __init__(self) -> None:
        self._rows: list[tuple[Place, bytes]] = []
        self._size = 0
        self.floor: Place | None = None

    def add(self, place: Place, row: DecisionRecord) -> None:
        if self.floor is None or place > self.floor:
            data = row.model_dump_json(exclude_defaults=True).encode()  # a fraction of the model's size
            insort(self._rows, (place, data))
            self._size += len(data)
        while self._size > HELD_BYTES and len(self._rows) > 1:
            self.floor, data = self._rows.pop(0)
            self._size -= len(data)

    def take_from(self, start: Place | None) -> Iterable[tuple[Place, DecisionRecord]]:
        while self._rows and (start is None or self._rows[-1][0] >= start):
            place, data = self._rows.pop()
            self._size -= len(data)
            yield place, DecisionRecord.model_validate_json(data)


class Scan:
    """One reading of the report, of the rows `before` a place.

    The runs of `fresh` are read whatever the listing says of them, since it lags. `on_gap` hears of each gap once.
    """

    def __init__(
        self,
        backend: Backend,
        wanted: ReportFilter,
        on_gap: Callable[[Gap], None],
        before: Place | None = None,
        fresh: Iterable[str] = (),
    ) -> None:
        self._backend, self._wanted, self._on_gap = backend, wanted, on_gap
        self._before = min(before or Place(NEVER), Place(wanted.until or NEVER))
        self._fresh = [Listed(run_id, None) for run_id in fresh]
        self._gaps: set[tuple[str, str]] = set()

    async def steps(self) -> AsyncGenerator[Step]:
        while True:
            held = _Held()
            async with aclosing(self._pass(held)) as steps:
                async for place, row in steps:
                    # An execution that closes meanwhile is listed twice, and so are its rows.
                    if place < self._before:
                        self._before = place
                        yield place, row
            if held.floor is None:
                return

    async def _pass(self, held: _Held) -> AsyncGenerator[Step]:
        batch: list[Listed] = []
        async with aclosing(self._executions()) as executions:
            async for listed in executions:
                if len(batch) == READERS:
                    await self._read_all(batch, held)
                    batch, reached = [], Place(_bound(listed))
                    for step in held.take_from(reached):
                        yield step
                    if held.floor and reached <= held.floor:
                        return
                    yield reached, None
                batch.append(listed)
        await self._read_all(batch, held)
        for step in held.take_from(None):
            yield step

    async def _executions(self) -> AsyncGenerator[Listed]:
        """Those that may have a row, from the one that may have the newest.

        The open ones are listed first, so that one which closes in between is not lost.
        """
        since, until = self._wanted.since, None if self._before.time == NEVER else self._before.time
        async with aclosing(self._open_executions()) as running:
            upcoming, last = await anext(running, None), NEVER
            for fresh in self._fresh:
                yield fresh
            async for closed in self._backend.closed_executions(since, until, SKEW):
                if _bound(closed) > last:
                    raise Unavailable("Temporal does not list closed workflows by their close time, as a report needs.")
                last = _bound(closed)
                while upcoming and _bound(upcoming) >= last:
                    yield upcoming
                    upcoming = await anext(running, None)
                if self._in_range(closed):
                    yield closed
            while upcoming:
                yield upcoming
                upcoming = await anext(running, None)

    async def _open_executions(self) -> AsyncGenerator[Listed]:
        if index := await self._backend.long_inbox():
            async with aclosing(index.open_executions(self._wanted.since, SKEW)) as executions:
                async for each in executions:
                    if self._in_range(each):
                        yield each
            return
        running = [each async for each in self._backend.open_executions() if self._in_range(each)]
        for each in sorted(running, key=_bound, reverse=True):
            yield each

    def _in_range(self, listed: Listed) -> bool:
        since = self._wanted.since
        too_late = listed.earliest is not None and listed.earliest - SKEW > self._before.time
        return not too_late and (since is None or since < _bound(listed))

    async def _read_all(self, batch: list[Listed], held: _Held) -> None:
        # Every read ends before an error is raised, so that none is left running.
        for found in await asyncio.gather(*map(self._read, batch), return_exceptions=True):
            if isinstance(found, BaseException):
                raise found
            for place, row in found:
                if place < self._before:
                    held.add(place, row)

    async def _read(self, listed: Listed) -> list[tuple[Place, DecisionRecord]]:
        run_id, rows, since = listed.run_id, {}, self._wanted.since
        try:
            view = (await self._backend.read(run_id, listed.execution_id, skip_context=True)).view
            rows = await rows_of(self._backend, view, self._wanted)
            reaches_back = since is None or since < view.status_changes[0].time
            if view.previous and reaches_back and not await self._backend.is_kept(run_id, view.previous):
                text = f"The earlier history of run {run_id} is past the namespace's retention, or was deleted."
                self._gap(Gap(run_id=run_id, code="missing", text=text))
        except NotFound:
            if listed.surely_a_run:
                text = f"Run {run_id} is listed, but its history is past the namespace's retention, or was deleted."
                self._gap(Gap(run_id=run_id, code="missing", text=text))
        except Unreadable as error:
            self._gap(Gap(run_id=run_id, code="unreadable", text=f"Run {run_id} cannot be read. {error}"))
        # A row whose time is further off than the skew must not be taken for one that was given already.
        limit = _bound(listed) - timedelta.resolution if listed.closed else NEVER
        return [(Place(min(row.decided_at, limit), run_id, seq), row) for seq, row in rows.items()]

    def _gap(self, gap: Gap) -> None:
        if (key := (gap.run_id or "", gap.code)) not in self._gaps:
            self._gaps.add(key)
            self._on_gap(gap)


def _bound(listed: Listed) -> datetime:
    """All its rows are before this."""
    return NEVER if listed.latest is None else listed.latest + SKEW
