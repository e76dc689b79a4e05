"""The client's calls for reviewers."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import aclosing
from datetime import timedelta
from functools import partial
from itertools import islice

from gatepost.core.client.arguments import group_list, person, trimmed, within
from gatepost.core.client.batch import each_of
from gatepost.core.client.calls import Calls
from gatepost.core.client.inbox import InboxFilter, parts
from gatepost.core.client.signaling import find_request, send_signal
from gatepost.core.client.signatures import Signer
from gatepost.core.model import ids, limits
from gatepost.core.model.durations import duration
from gatepost.core.model.errors import GatepostError, Invalid
from gatepost.core.model.read_back import sendable
from gatepost.core.model.request import Request, has_voted
from gatepost.core.model.serialization import Json
from gatepost.core.model.signals import RESUME
from gatepost.core.model.signing import call_digest
from gatepost.core.model.urgency import entries_of


class ReviewCalls(Calls):
    async def request(self, request_id: str) -> Request:
        """A request, open or settled."""
        request_id = trimmed(request_id)
        return await find_request(self._backend, (await self._read_for(request_id)).view, request_id)

    async def inbox(self, *, by: str | None = None, groups: Iterable[str] = ()) -> AsyncIterator[Request]:
        """Open requests, earliest deadline first, then oldest. With `by` or `groups`, those left for that person.

        The calls of one proposal come in the order proposed.
        """
        by, mine = person(by), group_list(groups) or []
        anyones = by is None and not mine
        async with aclosing(parts(self._backend, InboxFilter(None if anyones else entries_of(by, mine)))) as reading:
            async for part in reading:
                for request in part.requests:
                    if anyones or (request.may_decide(by or "", mine) and not has_voted(request, by)):
                        yield request

    async def approve(
        self,
        request_id: str,
        *,
        by: str | None = None,
        groups: Iterable[str] = (),
        comment: str | None = None,
        params: Mapping[str, object] | str | None = None,
        revision: int = 1,
        id: str | None = None,
    ) -> Request:
        """Vote for the revision that you saw. `params` first changes those parameters, and clears other votes."""
        return await self._decide(
            request_id, "approve", by, groups, id, comment=comment, params=sendable(params, "params"), revision=revision
        )

    async def approve_all(
        self,
        requests: Iterable[Request],
        *,
        by: str | None = None,
        groups: Iterable[str] = (),
        comment: str | None = None,
    ) -> list[Request | GatepostError]:
        """Vote for each request at the revision that it shows, and return it, or the error, in order. Not atomic."""
        listed = list(islice(requests, limits.BATCH + 1)) if isinstance(requests, Iterable) else [requests]
        if isinstance(requests, Request | str) or not all(isinstance(each, Request) for each in listed):
            raise Invalid("approve_all takes a list of Requests, not ids: each vote names the revision that was seen.")
        by, mine = person(by), group_list(groups) or ()

        async def vote(shown: Request) -> Request:
            seen = call_digest(shown) if self._key else None
            return await self._decide(
                shown.id, "approve", by, mine, None, seen, comment=comment, revision=shown.revision
            )

        return await each_of([partial(vote, each) for each in listed])

    async def reject(
        self,
        request_id: str,
        *,
        by: str | None = None,
        groups: Iterable[str] = (),
        comment: str | None = None,
        revision: int = 1,
        id: str | None = None,
    ) -> Request:
        """Settle the request as rejected, whatever votes or claim it has."""
        return await self._decide(request_id, "reject", by, groups, id, comment=comment, revision=revision)

    async def claim(
        self,
        request_id: str,
        *,
        by: str,
        groups: Iterable[str] = (),
        lease: timedelta | None = None,
        id: str | None = None,
    ) -> Request:
        """Keep others from approving or answering, for 15 minutes unless `lease` says otherwise."""
        seconds = None if lease is None else duration(lease).total_seconds()
        return await self._decide(request_id, "claim", by, groups, id, lease=seconds)

    async def release(self, request_id: str, *, by: str, groups: Iterable[str] = (), id: str | None = None) -> Request:
        """Give up a claim."""
        return await self._decide(request_id, "release", by, groups, id)

    async def reassign(
        self,
        request_id: str,
        *,
        to: str,
        by: str,
        groups: Iterable[str] = (),
        instead_of: str | None = None,
        comment: str | None = None,
        id: str | None = None,
    ) -> Request:
        """Give your place as a reviewer, or that of `instead_of`, to another person. The giver can then not vote."""
        return await self._decide(request_id, "reassign", by, groups, id, to=to, instead_of=instead_of, comment=comment)

    async def comment(
        self, request_id: str, text: str, *, by: str, groups: Iterable[str] = (), id: str | None = None
    ) -> Request:
        """Add to the request's `comments`, as a reviewer of any stage or as the run's starter. It decides nothing."""
        return await self._decide(request_id, "comment", by, groups, id, text=text)

    async def wait_decision(self, request_id: str, *, timeout: timedelta | None = None) -> Request:
        """Return the request once it is settled. Act only if `.approved`, and with its `.params`."""
        request_id = trimmed(request_id)
        async with within(timeout, f"Request {request_id} was not settled"):
            view = await self._until(
                await self._read_for(request_id, to_wait=True), lambda view: request_id not in view.open
            )
            return await find_request(self._backend, view, request_id)

    async def _decide(
        self,
        request_id: str,
        decision: str,
        by: str | None,
        groups: Iterable[str],
        id: str | None,
        seen: str | None = None,
        **more: Json,
    ) -> Request:
        request_id = trimmed(request_id)
        fields = {"request_id": request_id, "decision": decision, "groups": group_list(groups), "id": id, **more}
        return await self._signal_request(request_id, self._sent_by(by, fields), seen)

    async def _signal_request(self, request_id: str, fields: dict[str, Json], seen: str | None) -> Request:
        """Send a `resume` signal, and return its request without waiting for the run."""
        signer = Signer(self._key, seen)
        reader, _ = await send_signal(self._backend, ids.run_of(request_id), RESUME, fields, signer, skip_context=True)
        return await find_request(self._backend, reader.view, request_id)
