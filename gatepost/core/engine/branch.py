"""The tree of branches and forks that says where a run is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gatepost.core.model.serialization import Json, Record, dump
from gatepost.core.protocol.context_data import ContextData
from gatepost.core.protocol.offload import Part
from gatepost.core.protocol.packing import PackedSize
from gatepost.core.protocol.position import Cursor, FinishedBranch, FinishedBranches
from gatepost.core.protocol.transitions import Ask, End, Fork, Go, Join, JoinState, Next, Propose


@dataclass(eq=False)
class Branch:
    """`children` are its fork's branches that are still going; `finished_children` have ended, or wait at a join.

    `arrivals` are the different ways in which they came to one, and `waits` has one of those for each target.
    """

    cursor: Cursor
    context: ContextData
    parent: Branch | None = None
    children: dict[int, Branch] = field(default_factory=dict)
    finished_children: list[Branch] = field(default_factory=list)
    arrivals: dict[Join, None] = field(default_factory=dict)
    aborted: bool = False
    changed_bytes: int = 0
    size: int = 0
    _repeated: int | None = None
    _sizes: StepSizes | None = None

    @property
    def node(self) -> str:
        return self.cursor.target.node if self.cursor.target else ""

    @property
    def finished(self) -> bool:
        return isinstance(self.cursor.next, End | Join)

    @property
    def forks(self) -> tuple[str, ...]:
        """The sources of the forks that this branch is inside, outermost first."""
        if self.parent is None:
            return ()
        return (*self.parent.forks, self.parent.split.source)

    @property
    def joins(self) -> dict[str, JoinState]:
        """How those forks stand with their joins, and this branch's own, if it has one."""
        owners = [self, *self.ancestors()] if isinstance(self.cursor.next, Fork) else self.ancestors()
        return {each.split.source: each._joining() for each in owners if each.split.joins or each.cursor.made}

    def _joining(self) -> JoinState:
        made = self.cursor.made
        done = [f"{join.to.node}/" for join in made.values()]
        due = tuple(name for name in self.split.joins if not any(each.startswith(f"{name}/") for each in done))
        return JoinState(due=due, made={source: join.shape for source, join in made.items()})

    @property
    def waits(self) -> dict[str, Join]:
        return {join.to.node: join for join in self.arrivals}

    @property
    def split(self) -> Fork:
        assert isinstance(self.cursor.next, Fork)
        return self.cursor.next

    @property
    def unstarted(self) -> range:
        """The slots of this branch's fork that wait for their turn."""
        split = self.split
        return range(self.cursor.started, self.context.length(split.each) if split.each else len(split.to))

    def leaves(self) -> Iterator[Branch]:
        """The branches under this one that have something to do, in declared order."""
        if isinstance(self.cursor.next, Fork):
            yield from [self] if self.cursor.rejoining else []
            for child in sorted(self.children.values(), key=lambda child: child.cursor.slot):
                yield from child.leaves()
        elif not self.finished:
            yield self

    def ancestors(self) -> list[Branch]:
        return [self.parent, *self.parent.ancestors()] if self.parent else []

    def stored(self) -> Cursor:
        context, going = self.context, sorted(self.children.values(), key=lambda child: child.cursor.slot)
        item, offloaded = (None, context.item) if isinstance(context.item, Part) else (context.item, None)
        shown = {"item": item, "offloaded_item": offloaded, "outcomes": context.outcomes, "error": context.error}
        below = {"children": [child.stored() for child in going], "finished": self._finished_groups()}
        return self.cursor.model_copy(update=shown | below)

    def _finished_groups(self) -> list[FinishedBranches]:
        groups: dict[tuple[Json, str, int], list[FinishedBranch]] = {}
        for child in self.finished_children:
            groups.setdefault((child.cursor.next, child.node, child.cursor.steps), []).append(child._as_finished())
        return [
            FinishedBranches(next=next, node=node, steps=steps, branches=tuple(branches))
            for (next, node, steps), branches in groups.items()
        ]

    def _as_finished(self) -> FinishedBranch:
        cursor, context = self.cursor, self.context
        return FinishedBranch(slot=cursor.slot, changes=cursor.changes, outcomes=context.outcomes, error=context.error)

    def all_children(self) -> list[Branch]:
        return sorted([*self.children.values(), *self.finished_children], key=lambda child: child.cursor.slot)

    def may_reach(self, join: Join) -> bool:
        if isinstance(self.cursor.next, Fork):
            return self.awaits(join, through_joins=True)
        next = self.cursor.next
        return _leads(next.to.node if isinstance(next, Go | Join) else self.node, join)

    def awaits(self, join: Join, *, through_joins: bool = False) -> bool:
        """Whether a branch of this one's fork has yet to arrive at the join, and still can."""
        split, unstarted = self.split, self.unstarted
        waiting = (split.to if split.each else split.to[unstarted.start :]) if unstarted else ()
        others = [each.to for node, each in self.waits.items() if through_joins or node != join.to.node]
        return any(_leads(target.node, join) for target in [*waiting, *others]) or any(
            child.may_reach(join) for child in self.children.values()
        )

    def add_finished(self, child: Branch) -> None:
        next = child.cursor.next
        self.children.pop(child.cursor.id, None)
        self.finished_children.append(child)
        if isinstance(next, Join):
            self.arrivals[next] = None
        self.aborted |= isinstance(next, End) and next.ending != "done"
        # Its changes are all that is needed of it now, and a thousand contexts would be a thousand lists.
        child.context = ContextData().showing(None, child.context.outcomes, child.context.error)

    def rejoin(self, joins: dict[Join, Join]) -> None:
        for child in self.finished_children:
            if isinstance(child.cursor.next, Join):
                child.cursor.next = joins[child.cursor.next]
        self.arrivals, self.cursor.rejoining = dict.fromkeys(joins.values()), False

    def measure(self) -> int:
        """About the bytes that this branch takes in a snapshot that is not packed, which has a request three times."""
        self._repeated = None
        if self.parent and self.finished:
            return len(dump(self._as_finished())) + 1
        return (self.changed_bytes + 200 if self.parent else self.context.size) + self._values_size()

    def repeated(self) -> int:
        """The bytes of its size that a packed snapshot saves."""
        if self._repeated is None:
            cursor, context, size = self.cursor, self.context, self._step_sizes().packed
            size.add(cursor.next, 3 if isinstance(cursor.next, Ask | Propose) else 0)
            for record in filter(
                None, [cursor.prior, cursor.reply, cursor.received, *cursor.settled.values(), *context.outcomes]
            ):
                size.add(record)
            self._repeated = max(self._values_size() - size.total - len(dump([context.item, context.error])), 0)
        return self._repeated

    def _values_size(self) -> int:
        cursor, size = self.cursor, self._step_sizes().plain
        asked = 3 * size(cursor.next) if isinstance(cursor.next, Ask | Propose) else 0
        asked -= 2 * size(cursor.next.preview) if isinstance(cursor.next, Ask) and cursor.next.preview else 0
        held = sum(size(each) for each in [cursor.reply, cursor.received, *cursor.settled.values()] if each)
        return self.context.extra_size + asked + held

    def _step_sizes(self) -> StepSizes:
        step = self.cursor.prior or self.cursor.next
        if self._sizes is None or self._sizes.step is not step:
            self._sizes = StepSizes(step)
        return self._sizes


class StepSizes:
    """Measures each record of a step once. Fifty large calls can expire together, in one workflow task."""

    def __init__(self, step: Next) -> None:
        self.step = step
        self._plain: dict[int, tuple[Record, int]] = {}

    @cached_property
    def packed(self) -> PackedSize:
        return PackedSize()

    def plain(self, record: Record) -> int:
        if id(record) not in self._plain:
            self._plain[id(record)] = record, len(dump(record))
        return self._plain[id(record)][1]


def _leads(node: str, join: Join) -> bool:
    return not any(node == name or node.startswith(f"{name}/") for name in join.without)
