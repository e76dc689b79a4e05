"""What a run writes into its history for readers: pages of audit events, moves and its status.

A move is a change to the run's position. The workflow writes it down, and readers make it again.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from gatepost.core.model.events import Event
from gatepost.core.model.message import Message
from gatepost.core.model.outcome import Ending, Outcome, Reply
from gatepost.core.model.received import Received
from gatepost.core.model.request import Request
from gatepost.core.model.run import RunStatus
from gatepost.core.model.serialization import Record, Since
from gatepost.core.protocol.request_updates import RequestUpdate
from gatepost.core.protocol.transitions import Preview, StepResult
from gatepost.core.protocol.values import Values
from gatepost.core.protocol.version import Versioned, decode, read_packing, unpacked


class ResultApplied(Record):
    """A task's result was applied. The result is in the history already, so only the task is named.

    The first move of a run also gives its `token`. With `preview_error`, the preview of its question did not fit.
    """

    move: Literal["began", "took"]
    branch: int = 0
    task: str
    token: str | None = None
    preview_error: Annotated[str | None, Since(2)] = None

    def fitted(self, result: StepResult) -> StepResult:
        if self.preview_error is None:
            return result
        ask = result.next.model_copy(update={"preview": Preview(error=self.preview_error)})
        return result.model_copy(update={"next": ask})


class ReplyReceived(Record):
    move: Literal["replied"]
    branch: int = 0
    reply: Reply
    messages: tuple[Message, ...]


class NodeEnded(Record):
    """A node's question or its time to listen expired, or the node failed."""

    move: Literal["ended"]
    branch: int = 0
    ending: Ending
    error: str


class CallSettled(Record):
    """A call has its outcome. A retry or a fork marks it `reopened` until it has a new one.

    A call that starts gets a `reopened` outcome that is unknown, so that a fork does not run it again unasked.
    `unanswered` says that people were to say whether it happened, and did not.
    """

    move: Literal["settled"]
    branch: int = 0
    index: int = 0
    outcome: Outcome
    reopened: bool = False
    unanswered: bool = False


class MessageBuffered(Record):
    move: Literal["buffered"]
    message: Message


class MessageTaken(Record):
    """A listening branch took the oldest buffered message."""

    move: Literal["heard"]
    branch: int = 0


class EventBuffered(Record):
    move: Annotated[Literal["arrived"], Since(2)]
    event: Received


class EventTaken(Record):
    """A listening branch took the oldest unread event of its topic, or `refused` it, and listens on."""

    move: Annotated[Literal["taken"], Since(2)]
    branch: int = 0
    refused: bool = False


class SleepEnded(Record):
    move: Annotated[Literal["woke"], Since(2)]
    branch: int = 0


InlineMove = (
    ReplyReceived | NodeEnded | CallSettled | MessageBuffered | MessageTaken | EventBuffered | EventTaken | SleepEnded
)
"""The moves that hold all that they bring."""
Move = Annotated[ResultApplied | InlineMove, Field(discriminator="move")]


class Page(Versioned):
    """`judged` has an entry for each signal dealt with, in order: the `seq` of its event, or 0 if it has none.

    The events that `updates` name hold only what changed in their requests. `waits` are the run's waits for times and
    events, in words, if those have changed.
    """

    VERSION_FIELD = "journal"

    journal: int
    status: RunStatus = RunStatus.RUNNING
    error: str | None = None
    events: tuple[Event, ...] = ()
    moves: tuple[Move, ...] = ()
    judged: tuple[int, ...] = ()
    updates: Annotated[tuple[RequestUpdate, ...], Since(2)] = ()
    waits: Annotated[tuple[str, ...] | None, Since(2)] = None


class PageReader:
    """Reads the pages of one execution, in order, and makes each whole."""

    def __init__(self, run_id: str, values: Values, open: Mapping[str, Request]) -> None:
        """`values` and the `open` requests are those of the execution's snapshot."""
        self.values, self._requests = values, dict(open)
        self._what = f"The journal of run {run_id}"

    def results_for(self, data: bytes) -> tuple[str, ...]:
        """The tasks whose results must be given to `take_result` before this page is read."""
        return read_packing(data, self._what).results

    def take_result(self, result: bytes) -> None:
        unpacked(result, self._what, self.values)

    def read(self, data: bytes) -> Page:
        page = decode(Page, data, self._what, self.values)
        updates = {update.seq: update for update in page.updates}
        events = tuple(self._whole(event, updates.get(event.seq)) for event in page.events)
        return page.model_copy(update={"events": events, "updates": ()}) if updates else page

    def _whole(self, event: Event, update: RequestUpdate | None) -> Event:
        if (request := event.request) is None:
            return event
        if update:
            request = update.whole(self._requests[request.id], request)
            event = event.model_copy(update={"request": request})
        self._requests[request.id] = request
        self.values.add_request(event)
        return event
