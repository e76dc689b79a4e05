"""Disposable copies of the listing. They are for showing: a decision always goes to the run."""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import NamedTuple

from gatepost.core.client.base import BaseClient
from gatepost.core.client.inbox import InboxFilter, Part, head, is_long
from gatepost.core.model import ids
from gatepost.core.model.errors import GatepostError, NotFound
from gatepost.core.model.log import log
from gatepost.core.model.request import Request
from gatepost.core.model.urgency import urgency

QUICK = 0.25
"""Seconds that a reader will wait for a fresher listing."""
OLDEST = 60.0
LAG = 2.0
"""Seconds by which Temporal's listing is taken to trail a run."""
SLOWEST = 5.0
"""The most seconds between refreshes. Parts of a long inbox always wait so long, since each reviewer has their own."""
DEPTHS = (125, 600, 2000, 5000)
"""How many requests of a long inbox are read, one after the other, until enough of them match."""
KEPT = 20_000
"""Requests in all parts. Past it, those that were read longest ago are dropped."""
SLOW_RUNS = 2000
_UNINDEXED = (
    "the inbox is long, and slow because too few of its runs are indexed: "
    "set GATEPOST_INDEX_INBOX=true for the workers (see docs/long-inbox.md)"
)

Place = tuple[float, float, str]
Notes = dict[str, tuple[float, Request]]


class Found(NamedTuple):
    """`end` is how far a long inbox was read, or None if no request follows."""

    requests: list[Request]
    end: Place | None


class Viewer(NamedTuple):
    """Which requests a caller gets. They are cached, so `keeps` may depend only on `key` and the request."""

    key: Hashable
    keeps: Callable[[Request], bool]


EVERYONE = Viewer(None, lambda _: True)


def place(request: Request) -> Place:
    """What finds a request's position in the inbox, even once it has left: its deadline, its opening and its id."""
    deadline, opened, _ = urgency(request)
    return deadline, opened, request.id


class _Copy:
    """Of one listing. One refresh runs at a time, and only while somebody reads."""

    def __init__(self, load: Callable[[], Awaitable[Part]], noted: Notes, pause: float = 0.0) -> None:
        self._list, self._noted, self._pause = load, noted, pause
        self.listed = Part([], False)
        self.views: dict[Hashable, Part] = {}
        self.refresh: asyncio.Task[None] | None = None
        self._failure: GatepostError | None = None
        self._began, self._ended, self._took = -OLDEST, -OLDEST, 0.0

    async def read(self, viewer: Viewer) -> Part:
        """If the last refresh failed it raises, so that an outage is never an empty inbox."""
        age = monotonic() - self._ended
        if self.refresh is None and (self._failure or age >= min(max(4 * self._took, self._pause), SLOWEST)):
            self.refresh = asyncio.create_task(self._load())
        if self.refresh is not None:
            if age >= OLDEST:
                await asyncio.shield(self.refresh)
            elif self._took < QUICK or self._failure:
                await asyncio.wait([self.refresh], timeout=QUICK)
        if self._failure:
            raise self._failure.with_traceback(None)
        if EVERYONE.key not in self.views:
            self.views[EVERYONE.key] = self._merge()
        if viewer.key not in self.views:  # a reviewer who steps through the queue asks several times a second
            requests, more = self.views[EVERYONE.key]
            self.views[viewer.key] = Part(list(filter(viewer.keeps, requests)), more)
        return self.views[viewer.key]

    def _merge(self) -> Part:
        listed, more = self.listed
        # A settled request never opens again, so its note can outlast any lag.
        noted = [each for time, each in self._noted.values() if time > self._began - LAG or not each.status.open]
        latest = sorted(({each.id: each for each in [*listed, *noted]}).values(), key=urgency)
        if more:  # what lies past the end would seem to follow it directly
            latest = latest[: bisect_right(latest, urgency(listed[-1]), key=urgency)] if listed else []
        return Part([each for each in latest if each.status.open], more)

    async def _load(self) -> None:
        began = monotonic()
        try:
            self.listed, self._failure, self._began = await self._list(), None, began
        except GatepostError as error:
            self._failure = error
        finally:
            self.refresh = None
        self._ended = monotonic()
        self._took = 0.0 if self._failure else self._ended - began
        self.views.clear()


class OpenRequests:
    """The inbox of everyone: one copy of it all or, where it is long, of the parts that people are looking at."""

    def __init__(self, client: BaseClient) -> None:
        self._client = client
        self._noted: Notes = {}
        self._whole = _Copy(self._list_whole, self._noted)
        self._parts: dict[tuple[InboxFilter, int], _Copy] = {}
        self._warned = False

    async def read(self) -> list[Request]:
        """In the inbox's order. Of a long inbox, only the most urgent."""
        return (await self.find(InboxFilter(), lambda _: True)).requests

    async def find(
        self, wanted: InboxFilter, enough: Callable[[list[Request]], bool], viewer: Viewer = EVERYONE
    ) -> Found:
        """The viewer's requests: those wanted, and perhaps others. The list is shared, so it must not be changed.

        Of a long inbox, `enough` of the first, as far as `DEPTHS` go.
        """
        if not (found := await self._whole.read(viewer)).more:
            return Found(found.requests, None)
        for depth in DEPTHS:
            found = await (copy := self._part(wanted, depth)).read(viewer)
            if not found.more or enough(found.requests):
                break
        return Found(found.requests, place(copy.listed.requests[-1]) if found.more else None)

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
        for copy in [self._whole, *self._parts.values()]:
            copy.views.clear()

    def just_settled(self) -> set[str]:
        """The runs in which this server saw a request settled so lately that the listing may not have it."""
        recent = monotonic() - 2 * LAG
        return {each.run_id for time, each in self._noted.values() if time > recent and not each.status.open}

    async def close(self) -> None:
        running = [copy.refresh for copy in [self._whole, *self._parts.values()] if copy.refresh]
        for refresh in running:
            refresh.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    def _part(self, wanted: InboxFilter, depth: int) -> _Copy:
        copy = self._parts.pop((wanted, depth), None)
        sizes = {key: max(len(each.listed.requests), DEPTHS[0]) for key, each in self._parts.items()}
        kept = sum(sizes.values())
        for key, size in sizes.items():
            if kept > KEPT and self._parts[key].refresh is None:
                del self._parts[key]
                kept -= size
        copy = copy or _Copy(partial(head, self._client, wanted, depth), self._noted, SLOWEST)
        return self._parts.setdefault((wanted, depth), copy)

    async def _list_whole(self) -> Part:
        if await is_long(self._client):
            return Part([], True)
        self._parts = {key: copy for key, copy in self._parts.items() if copy.refresh}
        requests = [each async for each in self._client.inbox()]
        if not self._warned and len({each.run_id for each in requests}) > SLOW_RUNS:
            self._warned = True
            log().warning(_UNINDEXED, requests=len(requests))
        return Part(requests, False)

    async def _opening_order(self, run_id: str) -> list[str]:
        with suppress(NotFound):
            trail = await self._client.audit(run_id)
            return list(dict.fromkeys(event.request.id for event in trail if event.request is not None))
        return []
