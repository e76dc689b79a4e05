"""All that one execution hands to the next: at a rollover, a retry or a fork."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel
from pydantic_core import from_json

from gatepost.core.data import Json, Record, dump
from gatepost.core.desk import Files
from gatepost.core.flow import Position
from gatepost.core.message import Message
from gatepost.core.run import RunStatus
from gatepost.core.signals import Sender
from gatepost.core.steps import Proposal, Target
from gatepost.core.tasks import Origin


class Job(BaseModel):
    """What a branch, or call number `index` of it, is busy with.

    `request_id`, `approvals`, `by` and `comment` describe the approval that the call holds. After a retry or a
    fork, a step is `stale` until it has its `target` from the deployed code, and a call is at `judge` until it has
    its policy; `unknown` says that the call may have happened already.
    """

    branch: int
    index: int | None = None
    stage: Literal["step", "ask", "listen", "judge", "explain", "review", "act", "confirm"]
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

    @property
    def key(self) -> str:
        return f"{self.branch}.{self.index}"

    @property
    def in_doubt(self) -> bool:
        """Whether nobody has said yet if the call happened."""
        return self.stage == "confirm" or (self.stage == "judge" and self.unknown)

    @property
    def unsure(self) -> bool:
        """Whether the deployed code must be asked first."""
        return bool(self.stall) or self.stale or self.stage == "judge"


class Snapshot(Record):
    """`previous` is the execution that this one follows, or for a fork, the run. `sender` asked for it."""

    snapshot: Literal[1]
    cause: Literal["rollover", "retry", "fork"]
    previous: str
    sender: Sender = Sender()
    origin: Origin
    seq: int = 0
    status: RunStatus = RunStatus.RUNNING
    error: str | None = None
    position: Position
    jobs: tuple[Job, ...] = ()
    files: Files = Files()

    def origin_at(self, start: datetime) -> Origin:
        """The origin of the execution that starts from this snapshot. A fork is a new run, which starts then."""
        return self.origin.model_copy(update={"started_at": start}) if self.cause == "fork" else self.origin


def is_snapshot(args: Sequence[bytes]) -> bool:
    return bool(args) and args[0].startswith(b'{"snapshot":')


def pack(snapshot: Snapshot) -> list[bytes]:
    """The snapshot as the arguments of an execution.

    With a payload store, long lists and large values are cut into parts that are the same from one rollover to
    the next, so that a store which files them by content holds each once.
    """
    position = snapshot.position
    size = position.rules.offload_bytes
    if size is None:
        return [dump(snapshot)]
    size = max(size, 100_000)
    parts, rest = _cut(b"null", position.messages, size)
    state: dict[str, Json] = {}
    for key, value in position.state.items():
        if isinstance(value, list):
            more, state[key] = _cut(dump(key), value, size)
            parts += more
        elif len(whole := dump(value)) >= size:
            parts.append(b'{"key":%s,"value":%s}' % (dump(key), whole))
            state[key] = None
        else:
            state[key] = value
    head = position.model_copy(update={"messages": tuple(rest), "state": state})
    return [dump(snapshot.model_copy(update={"position": head})), *parts]


def unpack(args: Sequence[bytes]) -> Snapshot:
    snapshot = Snapshot.model_validate_json(args[0])
    state = dict(snapshot.position.state)
    fronts: dict[str | None, list[Json]] = {}
    for part in map(from_json, args[1:]):
        if "value" in part:
            state[part["key"]] = part["value"]
        else:
            fronts.setdefault(part["key"], []).extend(part["items"])
    messages = (*map(Message.model_validate, fronts.pop(None, [])), *snapshot.position.messages)
    state |= {key: front + state[key] for key, front in fronts.items() if key is not None}
    position = snapshot.position.model_copy(update={"messages": messages, "state": state})
    return snapshot.model_copy(update={"position": position})


def _cut(key: bytes, items: Sequence[Json], size: int) -> tuple[list[bytes], list[Json]]:
    """Full parts from the front of a list, and the items left over."""
    runs = list(_runs(items, size))
    parts = [b'{"key":%s,"items":[%s]}' % (key, b",".join(run)) for run in runs]
    return parts, list(items[sum(map(len, runs)) :])


def _runs(items: Sequence[Json], size: int) -> Iterator[list[bytes]]:
    run: list[bytes] = []
    held = 0
    for item in map(dump, items):
        run.append(item)
        held += len(item)
        if held >= size:
            yield run
            run, held = [], 0
