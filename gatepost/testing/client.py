"""The client with no server."""

from datetime import datetime, timedelta
from typing import Self

from gatepost.core.client.base import BaseClient
from gatepost.core.graph.app import App
from gatepost.core.model.durations import duration
from gatepost.keys import KeyFile, signing_key_of, trusted_keys_of
from gatepost.testing.backend import MemoryBackend


class MemoryClient(BaseClient):
    """The same calls as `Client`, on the same engine, with the app running in this event loop.

    Time stands still until `advance`. Retries do not wait out their backoff. Leave it with `async with` or
    `aclose()`, which end the app's lifespan. The two key files are by default those that the settings name.
    """

    def __init__(self, app: App, *, signing_key: KeyFile | None = None, trusted_keys: KeyFile | None = None) -> None:
        self._memory = MemoryBackend(app, trusted_keys_of(trusted_keys))
        super().__init__(self._memory, signing_key_of(signing_key))

    async def __aenter__(self) -> Self:
        await self._memory.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._memory.close()

    @property
    def now(self) -> datetime:
        """The virtual time, which starts at the real one."""
        return self._memory.clock.now

    async def advance(self, by: timedelta | str) -> None:
        """Move the clock on. Each deadline, reminder and lease on the way takes effect at its own time.

        It returns when runs and listeners have done what follows; `timedelta(0)` waits for only that.
        """
        await self._memory.clock.advance(timedelta(0) if by == timedelta(0) else duration(by))

    async def deploy(self, app: App) -> None:
        """Put new code under the runs, as replacing the workers would."""
        await self._memory.deploy(app)
