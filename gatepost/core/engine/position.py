"""Moves a run's branches along: steps, forks and joins. The workflow and every reader run this same code."""

from __future__ import annotations

from collections import deque
from contextlib import suppress

from gatepost.core.engine.branch import Branch
from gatepost.core.engine.unread_events import UnreadEvents
from gatepost.core.model import limits
from gatepost.core.model.changes import Changes, merge
from gatepost.core.model.errors import Invalid
from gatepost.core.model.outcome import Ending
from gatepost.core.model.serialization import dump
from gatepost.core.protocol.context_data import ContextData, StoredContext
from gatepost.core.protocol.journal import (
    CallSettled,
    EventBuffered,
    EventTaken,
    InlineMove,
    MessageBuffered,
    NodeEnded,
    ReplyReceived,
    SleepEnded,
)
from gatepost.core.protocol.position import Cursor, StoredPosition
from gatepost.core.protocol.transitions import (
    Ask,
    End,
    Fork,
    Go,
    Join,
    Listen,
    MigratedJoins,
    Next,
    Propose,
    Route,
    StepResult,
    Stop,
    Target,
)


class Position:
    """Each method that changes it returns the branches that have something new to do.

    `fault` says why a fork or a join could not be made. `size` is about the size of its snapshot. `listening` has,
    by branch, the steps that wait for a message.
    """

    def __init__(self, stored: StoredPosition | None = None) -> None:
        stored = stored or StoredPosition(root=Cursor(id=0, next=Listen(do="listen")))
        self.rules = stored.rules
        self.buffer = deque(stored.buffer)
        self.step = stored.step
        self.fault = stored.fault
        self.events = UnreadEvents(stored.events)
        self.size = sum(len(dump(message)) for message in self.buffer) + self.events.size
        self.branches: dict[int, Branch] = {}
        self.listening: dict[int, Listen] = {}
        self._counter = stored.counter
        self._woken: list[Branch] = []
        base = ContextData.of(
            StoredContext.model_construct(messages=stored.messages, state=stored.state), stored.offloaded
        )
        self.root = self._load(stored.root, base, None)
        self.text = self._texts()[stored.text] if isinstance(stored.text, int) else stored.text

    def stored(self) -> StoredPosition:
        texts = self._texts()
        return StoredPosition.model_construct(
            rules=self.rules,
            messages=self.root.context.messages,
            state=self.root.context.state,
            offloaded=self.root.context.offloaded,
            root=self.root.stored(),
            buffer=tuple(self.buffer),
            events=tuple(self.events),
            text=texts.index(self.text) if self.text in texts else self.text,
            step=self.step,
            counter=self._counter,
            fault=self.fault,
        )

    @property
    def finished(self) -> bool:
        return self.root.finished

    def apply_result(self, branch: Branch, step_result: StepResult) -> list[Branch]:
        """Apply the result of the branch's node, or of its routing."""
        cursor, self.rules = branch.cursor, step_result.rules or self.rules
        if isinstance(step_result.next, MigratedJoins):
            branch.rejoin(dict(zip(step_result.next.before, step_result.next.joins, strict=True)))
            return self._advance(branch, None)
        self._change(branch, step_result.changes)
        if step_result.said or step_result.text is not None:
            self.text = step_result.changes.messages[-1].text if step_result.said else step_result.text or None
        cursor.reply = None  # also when routing: a node that raised must not pass its answer on to the next
        if isinstance(cursor.next, Go):
            self.step += 1
            cursor.steps += 1
            # A node that asks, or is retried, runs again and must find what it found the first time.
            if isinstance(step_result.next, Stop):
                _show_error(branch, step_result.error)
            elif not isinstance(step_result.next, Ask):
                branch.context = branch.context.showing(branch.context.item, (), step_result.error)
        return self._advance(branch, step_result.next)

    def apply(self, move: InlineMove) -> list[Branch]:
        if isinstance(move, MessageBuffered):
            self.buffer.append(move.message)
            self.size += len(dump(move.message))
            return []
        if isinstance(move, EventBuffered):
            self.events.add(move.event)
            self.size += len(dump(move.event))
            return []
        branch = self.branches[move.branch]
        if isinstance(move, EventTaken):
            return self._take_event(branch, refused=move.refused)
        if isinstance(move, SleepEnded):
            return self._advance(branch, Route(do="route", node=branch.node, ending=Ending.DONE))
        if isinstance(move, CallSettled):
            return self._settle(branch, move)
        if isinstance(move, NodeEnded):
            _show_error(branch, move.error)
            return self._advance(branch, Route(do="route", node=branch.node, ending=move.ending))
        if isinstance(move, ReplyReceived):
            messages, branch.cursor.reply = move.messages, move.reply
        else:
            messages, branch.cursor.steps = (self.buffer.popleft(),), 0
            self.size -= len(dump(messages[0]))
        self._change(branch, Changes(messages=messages))
        assert branch.cursor.target
        return self._advance(branch, Go(do="go", to=branch.cursor.target))

    def rewind(self) -> None:
        """Ready a copy for a retry or a fork: undo what ended it, and forget every answer not yet acted on."""
        for branch in self.root.leaves():
            cursor = branch.cursor
            failing = isinstance(cursor.next, Stop) or (isinstance(cursor.next, Route) and cursor.next.ending != "done")
            if failing and cursor.prior:
                cursor.next = cursor.prior
                self._note_listening(cursor)
                outcomes = () if isinstance(cursor.next, Propose) else branch.context.outcomes
                branch.context = branch.context.showing(branch.context.item, outcomes, cursor.prior_error)
            cursor.reply = None
            cursor.settled = _reopened(cursor.settled, ended=failing)
        for branch in self.branches.values():
            for each in (branch, *branch.finished_children):
                each.cursor.steps = 0

    def merged_context(self) -> ContextData:
        """The context with all that its branches have done so far, as far as that merges."""
        context = self.root.context
        for changes in _pending(self.root):
            with suppress(Invalid):
                context = context.changed(changes, self.rules.keep_messages)
        return context

    def _texts(self) -> list[str]:
        return [message.text for message in (*self.root.context.messages, *_pending(self.root)[0].messages)]

    def _load(self, cursor: Cursor, base: ContextData, parent: Branch | None) -> Branch:
        own = cursor.model_copy(update={"children": [], "finished": [], "settled": dict(cursor.settled)})
        branch = Branch(own, base, parent, changed_bytes=len(dump(cursor.changes)))
        context = base.changed(cursor.changes, self.rules.keep_messages)
        branch.context = context.showing(cursor.offloaded_item or cursor.item, cursor.outcomes, cursor.error)
        self._adopt(branch)
        for child in cursor.children:
            self._load(child, branch.context, branch)
        for child in (child for group in cursor.finished for child in group.cursors()):
            branch.add_finished(
                finished_children := Branch(child, ContextData().showing(None, child.outcomes, child.error), branch)
            )
            self._remeasure(finished_children)
        return branch

    def _adopt(self, branch: Branch) -> None:
        self.branches[branch.cursor.id] = branch
        if branch.parent:
            branch.parent.children[branch.cursor.id] = branch
        self._note_listening(branch.cursor)
        self._remeasure(branch)

    def _note_listening(self, cursor: Cursor) -> None:
        if isinstance(cursor.next, Listen) and cursor.next.topic is None:
            self.listening[cursor.id] = cursor.next
        else:
            self.listening.pop(cursor.id, None)

    def _remeasure(self, branch: Branch) -> None:
        size = branch.measure()
        self.size += size - branch.size
        branch.size = size

    def _change(self, branch: Branch, changes: Changes) -> None:
        keep, before = self.rules.keep_messages, branch.context.size
        branch.context = branch.context.changed(changes, keep)
        if branch.parent and (changes.messages or changes.state):
            branch.cursor.changes = branch.cursor.changes.then(changes, keep)
            # Growth is a cheap measure; only a branch that overwrites or drops something is weighed whole.
            grown = branch.context.size - before
            exact = keep or any(write.op == "set" for write in changes.state)
            branch.changed_bytes = len(dump(branch.cursor.changes)) if exact else branch.changed_bytes + grown

    def _take_event(self, branch: Branch, *, refused: bool) -> list[Branch]:
        cursor, listen = branch.cursor, branch.cursor.next
        assert isinstance(listen, Listen)
        assert listen.topic
        assert cursor.target
        event = self.events.take(listen.topic)
        self.size -= len(dump(event))
        if refused:
            return []
        cursor.steps, woken = 0, self._advance(branch, Go(do="go", to=cursor.target))
        cursor.received = event.model_copy(update={"topic": listen.topic})
        self._remeasure(branch)
        return woken

    def _settle(self, branch: Branch, move: CallSettled) -> list[Branch]:
        cursor = branch.cursor
        cursor.settled[move.index] = move
        self._remeasure(branch)
        return self.gather(branch)

    def gather(self, branch: Branch) -> list[Branch]:
        """Go on to the node's edges, if every call that it proposed is settled."""
        cursor = branch.cursor
        settled = sum(not each.reopened for each in cursor.settled.values())
        if not isinstance(cursor.next, Propose) or settled < len(cursor.next.calls):
            return []
        outcomes = tuple(cursor.settled[index].outcome for index in sorted(cursor.settled))
        worst = min(outcomes, key=lambda each: list(Ending).index(each.status))
        branch.context = branch.context.showing(
            branch.context.item, outcomes, worst.error if worst.status != "done" else None
        )
        return self._advance(branch, Route(do="route", node=branch.node, ending=worst.status))

    def _advance(self, branch: Branch, next: Next | None) -> list[Branch]:
        """With no `next`, the branch stays at its fork."""
        self._woken = []
        try:
            if next is None:
                self._converge(branch)
            else:
                self._set(branch, next)
            # A branch that has turned off toward somewhere else may be the last that a join was waiting for.
            for owner in branch.ancestors():
                if owner.arrivals:
                    self._converge(owner)
        except Invalid as error:
            self.fault = str(error)
        return self._woken

    def _set(self, branch: Branch, next: Next) -> None:
        cursor = branch.cursor
        if not isinstance(next, Route | Stop):
            # Until now a retry could go back to the node, and would give it its event again.
            cursor.prior, cursor.prior_error, cursor.settled, cursor.received = None, None, {}, None
        elif not isinstance(cursor.next, Route | Fork):
            cursor.prior = cursor.next
        cursor.next = next
        self._note_listening(cursor)
        if isinstance(next, Go):
            self._counter += 1
            cursor.target, cursor.entry = next.to, self._counter
        elif isinstance(next, Ask | Listen):
            cursor.target = next.to or cursor.target
        self._remeasure(branch)
        if isinstance(next, Fork):
            cursor.started, branch.aborted = 0, False
            self._fill(branch)
        elif not branch.finished:
            self._woken.append(branch)
        elif branch.parent:
            branch.parent.add_finished(self.branches.pop(cursor.id))
            self._fill(branch.parent)
            self._converge(branch.parent)

    def _fill(self, owner: Branch) -> None:
        """Start as many of the fork's branches as its limit allows."""
        split = owner.split
        for slot in owner.unstarted[: 0 if owner.aborted else split.limit - len(owner.children)]:
            if len(self.branches) > limits.OPEN_BRANCHES:
                raise Invalid(
                    f"The fork from {split.source!r} would take the run past {limits.OPEN_BRANCHES:,} branches "
                    "at once. Give its edge a lower limit=."
                )
            owner.cursor.started = slot + 1
            context = owner.context
            if split.each:
                context = context.showing(context.item_of(split.each, slot), context.outcomes, context.error)
            self._spawn(owner, slot, context, owner.cursor.steps, Changes(), split.to[0 if split.each else slot])

    def _spawn(self, owner: Branch, slot: int, context: ContextData, steps: int, changes: Changes, to: Target) -> None:
        self._counter += 1
        go = Go(do="go", to=to)
        child = Branch(Cursor(id=self._counter, slot=slot, next=go, steps=steps), context, owner)
        self._change(child, changes)
        self._adopt(child)
        self._set(child, go)

    def _converge(self, owner: Branch) -> None:
        """Make each join of the fork that no branch can still arrive at, and close the fork when it is over."""
        if not owner.cursor.rejoining and any(join.shape != self.rules.shape for join in owner.arrivals):
            owner.cursor.rejoining = True
            self._woken.append(owner)
        if owner.cursor.rejoining:
            return
        depth = len(owner.forks) + 1
        over = not owner.children and (owner.aborted or not owner.unstarted)
        if over and (owner.aborted or len(owner.waits) <= 1):
            self._close(owner, depth)
        elif not owner.aborted:
            ready = [join for join in owner.waits.values() if join.depth >= depth and not owner.awaits(join)]
            self._make_joins(owner, ready or (_break_deadlock(owner, depth) if over else []))

    def _make_joins(self, owner: Branch, joins: list[Join]) -> None:
        for join in joins:
            made = {each.source: each for each in owner.arrivals if each.to.node == join.to.node}
            members, changes, context = self._collect(owner, join.to.node)
            owner.cursor.made = owner.cursor.made | made
            steps = max(member.cursor.steps for member in members)
            self._spawn(owner, members[0].cursor.slot, context, steps, changes, join.to)

    def _close(self, owner: Branch, depth: int) -> None:
        source, join = owner.split.source, next(iter(owner.waits.values()), None)
        members, changes, owner.context = self._collect(owner, None)
        self._change(owner, changes)
        owner.cursor.made = {}
        owner.cursor.steps = max(member.cursor.steps for member in members)
        endings = [member.cursor.next.ending for member in members if isinstance(member.cursor.next, End)]
        ending = min(endings, key=list(Ending).index, default=Ending.DONE)
        if join and ending is Ending.DONE:
            self._set(owner, join if join.depth < depth else Go(do="go", to=join.to))
        elif "/" in source:
            self._set(owner, Route(do="route", node=source, ending=ending, leaving=True))
        else:
            self._set(owner, End(do="end"))

    def _collect(self, owner: Branch, node: str | None) -> tuple[list[Branch], Changes, ContextData]:
        """Take the branches that ended, and those at the join into `node` (or at any), out of the fork."""

        def taken(child: Branch) -> bool:
            return node is None or not isinstance(child.cursor.next, Join) or child.cursor.next.to.node == node

        members = sorted(filter(taken, owner.finished_children), key=lambda child: child.cursor.slot)
        changes = merge((member.node, member.cursor.changes) for member in members)
        owner.context.changed(changes, None)  # raises before anything is taken, if they do not apply
        owner.finished_children = [child for child in owner.finished_children if not taken(child)]
        owner.arrivals = {join: None for join in owner.arrivals if node not in (None, join.to.node)}
        self.size -= sum(member.size for member in members)
        outcomes = tuple(outcome for member in members for outcome in member.context.outcomes)
        error = next((member.context.error for member in members if member.context.error), None)
        return members, changes, owner.context.showing(owner.context.item, outcomes, error)


def _reopened(settled: dict[int, CallSettled], *, ended: bool) -> dict[int, CallSettled]:
    """A call that is done stands, and so does a rejection, unless it is what ended the branch."""
    failed = any(each.outcome.status is Ending.FAILED for each in settled.values())
    stand = [Ending.DONE] if ended and not failed else [Ending.DONE, Ending.REJECTED]
    return {
        index: each.model_copy(update={"reopened": each.reopened or each.outcome.status not in stand})
        for index, each in settled.items()
    }


def _show_error(branch: Branch, error: str | None) -> None:
    context = branch.context
    branch.cursor.prior_error, branch.context = context.error, context.showing(context.item, context.outcomes, error)


def _break_deadlock(owner: Branch, depth: int) -> list[Join]:
    """Of joins that wait for one another, the one that the first branch is at, so that the run goes on."""
    joins = [child.cursor.next for child in owner.all_children() if isinstance(child.cursor.next, Join)]
    if own := [join for join in joins if join.depth >= depth]:
        return own[:1]
    raise Invalid(
        f"The branches forked from {owner.split.source!r} arrived at different joins of an outer fork: "
        f"{', '.join(map(repr, sorted(owner.waits)))}. Join them with one another first."
    )


def _pending(branch: Branch) -> list[Changes]:
    def walk(each: Branch) -> list[Changes]:
        return [each.cursor.changes, *(changes for child in each.all_children() for changes in walk(child))]

    found = [changes for child in branch.all_children() for changes in walk(child)]
    messages = tuple(message for changes in found for message in changes.messages)
    writes = tuple(write for changes in found for write in changes.state)
    return [
        Changes.model_construct(messages=messages, state=()),
        Changes.model_construct(messages=(), state=writes),
    ]
