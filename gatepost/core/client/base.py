"""The client, over any store, and its calls that start, read and steer runs."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from copy import deepcopy
from datetime import datetime, timedelta

from gatepost.core.client import history, lifecycle
from gatepost.core.client.arguments import group_list, person, trimmed, within
from gatepost.core.client.backend import Reader
from gatepost.core.client.chunks import chunk_batches
from gatepost.core.client.grants import GrantCalls
from gatepost.core.client.reports import ReportCalls
from gatepost.core.client.reviews import ReviewCalls
from gatepost.core.client.run_view import RunView
from gatepost.core.client.signaling import WORKER_WAIT_SECONDS, find_request, send_signal
from gatepost.core.client.signatures import Signer
from gatepost.core.graph.action import Call
from gatepost.core.model import ids
from gatepost.core.model.chunk import Chunk
from gatepost.core.model.errors import Invalid, NotFound, Queued, clip, suggest
from gatepost.core.model.events import Event
from gatepost.core.model.message import Message
from gatepost.core.model.outcome import Outcome
from gatepost.core.model.policy import Policy, Risk
from gatepost.core.model.read_back import sendable
from gatepost.core.model.request import Request
from gatepost.core.model.run import Checkpoint, Run, RunStatus, RunSummary
from gatepost.core.model.serialization import Json
from gatepost.core.model.signals import MESSAGE, RESUME

RunInput = str | Message | Sequence[str | Message] | Mapping[str, object] | None


class BaseClient(ReviewCalls, GrantCalls, ReportCalls):
    """Calls that wait take `timeout`, and raise `TimedOut` when it passes; the run goes on.

    Calls that signal take `id`: sending again under the same one counts once, and gives the same verdict.
    They raise `Refused` if the signal did not count, and `Queued` if no worker has judged it in five seconds.
    """

    async def start(
        self,
        graph: str,
        input: RunInput = None,
        *,
        run_id: str | None = None,
        state: object = None,
        by: str | None = None,
    ) -> Run:
        """Start a run and return at once. The same id and input again is the same run; another is `RunExists`."""
        return (await self._start(graph, input, run_id, state, by)).view.run()

    async def invoke(
        self,
        graph: str,
        input: RunInput = None,
        *,
        run_id: str | None = None,
        state: object = None,
        by: str | None = None,
        timeout: timedelta | None = None,
    ) -> Run:
        """Start a run, and return it once it is no longer running.

        An unknown graph or a bad input raises. With no `timeout` and no worker, it raises `Queued`.
        """
        async with within(timeout, "The run did not pause or end"):
            reader = await self._start(graph, input, run_id, state, by)
            reader = await self._taken_up(reader, patient=timeout is not None)
            return (await self._until(reader, lambda view: not view.busy)).run()

    async def call(
        self,
        action: Call | str,
        params: Mapping[str, object] | None = None,
        *,
        run_id: str | None = None,
        by: str | None = None,
        prompt: str | None = None,
        reason: str | None = None,
        timeout: timedelta | None = None,
    ) -> Outcome:
        """Have one of `App(actions=)` reviewed and run, and return its outcome, whatever the status.

        The same `run_id`, action and parameters again are the same call; another under that id is `RunExists`.
        """
        reader = await self._start_call(action, params, run_id, by, prompt, reason)
        async with within(timeout, f"Call {reader.view.run_id} did not end"):
            reader = await self._taken_up(reader, patient=timeout is not None)
            outcome = (await self._until(reader, lambda view: view.status.ended)).outcome()
        assert outcome
        return outcome

    async def propose(
        self,
        action: Call | str,
        params: Mapping[str, object] | None = None,
        *,
        run_id: str | None = None,
        by: str | None = None,
        prompt: str | None = None,
        reason: str | None = None,
        timeout: timedelta | None = None,
    ) -> Run:
        """As `call`, but return the run once it waits, for a person or its time, or has ended. Go on with `result`."""
        return await self._call_paused(await self._start_call(action, params, run_id, by, prompt, reason), timeout)

    async def result(self, run_id: str, *, timeout: timedelta | None = None) -> Run:
        """Return the run once it has ended."""
        async with within(timeout, f"Run {run_id} did not end"):
            return (await self._until(await self._follow(run_id), lambda view: view.status.ended)).run()

    async def resume(
        self,
        run_id: str,
        *messages: str | Message,
        request_id: str | None = None,
        data: object = None,
        by: str | None = None,
        groups: Iterable[str] = (),
        id: str | None = None,
        timeout: timedelta | None = None,
    ) -> Run:
        """Answer the run's open question, or the request named, and return the run once it is no longer running."""
        fields: dict[str, Json] = {
            "request_id": trimmed(request_id),
            "data": sendable(data, "data"),
            "groups": group_list(groups),
            "id": id,
        }
        if len(messages) == 1 and isinstance(messages[0], str):
            fields["text"] = messages[0]
        elif messages:
            fields["messages"] = _turns(messages)
        async with within(timeout, f"Run {run_id} did not pause or end"):
            reader, _ = await send_signal(self._backend, run_id, RESUME, self._sent_by(by, fields), Signer(self._key))
            return (await self._until(reader, lambda view: not view.busy)).run()

    async def wait(self, run_id: str, *, timeout: timedelta | None = None) -> Run:
        """Return the run once it is no longer running, and has dealt with all that was sent to it."""
        async with within(timeout, f"Run {run_id} did not pause or end"):
            return (await self._until(await self._follow(run_id), lambda view: view.at_rest)).run()

    async def send(
        self,
        run_id: str,
        text: str | None = None,
        *,
        topic: str | None = None,
        data: object = None,
        by: str | None = None,
        id: str | None = None,
    ) -> Run:
        """Add a message to a conversation, or with a `topic` send an event.

        It is kept until a node listens for it, and never settles a request.
        """
        fields = {"text": text, "topic": topic, "data": sendable(data, "data"), "id": id}
        reader, _ = await send_signal(self._backend, run_id, MESSAGE, self._sent_by(by, fields), Signer())
        return reader.view.run()

    async def get(self, run_id: str) -> Run:
        return (await self._read(run_id)).view.run()

    async def runs(
        self, *, graph: str | None = None, status: RunStatus | str | None = None, by: str | None = None
    ) -> AsyncIterator[RunSummary]:
        """The runs of this task queue: open ones first, then the latest to end. `by` is who started them."""
        wanted = None if status is None else str(status).strip().lower()
        if wanted is not None and wanted not in list(RunStatus):
            raise Invalid(f"There is no status {status!r}. {suggest(wanted, map(str, RunStatus))}")
        if graph is not None:
            ids.check_label(graph, "The graph name")
        async for summary in self._backend.runs(graph, RunStatus(wanted) if wanted else None, person(by)):
            yield summary

    async def allow(
        self,
        prompt: str,
        action: str,
        params: Mapping[str, object] | str,
        *,
        risk: Risk | str = Risk.MEDIUM,
        policy: Policy | None = None,
        callback_url: str | None = None,
        run_id: str | None = None,
        by: str | None = None,
    ) -> Request:
        """Open an approval outside any graph, and return it undecided: go on with `wait_decision`."""
        asked = {
            "prompt": prompt,
            "action": action,
            "params": params,
            "risk": risk,
            "callback_url": callback_url,
        }
        asked["policy"] = policy.model_dump(mode="json", exclude_none=True) if isinstance(policy, Policy) else policy
        reader = await lifecycle.start(self._backend, ids.APPROVAL, run_id, self._sent_by(by, asked))
        reader = await self._taken_up(reader, patient=False)
        view = await self._until(reader, lambda view: bool(view.requests or view.settled_earlier))
        for request_id in reversed([*view.settled_earlier, *view.requests]):
            return await find_request(self._backend, view, request_id)
        raise NotFound(f"Run {view.run_id} was {view.status} before it opened its request.", "unknown_request")

    async def checkpoint(self, run_id: str) -> Checkpoint | None:
        """Where the run is now, or None once it has ended."""
        view = (await self._read(run_id)).view
        return None if view.status.ended else view.checkpoint()

    async def checkpoints(self, run_id: str) -> list[Checkpoint]:
        """The context after each step, oldest first. If the first `step` is above 0, earlier ones are gone."""
        return await lifecycle.checkpoints(self._backend, ids.check_label(run_id, "The run id"))

    async def audit(self, run_id: str) -> list[Event]:
        """The whole trail so far, read from the history alone."""
        return await history.events(self._backend, (await self._read(run_id, skip_context=True)).view)

    async def events(self, run_id: str, *, after: int = 0) -> AsyncIterator[Event]:
        """The trail past the `seq` given, and then each event as it happens, until the run ends."""
        _check_count("after", after)
        async with aclosing(history.watch(self._backend, await self._follow(run_id, skip_context=True))) as readers:
            async for reader in readers:
                view = reader.view
                for event in await history.events(self._backend, view, after) if view.seq > after else ():
                    after = event.seq
                    yield deepcopy(event)  # others share the view

    async def stream(self, run_id: str) -> AsyncGenerator[Chunk]:
        """What the run's nodes and actions give to `ctx.stream`, from now until the run ends."""
        reader = await self._follow(run_id, skip_context=True)
        async with aclosing(chunk_batches(self._backend, reader)) as batches:
            async for batch in batches:
                for chunk in batch:
                    yield chunk

    async def cancel(
        self,
        run_id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        timeout: timedelta | None = None,
    ) -> Run:
        """End the run, and return it once its started actions have reported. An ended run stays as it is."""
        if not isinstance(reason, str | None):
            raise Invalid(f"reason must be text, not a {type(reason).__name__}.")
        async with within(timeout, f"Run {run_id} did not end"):
            reader = await self._read(run_id, skip_context=True)
            if not reader.view.status.ended:
                await self._backend.cancel(run_id, lifecycle.cancel_note(self._sent_by(by, {}), reason))
                reader = await self._soon(reader, lambda view: view.status.ended, f"The cancel of run {run_id}")
            ended = await self._until(reader, lambda view: view.status.ended)
            return (await self._backend.read(run_id, ended.execution_id)).view.run()

    async def retry(self, run_id: str, *, by: str | None = None) -> Run:
        """Go on with a failed run from its last checkpoint, under the same id. It returns at once."""
        reader = await self._read(run_id)
        view = await self._until(reader, lambda view: view.closed or view.status is not RunStatus.FAILED)
        return (await lifecycle.retry(self._backend, view, self._sent_by(by, {}))).view.run()

    async def fork(
        self, run_id: str, *, step: int | None = None, new_run_id: str | None = None, by: str | None = None
    ) -> Run:
        """Start a new run from a checkpoint, or from where this one is. It returns at once, and asks anew."""
        source = ids.check_label(run_id, "The run id")
        if not isinstance(step, int | None):
            raise Invalid(f"step must be a whole number, not a {type(step).__name__}.")
        return (await lifecycle.fork(self._backend, source, step, new_run_id, self._sent_by(by, {}))).view.run()

    async def delete(self, run_id: str) -> None:
        """Remove the run and its whole trail, for good. One that is executing must be cancelled first."""
        await lifecycle.delete(self._backend, (await self._read(run_id, skip_context=True)).view)

    async def _start(self, graph: str, input: RunInput, run_id: str | None, state: object, by: str | None) -> Reader:
        if ids.check_label(graph, "The graph name").startswith(ids.RESERVED):
            raise NotFound(
                f"{graph!r} is no graph. For an action or an approval outside a graph, use call() or allow().",
                "unknown_graph",
            )
        state = sendable(state, "state", by_alias=False)
        given = [input] if isinstance(input, Message) else _turns(input) if isinstance(input, list | tuple) else input
        return await lifecycle.start(self._backend, graph, run_id, self._sent_by(by, {"input": given, "state": state}))

    async def _start_call(
        self,
        action: Call | str,
        params: Mapping[str, object] | None,
        run_id: str | None,
        by: str | None,
        prompt: str | None = None,
        reason: str | None = None,
        not_before: datetime | None = None,
    ) -> Reader:
        if isinstance(action, Call):
            if params is not None:
                raise Invalid(f"{action.action.name}.call(...) has its parameters already. Leave out params.")
            params, not_before, action = action.params, action.earliest, action.action.name
        elif not isinstance(action, str):
            raise Invalid(f"Give an action's name or <action>.call(...), not {clip(repr(action), 80)}.")
        fields = {"action": action, "params": sendable(params, "params"), "prompt": prompt, "reason": reason}
        fields["not_before"] = not_before
        return await lifecycle.start(self._backend, ids.CALL, run_id, self._sent_by(by, fields))

    async def _call_paused(self, reader: Reader, timeout: timedelta | None) -> Run:
        async with within(timeout, f"Call {reader.view.run_id} did not pause or end"):
            reader = await self._taken_up(reader, patient=timeout is not None)
            return (await self._until(reader, lambda view: not view.busy)).run()

    async def _taken_up(self, reader: Reader, *, patient: bool) -> Reader:
        """Wait until a worker has read the start input, and raise what it found wrong with it."""

        def taken(view: RunView) -> bool:
            return view.begun or view.status.ended

        if not patient:
            reader = await self._soon(reader, taken, f"Run {reader.view.run_id}")
        reader = await history.until(self._backend, reader, taken)
        reader.view.require_begun()
        return reader

    async def _soon(self, reader: Reader, done: Callable[[RunView], bool], what: str) -> Reader:
        """Wait for as long as there is a worker."""
        waiting = asyncio.ensure_future(history.until(self._backend, reader, done))
        try:
            while not (await asyncio.wait([waiting], timeout=WORKER_WAIT_SECONDS))[0]:
                if not await self._backend.has_worker():
                    text = f"{what} is stored, but no worker is running. It takes effect when one starts."
                    raise Queued(text, reader.view.run_id)
            return waiting.result()
        finally:
            waiting.cancel()


def _turns(messages: Iterable[object]) -> list[object]:
    return [{"role": "user", "text": each} if isinstance(each, str) else each for each in messages]


def _check_count(what: str, value: int) -> None:
    if not isinstance(value, int) or value < 0:
        raise Invalid(f"{what} must be a whole number from 0 up, not {clip(repr(value), 60)}.")
