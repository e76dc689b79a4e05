"""What activities tell the workflow: a step's changes, and where its branch goes next.

All of it is in the history, so it is a stored format.
"""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field

from gatepost.core.model import limits
from gatepost.core.model.changes import Changes
from gatepost.core.model.outcome import Ending
from gatepost.core.model.policy import Policy, Risk
from gatepost.core.model.preview import Block
from gatepost.core.model.serialization import Json, Record, Since, digest, dump
from gatepost.core.protocol.version import ActivityRecord


class Rules(Record):
    """The settings that the workflow needs, as the deployed app and worker have them.

    `shape` is a digest of the graph's edges. `indexed` says to write the inbox's index, whose search attributes are
    registered. An earlier engine would leave them out of date, so it must not serve such a run.
    """

    max_steps: int = 100
    keep_messages: int | None = None
    timeout: timedelta | None = None
    listeners: bool = False
    context_bytes: int = limits.CONTEXT_BYTES
    offload_bytes: int | None = None
    rollover_events: int = 4000
    shape: str = ""
    indexed: Annotated[bool, Since(2)] = False


class Retry(Record):
    attempts: int = 3
    delay: timedelta = timedelta(seconds=1)
    backoff: float = 2.0
    max_delay: timedelta = timedelta(minutes=1)
    never: tuple[str, ...] = ()


class Target(Record):
    """A node, and how to run it."""

    node: str
    local: bool = False
    timeout: timedelta | None = None
    retry: Retry = Retry()


class Preview(Record):
    """The evidence for a request, or the `error` that says why there is none."""

    blocks: tuple[Block, ...] = ()
    error: str | None = None

    def within(self, room: int) -> "Preview":
        """The preview, or a failed one if it takes more bytes than that."""
        if not self.blocks or (size := len(dump(self))) <= room:
            return self
        return Preview(
            error=f"The preview is {size:,} bytes, and the run's context has room for only {max(room, 0):,}."
        )


class Proposal(Record):
    """A call as the deployed code judged it. With no policy, it needs no review.

    `fallback` is the app's policy, under which people are asked if such a call's outcome is unknown.
    An action that is under rules has a `version`, and `denied` is why they forbid this call.
    `has_preview` says that the action makes one.
    """

    id: str | None = None
    action: str
    params: Json
    risk: Risk
    policy: Policy | None = None
    also_among: list[list[str]] = []
    fallback: Policy = Policy()
    form: dict[str, Json] | None = None
    timeout: timedelta | None = None
    idempotent: bool = False
    error: str | None = None
    denied: Annotated[str | None, Since(2)] = None
    version: Annotated[str | None, Since(2)] = None
    has_preview: Annotated[bool, Since(2)] = False
    not_before: Annotated[datetime | None, Since(2)] = None


class Go(Record):
    do: Literal["go"]
    to: Target


class Fork(Record):
    """`joins` are the targets of the fork's own joins for `done`."""

    do: Literal["fork"]
    source: str
    to: tuple[Target, ...]
    each: str | None = None
    limit: int = 100
    joins: tuple[str, ...] = ()


class Join(Record):
    """`depth` says which of the branch's open forks the join closes. No node in `without` leads to it.

    The branch came by the edge from `source` for that `ending`, in a graph of that `shape`.
    """

    do: Literal["join"]
    to: Target
    depth: int
    without: tuple[str, ...] = ()
    source: str = ""
    ending: Ending = Ending.DONE
    shape: str = ""


class JoinState(Record):
    """An open fork's joins: the targets that are `due`, and for the sources of those `made`, the graph's shape then."""

    due: tuple[str, ...] = ()
    made: dict[str, str] = {}


class MigratedJoins(Record):
    """The joins that a fork's branches waited at `before`, as they are deployed."""

    do: Literal["rejoined"]
    before: tuple[Join, ...]
    joins: tuple[Join, ...]


class End(Record):
    """The branch is over. Any other ending than `done` is on its way out of a subgraph."""

    do: Literal["end"]
    ending: Ending = Ending.DONE


class Stop(Record):
    """An ending that no edge takes, and so ends the run."""

    do: Literal["stop"]
    ending: Ending


class Route(Record):
    """The branch needs its next edge found: the node's, or if `leaving`, that of the subgraph around it."""

    do: Literal["route"]
    node: str
    ending: Ending
    leaving: bool = False


class Ask(Record):
    """`model` names the class of a typed answer, so that its own validators run while it is deployed.

    `to`, here and in `Listen`, is how the node runs again. The flags are those of `Request`.
    """

    do: Literal["ask"]
    reason: str
    params: Json = None
    form: dict[str, Json] | None = None
    model: str | None = None
    policy: Policy = Policy()
    to: Target | None = None
    bars_starter: Annotated[bool, Since(2)] = False
    takes_text: Annotated[bool, Since(2)] = False
    preview: Annotated[Preview | None, Since(2)] = None


class Propose(Record):
    do: Literal["propose"]
    calls: tuple[Proposal, ...]
    prompt: str = ""
    reason: str = ""
    explain: bool = False


class When(Record):
    """A time, or else a delay from when the workflow records it."""

    at: datetime | None = None
    delay: timedelta = timedelta(0)

    def due(self, now: datetime) -> datetime:
        return max(self.at or now + self.delay, now)


class Listen(Record):
    """With no `topic`, it is for a message. `form` and `model` are an event's, as they are an answer's in `Ask`."""

    do: Literal["listen"]
    to: Target | None = None
    topic: Annotated[str | None, Since(2)] = None
    form: Annotated[dict[str, Json] | None, Since(2)] = None
    model: Annotated[str | None, Since(2)] = None
    timeout: Annotated[When | None, Since(2)] = None


class Sleep(Record):
    do: Annotated[Literal["sleep"], Since(2)]
    until: When


class Stall(Record):
    """The deployed code cannot do this task. Nothing was run."""

    do: Literal["stall"]
    reason: str


Next = Annotated[
    Go | Fork | Join | End | Stop | Route | Ask | Propose | Listen | Sleep | Stall | MigratedJoins,
    Field(discriminator="do"),
]


class StepResult(ActivityRecord):
    """The result of a node, or of routing. With `said`, the last message is also the run's text."""

    next: Next
    changes: Changes = Changes()
    ending: Ending | None = None
    said: bool = False
    text: str | None = None
    error: str | None = None
    rules: Rules | None = None


def stall(reason: str) -> Stall:
    return Stall(do="stall", reason=reason)


def rules_digest(rules: Rules) -> str:
    return digest(dump(rules))[:8]
