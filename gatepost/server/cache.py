"""A disposable copy of the listing. It is for showing: a decision always goes to the run."""

import asyncio
from bisect import bisect_left, bisect_right
from contextlib import suppress
from time import monotonic

from gatepost.core.client.base import BaseClient
from gatepost.core.client.reviews import urgency
from gatepost.core.model import ids
from gatepost.core.model.errors import GatepostError, NotFound
from gatepost.core.model.request import Request

QUICK = 0.25
"""Seconds that a reader will wait for a fresher listing."""
OLDEST = 60.0
LAG = 2.0
"""Seconds by which Temporal's listing is taken to trail a run."""

Place = tuple[float, float, str]


def place(request: Request) -> Place:
    """What finds a request's position in the inbox, even once it has left: its deadline, its opening and its id."""
    deadline, opened, _ = urgency(request)
    return deadline, opened, request.id


class OpenRequests:
    """The inbox of everyone. One refresh runs at a time, and only while somebody reads."""

    def __init__(self, client: BaseClient) -> None:
        self._client = client
        self._listed: list[Request] = []
        self._merged: list[Request] | None = None
        self._noted: dict[str, tuple[float, Request]] = {}
        self._refresh: asyncio.Task[None] | None = None
        self._failure: GatepostError | None = None
        self._ended, self._took = -OLDEST, 0.0

    async def read(self) -> list[Request]:
        """In the inbox's order. If the last refresh failed it raises, so that an outage is never an empty inbox."""
        age = monotonic() - self._ended
        if self._refresh is None and age >= min(4 * self._took, 5.0):
            self._refresh = asyncio.create_task(self._load())
        if self._refresh is not None:
            if age >= OLDEST:
                await asyncio.shield(self._refresh)
            elif self._took < QUICK or self._failure:
                await asyncio.wait([self._refresh], timeout=QUICK)
        if self._failure:
            raise self._failure.with_traceback(None)
        if self._merged is None:
            latest = {each.id: each for each in self._listed} | {id: each for id, (_, each) in self._noted.items()}
            self._merged = sorted((each for each in latest.values() if each.status.open), key=urgency)
        return self._merged

    async def split(self, listed: list[Request], at: Place) -> tuple[list[Request], list[Request]]:
        """The listed requests that come before the place, and those that come after it."""
        deadline, opened, id = at
        key = deadline, opened, ids.run_of(id)
        start, end = bisect_left(listed, key, key=urgency), bisect_right(listed, key, key=urgency)
        tied = listed[start:end]
        order = [each.id for each in tied]
        if tied and id not in order:
            order = await self._opening_order(tied[0].run_id)
        earlier = set(order[: order.index(id)] if id in order else ())
        before = [each for each in tied if each.id in earlier]
        after = [each for each in tied if each.id not in earlier and each.id != id]
        return listed[:start] + before, after + listed[end:]

    def note(self, request: Request) -> None:
        """Show a request as its run has just reported it, until the listing has caught up."""
        now = monotonic()
        _, known = self._noted.pop(request.id, (now, request))
        self._noted[request.id] = (now, request if known.status.open else known)
        while (oldest := next(iter(self._noted))) and now - self._noted[oldest][0] > 2 * OLDEST:
            del self._noted[oldest]
        self._merged = None

    def just_settled(self) -> set[str]:
        """The runs in which this server saw a request settled so lately that the listing may not have it."""
        recent = monotonic() - 2 * LAG
        return {each.run_id for time, each in self._noted.values() if time > recent and not each.status.open}

    async def close(self) -> None:
        if self._refresh is not None:
            self._refresh.cancel()
            await asyncio.wait([self._refresh])

    async def _opening_order(self, run_id: str) -> list[str]:
        with suppress(NotFound):
            trail = await self._client.audit(run_id)
            return list(dict.fromkeys(event.request.id for event in trail if event.request is not None))
        return []

    async def _load(self) -> None:
        began = monotonic()
        try:
            self._listed, self._failure = [each async for each in self._client.inbox()], None
        except GatepostError as error:
            self._failure = error
        finally:
            self._refresh = None
        self._ended = monotonic()
        self._took = 0.0 if self._failure else self._ended - began
        # A settled request never opens again, so its note can outlast any lag.
        self._noted = {
            id: (time, each) for id, (time, each) in self._noted.items() if time > began - LAG or not each.status.open
        }
        self._merged = None
