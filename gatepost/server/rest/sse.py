"""Sends items as server-sent events."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import Any, TypeVar

from pydantic import BaseModel
from starlette.responses import Response, StreamingResponse

from gatepost.core.model.errors import GatepostError
from gatepost.server.problems import problem_of
from gatepost.server.streams import MEDIA_TYPE

KEEP_ALIVE_SECONDS = 15.0
STREAM_SECONDS = 300.0
"""The client then reconnects, and its credential is checked again."""

RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {MEDIA_TYPE: {}}},
    204: {"description": "The run has ended; nothing is left."},
}

T = TypeVar("T", bound=BaseModel)


def event_stream(items: AsyncGenerator[T], id_of: Callable[[T], object]) -> Response:
    return StreamingResponse(_frames(items, id_of), media_type=MEDIA_TYPE, headers={"X-Accel-Buffering": "no"})


def nothing_left() -> Response:
    """The one answer that stops a browser from reconnecting."""
    return Response(status_code=204)


async def _frames(items: AsyncGenerator[T], id_of: Callable[[T], object]) -> AsyncGenerator[str]:
    clock = asyncio.get_running_loop().time
    end, coming = clock() + STREAM_SECONDS, asyncio.ensure_future(anext(items, None))
    try:
        yield "retry: 1000\n\n"
        while clock() < end:
            if not (await asyncio.wait([coming], timeout=KEEP_ALIVE_SECONDS))[0]:
                yield ": waiting\n\n"
            elif (item := coming.result()) is None:
                return
            else:
                coming = asyncio.ensure_future(anext(items, None))
                yield f"id: {id_of(item)}\ndata: {_one_line(item)}\n\n"
    except GatepostError as error:
        yield f"event: problem\ndata: {problem_of(error).model_dump_json(exclude_none=True)}\n\n"
    finally:
        if not coming.cancel():
            await items.aclose()


def _one_line(item: BaseModel) -> str:
    """JSON leaves these as they are, and some clients take them for the end of a line."""
    return item.model_dump_json().translate({0x85: r"\u0085", 0x2028: r"\u2028", 0x2029: r"\u2029"})
