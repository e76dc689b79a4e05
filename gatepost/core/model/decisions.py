"""The rows of the report of decisions, and what it says in place of those that it cannot give."""

from datetime import datetime
from typing import Literal

from gatepost.core.model.outcome import Outcome
from gatepost.core.model.request import RequestStatus
from gatepost.core.model.serialization import Json, Record


class DecisionRecord(Record):
    """One settled request. `id` is the request's, and `client.request(id)` has its votes, comments and preview.

    An approval has an `action`, and `params` as they were decided on; a question has `question` and `answer`.
    `decided_by` are all who approved it, or the one who rejected or answered it. `outcome` is None unless the action
    was approved and has come to an end. `not_before` is the time that the call was set for.
    """

    id: str
    run_id: str
    graph: str
    status: RequestStatus
    action: str | None = None
    params: Json = None
    question: str | None = None
    answer: Json = None
    started_by: str | None = None
    decided_by: list[str] = []
    comment: str | None = None
    opened_at: datetime
    decided_at: datetime
    not_before: datetime | None = None
    grant: str | None = None
    outcome: Outcome | None = None


class Gap(Record):
    """A run whose decisions may be absent from a report: a part of its history is `missing`, or is `unreadable` here.

    `run_id` is None for a caller who may not know it.
    """

    run_id: str | None
    code: Literal["missing", "unreadable"]
    text: str
