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
from gatepost.core.model.request import Request
from gatepost.core.model.run import RunStatus
from gatepost.core.model.serialization import Json, dump
from gatepost.core.model.signals import Decision, Sender
from gatepost.core.protocol.activities import AttemptReport, CheckResult, Origin
from gatepost.core.protocol.journal import InlineMove
from gatepost.core.protocol.requests import StoredRequests
from gatepost.core.protocol.snapshot import Job, Snapshot
from gatepost.core.protocol.transitions import Preview, Propose

PREVIEW_MARGIN = 20_000
"""Room that a preview leaves in the context, for its request and the reply."""


@dataclass(frozen=True)
class ExecutionInfo:
    """`random` gives a fresh id suffix each time. `patched` is Temporal's: true, unless a replay lacks that marker."""

    run_id: str
    graph: str
    execution_id: str
    started_at: datetime
    random: Callable[[], str]
    patched: Callable[[str], bool]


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
    def deliver_messages(self) -> None:
        """Give the oldest buffered messages to the branches that listen."""

    @abstractmethod
    def due(self) -> tuple[datetime, str] | None:
        """When `tick` next has something to do, and what."""

    @abstractmethod
    def tick(self, now: datetime) -> None:
        """Let the clocks run to `now`. Every signal that the server received before then must have been judged."""

    @abstractmethod
    def request_settled(self, review: Review, decision: Decision | None, checked: CheckResult) -> None: ...

    @abstractmethod
    def take_report(self, report: AttemptReport) -> None: ...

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
        """What counts toward the context's limit."""
        return self.position.size + sum(self.requests.preview_bytes.values())

    def fitting(self, preview: Preview, beside: int = 0) -> Preview:
        """The preview, or a failed one if the context has no room for it and that many bytes `beside`."""
        room, size = max(self.position.rules.context_bytes - self.size - beside - PREVIEW_MARGIN, 0), len(dump(preview))
        if not preview.blocks or size <= room:
            return preview
        return Preview(error=f"The preview is {size:,} bytes, and the run's context has room for only {room:,}.")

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
