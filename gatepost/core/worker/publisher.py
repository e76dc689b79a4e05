"""Publishes what one attempt streams. It does nothing until the first chunk, and never waits for a reader."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from time import monotonic

from gatepost.core.graph.sink import Sink, writing_to
from gatepost.core.model.log import log
from gatepost.core.protocol.stream import Pace, Window
from gatepost.core.worker.chunk_buffer import ChunkBuffer

REPEAT_SECONDS = 1.5
"""An unchanged window is published again this often, since on Temporal a plain heartbeat erases it."""
FLUSH_SECONDS = 2.0
WITHDRAW_SECONDS = 1.0

Publish = Callable[[Window | None], Awaitable[bool]]
"""Replaces the attempt's window, or with None removes it. It says whether that worked."""


class Publisher(Sink):
    """`empty` gives the attempt's window with no chunks. `queued` is how long its task waited for this attempt.

    Publishers that share a `turn` publish one at a time.
    """

    def __init__(
        self,
        publish: Publish,
        empty: Callable[[], Window],
        pace: Pace,
        timeout: timedelta | None,
        *,
        queued: float = 0,
        turn: asyncio.Lock | None = None,
    ) -> None:
        self._publish, self._empty, self._pace = publish, empty, pace
        self._loop = asyncio.get_running_loop()
        self._deadline = monotonic() + (timeout or timedelta.max).total_seconds()
        self._buffer = ChunkBuffer()
        self._last_news, self._exposed_until = monotonic() - queued, 0.0
        self._written, self._exposed = asyncio.Event(), asyncio.Event()
        self._turn, self._sending = turn or asyncio.Lock(), asyncio.Lock()
        self._task: asyncio.Task[None] | None = None
        self._waking = self._flushed = self._closed = False

    def write(self, text: str) -> None:
        if self._closed:
            return
        self._buffer.add(text)
        if not self._waking:
            self._waking = True
            self._loop.call_soon_threadsafe(self._wake)

    async def flush(self) -> bool:
        flushed, self._flushed = self._flushed, True
        if self._waking:
            self._wake()
        return flushed or await self._briefly(self._exposed.wait, FLUSH_SECONDS)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Around the attempt. Its window goes when it fails, or a later attempt's timeout would store it."""
        try:
            with writing_to(self):
                yield
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, Exception):
                await self.flush()
            await self._briefly(self._withdraw, WITHDRAW_SECONDS)
            raise
        else:
            await self.flush()
        finally:
            self._stop()

    async def _briefly(self, work: Callable[[], Awaitable[object]], seconds: float) -> bool:
        """If the attempt has streamed. Half of its time is left for its outcome to travel. False after a cancel."""
        try:
            if self._task:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(seconds, (self._deadline - monotonic()) / 2)):
                        await work()
        except asyncio.CancelledError:
            return False
        return True

    async def _withdraw(self) -> None:
        async with self._sending:  # a window that is on its way could arrive after the removal
            self._stop()
            await self._publish(None)

    def _stop(self) -> None:
        self._closed = True
        if self._task:
            self._task.cancel()

    def _wake(self) -> None:
        if self._waking and not self._closed:
            self._waking = False
            self._exposed.clear()
            self._written.set()
            self._task = self._task or asyncio.create_task(self._keep_publishing())

    async def _keep_publishing(self) -> None:
        empty = self._empty()
        while True:
            self._written.clear()
            next_turn = monotonic() + self._pace.interval
            await self._publish_window(empty)
            if not self._buffer.unpublished:
                next_turn = min(next_turn, self._exposed_until)
            await asyncio.sleep(next_turn - monotonic())
            # While it is new it is repeated at every turn: a plain heartbeat may have erased it.
            if not self._buffer.unpublished and monotonic() >= self._exposed_until:
                self._exposed.set()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._written.wait(), REPEAT_SECONDS)

    async def _publish_window(self, empty: Window) -> None:
        async with self._turn, self._sending:
            news = self._buffer.unpublished
            first, texts = self._buffer.slide(monotonic())
            published = await self._publish(empty.model_copy(update={"first": first, "texts": texts}))
        if not published:
            await asyncio.sleep(self._pace.quiet_interval)
        elif news:
            now = monotonic()
            self._exposed_until = max(self._exposed_until, now + self._pace.exposure(now - self._last_news))
            self._last_news = now
            self._buffer.published(self._exposed_until)


class LocalSink(Sink):
    """A local activity has no heartbeat, and all else that it could tell Temporal would be stored."""

    def __init__(self) -> None:
        self._warned = False

    def write(self, text: str) -> None:
        if not self._warned:
            self._warned = True
            log().warning("a local node cannot stream, so its chunks are dropped; take local=True off its add_node()")
