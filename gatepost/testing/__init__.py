"""Test graphs with no server, on a virtual clock, or on a server of the test's own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gatepost.testing.client import MemoryClient
    from gatepost.testing.server import dev_server

__all__ = ["MemoryClient", "dev_server"]

# pytest imports this package in every project that has gatepost installed, so it loads nothing until asked.
_HOMES = {"MemoryClient": "client", "dev_server": "server"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
