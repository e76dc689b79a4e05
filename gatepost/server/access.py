"""The client, held to one caller's rights. REST, the pages, A2A and MCP reach the client through this alone."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from gatepost.core.client.base import RunInput
from gatepost.core.client.delegate import Follower
from gatepost.core.client.edits import first_proposal
from gatepost.core.client.inbox import InboxFilter
from gatepost.core.client.queued import QueuedDecision
from gatepost.core.client.run_view import RunView
from gatepost.core.graph.action import Action
from gatepost.core.model import ids
from gatepost.core.model.chunk import Chunk
from gatepost.core.model.errors import NotFound, RunExists, suggest
from gatepost.core.model.events import Event
from gatepost.core.model.policy import Policy, Risk
from gatepost.core.model.receipt import Code, Refused, unnamed
from gatepost.core.model.request import Request, RequestStatus, sole_question
from gatepost.core.model.run import Run, RunStatus, RunSummary
from gatepost.core.model.serialization import Json
from gatepost.core.model.urgency import entries_of
from gatepost.server.cache import Found, Place, Viewer
from gatepost.server.caller import Scope
from gatepost.server.idempotency import resendable, signal_id, starting
from gatepost.server.problems import Denied
from gatepost.server.voting import Voting


@dataclass(frozen=True)
class Case:
    """A request, and what its reviewer may see of its run.

    `whole` says that the caller may see the run itself. If not, `run` has the conversation and the position but no
    state, result or error. `events` are those of this request, and `queued` its unjudged decisions.
    `proposed` has its parameters before any edit. `cancelling` says that a cancel of the run has been asked for.
    """

    request: Request
    run: Run
    events: list[Event]
    whole: bool
    queued: list[QueuedDecision]
    proposed: Json
    cancelling: bool


class Access(Voting):
    """The client as one caller may use it.

    A missing scope is `Denied`. Another's run is `NotFound`, since run ids can be guessed. `key` is the caller's
    idempotency key: the same call under the same key counts once, and another caller's key never collides with it.
    """

    async def inbox(
        self, enough: Callable[[list[Request]], bool], *, everything: bool, graph: str | None = None, start: int = 0
    ) -> Found:
        """The open requests that are left for the caller, or all that are listed for them. It may lag a moment.

        A long inbox is read from the rank `start`, for that graph alone, and only until there are `enough`.
        """
        self.require(Scope.REVIEW, Scope.START, Scope.AUDIT)
        anyones = (everything and self.can(Scope.AUDIT)) or (self.caller.unverified and self.can(Scope.START))
        wanted = InboxFilter(None if anyones else entries_of(self._by, self.caller.groups), graph, start)
        viewer = Viewer((self.caller, everything), self.lists if everything else self.awaited_by)
        return await self._site.open_requests.find(wanted, enough, viewer)

    async def split(self, listed: list[Request], at: Place) -> tuple[list[Request], list[Request]]:
        """Of what `inbox` gave, the requests before a place and those after it."""
        return await self._site.open_requests.split(listed, at)

    async def case(self, request_id: str) -> Case:
        """From one reading of the history, so that its parts agree."""
        self.require(Scope.REVIEW, Scope.START, Scope.AUDIT)
        request, run_view = await self._client.request_with_view(request_id)
        self._require_visible(request)
        run, trail = run_view.run(), await self._client.trail(run_view)
        if not (whole := self.sees_run(run)):
            seen = list(filter(self.sees, run.requests))
            run = run.model_copy(update={"state": {}, "text": None, "error": None, "requests": seen})
        events = [event for event in trail if event.request_id == request.id]
        proposed = first_proposal(run_view, request, events)
        return Case(request, run, events, whole, run_view.queued(request.id), proposed, run_view.cancelling)

    async def allow(
        self,
        prompt: str,
        action: str,
        params: Mapping[str, object] | str,
        *,
        risk: Risk = Risk.MEDIUM,
        policy: Policy | None = None,
        callback_url: str | None = None,
        run_id: str | None = None,
        key: str | None = None,
    ) -> Request:
        self.require(Scope.START)
        with starting(self.caller, "approval", run_id, key) as run_id:
            request = await self._client.allow(
                prompt,
                action,
                params,
                risk=risk,
                policy=policy,
                callback_url=callback_url,
                run_id=run_id,
                by=self.caller.name,
            )
        self._require_started(request)
        self._site.open_requests.note(request)
        return request

    async def start(
        self,
        graph: str,
        input: RunInput = None,
        *,
        run_id: str | None = None,
        state: object = None,
        key: str | None = None,
    ) -> Run:
        """Returns at once."""
        self.require(Scope.START)
        if (app := self._site.app) is not None and graph not in app.graphs:
            raise NotFound(f"There is no graph {graph[:80]!r}. {suggest(graph[:80], app.graphs)}", "unknown_graph")
        with starting(self.caller, "run", run_id, key) as run_id:
            run = await self._client.start(graph, input, run_id=run_id, state=state, by=self.caller.name)
        self._require_started(run)
        return run

    def actions(self) -> list[Action[..., Any]]:
        """Those that can be called directly."""
        self.require(Scope.START, Scope.AUDIT)
        if self._site.app is None:
            raise Denied("not_found", "Listing actions needs the app. Name it, as in: gatepost serve workflows:app")
        return list(self._site.app.actions.values())

    async def call(
        self,
        action: str,
        params: Mapping[str, object] | None,
        *,
        prompt: str | None = None,
        reason: str | None = None,
        not_before: datetime | None = None,
        run_id: str | None = None,
        key: str | None = None,
    ) -> Follower:
        """Start a direct call of the caller's, or attach to it, and return at once."""
        self.require(Scope.START)
        if (app := self._site.app) is not None and action not in app.actions:
            raise NotFound(f"There is no action {action[:80]!r}. {suggest(action[:80], app.actions)}", "unknown_action")
        with starting(self.caller, "call", run_id, key) as run_id:
            follower = await self._client.start_call(
                action, params, run_id=run_id, by=self.caller.name, prompt=prompt, reason=reason, not_before=not_before
            )
        self._require_started(follower.view.run())
        return follower

    async def follow(self, run_id: str) -> Follower:
        """A run that the caller started."""
        self.require(Scope.START)
        follower = await self._client.follow(run_id)
        if not self.owns(follower.view.run()):
            raise NotFound(f"There is no run {run_id!r} that {self._by} started.")
        return follower

    async def trail(self, view: RunView) -> list[Event]:
        """The audit trail of a run that `call` or `follow` gave."""
        return await self._client.trail(view)

    async def run(self, run_id: str) -> Run:
        self.require(Scope.START, Scope.AUDIT)
        try:
            run = await self._client.get(run_id)
        except NotFound:
            run = None
        if run is None or not self.sees_run(run):
            raise NotFound(f"There is no run {run_id!r} that {self._by} may see.")
        return run

    def runs(
        self, *, graph: str | None = None, status: RunStatus | str | None = None, mine: bool = False
    ) -> AsyncIterator[RunSummary]:
        """Those that the caller started; for an auditor all, unless `mine`."""
        self.require(Scope.START, Scope.AUDIT)
        everyone = self.can(Scope.AUDIT) and not mine
        return self._client.runs(graph=graph, status=status, by=None if everyone else self.caller.name)

    async def wait(self, run_id: str, *, timeout: timedelta | None = None) -> Run:
        await self.run(run_id)
        return await self._client.wait(run_id, timeout=timeout)

    async def audit(self, run_id: str) -> list[Event]:
        await self.run(run_id)
        return await self._client.audit(run_id)

    async def events(self, run_id: str, *, after: int = 0) -> AsyncGenerator[Event]:
        await self.run(run_id)
        async for event in self._client.events(run_id, after=after):
            yield event

    async def stream(self, run_id: str) -> AsyncGenerator[Chunk]:
        await self.run(run_id)
        async with aclosing(self._client.stream(run_id)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def resume(
        self,
        run_id: str,
        *,
        text: str | None = None,
        data: Json = None,
        request_id: str | None = None,
        key: str | None = None,
    ) -> Run:
        """Answer a question of the caller's own run. It returns once the answer has counted: go on with `wait`."""
        run = await self._own_run(run_id)
        if request_id is None and not self.can(Scope.REVIEW):
            request_id = await self._unnamed_question(run, key)
        if request_id is not None:
            if ids.run_of(request_id) != run_id:
                raise NotFound(f"Run {run_id} has no request {request_id[:250]!r}.", "unknown_request")
            await self.answer(request_id, text=text, data=data, key=key)
            return await self._client.get(run_id)
        # With no request named, the run accepts only an answer to a question that is open to anyone.
        fields = {"text": text, "data": data, **await self._sender(None, key)}
        with resendable():
            return await self._client.signal_run(run_id, fields, by=self._by)

    async def send(self, run_id: str, text: str, *, key: str | None = None) -> Run:
        await self._own_run(run_id)
        with resendable():
            return await self._client.send(run_id, text, by=self.caller.name, id=signal_id(self.caller, key))

    async def send_event(
        self, run_id: str, topic: str, *, data: Json = None, text: str | None = None, key: str | None = None
    ) -> Run | None:
        """To the caller's own run, or with the scope `send` to any. None if the caller may not see the run."""
        self.require(Scope.START, Scope.SEND)
        if not self.can(Scope.SEND):
            await self._own_run(run_id)
        by, id = self.caller.name, signal_id(self.caller, key)
        try:
            with resendable():
                run = await self._client.send(run_id, text, topic=topic, data=data, by=by, id=id)
        except Refused as refused:
            if refused.code == Code.NOTHING_OPEN:  # its message says how the run ended, and who decided
                raise Denied(refused.code, f"Run {run_id} has ended, and takes no more events.") from None
            raise
        return run if self.sees_run(run) else None

    async def cancel(self, run_id: str, *, reason: str | None = None, timeout: timedelta | None = None) -> Run:
        before = await self._own_run(run_id)
        run = await self._client.cancel(run_id, by=self.caller.name, reason=reason, timeout=timeout)
        for request in before.requests:
            self._site.open_requests.note(request.model_copy(update={"status": RequestStatus.CANCELLED}))
        return run

    async def start_cancel(self, run_id: str, *, reason: str) -> None:
        await self._own_run(run_id)
        await self._client.start_cancel(run_id, by=self.caller.name, reason=reason)

    async def _own_run(self, run_id: str) -> Run:
        self.require(Scope.START)
        run = await self.run(run_id)
        if not self.owns(run):
            raise Denied("forbidden", f"Only whoever started run {run_id} may do this.")
        return run

    async def _unnamed_question(self, run: Run, key: str | None) -> str | None:
        """The question that an answer leaves unnamed, or None where the answer can settle nothing new.

        Left to the run, it could land on a question that opens meanwhile, and that is not for this caller.
        """
        id = signal_id(self.caller, key)
        if run.status.ended or (id and (await self._client.view(run.run_id)).accepted(id)):
            return None
        if (question := sole_question(run.requests)) is None:
            refusal = unnamed([request.id for request in run.requests])
            raise Denied(str(refusal.code), refusal.message)
        return question.id

    def _require_started(self, started: Run | Request) -> None:
        """The same id and input is the same run to the client, which would hand over another's."""
        if not self.owns(started):
            raise RunExists(f"Run {started.run_id} exists, and someone else started it. Choose another run_id.")
