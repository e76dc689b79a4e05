"""Who may see and do what. REST, the pages and A2A reach the client through this alone."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

from gatepost.core import names
from gatepost.core.client import RunInput
from gatepost.core.data import Json, digest
from gatepost.core.errors import Invalid, NotFound, Queued, Refused, RunExists, suggest
from gatepost.core.events import Event
from gatepost.core.policy import Policy, Risk
from gatepost.core.request import Request, RequestStatus, has_voted, is_reviewer, needs_name
from gatepost.core.run import Run, RunStatus, RunSummary
from gatepost.core.sending import send_signal
from gatepost.core.signals import RESUME
from gatepost.server.caller import Caller, Scope
from gatepost.server.problems import Denied

if TYPE_CHECKING:
    from gatepost.server.site import Site

NAMELESS = "anonymous"
Decision = Literal["approve", "reject", "claim", "release"]


@dataclass(frozen=True)
class Case:
    """A request, and what its reviewer may see of its run.

    `whole` says that the caller may see the run itself. If not, `run` has the conversation and the position but no
    state, result or error. `events` are those of this request.
    """

    request: Request
    run: Run
    events: list[Event]
    whole: bool


class Access:
    """The client as one caller may use it.

    A missing scope is `Denied`. Another's run is `NotFound`, since run ids can be guessed. `key` is the caller's
    idempotency key: the same call under the same key counts once, and another caller's key never collides with it.
    """

    def __init__(self, site: Site, caller: Caller) -> None:
        self.caller = caller
        self._site = site
        self._client = site.client._vouching(via=caller.via, unverified=caller.unverified)
        # A vote needs a name. One who chose none is not taken for the starter of every nameless run.
        self._by = caller.name or NAMELESS

    def can(self, scope: Scope) -> bool:
        return scope in self.caller.scopes

    def require(self, *scopes: Scope) -> None:
        """Refuse a caller who has none of the scopes."""
        if not any(map(self.can, scopes)):
            raise Denied("forbidden", f"This takes the scope {' or '.join(scopes)}, which {self._by} does not have.")

    def owns(self, started: Run | Request) -> bool:
        """Whether the caller may steer the run. With no authentication, every run is the local user's."""
        mine = self.caller.unverified or names.same(started.started_by, self.caller.name)
        return mine and self.can(Scope.START)

    def reviews(self, request: Request) -> bool:
        """Whether the caller is among its reviewers. The starter of the run may be, and can then only reject."""
        return self.can(Scope.REVIEW) and is_reviewer(request, self._by, self.caller.groups)

    def may_decide(self, request: Request) -> bool:
        """Whether the caller may approve or answer it, claims and earlier votes aside."""
        if self.can(Scope.REVIEW):
            return request.may_decide(self._by, self.caller.groups)
        return self.owns(request) and not needs_name(request)

    def sees(self, request: Request) -> bool:
        voted = self.can(Scope.REVIEW) and has_voted(request, self._by)
        return self.can(Scope.AUDIT) or voted or self.owns(request) or self.reviews(request)

    async def inbox(self, *, everything: bool = False) -> list[Request]:
        """The open requests that are left for the caller, or all that they may see. It may lag a moment."""
        self.require(Scope.REVIEW, Scope.START, Scope.AUDIT)
        listed = await self._site.open_requests.read()
        if everything:
            return [each for each in listed if self.sees(each)]
        return [each for each in listed if self.may_decide(each) and not has_voted(each, self._by)]

    async def settled(self) -> list[Request]:
        """The settled requests of the latest runs, newest first."""
        self.require(Scope.REVIEW, Scope.START, Scope.AUDIT)
        return [each for each in await self._site.settled_requests.read() if self.sees(each)]

    async def request(self, request_id: str) -> Request:
        """A request as its run has it now, open or settled."""
        self.require(Scope.REVIEW, Scope.START, Scope.AUDIT)
        request = await self._client.request(request_id)
        if not self.sees(request):
            raise self._not_theirs()
        return request

    async def case(self, request_id: str) -> Case:
        request = await self.request(request_id)
        run = await self._client.get(request.run_id)
        events = [event for event in await self._client.audit(run.run_id) if event.request_id == request.id]
        if whole := self.can(Scope.AUDIT) or self.owns(run):
            return Case(request, run, events, whole)
        hidden = {"state": {}, "text": None, "error": None, "requests": list(filter(self.sees, run.requests))}
        return Case(request, run.model_copy(update=hidden), events, whole)

    async def decide(
        self,
        request_id: str,
        decision: Decision,
        *,
        comment: str | None = None,
        params: Mapping[str, object] | str | None = None,
        revision: int = 1,
        lease: timedelta | None = None,
        key: str | None = None,
    ) -> Request:
        """The run judges it: this raises `Refused` or `Queued` as the client does."""
        await self._require_voice(request_id)
        fields = {"decision": decision, "comment": comment, "params": params, "revision": revision}
        return await self._signal(request_id, {**fields, "lease": lease}, key)

    async def answer(
        self,
        request_id: str,
        *,
        text: str | None = None,
        data: Json = None,
        comment: str | None = None,
        revision: int = 1,
        key: str | None = None,
    ) -> Request:
        """Reply to a request, and return without waiting for the run."""
        await self._require_voice(request_id)
        return await self._signal(
            request_id, {"text": text, "data": data, "comment": comment, "revision": revision}, key
        )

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
        with _keyed(run_id, key):
            request = await self._client.allow(
                prompt,
                action,
                params,
                risk=risk,
                policy=policy,
                callback_url=callback_url,
                run_id=self._run_id("approval", run_id, key),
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
        if (app := self._site.app) is not None and graph not in app.blueprints:
            raise NotFound(f"There is no graph {graph[:80]!r}. {suggest(graph[:80], app.blueprints)}", "unknown_graph")
        with _keyed(run_id, key):
            run_id = self._run_id("run", run_id, key)
            run = await self._client.start(graph, input, run_id=run_id, state=state, by=self.caller.name)
        self._require_started(run)
        return run

    async def run(self, run_id: str) -> Run:
        self.require(Scope.START, Scope.AUDIT)
        try:
            run = await self._client.get(run_id)
        except NotFound:
            run = None
        if run is None or not (self.can(Scope.AUDIT) or self.owns(run)):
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
        await self._steered(run_id)
        if request_id is not None:
            if names.run_of(request_id) != run_id:
                raise NotFound(f"Run {run_id} has no request {request_id[:250]!r}.", "unknown_request")
            await self.answer(request_id, text=text, data=data, key=key)
            return await self._client.get(run_id)
        # With no request named, the run accepts only an answer to a question that is open to anyone.
        fields = self._signed({"text": text, "data": data}, key)
        with _resendable():
            reader, _ = await send_signal(self._client._store, run_id, RESUME, fields)
        return reader.story.run()

    async def send(self, run_id: str, text: str, *, key: str | None = None) -> Run:
        await self._steered(run_id)
        with _resendable():
            return await self._client.send(run_id, text, by=self.caller.name, id=self._scoped(key))

    async def cancel(self, run_id: str, *, reason: str | None = None, timeout: timedelta | None = None) -> Run:
        before = await self._steered(run_id)
        run = await self._client.cancel(run_id, by=self.caller.name, reason=reason, timeout=timeout)
        for request in before.requests:
            self._site.open_requests.note(request.model_copy(update={"status": RequestStatus.CANCELLED}))
        return run

    async def _steered(self, run_id: str) -> Run:
        self.require(Scope.START)
        run = await self.run(run_id)
        if not self.owns(run):
            raise Denied("forbidden", f"Only whoever started run {run_id} may do this.")
        return run

    async def _require_voice(self, request_id: str) -> None:
        """One who only starts runs may answer their own run's plain questions, and nothing else."""
        self.require(Scope.REVIEW, Scope.START)
        if not self.can(Scope.REVIEW) and not self.may_decide(await self.request(request_id)):
            self.require(Scope.REVIEW)

    async def _signal(self, request_id: str, fields: dict[str, Json], key: str | None) -> Request:
        """An outsider's attempt is sent too, so that it is in the audit; they learn nothing from its refusal."""
        try:
            with _resendable():
                signed = self._signed({"request_id": request_id, **fields}, key)
                request = await self._client._signal_request(request_id, signed)
        except Refused as refused:
            known = refused.request
            if known is None and refused.receipt.status is not None:
                known = await self._client.request(request_id)
            if known is not None:
                self._site.open_requests.note(known)
                if not self.sees(known):
                    raise self._not_theirs() from None
            raise
        self._site.open_requests.note(request)
        return request

    def _signed(self, fields: dict[str, Json], key: str | None) -> dict[str, Json]:
        groups = sorted(self.caller.groups) or None
        return self._client._signed(self._by, {**fields, "groups": groups, "id": self._scoped(key)})

    def _scoped(self, key: str | None) -> str | None:
        return None if key is None else digest(self.caller.key.encode(), key.encode(errors="replace"))

    def _run_id(self, kind: str, given: str | None, key: str | None) -> str | None:
        if given in (".", ".."):
            raise Invalid(f"The run id {given!r} cannot be part of a URL. Choose another.")
        return given if given is not None or key is None else f"{kind}-{self._scoped(key)}"

    def _require_started(self, started: Run | Request) -> None:
        """The same id and input is the same run to the client, which would hand over another's."""
        if not self.owns(started):
            raise RunExists(f"Run {started.run_id} exists, and someone else started it. Choose another run_id.")

    def _not_theirs(self) -> Denied:
        return Denied("not_eligible", f"{self._by} is not among the reviewers of this request.")


@contextmanager
def _keyed(run_id: str | None, key: str | None) -> Iterator[None]:
    try:
        yield
    except RunExists:
        if run_id is None and key is not None:
            raise RunExists("This idempotency key was used for another body. Send a new key.") from None
        raise


@contextmanager
def _resendable() -> Iterator[None]:
    """The client's advice names a signal's id, which a caller over HTTP cannot send."""
    try:
        yield
    except Queued as queued:
        raise Queued(
            "It is stored, but no worker has judged it yet. It will be judged as of the time it arrived. "
            "To learn the verdict, look again later, or send it again under the same idempotency key.",
            queued.id,
        ) from None
