"""What one caller sends to a request: votes, answers, comments and hand-overs. `Access` adds the rest."""

from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from itertools import chain
from typing import Literal

from gatepost.core.client.delegate import DelegateClient
from gatepost.core.model import identity, limits
from gatepost.core.model.chain import named_entries
from gatepost.core.model.receipt import Refused
from gatepost.core.model.request import Request, reviewer_lists
from gatepost.core.model.serialization import Json
from gatepost.server.caller import Caller, Scope
from gatepost.server.idempotency import resendable, signal_id
from gatepost.server.problems import Denied
from gatepost.server.rights import Rights
from gatepost.server.site import Site

Decision = Literal["approve", "reject", "claim", "release"]


class Voting(Rights):
    def __init__(self, site: Site, caller: Caller) -> None:
        super().__init__(caller)
        self._site = site
        sender = partial(DelegateClient, site.client, via=caller.via, unverified=caller.unverified)
        # Only the run says that a request is a plain question, so of a mere starter's words only comments are signed.
        self._client, self._commenter = sender(may_sign=self.can(Scope.REVIEW)), sender()

    @property
    def server_signs(self) -> bool:
        return self._site.client.signs

    async def request(self, request_id: str) -> Request:
        """A request as its run has it now, open or settled."""
        self.require(Scope.REVIEW, Scope.START, Scope.AUDIT)
        request = await self._client.request(request_id)
        self._require_visible(request)
        return request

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
        seen: str | None = None,
    ) -> Request:
        """The run judges it: this raises `Refused` or `Queued` as the client does. `seen` is the call's digest."""
        await self._require_may_decide(request_id)
        fields = {"decision": decision, "comment": comment, "params": params, "revision": revision}
        return await self._signal(request_id, {**fields, "lease": lease}, key, seen)

    async def answer(
        self,
        request_id: str,
        *,
        text: str | None = None,
        data: Json = None,
        comment: str | None = None,
        revision: int = 1,
        key: str | None = None,
        seen: str | None = None,
    ) -> Request:
        """Reply to a request, and return without waiting for the run."""
        await self._require_may_decide(request_id)
        return await self._signal(
            request_id, {"text": text, "data": data, "comment": comment, "revision": revision}, key, seen
        )

    async def comment(self, request_id: str, text: str, *, key: str | None = None) -> Request:
        """One who only starts runs may comment on the requests of their own."""
        self.require(Scope.REVIEW, Scope.START)
        if not self.can(Scope.REVIEW) and not self.owns(await self.request(request_id)):
            self.require(Scope.REVIEW)
        return await self._signal(request_id, {"decision": "comment", "text": text}, key)

    async def reassign(
        self,
        request_id: str,
        *,
        to: str,
        instead_of: str | None = None,
        comment: str | None = None,
        key: str | None = None,
    ) -> Request:
        """Give the caller's place, or that of `instead_of`, to another person."""
        self.require(Scope.REVIEW)
        fields = {"decision": "reassign", "to": to, "instead_of": instead_of, "comment": comment}
        return await self._signal(request_id, fields, key)

    async def _require_may_decide(self, request_id: str) -> None:
        """One who only starts runs may answer their own run's plain questions, and nothing else."""
        self.require(Scope.REVIEW, Scope.START)
        if not self.can(Scope.REVIEW) and not self.may_decide(await self.request(request_id)):
            self.require(Scope.REVIEW)

    async def _signal(
        self, request_id: str, fields: dict[str, Json], key: str | None, seen: str | None = None
    ) -> Request:
        """An outsider's attempt is sent too, so that it is in the audit; they learn nothing from its refusal."""
        fields = fields | await self._sender(request_id, key)
        client = self._commenter if fields.get("decision") == "comment" else self._client
        try:
            with resendable():
                request = await client.signal_request(request_id, fields, by=self._by, seen=seen)
        except Refused as refused:
            known = refused.request
            if known is None and refused.receipt.status is not None:
                known = await self._client.request(request_id)
            if known is not None:
                self._site.open_requests.note(known)
                self._require_visible(known)
            raise
        self._site.open_requests.note(request)
        return request

    async def _sender(self, request_id: str | None, key: str | None) -> dict[str, Json]:
        """A signal's `groups` and `id`. Of more groups than it can hold, those that the request names go first."""
        groups = sorted(self.caller.groups)
        if len(groups) > limits.GROUPS and request_id is not None:
            request = await self._client.request(request_id)
            open_stage_first = list(chain(*reviewer_lists(request))), named_entries(request)
            groups.sort(key=lambda group: [not identity.among(each, None, [group]) for each in open_stage_first])
        return {"groups": groups[: limits.GROUPS] or None, "id": signal_id(self.caller, key)}

    def _require_visible(self, request: Request) -> None:
        if not self.sees(request):
            raise Denied("not_eligible", f"{self._by} is not among the reviewers of this request.") from None
