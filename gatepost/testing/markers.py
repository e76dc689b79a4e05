"""Markers in memory, on the virtual clock."""

from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import uuid4

from gatepost.core.client.markers import Marker
from gatepost.testing.clock import Clock


class MemoryMarkers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._open: dict[str, tuple[Marker, datetime]] = {}

    @property
    def now(self) -> datetime:
        return self._clock.now

    async def open(self, key: str, lifetime: timedelta) -> Marker | None:
        if await self.read(key):
            return None
        marker = Marker(key, str(uuid4()), self.now, self.now)
        self._open[key] = marker, self.now + lifetime
        return marker

    async def read(self, key: str) -> Marker | None:
        marker, until = self._open.get(key, (None, self.now))
        return marker if self.now < until else None

    async def set_locked(self, marker: Marker, locked: bool) -> None:
        if await self._is_open(marker):
            self._open[marker.key] = replace(marker, locked_at=self.now if locked else None), self._open[marker.key][1]

    async def close(self, marker: Marker) -> None:
        if await self._is_open(marker):
            del self._open[marker.key]

    async def opened_before(self, time: datetime) -> AsyncIterator[str]:
        for key in list(self._open):
            if (marker := await self.read(key)) and marker.opened_at < time:
                yield key

    async def _is_open(self, marker: Marker) -> bool:
        latest = await self.read(marker.key)
        return latest is not None and latest.id == marker.id
