"""Sends many votes side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from gatepost.core.model import limits
from gatepost.core.model.errors import GatepostError, Invalid
from gatepost.core.model.request import Request

AT_ONCE = 25


async def each_of(votes: Sequence[Callable[[], Awaitable[Request]]]) -> list[Request | GatepostError]:
    """What each returned or raised, in order. Too many are `Invalid`, and none is sent."""
    if len(votes) > limits.BATCH:
        raise Invalid(f"At most {limits.BATCH} requests can be approved at once. Send the rest in another call.")
    room = asyncio.Semaphore(AT_ONCE)

    async def send(vote: Callable[[], Awaitable[Request]]) -> Request | GatepostError:
        try:
            async with room:
                return await vote()
        except GatepostError as error:
            return error

    return await asyncio.gather(*map(send, votes))
