"""Markers: what server processes must agree on beside the runs, kept where the runs are. They need no worker."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol


@dataclass(frozen=True)
class Marker:
    """A key has one open marker at most. `id` is random, and tells it from the key's earlier and later ones."""

    key: str
    id: str
    opened_at: datetime
    locked_at: datetime | None = None


class Markers(Protocol):
    """Those of one task queue. Changing a marker that has closed does nothing."""

    @property
    def now(self) -> datetime: ...

    async def open(self, key: str, lifetime: timedelta) -> Marker | None:
        """A new marker, which is locked, or None if the key has an open one. Of those who race, one gets it."""

    async def read(self, key: str) -> Marker | None:
        """The key's open marker."""

    async def set_locked(self, marker: Marker, locked: bool) -> None:
        """Set or clear `locked_at`. What a lock means is for its readers to say."""

    async def close(self, marker: Marker) -> None: ...

    def opened_before(self, time: datetime) -> AsyncIterator[str]:
        """The keys of open markers, from a listing, which may lag."""
