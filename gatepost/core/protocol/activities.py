"""The activities' names, inputs and results. `worker/dispatcher.py` runs them.

A node's or an action's activity has that node's or action's name.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from gatepost.core.model.events import Event
from gatepost.core.model.outcome import Reply
from gatepost.core.model.policy import Risk
from gatepost.core.model.received import Received
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json, Record, Since
from gatepost.core.model.signals import CommentSignal, Decision, ReassignSignal, Sender
from gatepost.core.protocol.context_data import ContextData, StoredContext
from gatepost.core.protocol.offload import Part
from gatepost.core.protocol.requests import Signed
from gatepost.core.protocol.transitions import Join, JoinState, Listen, Preview, Proposal, Retry, Route, StepResult
from gatepost.core.protocol.version import ActivityRecord, Versioned

BEGIN = "gatepost.begin"
ROUTE = "gatepost.route"
CHECK = "gatepost.check"
EXPLAIN = "gatepost.explain"
PREVIEW = "gatepost.preview"
DRAW = "gatepost.draw"
PROBE = "gatepost.probe"
RECORD = "gatepost.record"
PUBLISH = "gatepost.post"
READ_RESET = "gatepost.recall"
OFFLOAD = "gatepost.shelve"

NODE_TIMEOUT = timedelta(hours=1)
QUICK_TIMEOUT = timedelta(seconds=30)


class BeginInput(ActivityRecord):
    """`args` is None in an execution that goes on from a snapshot. `after` is the closed one that it is to follow.

    It is `forged` if that snapshot claims to come of a rollover, and Temporal knows of none.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    task: Literal["begin"]
    run_id: str
    graph: str
    args: tuple[bytes, ...] | None = None
    reset: bool = False
    after: str | None = None
    forged: bool = False


class Origin(Record):
    """What is fixed when a run starts. `token` is random, and part of every `ctx.key`.

    `earlier` are those who started the runs that it was forked from. Only two fields are set later: `watched`, with a
    push notification config, and `rewound`, by a fork or a reset, after which any call may be one that was made before.
    """

    sender: Sender = Sender()
    earlier: tuple[str, ...] = ()
    fingerprint: str = ""
    token: str = ""
    started_at: datetime
    deadline: datetime | None = None
    callback_url: str | None = None
    watched: bool = False
    rewound: Annotated[bool, Since(1)] = False


class BeginResult(Versioned):
    """`engine` is the one that the execution starts on.

    `superseded_by` is the snapshot of a later ending than the one that it was started to follow.
    `doubts_reports` is as in a `ReportCheckResult`, for those in its snapshot.
    """

    engine: int
    reset: bool = False
    first: StepResult | None = None
    sender: Sender = Sender()
    fingerprint: str = ""
    callback_url: str | None = None
    superseded_by: Annotated[Json, Since(2)] = None
    doubts_reports: Annotated[bool, Since(2)] = False

    def origin(self, started_at: datetime, token: str) -> Origin:
        facts = {"sender": self.sender, "fingerprint": self.fingerprint, "callback_url": self.callback_url}
        return Origin.model_validate({"started_at": started_at, "token": token, "rewound": self.reset, **facts})


class ContextInput(ActivityRecord):
    """`context` is the context itself if it is small, and otherwise its digest.

    A `probe` runs no node or action, and only finds out whether the task would still stall.
    """

    run_id: str
    graph: str
    key: str
    context: StoredContext | str
    probe: bool = False


class StepInput(ContextInput):
    """Run a node, or with `route` only follow its edges. `rules` is a digest of those the workflow has.

    `joins` says how the `forks` stand with their joins. With `rejoin`, it only fits those to the deployed graph.
    """

    task: Literal["step"]
    node: str
    route: Route | None = None
    reply: Reply | None = None
    received: Annotated[Received | None, Since(2)] = None
    rejoin: tuple[Join, ...] = ()
    forks: tuple[str, ...] = ()
    joins: dict[str, JoinState] = {}
    rules: str


class ActionInput(ContextInput):
    """`approvals` is the quorum that was met, in the Temporal execution that `execution_id` names.

    With `proposed`, the parameters before any edit, a probe also judges the call afresh. Only an action that is
    under rules has the `version` that was approved, and `started_by` for them to read. `grant` is the standing
    approval that gave the one vote, and `stages` is how many the approval went through. `not_before` is given
    only with `signatures`, which cover it.
    """

    task: Literal["act"]
    node: str
    action: str
    params: Json
    risk: Risk
    approvals: int = 0
    idempotent: bool = False
    request_id: str | None = None
    execution_id: str
    proposed: Json = None
    version: Annotated[str | None, Since(2)] = None
    started_by: Annotated[str | None, Since(2)] = None
    grant: Annotated[str | None, Since(2)] = None
    stages: Annotated[int, Since(2)] = 1
    signatures: Annotated[tuple[Signed, ...], Since(2)] = ()
    not_before: Annotated[datetime | None, Since(2)] = None


class ActionResult(ActivityRecord):
    """Only `done` ran the action. `again` wants `call` reviewed afresh; `reset` found the approval spent.

    `ready` is a probe's answer that the action could run.
    """

    how: Literal["done", "again", "reset", "stall", "ready"]
    result: Json = None
    reason: str | None = None
    call: Proposal | None = None


class AttemptReport(ActivityRecord):
    """The signal `REPORT`: what a worker knows of an attempt whose activity Temporal no longer waits for.

    The first five fields are those of its `ActionInput`, but one that is `running` has no `params`.
    `error` goes with `done` if the result could not be kept.
    """

    key: str
    node: str
    action: str
    params: Json
    request_id: str | None = None
    how: Literal["running", "done", "failed"]
    result: Json = None
    error: str | None = None


class ExplainInput(ActivityRecord):
    task: Literal["explain"]
    prompt: str
    action: str
    reason: str


class ExplainResult(ActivityRecord):
    text: str


class PreviewInput(ActivityRecord):
    task: Annotated[Literal["preview"], Since(2)]
    graph: str
    action: str
    params: Json


class PreviewResult(ActivityRecord):
    preview: Annotated[Preview, Since(2)]


class DrawInput(ActivityRecord):
    """Find a standing approval whose maker's vote would settle this request, which is about to open, and use it.

    However often it is tried, one request id uses one grant once.
    """

    task: Annotated[Literal["draw"], Since(2)]
    request: Request


class GrantUse(Sender):
    """The vote that a grant cast: its maker's, with their `groups`, at `time`. Its lease ends at `until`."""

    grant: str
    groups: tuple[str, ...] = ()
    time: datetime
    until: datetime


class DrawResult(ActivityRecord):
    use: Annotated[GrantUse | None, Since(2)]


class CheckInput(ActivityRecord):
    """Read a decision against its request. With `signal`, also look up how that signal of the history arrived.

    `proposed` has the call's parameters before any edit. A comment or a hand-over has no `decision` to read, and
    is `other`. This is a local activity's input, so no history holds it.
    """

    task: Literal["check"]
    decision: Decision | None
    other: CommentSignal | ReassignSignal | None = None
    request: Request
    model: str | None = None
    signal: int | None = None
    proposed: Json = None


class EventCheckInput(ActivityRecord):
    """See if an event's data fits what a node listens for, if it has a `form`. `signal` is as in `CheckInput`."""

    task: Annotated[Literal["event"], Since(2)]
    run_id: str
    graph: str
    node: str = ""
    listen: Listen | None = None
    data: Json = None
    signal: int | None = None


class Arrival(Record):
    """When the server received a signal, and which requests anyone could see at that moment."""

    time: datetime
    open: tuple[str, ...]


class CheckResult(ActivityRecord):
    """`unsigned` says why the signal's signature does not count. Nothing else of it has then been read.

    `signed_with` is the id of the trusted key, if it does.
    """

    verdict: Literal["approve", "reject"] | None = None
    data: Json = None
    errors: dict[str, str] = {}
    edit: Proposal | None = None
    arrival: Arrival | None = None
    preview: Annotated[Preview | None, Since(2)] = None
    unsigned: Annotated[str | None, Since(2)] = None
    signed_with: Annotated[str | None, Since(2)] = None


class ReportCheckInput(ActivityRecord):
    task: Annotated[Literal["report"], Since(2)]


class ReportCheckResult(ActivityRecord):
    """Anyone can send an `AttemptReport`, and it has no signature. So a worker with trusted keys `doubts` each."""

    doubts: Annotated[bool, Since(2)]


class ResetInput(ActivityRecord):
    task: Literal["reset"]


class ResetResult(ActivityRecord):
    """`seq` is the last event of the history that the reset cut off."""

    seq: int
    note: str


class OffloadInput(ActivityRecord):
    """Put the full parts of the context with this digest in the payload store."""

    task: Literal["offload"]
    context: str


class OffloadResult(ActivityRecord):
    parts: tuple[Part, ...] = ()


class EventBatch(ActivityRecord):
    """The input of `PUBLISH`: events for the app's listeners, the run's callback and its push notifications."""

    run_id: str
    events: tuple[Event, ...]
    callback_url: str | None = None


ActivityInput = (
    BeginInput
    | StepInput
    | ActionInput
    | ExplainInput
    | PreviewInput
    | DrawInput
    | CheckInput
    | EventCheckInput
    | ReportCheckInput
    | ResetInput
    | OffloadInput
)
ActivityResult = (
    BeginResult
    | StepResult
    | ActionResult
    | ExplainResult
    | PreviewResult
    | DrawResult
    | CheckResult
    | ReportCheckResult
    | ResetResult
    | OffloadResult
)
INPUTS: TypeAdapter[ActivityInput] = TypeAdapter(
    Annotated[ActivityInput, Field(discriminator="task")], config=ConfigDict(defer_build=True)
)
RESULTS: dict[str, type[ActivityResult]] = {
    "begin": BeginResult,
    "step": StepResult,
    "act": ActionResult,
    "explain": ExplainResult,
    "preview": PreviewResult,
    "draw": DrawResult,
    "check": CheckResult,
    "event": CheckResult,
    "report": ReportCheckResult,
    "reset": ResetResult,
    "offload": OffloadResult,
}
"""The result of each input, by its `task`."""
STOPPED = "stopped"
"""The code of a lost attempt that its own worker stopped, so that it is known to be over."""
TOO_NEW = "too_new"
"""The code of a `Failure` that a worker with a later release would not have."""


@dataclass(frozen=True)
class Failure:
    """`raised`: user code raised. `fatal`: it is wrong, and no retry can help. `lost`: nobody knows how far it got."""

    how: Literal["raised", "fatal", "lost"]
    message: str
    code: str = "node_failed"
    final: bool = False


@dataclass(frozen=True, eq=False)
class ActivityTask:
    """`name` is the activity type. A local task is run at once, with nothing else going on in its run.

    If it is `self_timed`, its worker keeps the `timeout`: Temporal would give it up while it may still be running.
    """

    id: str
    name: str
    input: ActivityInput
    local: bool
    timeout: timedelta
    retry: Retry
    summary: str | None = None
    context: ContextData | None = None
    self_timed: bool = False
