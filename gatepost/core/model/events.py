"""The audit trail's one record type, and its kinds."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, Self, TypedDict

from gatepost.core.model.grant import Grant
from gatepost.core.model.outcome import Outcome
from gatepost.core.model.receipt import Receipt
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import EMPTY_LIST, ONLY_IF_SET, Record, Since


class EventKind(StrEnum):
    """Each kind's name in the trail, and its `meaning` as docs/audit.md gives it."""

    meaning: str

    def __new__(cls, value: str, meaning: str = "") -> Self:
        kind = str.__new__(cls, value)
        kind._value_, kind.meaning = value, meaning
        return kind

    RUN_STARTED = "run.started", "A run began. `by` started it, and `text` is the start of its input."
    RUN_RETRIED = "run.retried", "A failed run went on from its last checkpoint, unless `code` is `superseded`."
    RUN_FORKED = "run.forked", "A run began from a checkpoint of another, which `text` names."
    RUN_RESET = "run.reset", "The workflow was reset in Temporal. What was open or approved is asked again."
    RUN_STALLED = "run.stalled", "The deployed code lacks something that the run needs, which `text` names."
    RUN_HEALED = "run.healed", "A stalled step went on."
    RUN_LISTENING = (
        "run.listening",
        "A node waits for the next message, or an event of the `topic`, at most `until` then.",
    )
    RUN_SLEEPING = "run.sleeping", "A branch sleeps `until` then."
    RUN_WOKE = "run.woke", "A sleep is over, or if `code` is `expired`, a node's time to listen."
    RUN_STOPPING = "run.stopping", "The run will end as `code` says, once the actions that workers have are over."
    RUN_COMPLETED = "run.completed", "The run ended well."
    RUN_REJECTED = "run.rejected", "The run ended on a rejection."
    RUN_EXPIRED = "run.expired", "The run ended on a deadline."
    RUN_FAILED = "run.failed", "The run ended on an error, given in `text` and `code`."
    RUN_CANCELLED = "run.cancelled", "The run was cancelled, or terminated in Temporal."
    NODE_FINISHED = "node.finished", "A node returned. `step` numbers its checkpoint, and `code` is the kind of result."
    NODE_FAILED = "node.failed", "A node raised or timed out on its last attempt."
    MESSAGE_RECEIVED = "message.received", "A sent message was stored, or an event of the `topic`."
    MESSAGE_TAKEN = "message.taken", "A node was given the oldest unread event of the `topic`."
    REQUEST_OPENED = "request.opened", "A question or an approval was asked for."
    REQUEST_REVIEW_STARTED = "request.review_started", "A first vote took a request under review."
    REQUEST_CLAIMED = "request.claimed", "A reviewer claimed a request, or renewed the claim."
    REQUEST_RELEASED = "request.released", "A claim was given up, or its lease ended."
    REQUEST_EDITED = "request.edited", "A reviewer changed the parameters."
    REQUEST_VOTED = "request.voted", "An approval that did not settle the request."
    REQUEST_STAGE_OPENED = (
        "request.stage_opened",
        "The turn went to the next stage, or after an edit back to the first.",
    )
    REQUEST_COMMENTED = "request.commented", "A comment, which decides nothing."
    REQUEST_REASSIGNED = "request.reassigned", "A reviewer's place went to another person."
    REQUEST_APPROVED = (
        "request.approved",
        "The last approval that was needed. `request.grant` says if it was a standing one.",
    )
    REQUEST_REJECTED = "request.rejected", "A rejection."
    REQUEST_ANSWERED = "request.answered", "A reply to a question that is neither approval nor rejection."
    REQUEST_REMINDED = "request.reminded", "A reminder fell due."
    REQUEST_ESCALATED = "request.escalated", "More reviewers were added."
    REQUEST_EXPIRED = "request.expired", "The deadline passed."
    REQUEST_CANCELLED = "request.cancelled", "The request's run ended or was reset."
    SIGNAL_REFUSED = (
        "signal.refused",
        "A signal did not count. `attempt` is what it tried, and `code` and `text` say why not.",
    )
    EXPLAIN_FAILED = "explain.failed", "The app's `explain` failed, so the reason stands as the explanation."
    ACTION_DENIED = "action.denied", "A rule forbids the call, and `text` is its reason. Nobody was asked."
    ACTION_SCHEDULED = "action.scheduled", "An action is cleared to run, and waits `until` its time."
    ACTION_STARTED = "action.started", "An action was handed to a worker, which spends its approval."
    ACTION_DONE = "action.done", "An action returned, or a person confirmed that it happened."
    ACTION_FAILED = "action.failed", "An action raised, or could not be reviewed or confirmed."
    ACTION_UNKNOWN = "action.unknown", "An action's worker was lost, so it may or may not have happened."
    ACTION_LATE = "action.late", "An attempt that had been given up came to its end after all. `outcome` says how."
    ACTION_WITHHELD = "action.withheld", "An action did not run. It needs a new approval, unless `code` is `stalled`."
    GRANT_MADE = "grant.made", "A standing approval was made. `text` has its terms."
    GRANT_USED = "grant.used", "It was used for `request_id`. `text` has what that took from its budget."
    GRANT_REVOKED = "grant.revoked", "It was revoked."
    GRANT_EXPIRED = "grant.expired", "Its lease ended before it was used up."
    TRAIL_MISSING = "trail.missing", "Temporal no longer holds the events up to this one."


SETTLING = frozenset(
    EventKind(f"request.{how}") for how in ("approved", "rejected", "answered", "expired", "cancelled")
)


class Event(Record):
    """One entry of a run's audit trail. `seq` counts from 1, without gaps; later releases may add kinds.

    `request` is the request just after the event, and so what the next reviewer saw. `time` is when the engine
    acted; `received_at`, in events read from the history, is when Temporal received the signal behind it.
    In a standing approval's own trail, `run_id` is its id, and `grant` is how it stood just after the event.
    `signature` is that of the signal whose accepted `receipt` the event has. If a worker verified it,
    `signed_with` is the id of the trusted key. `execution`, in events read from the history, is the first execution of
    the workflow that took it.
    """

    version: Literal[1]
    run_id: str
    graph: str
    seq: int
    time: datetime
    kind: str
    by: str | None = None
    via: str | None = None
    unverified: bool = False
    groups: list[str] = EMPTY_LIST
    node: str | None = None
    step: int | None = None
    request_id: str | None = None
    revision: int | None = None
    action: str | None = None
    code: str | None = None
    text: str | None = None
    attempt: str | None = None
    request: Request | None = None
    outcome: Outcome | None = None
    receipt: Receipt | None = None
    received_at: datetime | None = None
    topic: Annotated[str | None, Since(2), ONLY_IF_SET] = None
    until: Annotated[datetime | None, Since(2), ONLY_IF_SET] = None
    grant: Annotated[Grant | None, Since(2), ONLY_IF_SET] = None
    signature: Annotated[str | None, Since(2), ONLY_IF_SET] = None
    signed_with: Annotated[str | None, Since(2), ONLY_IF_SET] = None
    execution: Annotated[str | None, Since(2), ONLY_IF_SET] = None


def taken_by(event: Event, first_execution: str) -> Event:
    """A signed event, with what its signature must name."""
    return event if event.signature is None else event.model_copy(update={"execution": first_execution})


class EventFields(TypedDict, total=False):
    """The fields of an `Event` that the engine gives. The journal fills in the rest."""

    groups: Sequence[str]
    node: str | None
    step: int
    request_id: str | None
    revision: int
    action: str | None
    code: str | None
    text: str | None
    attempt: str
    request: Request | None
    outcome: Outcome
    receipt: Receipt
    topic: str | None
    until: datetime | None
    signature: str | None
    signed_with: str | None
