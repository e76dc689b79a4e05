"""Gives every signal its receipt, and knows a resend by it."""

from collections.abc import Iterable, Iterator
from typing import Unpack

from gatepost.core.engine.journal import Journal
from gatepost.core.model.errors import clip
from gatepost.core.model.events import EventFields, EventKind
from gatepost.core.model.receipt import Code, Receipt, ReceiptFields, Refusal, receipt_for
from gatepost.core.model.serialization import dump
from gatepost.core.model.signals import Decision, ReassignSignal, Signal, signature_of


class Receipts:
    """It remembers the receipts of signals that have an id.

    One that was accepted is replaced only if it was not signed, by one that is: no forger can use up a signer's id.
    """

    def __init__(self, journal: Journal, earlier: Iterable[Receipt]) -> None:
        self._journal = journal
        self._by_id = {receipt.id: receipt for receipt in earlier}

    def __iter__(self) -> Iterator[Receipt]:
        return iter(self._by_id.values())

    def get(self, id: str | None) -> Receipt | None:
        return self._by_id.get(id)

    def taken(self, signal: Signal) -> Refusal | None:
        """The refusal of a signal, not a resend, under the id of one that was accepted."""
        earlier = self._by_id.get(signal.id)
        if earlier and earlier.accepted and (earlier.signed or signature_of(signal) is None):
            return Refusal(Code.INVALID, f"The id {signal.id!r} was used for another signal. Use a new one.")
        return None

    def accept(self, signal: Signal, events: int = 1, **fields: Unpack[ReceiptFields]) -> Receipt:
        """The receipt of a signal whose events, the last of which carries it, are about to be written."""
        fields["seq"] = self._journal.seq + events
        return self._keep(receipt_for(signal, **fields))

    def refuse(self, signal: Signal, refusal: Refusal, about: EventFields, **fields: Unpack[ReceiptFields]) -> None:
        """Write the refusal's event. `about` is what that says of the request."""
        fields["seq"] = self._journal.seq + 1
        event = about | {"code": refusal.code, "text": refusal.message}
        event["receipt"] = self._keep(refusal.receipt(signal, **fields))
        if isinstance(signal, Decision):
            event |= {"groups": signal.groups, "revision": signal.revision, "attempt": _attempt(signal)}
        self._journal.event(EventKind.SIGNAL_REFUSED, signal, **event)
        self._journal.judged(self._journal.seq)

    def _keep(self, receipt: Receipt) -> Receipt:
        earlier = self._by_id.get(receipt.id)
        stands = earlier and (earlier.accepted or receipt.code is Code.UNSIGNED) and not receipt.signed
        if receipt.id and not stands:
            self._by_id[receipt.id] = receipt
        return receipt


def _attempt(decision: Decision) -> str:
    moved = decision if isinstance(decision, ReassignSignal) else None
    place = moved and f"{moved.instead_of or moved.by} to {moved.to}"
    parts = [decision.decision, place, decision.said, decision.data, decision.params, decision.comment]
    return clip(
        " ".join(part if isinstance(part, str) else dump(part).decode() for part in parts if part is not None),
        300,
    )
