"""The receipt that says whether a signal counted."""

from __future__ import annotations

import operator
from enum import StrEnum
from typing import Annotated, Literal, TypedDict, Unpack

from pydantic import Field

from gatepost.core.model.errors import GatepostError, clip
from gatepost.core.model.request import Request, RequestStatus
from gatepost.core.model.serialization import Record, Since, digest
from gatepost.core.model.signals import Decision, Signal, signal_digest, signature_of


class Code(StrEnum):
    ALREADY_SETTLED = "already_settled"
    EXPIRED = "expired"
    NOT_ELIGIBLE = "not_eligible"
    CLAIMED = "claimed"
    ALREADY_VOTED = "already_voted"
    STALE = "stale"
    INVALID = "invalid"
    UNKNOWN_REQUEST = "unknown_request"
    AMBIGUOUS = "ambiguous"
    NOTHING_OPEN = "nothing_open"
    UNSIGNED = "unsigned"


class Receipt(Record):
    """Whether a signal counted. `seq` is its event in the audit, and `status` that of its request afterwards.

    `errors` says what is wrong with each field. `digest` tells a resend from another signal under the same id.
    `signed` says that the signal was accepted with a signature.
    """

    version: Literal[1]
    id: str | None = None
    accepted: bool
    code: Code | None = None
    message: str = ""
    errors: dict[str, str] = {}
    request_id: str | None = None
    status: RequestStatus | None = None
    settled_by: str | None = None
    seq: int | None = None
    digest: str = ""
    signed: Annotated[bool, Since(2), Field(exclude_if=operator.not_)] = False


class ReceiptFields(TypedDict, total=False):
    request_id: str | None
    status: RequestStatus
    settled_by: str | None
    seq: int


class Refusal(Exception):
    """Raised inside the engine before anything has changed, and turned into a receipt."""

    def __init__(self, code: Code, message: str, errors: dict[str, str] | None = None) -> None:
        self.code, self.message, self.errors = code, message, errors or {}

    def receipt(self, signal: Signal, **fields: Unpack[ReceiptFields]) -> Receipt:
        refused = {"accepted": False, "code": self.code, "message": self.message, "errors": self.errors}
        named = {"digest": _digest(signal, self.code), "signed": False}
        return receipt_for(signal, **fields).model_copy(update=refused | named)


def receipt_for(signal: Signal, **fields: Unpack[ReceiptFields]) -> Receipt:
    signed = signature_of(signal) is not None
    return Receipt(version=1, id=signal.id, accepted=True, digest=signal_digest(signal), signed=signed, **fields)


def _digest(signal: Signal, code: Code | None) -> str:
    """The refusal of a forged copy is about its signature, and must not pass for the receipt of the real signal."""
    fields = signal_digest(signal)
    return digest(fields.encode(), (signature_of(signal) or "").encode()) if code is Code.UNSIGNED else fields


def is_receipt_of(receipt: Receipt, signal: Signal) -> bool:
    """Whether it is the receipt of that signal, or of an earlier copy of it."""
    named = signal.request_id if isinstance(signal, Decision) else None
    same = (receipt.id, receipt.digest) == (signal.id, _digest(signal, receipt.code))
    return same and named in (None, receipt.request_id)


class Refused(GatepostError):
    """A decision or a message did not count. `request` is the request as it stands, if there is one."""

    def __init__(self, receipt: Receipt, request: Request | None = None) -> None:
        super().__init__(receipt, request)
        self.code = str(receipt.code)
        self.receipt = receipt
        self.request = request

    def __str__(self) -> str:
        return self.receipt.message


def unknown_request(run_id: str, request_id: str) -> Refusal:
    return Refusal(Code.UNKNOWN_REQUEST, f"Run {run_id} has no request {clip(request_id, 100)!r}.")


def unnamed(open: list[str]) -> Refusal:
    if not open:
        return Refusal(Code.NOTHING_OPEN, "No request was open when this arrived. An answer is never saved for later.")
    why = f"{len(open)} requests are open" if len(open) > 1 else "The open request is an approval or has reviewers"
    return Refusal(Code.AMBIGUOUS, f"{why}, so the decision must give a request_id: {', '.join(open[:5])}.")
