"""Polls the windows of running attempts, once for all who read one run, and turns them into chunks."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

from gatepost.core.client.run_view import RunView
from gatepost.core.model.chunk import Chunk
from gatepost.core.model.errors import GatepostError
from gatepost.core.model.run import RunStatus
from gatepost.core.protocol.stream import Pace, Window

UNREAD_CHUNKS = 20_000
UNREAD_LENGTH = 1_000_000
FULL_PACE_RUNS = 20
"""More runs than this share as many polls. Readers must not use up the rate limit that heartbeats count against."""
REMEMBERED = 1_000
"""How many attempts a reader keeps its place in. A run has far fewer at once."""

Windows = Mapping[Hashable, Window]
"""By a key that differs between activities, oldest first."""

K = TypeVar("K")
V = TypeVar("V")


class Streams(ABC):
    """What a backend's runs are streaming."""

    pace = Pace()

    def __init__(self) -> None:
        self._pollers: dict[tuple[asyncio.AbstractEventLoop, str], _Poller] = {}

    @abstractmethod
    async def windows(self, run_id: str) -> Windows:
        """Those that the run's attempts have published now."""

    @property
    def poll_interval(self) -> float:
        return self.pace.interval * max(1, len(self._pollers) / FULL_PACE_RUNS)

    def join(self, run_id: str, subscription: Subscription) -> None:
        key = asyncio.get_running_loop(), run_id
        if key not in self._pollers:
            self._pollers[key] = _Poller(self, run_id)
        self._pollers[key].add(subscription)

    def leave(self, run_id: str, subscription: Subscription, loop: asyncio.AbstractEventLoop) -> None:
        if poller := self._pollers.get((loop, run_id)):
            poller.subscriptions.discard(subscription)
            if not poller.subscriptions:
                self._pollers.pop((loop, run_id)).task.cancel()


class _Poller:
    def __init__(self, streams: Streams, run_id: str) -> None:
        self._streams, self._run_id = streams, run_id
        self.subscriptions: set[Subscription] = set()
        self._last_news = monotonic()
        self.task = asyncio.create_task(self._keep_polling())

    def add(self, subscription: Subscription) -> None:
        self.subscriptions.add(subscription)
        self._last_news = monotonic()

    async def _keep_polling(self) -> None:
        pace = self._streams.pace
        while True:
            began = monotonic()
            await self._poll()
            await asyncio.sleep(began + self._streams.poll_interval - monotonic())
            while monotonic() - self._last_news > pace.quiet_after and monotonic() - began < pace.quiet_interval:
                await asyncio.sleep(pace.interval)

    async def _poll(self) -> None:
        try:
            windows = await self._streams.windows(self._run_id)
        except GatepostError:  # if it lasts, whoever follows the history raises it
            await asyncio.sleep(self._streams.pace.quiet_interval)
            return
        for subscription in self.subscriptions:
            if subscription.offer(windows):
                self._last_news = monotonic()


@dataclass
class _Cursor:
    attempt: int
    index: int = 0


class Subscription:
    """One reader's chunks. Show it each view of the run, since it polls only while the run is running, and close it.

    If its reader falls too far behind, it drops the oldest.
    """

    def __init__(self, streams: Streams, run_id: str) -> None:
        self._streams, self._run_id, self._loop = streams, run_id, asyncio.get_running_loop()
        self._cursors: dict[Hashable, _Cursor] = {}
        self._attempts: dict[str, int] = {}
        self._unread: deque[Chunk] = deque()
        self._unread_length = 0
        self._ready = asyncio.Event()
        self._closed = False

    def follow(self, view: RunView) -> None:
        if view.status is RunStatus.RUNNING and not self._closed:
            self._streams.join(self._run_id, self)
        else:
            self._streams.leave(self._run_id, self, self._loop)

    def close(self) -> None:
        self._streams.leave(self._run_id, self, self._loop)
        self._closed = True
        self._ready.set()

    async def wait(self) -> bool:
        """Until there is something to `take`. False once it is closed and nothing is left."""
        await self._ready.wait()
        return bool(self._unread) or not self._closed

    def take(self) -> list[Chunk]:
        chunks, self._unread, self._unread_length = list(self._unread), deque(), 0
        if not self._closed:
            self._ready.clear()
        return chunks

    def offer(self, windows: Windows) -> bool:
        """Keep what is new in the windows, and say whether anything was."""
        chunks = [chunk for activity, window in windows.items() for chunk in self._new_in(activity, window)]
        self._unread += chunks
        self._unread_length += sum(len(chunk.text) for chunk in chunks)
        while len(self._unread) > UNREAD_CHUNKS or self._unread_length > UNREAD_LENGTH:
            self._unread_length -= len(self._unread.popleft().text)
        if chunks:
            self._ready.set()
        return bool(chunks)

    def _new_in(self, activity: Hashable, window: Window) -> list[Chunk]:
        # A step that is started anew, as after a rollover, is another activity, whose attempts count from 1 again.
        latest = self._attempts.get(window.source, 0)
        cursor = self._cursors.get((activity, window.attempt)) or _Cursor(max(window.attempt, latest + 1))
        if cursor.attempt < latest:
            return []
        _remember(self._cursors, (activity, window.attempt), cursor)
        _remember(self._attempts, window.source, cursor.attempt)
        start = max(cursor.index, window.first)
        cursor.index = max(start, window.first + len(window.texts))
        return [
            Chunk(
                node=window.node,
                action=window.action,
                source=window.source,
                attempt=cursor.attempt,
                index=at,
                text=text,
            )
            for at, text in enumerate(window.texts[start - window.first :], start)
        ]


def _remember(known: dict[K, V], key: K, value: V) -> None:
    known.pop(key, None)
    known[key] = value
    if len(known) > REMEMBERED:
        del known[next(iter(known))]
