"""Virtual time."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

SETTLE_SECONDS = 2.0
"""How long, in real time, the clock waits for a running node before it moves on without it."""


class Clock:
    """`working` holds whoever has something to do at the present time."""

    def __init__(self) -> None:
        self.now = datetime.now(UTC).replace(microsecond=0)
        self._alarms: dict[Hashable, tuple[datetime, Callable[[], None]]] = {}
        self._working: set[Hashable] = set()
        self._quiet = asyncio.Event()

    def set_alarm(self, owner: Hashable, time: datetime | None, ring: Callable[[], None]) -> None:
        self._alarms.pop(owner, None)
        if time is not None and time <= self.now:
            ring()
        elif time is not None:
            self._alarms[owner] = time, ring

    def working(self, who: Hashable, busy: bool) -> None:
        (self._working.add if busy else self._working.discard)(who)
        (self._quiet.clear if self._working else self._quiet.set)()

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
        self.now = until

    async def settle(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(SETTLE_SECONDS):
                while self._working:
                    await self._quiet.wait()
        self._working.clear()
