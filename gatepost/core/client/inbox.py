"""Reads the open requests in the inbox's order: from an index where they are many, and otherwise all at once."""

from bisect import bisect_left, bisect_right
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from typing import NamedTuple

from gatepost.core.client.backend import Backend, InboxFilter, Waiting
from gatepost.core.client.calls import Calls
from gatepost.core.model.errors import NotFound
from gatepost.core.model.request import Request
from gatepost.core.model.urgency import rank, urgency

__all__ = ["InboxFilter", "Part", "head", "is_long", "parts"]


class Part(NamedTuple):
    """Requests in order, with none missing between them. `more` says that others may follow."""

    requests: list[Request]
    more: bool


async def is_long(client: Calls) -> bool:
    """Whether reading a part of the inbox costs less than reading all of it."""
    return await client._backend.long_inbox() is not None


async def head(client: Calls, wanted: InboxFilter, count: int) -> Part:
    """At least the first `count` requests past the start, or all."""
    found: list[Request] = []
    async with aclosing(parts(client._backend, wanted)) as reading:
        async for requests, more in reading:
            found += requests
            if more and len(found) - bisect_right(found, wanted.start, key=_rank) >= count:
                return Part(found, True)
    return Part(found, False)


async def parts(backend: Backend, wanted: InboxFilter) -> AsyncGenerator[Part]:
    """All that are wanted, and perhaps others: the caller compares again."""
    if (index := await backend.long_inbox()) is None:
        everything = [each async for each in backend.waiting()]
        yield Part(sorted(await _requests(backend, everything), key=urgency), False)
        return
    held: list[Request] = []
    async with aclosing(index.waiting(wanted)) as ranges:
        async for runs, end in ranges:
            # A run is listed at its most urgent request. Its others are held until their turn.
            held += [each for each in await _requests(backend, runs) if _rank(each) >= wanted.start]
            held.sort(key=urgency)
            due = len(held) if end is None else bisect_left(held, end, key=_rank)
            yield Part(held[:due], end is not None)
            del held[:due]


async def _requests(backend: Backend, runs: Iterable[Waiting]) -> list[Request]:
    found: list[Request] = []
    for run in runs:
        if run.requests is not None:
            found += run.requests
        else:
            with suppress(NotFound):
                found += (await backend.read(run.run_id, skip_context=True)).view.open.values()
    return found


def _rank(request: Request) -> int:
    return rank(*urgency(request))
