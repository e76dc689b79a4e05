"""Follows a task by long poll: to its next pause, or as a stream."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, closing, suppress

from a2a.types import Task, TaskArtifactUpdateEvent, TaskState, TaskStatusUpdateEvent

from gatepost.core.client.delegate import Follower
from gatepost.core.client.run_view import RunView, StatusChange
from gatepost.core.client.streams import Subscription
from gatepost.core.model.chunk import Chunk
from gatepost.core.model.run import RunStatus
from gatepost.listeners.a2a.status import state_of
from gatepost.listeners.a2a.task import TaskView
from gatepost.server.a2a.call import Call
from gatepost.server.a2a.drafts import Drafts

BLOCKING_SECONDS = 300.0
"""Nothing tells a handler that its caller has left, so its wait must end by itself."""

Update = Task | TaskStatusUpdateEvent | TaskArtifactUpdateEvent


async def paused(call: Call, follower: Follower) -> RunView:
    """The run once it needs someone or has ended. A stall, or a wait for a time or an event, is still work."""
    with suppress(TimeoutError):
        async with asyncio.timeout(BLOCKING_SECONDS):
            return await follower.until(_is_paused)
    return await call.client.view(follower.view.run_id)


def _is_paused(run_view: RunView) -> bool:
    return not run_view.busy and state_of(run_view.status_changes[-1]) != TaskState.TASK_STATE_WORKING


async def updates(
    call: Call, follower: Follower, first: int, *, history: int | None = None, until_asked: bool = False
) -> AsyncGenerator[Update]:
    """The task at status change `first`, then each change until it ends or, with `until_asked`, needs its caller."""
    shown, drafts = None, Drafts(follower.view.run_id)
    async with aclosing(_news(follower, first)) as stream:
        async for news in stream:
            if isinstance(news, list):
                await call.recheck()
                for draft in drafts.updates(news):
                    yield draft
                continue
            run_view, change = news
            state = state_of(change)
            if (current := (state, change.key[1:])) == shown:
                continue
            await call.recheck()
            view = call.view(run_view)
            told = [view.task(change, history=history)] if shown is None else _changed(view, change, drafts)
            for update in told:
                yield update
            shown = current
            if change.status.ended or (until_asked and state == TaskState.TASK_STATE_INPUT_REQUIRED):
                return


def _changed(view: TaskView, change: StatusChange, drafts: Drafts) -> Iterator[Update]:
    yield from drafts.close()
    for artifact in view.artifacts(change):
        yield TaskArtifactUpdateEvent(task_id=view.id, context_id=view.context_id, artifact=artifact, last_chunk=True)
    yield TaskStatusUpdateEvent(task_id=view.id, context_id=view.context_id, status=view.status(change))


async def _news(follower: Follower, first: int) -> AsyncGenerator[tuple[RunView, StatusChange] | list[Chunk]]:
    """The status changes, and between them the chunks."""
    with closing(follower.subscribe()) as subscription:
        changes = _status_changes(follower, first, subscription)
        coming, written = asyncio.ensure_future(anext(changes, None)), asyncio.create_task(subscription.wait())
        try:
            while True:
                await asyncio.wait([coming, written], return_when=asyncio.FIRST_COMPLETED)
                if written.done():
                    written = asyncio.create_task(subscription.wait())
                if chunks := subscription.take():
                    yield chunks
                elif coming.done():
                    if (change := coming.result()) is None:
                        return
                    yield change
                    coming = asyncio.ensure_future(anext(changes, None))
        finally:
            written.cancel()
            if not coming.cancel():
                await changes.aclose()


async def _status_changes(
    follower: Follower, at: int, subscription: Subscription
) -> AsyncGenerator[tuple[RunView, StatusChange]]:
    run_view = follower.view
    async with aclosing(follower.views()) as views:
        async for latest in views:
            if latest is not run_view:
                # A rollover goes on from where it was. A reset repeats status changes that have been sent.
                at, run_view = 0 if run_view.following else len(latest.status_changes) - 1, latest
            if run_view.status is not RunStatus.RUNNING:
                subscription.follow(run_view)  # a slow caller must hear of a pause before the chunks after it
            for change in run_view.status_changes[at:]:
                yield run_view, change
            at = len(run_view.status_changes)
            subscription.follow(run_view)  # only now, so that no chunk comes before the task
