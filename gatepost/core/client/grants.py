"""The client's calls for standing approvals."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import TypeVar
from uuid import uuid4

from pydantic import ValidationError

from gatepost.core.client import signaling
from gatepost.core.client.arguments import group_list, trimmed
from gatepost.core.client.calls import Calls
from gatepost.core.client.grant_history import find_grant, grants_of, trail_of
from gatepost.core.model import ids
from gatepost.core.model.errors import Invalid, Queued, field_errors, format_errors
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.grant import GRANT, GRANT_BYTES, REVOKE, Grant, GrantSignal, RevokeSignal, has_terms
from gatepost.core.model.receipt import Code, Receipt, Refused
from gatepost.core.model.serialization import check_size, dump, plain
from gatepost.core.model.signing import action_digest
from gatepost.core.protocol.grant_records import CounterView, digest_of

S = TypeVar("S", GrantSignal, RevokeSignal)


class GrantCalls(Calls):
    async def grant(
        self,
        action: str,
        *,
        lease: timedelta | str,
        by: str,
        where: str | None = None,
        uses: int | None = None,
        budget: Mapping[str, Decimal | int | float | str] | None = None,
        groups: Iterable[str] = (),
        comment: str | None = None,
        id: str | None = None,
    ) -> Grant:
        """Approve ahead the calls of an action that are proposed from now until the `lease` ends.

        `where` is CEL over `params`, `by` and `run_id`. `uses` bounds their number, and `budget` the sum of each
        parameter that it names.
        """
        action = _action_name(action)
        fields = {"lease": lease, "where": where, "uses": uses, "budget": budget, "comment": comment}
        signal = self._grant_signal(GrantSignal, by, groups, id, fields)
        # A counter that has ended cannot tell that it is being sent the same again.
        latest = await anext(self._backend.grants.views(action), None) if id else None
        if latest and (earlier := _made_by(latest, signal)):
            return earlier.at(self._backend.grants.now)
        return await self._send_to_counter(action, GRANT, await self._with_signature(action, signal))

    async def revoke(self, grant_id: str, *, by: str, groups: Iterable[str] = ()) -> Grant:
        """End a grant. Once this has returned, nothing starts under it. One that has ended stays as it is."""
        store = self._backend.grants
        grant = await find_grant(store, trimmed(grant_id))
        signal = self._grant_signal(RevokeSignal, by, groups, None, {"grant": grant.id})
        # Only the counter can say that a lease has ended: this machine's clock may be fast.
        if grant.id not in (each.id for each in await store.in_force(grant.action)):
            return await find_grant(store, grant.id)
        try:
            return await self._send_to_counter(grant.action, REVOKE, signal)
        except Refused as refused:
            if refused.code != Code.NOTHING_OPEN:
                raise
        return await find_grant(store, grant.id)

    async def grants(self, *, action: str | None = None, ended: bool = False) -> AsyncIterator[Grant]:
        """Active grants, by action and then the newest first. With `ended`, the others too. It needs no worker."""
        store = self._backend.grants
        for name in await store.actions(ended=ended) if action is None else [_action_name(action)]:
            async for grant in grants_of(store, name, ended=ended):
                yield grant

    async def grant_audit(self, grant_id: str) -> list[Event]:
        """A grant's own trail: who made it, each use, and how it ended. It needs no worker."""
        return await trail_of(self._backend.grants, trimmed(grant_id))

    async def _with_signature(self, action: str, signal: GrantSignal) -> GrantSignal:
        if self._key is None:
            return signal
        backend, fields = self._backend, signal.model_dump(mode="json", exclude_defaults=True)
        counter = await backend.grants.open(action)
        signature = self._key.sign(fields, backend.namespace, counter, action_digest(action), backend.grants.now)
        return signal.model_copy(update={"signature": signature})

    def _grant_signal(
        self,
        model: type[S],
        by: str,
        groups: Iterable[str],
        id: str | None,
        fields: Mapping[str, object],
    ) -> S:
        sender = self._sent_by(by, {"groups": group_list(groups), "id": uuid4().hex[:16] if id is None else id})
        given = {key: plain(value, key) if isinstance(value, str) else value for key, value in fields.items()}
        try:
            return model.model_validate(sender | {key: value for key, value in given.items() if value is not None})
        except ValidationError as error:
            errors = field_errors(error)
        text = f"The {'grant' if model is GrantSignal else 'revocation'} is not valid: {format_errors(errors)}"
        raise Refused(Receipt(version=1, accepted=False, code=Code.INVALID, message=text, errors=errors))

    async def _send_to_counter(self, action: str, name: str, signal: GrantSignal | RevokeSignal) -> Grant:
        store, payload = self._backend.grants, dump(signal)
        check_size(len(payload), GRANT_BYTES, f"The {name} signal")
        digest, execution_id = digest_of(name, payload), await store.send(action, name, payload)
        try:
            async with asyncio.timeout(signaling.WORKER_WAIT_SECONDS):
                view = await store.judged(action, execution_id, digest)
        except TimeoutError:
            again = f" with id={signal.id!r}" if name == GRANT else ""
            raise Queued(
                f"The {name} signal is stored, but no worker has judged it yet. "
                f"It will be judged before any further call is. To learn the verdict, send it again{again}.",
                signal.id or "",
            ) from None
        verdict = view.verdicts[digest]
        if verdict.grant is None:
            raise Refused(verdict.receipt)
        return view.grants[verdict.grant].at(store.now)


def _made_by(view: CounterView, signal: GrantSignal) -> Grant | None:
    """The grant, as it stands, that an earlier sending of the signal made."""
    for event in view.events:
        made = event.grant if event.kind == EventKind.GRANT_MADE else None
        if made and event.receipt and event.receipt.id == signal.id and has_terms(made, signal):
            return view.grants[made.id]
    return None


def _action_name(action: str) -> str:
    if "/" in (name := ids.check_label(trimmed(action), "The action's name")):
        raise Invalid(f"There is no action {name!r}: no action's name holds '/'.")
    return name
