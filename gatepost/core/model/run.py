"""Runs and checkpoints, as callers see them."""

from datetime import datetime
from enum import StrEnum

from gatepost.core.model.message import Message
from gatepost.core.model.outcome import Outcome
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json, Record


class RunStatus(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    STALLED = "stalled"
    COMPLETED = "completed"
    REJECTED = "rejected"
    EXPIRED = "expired"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (RunStatus.RUNNING, RunStatus.WAITING, RunStatus.STALLED)


class RunSummary(Record):
    """A run in a listing, which may lag a moment behind the run itself."""

    run_id: str
    graph: str
    status: RunStatus
    execution_id: str
    started_at: datetime
    ended_at: datetime | None = None


class Run(RunSummary):
    """`requests` are the open ones. `listening` says that a node waits for a message from `client.send`.

    `waiting_for` says in words all that the run waits for, and until when.

    `error` is why the run failed, expired, stalled or was cancelled. `next` names the nodes that it is at.
    While branches run, `messages` and `state` show what all of them have done so far. A direct call has its
    `outcome` once it has ended.
    """

    started_by: str | None = None
    text: str | None = None
    error: str | None = None
    messages: list[Message] = []
    state: dict[str, Json] = {}
    requests: list[Request] = []
    listening: bool = False
    waiting_for: str | None = None
    next: list[str] = []
    step: int = 0
    outcome: Outcome | None = None


class Checkpoint(Record):
    """The context after a step, as that step's branch had it. Step 0 is the run's input."""

    run_id: str
    step: int
    node: str | None = None
    next: list[str]
    messages: list[Message]
    state: dict[str, Json]
