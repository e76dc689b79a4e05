"""Test graphs with no server, on a virtual clock."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gatepost.testing.client import MemoryClient

__all__ = ["MemoryClient"]


def __getattr__(name: str) -> Any:
    # pytest imports this package in every project that has gatepost installed, so it loads nothing until asked.
    if name != "MemoryClient":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gatepost.testing.client import MemoryClient

    return MemoryClient
