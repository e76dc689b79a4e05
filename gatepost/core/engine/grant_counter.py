"""Counts the grants of one action. It does no I/O, and is the same in a Temporal workflow and in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Context, Decimal, DecimalException, Inexact

from gatepost.core.model import identity
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.grant import (
    ACTIVE_GRANTS,
    GRANTS,
    Grant,
    GrantSignal,
    GrantStatus,
    NamedSignal,
    RevokeSignal,
    has_terms,
    in_force,
    may_revoke,
    terms,
)
from gatepost.core.model.receipt import Code, Receipt, Refusal
from gatepost.core.model.serialization import Json, digest
from gatepost.core.protocol.grant_records import (
    Answer,
    Confirm,
    CounterPage,
    CounterState,
    Draw,
    HeldGrant,
    SignalCheck,
    Verdict,
    digest_of,
)

ENDED_GRANTS = 20
CALLS = 10_000
"""Past these two, the oldest are forgotten. A use that is forgotten cannot be confirmed, so a person is asked."""

_EXACT = Context(prec=100, traps=[Inexact])


@dataclass
class _Held:
    grant: Grant
    message: str
    receipt: Receipt
    seq: int = 0
    calls: dict[str, None] = field(default_factory=dict)
    signature: str | None = None

    def entry(self, question: Draw | Confirm) -> str:
        """The key in `calls`. Anyone can send a `Draw`, so a signed grant confirms only the amounts that were drawn."""
        if self.signature is None:
            return question.call
        return digest(question.call.encode(), *(str(question.amounts.get(name)).encode() for name in self.grant.budget))


class GrantCounter:
    """It holds a grant to the end of its lease, even a revoked one, so that a resend does not make it anew.

    `random` gives a fresh id suffix each time.
    """

    def __init__(self, action: str, state: CounterState, random: Callable[[], str]) -> None:
        self._action, self._random = action, random
        self._held = {
            each.grant.id: _Held(
                each.grant, each.message, each.receipt, each.seq, dict.fromkeys(each.calls), each.signature
            )
            for each in state.held
        }
        self._verdicts = {
            each.receipt.digest: Verdict(receipt=each.receipt, grant=each.grant.id) for each in state.held
        }
        self._signed_ids = dict(state.signed_ids)
        self._events: list[Event] = []
        self._given: list[Verdict] = []

    def state(self) -> CounterState:
        return CounterState(
            held=tuple(
                HeldGrant.model_validate(vars(each) | {"calls": tuple(each.calls)}) for each in self._held.values()
            ),
            signed_ids=self._signed_ids,
        )

    def page(self) -> CounterPage | None:
        """What has happened since the last page."""
        events, given, self._events, self._given = self._events, self._given, [], []
        return CounterPage(events=tuple(events), verdicts=tuple(given)) if events or given else None

    def in_force(self) -> list[Grant]:
        """As of the last `tick`."""
        return [each.grant for each in self._held.values() if each.grant.status is not GrantStatus.REVOKED]

    def due(self) -> datetime | None:
        """When `tick` next has something to do. None if nothing is held."""
        return min((each.grant.until for each in self._held.values()), default=None)

    def tick(self, now: datetime) -> None:
        for held in [each for each in self._held.values() if each.grant.until <= now]:
            if held.grant.status is GrantStatus.ACTIVE:
                self._change(held, EventKind.GRANT_EXPIRED, now, {"status": GrantStatus.EXPIRED})
            del self._held[held.grant.id]
        self._signed_ids = {id: until for id, until in self._signed_ids.items() if until > now}

    def take(self, name: str, payload: bytes, check: SignalCheck, now: datetime) -> None:
        """Judge a signal. One with an id that comes again gets the same verdict."""
        self.tick(now)
        signed = isinstance(check.signal, GrantSignal) and check.signal.signature is not None
        receipt = Receipt(version=1, id=check.id, accepted=True, digest=digest_of(name, payload), signed=signed)
        verdict = self._verdicts.get(receipt.digest) if check.id else None
        if verdict is None:
            try:
                verdict = Verdict(receipt=receipt, grant=self._judge(payload, check, receipt, now))
            except Refusal as refusal:
                verdict = Verdict(receipt=self._refuse(name, check, receipt, refusal, now))
        self._verdicts[receipt.digest] = verdict
        self._given.append(verdict)

    def answer(self, question: Draw | Confirm, now: datetime) -> Answer:
        self.tick(now)
        held = next((each for each in self._held.values() if each.entry(question) in each.calls), None)
        if isinstance(question, Confirm):
            held = held if held and held.grant.id == question.grant else None
        elif held is None:
            held = self._draw(question, now)
        if held is None or not in_force(held.grant, now):
            return Answer(time=now)
        return Answer(grant=held.grant, time=now, signature=held.signature)

    def revoke_all(self, why: str, now: datetime) -> None:
        """And forget them."""
        for grant in self.in_force():
            self._end(self._held[grant.id], now, text=why)
        self._held.clear()

    def _judge(self, payload: bytes, check: SignalCheck, receipt: Receipt, now: datetime) -> str:
        if check.code or check.signal is None:
            raise Refusal(check.code or Code.INVALID, check.message, check.errors)
        if isinstance(check.signal, GrantSignal) and (earlier := self._signed_before(check.signal)):
            return earlier
        if self._is_taken(check):
            raise Refusal(Code.INVALID, f"The id {check.id!r} was used for another signal.")
        if isinstance(check.signal, RevokeSignal):
            return self._revoke(check.signal, check, receipt, now)
        return self._make(check.signal, payload, check, receipt, now)

    def _signed_before(self, signal: GrantSignal) -> str | None:
        """The grant of which this is a resend. Each sending has a signature of its own, and so another digest."""
        same = (each.grant for each in self._held.values() if signal.id and each.receipt.id == signal.id)
        return next((grant.id for grant in same if signal.signature and has_terms(grant, signal)), None)

    def _is_taken(self, check: SignalCheck) -> bool:
        """A signed grant's id can be taken only by another, and outlasts a grant that is forgotten early."""
        if check.signed_at:
            return check.id in self._signed_ids
        return any(
            each.receipt.accepted and check.id and each.receipt.id == check.id for each in self._verdicts.values()
        )

    def _make(self, signal: GrantSignal, payload: bytes, check: SignalCheck, receipt: Receipt, now: datetime) -> str:
        held = _Held(self._new_grant(signal, check, now), payload.decode(errors="replace"), receipt)
        self._held[held.grant.id] = held
        if check.signed_at and signal.id:
            held.signature, self._signed_ids[signal.id] = signal.signature, held.grant.until
        made = {"text": terms(held.grant), "signature": signal.signature, "signed_with": check.signed_with}
        self._change(held, EventKind.GRANT_MADE, now, {}, **made, **_sent(check, receipt))
        ended = [each for each in self._held.values() if each.grant.status is not GrantStatus.ACTIVE]
        for each in ended[:-ENDED_GRANTS]:
            del self._held[each.grant.id]
        return held.grant.id

    def _new_grant(self, signal: GrantSignal, check: SignalCheck, now: datetime) -> Grant:
        # From the signing, or else whoever can read a signed grant could send it again once it has ended.
        if (until := (check.signed_at or check.received) + signal.lease) <= now:
            raise Refusal(
                Code.EXPIRED, "The lease, which counts from when the grant was sent, ended before it was made."
            )
        self._require_room(signal, check.reviewers)
        return Grant(
            **signal.terms,
            id=self._new_id(),
            action=self._action,
            made_at=now,
            until=until,
            uses_left=signal.uses,
            budget_left=signal.budget,
            reviewers=check.reviewers,
        )

    def _require_room(self, signal: GrantSignal, reviewers: list[str] | None) -> None:
        """With a computed policy anyone may grant. They get half of the room, so that the reviewers keep the rest."""
        active = [each.grant for each in self._held.values() if each.grant.status is GrantStatus.ACTIVE]
        if len(active) >= ACTIVE_GRANTS:
            raise Refusal(Code.INVALID, f"{self._action} has {ACTIVE_GRANTS} active grants, the limit. Revoke one.")
        if reviewers is None or identity.among(reviewers, signal.by, signal.groups):
            return
        if sum(not identity.among(reviewers, each.by, each.groups) for each in active) >= (most := ACTIVE_GRANTS // 2):
            whose = "people whom its policy= does not name"
            raise Refusal(Code.INVALID, f"{self._action} has {most} active grants by {whose}, the limit. Revoke one.")

    def _revoke(self, signal: RevokeSignal, check: SignalCheck, receipt: Receipt, now: datetime) -> str:
        if (held := self._held.get(signal.grant)) is None:
            raise Refusal(Code.NOTHING_OPEN, f"There is no grant {signal.grant!r}, or its lease has ended.")
        if not may_revoke(held.grant, check.reviewers, signal.by, signal.groups):
            who = ", ".join([held.grant.by, *(check.reviewers or ())])[:500]
            raise Refusal(Code.NOT_ELIGIBLE, f"{signal.by} may not revoke this grant. These may: {who}.")
        if in_force(held.grant, now):
            self._end(held, now, **_sent(check, receipt))
        return signal.grant

    def _end(self, held: _Held, now: datetime, **fields: Json) -> None:
        changes = {"status": GrantStatus.REVOKED, "revoked_by": fields.get("by"), "revoked_at": now}
        self._change(held, EventKind.GRANT_REVOKED, now, changes, **fields)

    def _draw(self, draw: Draw, now: datetime) -> _Held | None:
        for held in (self._held[id] for id in draw.grants if id in self._held):
            if changes := _after_use(held.grant, draw.amounts):
                spent = ", ".join(f"{name} {draw.amounts[name]}" for name in held.grant.budget)
                self._change(held, EventKind.GRANT_USED, now, changes, request_id=draw.request_id, text=spent or None)
                held.calls[held.entry(draw)] = None
                if sum(len(each.calls) for each in self._held.values()) > CALLS:
                    most = max((each.calls for each in self._held.values()), key=len)
                    del most[next(iter(most))]
                return held
        return None

    def _refuse(self, name: str, check: SignalCheck, receipt: Receipt, refusal: Refusal, now: datetime) -> Receipt:
        """It goes in the trail of the grant that it names, or else in one of its own."""
        said = {"code": refusal.code, "message": refusal.message, "errors": refusal.errors}
        receipt = receipt.model_copy(update={"accepted": False, "signed": False, **said})
        fields = {"code": refusal.code, "text": refusal.message, "attempt": name[:60], **_sent(check, receipt)}
        if isinstance(check.signal, RevokeSignal) and (held := self._held.get(check.signal.grant)):
            self._change(held, EventKind.SIGNAL_REFUSED, now, {}, **fields)
        else:
            self._record(self._new_id(), 1, EventKind.SIGNAL_REFUSED, now, **fields)
        return receipt

    def _change(self, held: _Held, kind: EventKind, now: datetime, changes: dict[str, Json], **fields: Json) -> None:
        held.grant, held.seq = held.grant.model_copy(update=changes), held.seq + 1
        self._record(held.grant.id, held.seq, kind, now, grant=held.grant, **fields)

    def _record(self, id: str, seq: int, kind: EventKind, now: datetime, **fields: Json) -> None:
        self._events.append(
            Event(version=1, run_id=id, graph=GRANTS, seq=seq, time=now, kind=kind, action=self._action, **fields)
        )

    def _new_id(self) -> str:
        return f"{self._action}@{self._random()}"


def _sent(check: SignalCheck, receipt: Receipt) -> dict[str, Json]:
    """The fields of an event that a signal caused."""
    sender = check.signal.model_dump(include=NamedSignal.model_fields.keys() - {"id"}) if check.signal else {}
    return {**sender, "receipt": receipt, "received_at": check.received}


def _after_use(grant: Grant, amounts: Mapping[str, Decimal]) -> dict[str, Json] | None:
    """The fields that one more use changes, or None if the grant has no room for it."""
    if grant.status is not GrantStatus.ACTIVE:
        return None
    if not all(name in amounts and 0 <= amounts[name] <= left for name, left in grant.budget_left.items()):
        return None
    try:
        budget_left = {name: _EXACT.subtract(left, amounts[name]) for name, left in grant.budget_left.items()}
    except DecimalException:
        return None
    uses_left = None if grant.uses_left is None else grant.uses_left - 1
    status = GrantStatus.USED_UP if 0 in (uses_left, *budget_left.values()) else GrantStatus.ACTIVE
    return {"used": grant.used + 1, "uses_left": uses_left, "budget_left": budget_left, "status": status}
