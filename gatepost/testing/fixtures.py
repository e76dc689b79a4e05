"""pytest fixtures, registered when gatepost is installed."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from gatepost import App
    from gatepost.testing import MemoryClient

try:
    from pytest_asyncio import fixture as _async_fixture
except ImportError:  # anyio's plugin runs a plain async fixture
    _async_fixture: Any = pytest.fixture  # type: ignore[no-redef]


@pytest.fixture
def gatepost_app() -> App:
    """The app under test: `workflows:app`. Define a fixture of this name to test another."""
    from gatepost.loading import DEFAULT_APP, load_app

    return load_app(DEFAULT_APP)


@_async_fixture
async def gatepost_client(gatepost_app: App) -> AsyncIterator[MemoryClient]:
    """A `MemoryClient` that serves `gatepost_app`."""
    from gatepost.testing import MemoryClient

    async with MemoryClient(gatepost_app) as client:
        yield client
