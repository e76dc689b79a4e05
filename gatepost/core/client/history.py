"""Reads a run across all its executions: rollovers, retries and resets."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from gatepost.core.client.backend import Backend, Reader
from gatepost.core.client.run_view import OnStep, RunView
from gatepost.core.model.errors import NotFound
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.run import RunStatus


async def until(backend: Backend, reader: Reader, done: Callable[[RunView], bool]) -> Reader:
    """Follow the run until its view is as wanted, or can change no more."""
    async with aclosing(watch(backend, reader)) as readers:
        async for latest in readers:
            if done(latest.view):
                break
    return latest


async def watch(backend: Backend, reader: Reader) -> AsyncGenerator[Reader]:
    """The run's reader as it stands, and again after each change, until the run can change no more."""
    while True:
        view, closed = reader.view, reader.view.closed
        successor = await _successor(backend, view) if closed else None
        if successor is None or view.following:
            yield reader
        if successor is not None:
            reader = successor
        elif closed:
            return
        else:
            await reader.advance()


async def _successor(backend: Backend, view: RunView) -> Reader | None:
    if view.following:
        return await backend.follow(view.run_id, view.following, skip_context=view.skip_context)
    if view.status is RunStatus.CANCELLED:  # a reset terminates the execution that it replaces
        with suppress(NotFound):
            latest = await backend.read(view.run_id, skip_context=view.skip_context)
            if latest.view.execution_id != view.execution_id and latest.view.reset_from:
                return latest
    return None


async def earlier(backend: Backend, view: RunView, on_step: OnStep | None = None) -> AsyncGenerator[RunView]:
    """The executions before this one, newest first, as far back as they are still kept."""
    while view.previous:
        try:
            view = (await backend.read(view.run_id, view.previous, on_step, skip_context=on_step is None)).view
        except NotFound:
            return
        yield view


async def cut_off(backend: Backend, view: RunView) -> AsyncGenerator[RunView]:
    """The run's other executions, among them those that a reset left behind."""
    for execution_id in dict.fromkeys([*view.reset_from, *await backend.executions(view.run_id)]):
        if execution_id != view.execution_id:
            with suppress(NotFound):
                other = (await backend.read(view.run_id, execution_id, skip_context=True)).view
                if execution_id in view.reset_from or other.origin.started_at == view.origin.started_at:
                    yield other


async def events(backend: Backend, view: RunView, after: int = 0) -> list[Event]:
    """The trail past `after`. A stretch that Temporal no longer holds is one `trail.missing` event."""
    found, last = {event.seq: event for event in view.events}, view.seq
    reset = view if view.reset_from else None
    if min(found, default=last + 1) > after + 1:
        async for before in earlier(backend, view):
            found = {event.seq: event for event in before.events} | found
            reset = reset or (before if before.reset_from else None)
            if min(found, default=last + 1) <= after + 1:
                break
    if reset:
        async for other in cut_off(backend, reset):
            found = {event.seq: event for event in other.events if event.seq <= last} | found
    trail: list[Event] = []
    for seq in [*sorted(seq for seq in found if seq > after), last + 1]:
        first = (trail[-1].seq if trail else after) + 1
        if first < seq:
            trail.append(_missing(view, first, seq - 1, found.get(seq)))
        trail += [found[seq]] if seq in found else []
    return trail


def _missing(view: RunView, first: int, last: int, following: Event | None) -> Event:
    return Event(
        version=1,
        run_id=view.run_id,
        graph=view.graph,
        seq=last,
        time=following.time if following else view.origin.started_at,
        kind=EventKind.TRAIL_MISSING,
        text=f"Events {first} to {last} are gone: their history is past the namespace's retention, or was deleted.",
    )
