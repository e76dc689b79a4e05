"""Starting, reading and steering runs."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import timedelta
from typing import Annotated, Any

from fastapi import Body, Header, Query
from starlette.responses import Response

from gatepost.core.client.base import RunInput
from gatepost.core.model.chunk import Chunk
from gatepost.core.model.errors import Invalid, Queued, TimedOut
from gatepost.core.model.message import Message
from gatepost.core.model.run import Run
from gatepost.server.access import Access
from gatepost.server.dependencies import Granted
from gatepost.server.paging import first
from gatepost.server.rest import sse
from gatepost.server.rest.bodies import Cancel, EventPage, Resume, RunPage, Send, Start
from gatepost.server.rest.routing import Key, Limit, Wait, new_router, reply

DEEPEST = 10_000
CANCEL_WAIT = timedelta(seconds=10)

Count = Annotated[int, Query(ge=0, description="The `next` of the page before.")]

_NOT_SHOWN: dict[int | str, dict[str, Any]] = {204: {"description": "The event is stored. You may not read the run."}}

router = new_router("runs")


@router.post("", response_model=Run)
async def start(access: Granted, body: Start, wait: Wait = 0, key: Key = None) -> Response:
    """Start a run. The same `run_id` and input again is the same run."""
    run = await access.start(body.graph, _input(body, access), run_id=body.run_id, state=body.state, key=key)
    return reply(await _after(access, run, wait))


@router.get("", response_model=RunPage)
async def list_runs(
    access: Granted, graph: str | None = None, status: str | None = None, limit: Limit = 50, cursor: Count = 0
) -> Response:
    """The runs that you started, or all for an auditor: open ones first, then the latest to end."""
    if cursor >= DEEPEST:
        raise Invalid(f"A listing goes {DEEPEST:,} runs deep. Narrow it with graph or status.")
    end = cursor + limit
    found = await first(access.runs(graph=graph, status=status), end + 1)
    return reply(RunPage(items=found[cursor:end], next=str(end) if len(found) > end else None))


@router.get("/{run_id:id}", response_model=Run)
async def get_run(access: Granted, run_id: str, wait: Wait = 0) -> Response:
    return reply(await _after(access, await access.run(run_id), wait))


@router.get("/{run_id:id}/audit", response_model=EventPage)
async def audit(
    access: Granted, run_id: str, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000, cursor: Count = 0
) -> Response:
    """The run's trail, oldest event first."""
    found = [event for event in await access.audit(run_id) if event.seq > cursor]
    return reply(EventPage(items=found[:limit], next=str(found[limit - 1].seq) if len(found) > limit else None))


@router.get("/{run_id:id}/events", response_class=Response, responses=sse.RESPONSES)
async def events(
    access: Granted,
    run_id: str,
    after: Annotated[int, Query(ge=0)] = 0,
    last: Annotated[int | None, Header(alias="Last-Event-ID", ge=0)] = None,
) -> Response:
    """The trail as server-sent events, live until the run ends. An event's `id` is its `seq`."""
    after = after if last is None else last
    if (await access.run(run_id)).status.ended and all(event.seq <= after for event in await access.audit(run_id)):
        return sse.nothing_left()
    return sse.event_stream(access.events(run_id, after=after), lambda event: event.seq)


@router.get("/{run_id:id}/stream", response_class=Response, responses=sse.RESPONSES)
async def stream(
    access: Granted,
    run_id: str,
    last: Annotated[str, Header(alias="Last-Event-ID", pattern=r"^(\w{1,64}\.[0-9]{1,18}\.[0-9]{1,18})?$")] = "",
) -> Response:
    """What the run's nodes and actions stream, as server-sent events, until it ends. Each event is a chunk."""
    if (await access.run(run_id)).status.ended:
        return sse.nothing_left()
    return sse.event_stream(_unseen(access.stream(run_id), last), _chunk_id)


@router.post("/{run_id:id}/resume", response_model=Run)
async def resume(access: Granted, run_id: str, body: Resume, wait: Wait = 10, key: Key = None) -> Response:
    """Answer the open question of your run."""
    return reply(await _after(access, await access.resume(run_id, **dict(body), key=key), wait))


@router.post("/{run_id:id}/messages", response_model=Run, responses=_NOT_SHOWN)
async def send(access: Granted, run_id: str, body: Send, wait: Wait = 0, key: Key = None) -> Response:
    """Add a message to the conversation of your run, or with a `topic` send an event. Neither settles a request.

    With the scope `send`, an event may go to any run.
    """
    if body.topic is None:
        return reply(await _after(access, await access.send(run_id, body.text or "", key=key), wait))
    run = await access.send_event(run_id, body.topic, data=body.data, text=body.text, key=key)
    return reply(await _after(access, run, wait)) if run else Response(status_code=204)


@router.post("/{run_id:id}/cancel", response_model=Run)
async def cancel(access: Granted, run_id: str, body: Annotated[Cancel, Body(default_factory=Cancel)]) -> Response:
    """End your run. One that has ended stays as it is."""
    try:
        return reply(await access.cancel(run_id, reason=body.reason, timeout=CANCEL_WAIT))
    except TimedOut:
        # A hung Temporal times out too, and then nothing says that the cancel was stored.
        await access.run(run_id)
        raise Queued(f"Run {run_id} has not ended yet: it waits for its started actions.", run_id) from None


def _input(body: Start, access: Access) -> RunInput:
    if not isinstance(body.input, list):
        return body.input
    # Every turn bears the caller's name, so that no reviewer takes one for the agent's own words.
    return [Message(**dict(turn), by=access.caller.name) for turn in body.input]


async def _after(access: Access, run: Run, seconds: float) -> Run:
    if seconds < 0.001:
        return run
    with suppress(TimedOut):
        return await access.wait(run.run_id, timeout=timedelta(seconds=seconds))
    return await access.run(run.run_id)


def _chunk_id(chunk: Chunk) -> str:
    return f"{chunk.source}.{chunk.attempt}.{chunk.index}"


async def _unseen(chunks: AsyncGenerator[Chunk], last: str) -> AsyncGenerator[Chunk]:
    """A new stream begins with what the running attempts have published, some of which the caller has."""
    attempt, _, index = last.rpartition(".")
    async with aclosing(chunks):
        async for chunk in chunks:
            if f"{chunk.source}.{chunk.attempt}" != attempt or chunk.index > int(index):
                yield chunk
