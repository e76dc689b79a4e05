"""Where a run is, as a snapshot stores it. `engine/position.py` moves it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from pydantic import BaseModel

from gatepost.core.model.changes import Changes
from gatepost.core.model.message import Message
from gatepost.core.model.outcome import Outcome, Reply
from gatepost.core.model.received import Received
from gatepost.core.model.serialization import RENAMED, Json, Record, Since, stored_as
from gatepost.core.protocol.journal import CallSettled
from gatepost.core.protocol.offload import Part
from gatepost.core.protocol.transitions import (
    End,
    Join,
    Next,
    Rules,
    Target,
)


class FinishedBranch(Record):
    """What a merge needs of a branch that has ended, or waits at a join."""

    slot: int = 0
    changes: Changes = Changes()
    outcomes: tuple[Outcome, ...] = ()
    error: str | None = None


class FinishedBranches(Record):
    """The branches that finished in the same way. Under `each` they are thousands, so the way is stored once."""

    next: End | Join
    node: str
    steps: int = 0
    branches: tuple[FinishedBranch, ...]

    def cursors(self) -> Iterator[Cursor]:
        for each in self.branches:
            yield Cursor(id=0, next=self.next, target=Target(node=self.node), steps=self.steps, **dict(each))


class Cursor(BaseModel):
    """Where one branch is.

    `next` is what it does next, and `prior` the work that led there, which a retry goes back to, showing it
    `prior_error` again. `entry` numbers its visit to `target`, and `steps` counts toward the step limit. `changes`
    are those since its fork, of which it is number `slot`. `settled` holds the outcomes of its calls, so far.
    Its fork makes no join while it is `rejoining`: the deployed graph must first say where they lead.
    `made` has, by source, the joins that the fork has made while it stayed open.
    """

    model_config = RENAMED

    id: int
    slot: int = 0
    next: Next
    prior: Next | None = None
    prior_error: str | None = None
    target: Target | None = None
    entry: int = 0
    steps: int = 0
    changes: Changes = Changes()
    reply: Reply | None = None
    received: Annotated[Received | None, Since(2)] = None
    settled: dict[int, CallSettled] = {}
    item: Json = None
    offloaded_item: Part | None = stored_as("shelved_item", None)
    outcomes: tuple[Outcome, ...] = ()
    error: str | None = None
    started: int = 0
    rejoining: bool = False
    made: dict[str, Join] = {}
    children: list[Cursor] = []
    finished: list[FinishedBranches] = stored_as("rested", [])


class StoredPosition(Record):
    """A `text` that is also one of the messages is given by that message's index. `buffer` and `events` are unread."""

    model_config = RENAMED

    rules: Rules = Rules()
    messages: tuple[Message, ...] = ()
    state: dict[str, Json] = {}
    offloaded: tuple[Part, ...] = stored_as("shelved", ())
    root: Cursor
    buffer: tuple[Message, ...] = ()
    events: Annotated[tuple[Received, ...], Since(2)] = ()
    text: str | int | None = None
    step: int = 0
    counter: int = 0
    fault: str | None = None
