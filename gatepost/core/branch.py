"""The tree of branches and forks that says where a run is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import BaseModel

from gatepost.core.changes import Changes
from gatepost.core.data import Json, dump
from gatepost.core.frame import Frame
from gatepost.core.moves import Settled
from gatepost.core.outcome import Outcome, Reply
from gatepost.core.steps import Ask, End, Go, Join, Next, Propose, Split, Target


class Place(BaseModel):
    """The stored part of a branch.

    `next` is what it does next, and `prior` the work that led there, which a retry goes back to. `entry` numbers
    its visit to `target`, and `steps` counts toward the step limit. `changes` are those since its fork, of which
    it is number `slot`. `settled` holds the outcomes of the calls that it proposed, so far.
    """

    id: int
    slot: int = 0
    next: Next
    prior: Next | None = None
    target: Target | None = None
    entry: int = 0
    steps: int = 0
    changes: Changes = Changes()
    reply: Reply | None = None
    settled: dict[int, Settled] = {}
    item: Json = None
    outcomes: tuple[Outcome, ...] = ()
    error: str | None = None
    started: int = 0
    children: list[Place] = []


@dataclass(eq=False)
class Branch:
    """`children` are the branches of its fork that are still going, `resting` those that ended or wait at a join."""

    place: Place
    frame: Frame
    parent: Branch | None = None
    children: dict[int, Branch] = field(default_factory=dict)
    resting: list[Branch] = field(default_factory=list)
    waits: dict[str, Join] = field(default_factory=dict)
    aborted: bool = False
    changed_bytes: int = 0
    weight: int = 0

    @property
    def node(self) -> str:
        return self.place.target.node if self.place.target else ""

    @property
    def rests(self) -> bool:
        return isinstance(self.place.next, End | Join)

    @property
    def forks(self) -> tuple[str, ...]:
        """The sources of the forks that this branch is inside, outermost first."""
        if self.parent is None:
            return ()
        return (*self.parent.forks, self.parent.split.source)

    @property
    def split(self) -> Split:
        assert isinstance(self.place.next, Split)
        return self.place.next

    @property
    def unstarted(self) -> range:
        """The slots of this branch's fork that wait for their turn."""
        split = self.split
        return range(self.place.started, len(self.frame.state[split.each] if split.each else split.to))

    def leaves(self) -> Iterator[Branch]:
        """The branches under this one that have something to do, in declared order."""
        if isinstance(self.place.next, Split):
            for child in sorted(self.children.values(), key=lambda child: child.place.slot):
                yield from child.leaves()
        elif not self.rests:
            yield self

    def family(self) -> list[Branch]:
        return sorted([*self.children.values(), *self.resting], key=lambda child: child.place.slot)

    def may_reach(self, join: Join) -> bool:
        if isinstance(self.place.next, Split):
            return self.awaits(join, through_joins=True)
        next = self.place.next
        return _leads(next.to.node if isinstance(next, Go | Join) else self.node, join)

    def awaits(self, join: Join, *, through_joins: bool = False) -> bool:
        """Whether a branch of this one's fork has yet to arrive at the join, and still can."""
        split, unstarted = self.split, self.unstarted
        waiting = (split.to if split.each else split.to[unstarted.start :]) if unstarted else ()
        others = [each.to for node, each in self.waits.items() if through_joins or node != join.to.node]
        return any(_leads(target.node, join) for target in [*waiting, *others]) or any(
            child.may_reach(join) for child in self.children.values()
        )

    def rest(self, child: Branch) -> None:
        next = child.place.next
        self.children.pop(child.place.id, None)
        self.resting.append(child)
        if isinstance(next, Join):
            self.waits[next.to.node] = next
        self.aborted |= isinstance(next, End) and next.ending != "done"
        # Its changes are all that is needed of it now, and a thousand frames would be a thousand lists.
        child.frame = Frame().showing(child.frame.item, child.frame.outcomes, child.frame.error)

    def weigh(self) -> int:
        """About the bytes that this branch takes in a snapshot. What waits for review is there three times."""
        next = self.place.next
        own = self.changed_bytes + 100 if self.parent else self.frame.size
        asked = 3 * len(dump(next)) if isinstance(next, Ask | Propose) else 0
        return own + self.frame.extra_size + asked + sum(len(dump(each)) for each in self.place.settled.values())


def _leads(node: str, join: Join) -> bool:
    return not any(node == name or node.startswith(f"{name}/") for name in join.without)
