"""A run's requests and receipts, as a snapshot stores them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from itertools import accumulate
from typing import Annotated, Literal

from pydantic import BaseModel

from gatepost.core.model.receipt import Code, Receipt, Refusal
from gatepost.core.model.request import Request, RequestStatus, deciders
from gatepost.core.model.serialization import Json, Record, Since, dump

CARRIED_BYTES = 200_000
"""How much of the newest accepted receipts, and again of the newest settled requests, a rollover carries."""
CARRIED_REFUSAL_BYTES = 40_000
"""Refusals are counted apart, so that a flood of them cannot push out what was accepted."""


class Signed(Record):
    """The signature of a signal that counted. An edit also has the `params` that it was made to."""

    kind: Literal["vote", "edit", "reassign"]
    signature: str
    params: Json = None


class OpenRequest(BaseModel):
    """An open request, and the clocks that run on it. `job` names the work that waits for it."""

    request: Request
    job: str
    model: str | None = None
    remind_at: datetime | None = None
    escalate_at: datetime | None = None
    signatures: Annotated[tuple[Signed, ...], Since(2)] = ()


class SettledRequest(Record):
    """Enough of a settled request to tell a latecomer what happened."""

    id: str
    status: RequestStatus
    by: str | None = None

    @classmethod
    def of(cls, request: Request) -> SettledRequest:
        return cls(id=request.id, status=request.status, by=deciders(request))

    def refusal(self) -> Refusal:
        if self.status is RequestStatus.EXPIRED:
            return Refusal(Code.EXPIRED, f"Request {self.id} expired before this arrived.")
        who = f" by {self.by}" if self.by else ""
        return Refusal(Code.ALREADY_SETTLED, f"Request {self.id} was already {self.status}{who}.")


class StoredRequests(Record):
    reviews: tuple[OpenRequest, ...] = ()
    closed: tuple[SettledRequest, ...] = ()
    receipts: tuple[Receipt, ...] = ()

    @classmethod
    def newest(
        cls, reviews: Iterable[OpenRequest], closed: Iterable[SettledRequest], receipts: Iterable[Receipt]
    ) -> StoredRequests:
        named = [receipt for receipt in receipts if receipt.id]
        refused = _newest((each for each in named if not each.accepted), CARRIED_REFUSAL_BYTES)
        accepted = _newest(each for each in named if each.accepted)
        return cls(reviews=tuple(reviews), closed=_newest(closed), receipts=refused + accepted)


def _newest(records: Iterable[Json], room: int = CARRIED_BYTES) -> tuple[Json, ...]:
    newest_first = list(records)[::-1]
    sizes = accumulate(len(dump(record)) for record in newest_first)
    return tuple(record for record, size in zip(newest_first, sizes, strict=True) if size <= room)[::-1]
