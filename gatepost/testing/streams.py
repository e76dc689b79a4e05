"""Windows of chunks, held in memory. Attempts publish and readers poll as on Temporal, only ten times as often."""

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from gatepost.core.client.streams import Streams, Windows
from gatepost.core.graph.sink import writing_to
from gatepost.core.protocol.activities import ActivityTask
from gatepost.core.protocol.stream import Pace, Window
from gatepost.core.worker.publisher import LocalSink, Publisher


class MemoryStreams(Streams):
    pace = Pace(interval=0.01, quiet_interval=0.05)

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[Hashable, tuple[str, Window]] = {}

    async def windows(self, run_id: str) -> Windows:
        return {key: window for key, (owner, window) in self._windows.items() if owner == run_id}

    @asynccontextmanager
    async def serving(self, run_id: str, task: ActivityTask, input: bytes, attempt: int) -> AsyncIterator[None]:
        """Around an attempt, which may then stream."""
        if task.local:
            with writing_to(LocalSink()):
                yield
            return

        key = object()

        async def publish(window: Window | None) -> bool:
            if window:
                self._windows[key] = run_id, window
            return True

        timeout = None if task.self_timed else task.timeout
        try:
            async with Publisher(publish, lambda: Window.empty(input, attempt), self.pace, timeout).serving():
                yield
        finally:
            self._windows.pop(key, None)
