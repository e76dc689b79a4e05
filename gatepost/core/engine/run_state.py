"""What the parts of the scheduler share: one execution's state, and the few calls that move it on."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Unpack

from gatepost.core.engine.branch import Branch
from gatepost.core.engine.jobs import JobQueue
from gatepost.core.engine.journal import Journal
from gatepost.core.engine.open_requests import OpenRequests
from gatepost.core.engine.position import Position
from gatepost.core.engine.receipts import Receipts
from gatepost.core.engine.review import Review
from gatepost.core.model.events import EventFields, EventKind
from gatepost.core.model.outcome import NOT_KEPT, Outcome
from gatepost.core.model.receipt import Code, Refusal
from gatepost.core.model.request import Request
from gatepost.core.model.run import RunStatus
from gatepost.core.model.serialization import Json, dump
from gatepost.core.model.signals import Decision, Sender
from gatepost.core.protocol.activities import AttemptReport, CheckResult, Origin
from gatepost.core.protocol.journal import InlineMove
from gatepost.core.protocol.packing import PackedSize
from gatepost.core.protocol.requests import StoredRequests
from gatepost.core.protocol.snapshot import Job, Snapshot
from gatepost.core.protocol.transitions import Preview, Propose
from gatepost.core.protocol.values import SMALLEST_BYTES

PREVIEW_MARGIN = 20_000
"""Room that a preview leaves in the context, for its request and the reply."""
OUTCOME_MARGIN = 1_000
"""Room that a result leaves for the outcome of each call of its step."""
RESULT_GRACE = 20_000
"""How far outcomes may take the context past its limit, so that the largest parameters and result fit together.

Only outside a fork, where the next step drops them. A branch keeps its outcomes until its join.
"""


@dataclass(frozen=True)
class ExecutionInfo:
    """`random` gives a fresh id suffix each time. `patched` is Temporal's: true, unless a replay lacks that marker.

    `continues` is the execution before this one, as Temporal has it. None if a client started this one.
    """

    run_id: str
    graph: str
    execution_id: str
    started_at: datetime
    random: Callable[[], str]
    patched: Callable[[str], bool]
    continues: str | None


class RunState(ABC):
    """`engine` is the one that the execution is on: the lowest that it has needed so far."""

    def __init__(self, info: ExecutionInfo, snapshot: Snapshot | None) -> None:
        self.info = info
        self.run_id, self.graph, self.execution_id = info.run_id, info.graph, info.execution_id
        self.engine = snapshot.needs_engine if snapshot else 1
        self.origin = snapshot.origin_at(info.started_at) if snapshot else Origin(started_at=info.started_at)
        self.journal = Journal(info.run_id, info.graph, info.started_at, snapshot.seq if snapshot else 0, self.engine)
        self.position = Position(snapshot.position if snapshot else None)
        self.jobs = JobQueue(self.journal, snapshot.jobs if snapshot else ())
        stored = snapshot.requests if snapshot else StoredRequests()
        self.receipts = Receipts(self.journal, stored.receipts)
        self.requests = OpenRequests(self.journal, self.receipts, stored, self.request_settled)
        if snapshot:
            self.journal.written = (snapshot.status, snapshot.error)
        self._tasks = 0
        self._edits: dict[tuple[str, int], int] = {}
        self._upgrade_points: Counter[int] = Counter()

    @property
    @abstractmethod
    def stopping(self) -> bool: ...

    @abstractmethod
    def stop(
        self, status: RunStatus, error: str | None = None, *, code: str | None = None, sender: Sender | None = None
    ) -> None:
        """End the run: start nothing new, cancel what is open, and wait only for actions that have started."""

    @abstractmethod
    def follow(self, woken: list[Branch], what: str) -> None:
        """Start what these branches do next. `what` is named if it has made the context too large."""

    @abstractmethod
    def due(self) -> tuple[datetime, str] | None:
        """When `tick` next has something to do, and what."""

    @abstractmethod
    def tick(self, now: datetime) -> None:
        """Let the clocks run to `now`. Every signal that the server received before then must have been judged."""

    @abstractmethod
    def request_settled(self, review: Review, decision: Decision | None, checked: CheckResult) -> None: ...

    @abstractmethod
    def take_report(self, report: AttemptReport, *, doubted: bool) -> None: ...

    def upgrade(self, engine: int) -> bool:
        """Whether to do here what that engine does. Only the replay of what an older worker did says no.

        Call it just where the engines differ: from then on, an older worker leaves this execution to a newer one.
        """
        if self.engine < engine:
            # Temporal remembers its answer for an id, so each point has one of its own.
            self._upgrade_points[engine] += 1
            if self.info.patched(f"gatepost-engine-{engine}-at-{self._upgrade_points[engine]}"):
                self.engine = engine
        return self.engine >= engine

    def task_id(self) -> str:
        self._tasks += 1
        return str(self._tasks)

    def key(self, branch: Branch) -> str:
        return f"{self.origin.token}-{branch.cursor.entry}"

    def proposed_with(self, job: Job) -> Propose:
        """The step that a job's call is part of."""
        propose = self.position.branches[job.branch].cursor.next
        assert isinstance(propose, Propose)
        return propose

    def call_event(self, kind: EventKind, job: Job, **fields: Unpack[EventFields]) -> None:
        node = self.position.branches[job.branch].node
        self.journal.event(kind, **fields | {"node": node, "action": job.proposal.action, "request_id": job.request_id})

    @property
    def size(self) -> int:
        size, root = self.size_with(0), self.position.root
        has_outcomes = root.cursor.settled or root.context.outcomes
        graced = size > self.position.rules.context_bytes and has_outcomes and self.upgrade(2)
        return size - RESULT_GRACE if graced else size

    def size_with(self, more: int) -> int:
        """What counts toward the context's limit, with that many bytes more.

        The first release counted every copy of a value, and no edit. That is quick, and stands while there is room.
        """
        size, edits = self.position.size + sum(self.requests.preview_bytes.values()) + more, self._edits_size()
        if size + edits <= self.position.rules.context_bytes:
            return size
        exact = size + edits - sum(branch.repeated() for branch in self.position.branches.values())
        return exact if exact != size and self.upgrade(2) else size

    def _edits_size(self) -> int:
        edited = {
            (id, each.request.revision): each for id, each in self.requests.reviews.items() if each.request.revision > 1
        }
        self._edits = {
            key: self._edits[key] if key in self._edits else self._edit_size(each, each.request.params)
            for key, each in edited.items()
        }
        return sum(self._edits.values())

    def _edit_size(self, review: Review, params: Json) -> int:
        """What edited parameters add to those that were proposed, which the run keeps too."""
        job = self.jobs.by_key[review.job]
        proposed = self.proposed_with(job).calls[job.index or 0]
        size = PackedSize()
        size.add(proposed)
        return size.add(proposed.model_copy(update={"params": params}))

    def no_room(self, size: int) -> Refusal | None:
        """The refusal of a signal that would add that many bytes to the context, if they do not fit."""
        limit = self.position.rules.context_bytes
        if self.size_with(size + 200) <= limit:
            return None
        return Refusal(Code.INVALID, f"This would take the run's context past {limit:,} bytes.")

    def fitting_edit(self, review: Review, checked: CheckResult) -> CheckResult:
        """The check of a decision, with an error if its edit has no room in the context, or its preview has none."""
        if checked.edit is None:
            return checked
        request, limit = review.request, self.position.rules.context_bytes
        self._edits_size()
        replaced = self._edits.get((request.id, request.revision), 0) + self.requests.preview_bytes.get(request.id, 0)
        more = self._edit_size(review, checked.edit.params) - replaced
        if self.size_with(more) > limit and self.upgrade(2):
            errors = {"params": f"would take the run's context past {limit:,} bytes"}
            return CheckResult(errors=errors, verdict=checked.verdict, arrival=checked.arrival)
        return checked.model_copy(update={"preview": checked.preview and self.fitting(checked.preview, beside=more)})

    def fitting_result(self, job: Job, outcome: Outcome) -> Outcome:
        """The outcome, without its result if that has no room in the context. The run must outlast an action's end."""
        if len(dump(outcome.result)) < SMALLEST_BYTES:
            return outcome
        calls, limit, size = self.proposed_with(job).calls, self.position.rules.context_bytes, PackedSize()
        size.add(calls[job.index or 0])
        more = size.add(outcome) + OUTCOME_MARGIN * len(calls)
        grace = 0 if self.position.branches[job.branch].parent else RESULT_GRACE
        if self.size_with(more) <= limit + grace or not self.upgrade(2):
            return outcome
        error = f"The result of {outcome.action} would take the run's context past {limit:,} bytes. {NOT_KEPT}"
        return outcome.model_copy(update={"result": None, "error": error})

    def fitting(self, preview: Preview, beside: int = 0) -> Preview:
        """The preview, or a failed one if the context has no room for it and that many bytes `beside`."""
        size = len(dump(preview))
        return preview.within(self.position.rules.context_bytes + size - self.size_with(size + beside + PREVIEW_MARGIN))

    def new_request(self, job: Job, *, id: str | None = None, preview: Preview | None = None, **shown: Json) -> Request:
        if preview:
            shown |= {"preview": list(preview.blocks), "preview_error": preview.error}
        return Request(
            id=id or self.request_id(),
            run_id=self.run_id,
            graph=self.graph,
            node=self.position.branches[job.branch].node or None,
            started_by=self.origin.sender.by,
            also_started_by=list(self.origin.earlier),
            opened_at=self.journal.now,
            **shown,
        )

    def request_id(self) -> str:
        return f"{self.run_id}~{self.info.random()}"

    def ask(self, job: Job, *, model: str | None = None, **shown: Json) -> None:
        """Open a question, for which the job then waits."""
        self.requests.open(Review.open(self.new_request(job, **shown), job.key, model))

    def make(self, move: InlineMove, what: str = "a message") -> None:
        """Write a move down, make it, and start what follows from it."""
        self.journal.move(move)
        self.follow(self.position.apply(move), what)
