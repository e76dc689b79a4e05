"""Finds where an event of the trail says something else than the signal that was signed."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from gatepost.core.model import identity
from gatepost.core.model.errors import clip
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.grant import GrantSignal, has_terms
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json, canonical, dump
from gatepost.core.model.signals import Decision, ReassignSignal
from gatepost.core.model.signing import FRESH, action_digest, call_digest
from gatepost.core.model.times import in_words
from gatepost.core.model.trust import Verified
from gatepost.core.worker.replies import read_verdict

_KINDS = {
    "approve": {EventKind.REQUEST_VOTED, EventKind.REQUEST_APPROVED, EventKind.REQUEST_EDITED},
    "reject": {EventKind.REQUEST_REJECTED},
    "answer": {EventKind.REQUEST_ANSWERED},
    "claim": {EventKind.REQUEST_CLAIMED},
    "release": {EventKind.REQUEST_RELEASED},
    "reassign": {EventKind.REQUEST_REASSIGNED},
    "comment": {EventKind.REQUEST_COMMENTED},
}
DECISIONS = frozenset().union(*_KINDS.values())


def meaning(signal: Decision) -> str:
    return signal.decision or read_verdict(signal.said or "") or "answer"


def is_edit(signal: Decision, after: Request) -> bool:
    return signal.params is not None and after.revision == signal.revision + 1


def differences(event: Event, signed: Verified, namespace: Json, before: Request | None) -> Iterator[str]:
    """`before` is the request at the revision that the signal names, if the export has that."""
    signal, claims = signed.signal, signed.claims
    yield from _differ("namespace", claims.namespace, namespace or "")
    yield from _differ("execution", claims.execution, event.execution)
    for name in ("by", "via", "unverified", "groups"):
        yield from _differ(name, getattr(signal, name), getattr(event, name))
    if isinstance(signal, GrantSignal):
        yield from _of_grant(event, signal, claims.call, signed.signed_at)
    elif (request := event.request) is None or event.kind not in _KINDS[meaning(signal)]:
        yield f"it was signed as {meaning(signal)!r}"
    else:
        yield from _of_place(event, signal, request)
        yield from _of_words(event, signal, request)
        yield from _of_call(signal, claims.call, request, before)
        if abs((received := event.received_at or event.time) - signed.signed_at) > FRESH:
            times = f"it was signed at {in_words(signed.signed_at)}, and received at {in_words(received)}"
            yield f"{times}: a signature is good for five minutes"


def _of_grant(event: Event, signal: GrantSignal, call: str | None, signed_at: datetime) -> Iterator[str]:
    """A lease counts from the signing. A worker with no trusted keys counts it from the arrival, a little later."""
    if event.kind != EventKind.GRANT_MADE or (grant := event.grant) is None:
        yield "it was signed as a grant"
    elif not has_terms(grant, signal):
        yield "the grant was signed with other terms"
    elif grant.until - signed_at > grant.lease + FRESH:
        yield f"the grant was signed at {in_words(signed_at)}, and is recorded as lasting past its lease"
    elif call != action_digest(grant.action):
        yield "the grant was signed for another action"


def _of_place(event: Event, signal: Decision, request: Request) -> Iterator[str]:
    for recorded in {event.request_id, request.id}:
        yield from _differ("request", signal.request_id, recorded)
    for recorded in {event.run_id, request.run_id}:
        yield from _differ("run", (signal.request_id or "").rpartition("~")[0], recorded)
    yield from _differ("revision", signal.revision, event.revision)
    yield from _differ("id", signal.id, event.receipt and event.receipt.id)
    if event.action != request.action:
        yield "the event and its request name different actions"


def _of_words(event: Event, signal: Decision, request: Request) -> Iterator[str]:
    if signal.comment or signal.said or signal.data is None:
        yield from _differ("text", signal.comment or signal.said or None, event.text)
    if isinstance(signal, ReassignSignal):
        giver, moved = signal.instead_of or signal.by, request.reassignments[-1:]
        if not any(identity.same(each.to, signal.to) and identity.same(each.instead_of, giver) for each in moved):
            yield f"it was signed as a hand-over from {giver} to {signal.to}"
    elif request.action is None and not request.status.open and request.votes:
        reply = request.votes[-1]
        yield from _differ("answer", signal.said, reply.text)
        if signal.data is not None and not _reads_as(signal.data, reply.data):
            yield from _differ("answer", signal.data, reply.data)


def _of_call(signal: Decision, call: str | None, request: Request, before: Request | None) -> Iterator[str]:
    verdict, edit = meaning(signal), is_edit(signal, request)
    if verdict in ("claim", "release", "comment") or (verdict == "reject" and signal.revision != request.revision):
        return
    if verdict != "reassign" and not edit:
        yield from _differ("revision", signal.revision, request.revision)
    shown = request.model_copy(update={"params": before.params}) if edit and before is not None else request
    shown_is_known = before is not None or not edit
    if shown_is_known and call != call_digest(shown):
        yield "it was signed for another action, other parameters or another time"
    if signal.params is not None:
        yield from _of_edit(signal.params, request.params, shown.params if shown_is_known else None)


def _of_edit(changes: Json, after: Json, before: Json) -> Iterator[str]:
    if not (isinstance(changes, dict) and isinstance(after, dict)):
        yield from _differ("params", changes, after)
        return
    for name, value in changes.items():
        # A number that was only retyped, as "40" to "40.00", stays as it was.
        kept = isinstance(before, dict) and before.get(name) == after.get(name) and _same_number(value, after.get(name))
        if not (kept or _reads_as(value, after.get(name))):
            yield from _differ(f"params.{name}", value, after.get(name))
    if isinstance(before, dict):
        for name in sorted((before.keys() | after.keys()) - changes.keys()):
            yield from _differ(f"params.{name}", before.get(name), after.get(name))


def _reads_as(sent: Json, recorded: Json) -> bool:
    """An edit or an answer is recorded as its type read it: "40" may be 40, and an object gains its defaults."""
    if isinstance(sent, dict) and isinstance(recorded, dict):
        return all(_reads_as(value, recorded.get(name)) for name, value in sent.items())
    if isinstance(sent, list) and isinstance(recorded, list):
        return len(sent) == len(recorded) and all(map(_reads_as, sent, recorded))
    if canonical(sent) == canonical(recorded):
        return True
    if isinstance(sent, str) and isinstance(recorded, str):
        with suppress(ValueError):
            return datetime.fromisoformat(sent) == datetime.fromisoformat(recorded)
        return False
    return _same_number(sent, recorded)


def _same_number(one: Json, other: Json) -> bool:
    try:
        return Decimal(str(one)) == Decimal(str(other))
    except ArithmeticError:
        return False


def _differ(what: str, signed: Json, recorded: Json) -> Iterator[str]:
    one, other = dump(signed).decode(), dump(recorded).decode()
    if one != other and canonical(signed) != canonical(recorded):
        yield f"{what} was signed as {clip(one, 100)}, and is recorded as {clip(other, 100)}"
