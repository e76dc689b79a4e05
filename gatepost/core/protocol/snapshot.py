"""All that one execution hands to the next: at a rollover, a retry or a fork."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel

from gatepost.core.model.events import Event
from gatepost.core.model.run import RunStatus
from gatepost.core.model.serialization import RENAMED, Record, Since, stored_as
from gatepost.core.model.signals import Sender
from gatepost.core.protocol.activities import AttemptReport, Origin
from gatepost.core.protocol.position import StoredPosition
from gatepost.core.protocol.requests import Signed, StoredRequests
from gatepost.core.protocol.transitions import Proposal, Target
from gatepost.core.protocol.values import Values
from gatepost.core.protocol.version import Versioned, decode


class Phase(StrEnum):
    """What a job is at. A node's job has one of the first five. `engine/action_lifecycle.py` orders a call's."""

    STEP = "step"
    ASK = "ask"
    LISTEN = "listen"
    CHECKING_EVENT = "check"
    SLEEP = "sleep"

    PROPOSED = "judge"
    SEEKING_GRANT = "draw"
    EXPLAINING = "explain"
    PREVIEWING = "preview"
    IN_REVIEW = "review"
    SCHEDULED = "wait"
    APPROVED = "act"
    RUNNING = "running"
    UNKNOWN = "confirm"
    DONE = "done"
    FAILED = "failed"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class Job(BaseModel):
    """What a branch, or call number `index` of it, is busy with.

    `request_id`, `approvals`, `by`, `comment`, `grant` and `signatures` describe the approval that the call holds.
    After a retry or a fork, a step is `stale` until it has its `target` from the deployed code, and a call is
    `PROPOSED` until it has its policy; `unknown` says that the call may have happened already. A call that was
    `RUNNING` at a rollover has no activity any more: it is lost unless its worker signals by `report_by`. A job may
    wait `until` a time, for an event of a `topic`, or both.
    """

    model_config = RENAMED

    branch: int
    index: int | None = None
    phase: Phase = stored_as("stage", ...)
    call: Proposal | None = None
    explanation: str | None = None
    request_id: str | None = None
    approvals: int = 0
    by: str | None = None
    comment: str | None = None
    tried_locally: bool = False
    stale: bool = False
    target: Target | None = None
    unknown: bool = False
    stall: str | None = None
    stalls: int = 0
    retry_at: datetime | None = None
    report_by: Annotated[datetime | None, Since(2)] = None
    grant: Annotated[str | None, Since(2)] = None
    until: Annotated[datetime | None, Since(2)] = None
    topic: Annotated[str | None, Since(2)] = None
    signatures: Annotated[tuple[Signed, ...], Since(2)] = ()

    @property
    def key(self) -> str:
        return f"{self.branch}.{self.index}"

    @property
    def proposal(self) -> Proposal:
        """The `call`, of a job that has one."""
        assert self.call
        return self.call

    def judged_anew(self, call: Proposal) -> None:
        """Take the call as the deployed code now judges it. Its id and its time stay the node's."""
        self.call = call.model_copy(update={"id": self.proposal.id, "not_before": self.proposal.not_before})

    @property
    def in_doubt(self) -> bool:
        """Whether nobody has said yet if the call happened."""
        return self.phase is Phase.UNKNOWN or (self.phase is Phase.PROPOSED and self.unknown)

    @property
    def needs_probe(self) -> bool:
        """Whether the deployed code must be asked first."""
        return bool(self.stall) or self.stale or self.phase is Phase.PROPOSED


class Ended(Record):
    """How the run had ended. An execution that starts from this adds one event to the trail, and ends the same way.

    The event is `report`, or without one that the retry or start which made the execution came too late.
    `signalled` are further reports, which reached an execution that turned out to be superseded.
    """

    at: datetime
    code: str | None = None
    report: AttemptReport | None = None
    signalled: Annotated[tuple[AttemptReport, ...], Since(2)] = ()


class Snapshot(Versioned):
    """`previous` is the execution that this one follows, or for a fork, the run. `sender` asked for it.

    `outbox` holds events that a flood of signals left no time to publish. `waits` are as in a `Page`.
    """

    VERSION_FIELD = "snapshot"
    STARTS_HISTORY = True
    model_config = RENAMED

    snapshot: int
    cause: Literal["rollover", "retry", "fork"]
    previous: str
    sender: Sender = Sender()
    origin: Origin
    seq: int = 0
    status: RunStatus = RunStatus.RUNNING
    error: str | None = None
    position: StoredPosition
    jobs: tuple[Job, ...] = ()
    requests: StoredRequests = stored_as("files", StoredRequests())
    outbox: Annotated[tuple[Event, ...], Since(2)] = ()
    waits: Annotated[tuple[str, ...], Since(2)] = ()
    ended: Annotated[Ended | None, Since(2)] = None

    @property
    def needs_rollover(self) -> bool:
        """Whether it has what only the execution before can hand on: work under way, open requests or approvals."""
        return self.cause == "rollover" or bool(self.jobs or self.requests.reviews)

    def origin_at(self, start: datetime) -> Origin:
        """The origin of the execution that starts from this snapshot. A fork is a new run, which starts then."""
        return (
            self.origin.model_copy(update={"started_at": start, "rewound": True})
            if self.cause == "fork"
            else self.origin
        )


def read_snapshot(run_id: str, args: Sequence[bytes], values: Values | None = None) -> Snapshot | None:
    """The snapshot that an execution began with, or None if it began with a start input. Raises `TooNew`.

    Its large values are added to `values`.
    Every release writes the version first and has a `position`, and no start input may have either.
    """
    if not args or not args[0].startswith(b'{"snapshot":') or b'"position":' not in args[0]:
        return None
    return decode(Snapshot, args[0], f"The snapshot of run {run_id}", Values() if values is None else values)
