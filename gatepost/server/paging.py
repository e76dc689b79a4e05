"""Takes a page from a listing."""

from collections.abc import AsyncIterator
from typing import TypeVar

Item = TypeVar("Item")


async def first(items: AsyncIterator[Item], count: int) -> list[Item]:
    found: list[Item] = []
    async for item in items:
        found.append(item)
        if len(found) >= count:
            break
    return found
