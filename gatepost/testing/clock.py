"""Virtual time."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

SETTLE_SECONDS = 2.0
"""How long, in real time, the clock waits for a sign of progress before it moves on without a running node."""


class Clock:
    """It moves on only when all who said that they are `working` have nothing left to do."""

    def __init__(self) -> None:
        self.now = datetime.now(UTC).replace(microsecond=0)
        self._alarms: dict[Hashable, tuple[datetime, Callable[[], None]]] = {}
        self._working: set[Hashable] = set()
        self._progress = asyncio.Event()

    def set_alarm(self, owner: Hashable, time: datetime | None, ring: Callable[[], None]) -> None:
        self._alarms.pop(owner, None)
        if time is not None and time <= self.now:
            ring()
        elif time is not None:
            self._alarms[owner] = time, ring

    def working(self, who: Hashable, busy: bool) -> None:
        (self._working.add if busy else self._working.discard)(who)
        self._progress.set()

    async def sleep(self, who: Hashable, delay: timedelta) -> None:
        rung = asyncio.Event()

        def ring() -> None:
            self.working(who, True)
            rung.set()

        self.set_alarm(who, self.now + delay, ring)
        self.working(who, False)
        await rung.wait()

    async def advance(self, by: timedelta) -> None:
        until = self.now + by
        await self.settle()
        while due := [(time, owner) for owner, (time, _) in self._alarms.items() if time <= until]:
            self.now, owner = min(due, key=lambda each: each[0])
            self._alarms.pop(owner)[1]()
            await self.settle()
        self.now = max(self.now, until)

    async def settle(self) -> None:
        while self._working:
            self._progress.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._progress.wait(), SETTLE_SECONDS)
            # Looked at afterwards, since work that held the event loop for that long is still progress.
            if not self._progress.is_set():
                self._working.clear()
