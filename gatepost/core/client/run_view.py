"""Rebuilds one execution of a run from its journal. It needs no worker and no graph code."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import NamedTuple

from gatepost.core.client.queued import QueuedDecision
from gatepost.core.engine.branch import Branch
from gatepost.core.engine.direct_call import outcome_of
from gatepost.core.engine.journal import Journal
from gatepost.core.engine.position import Position
from gatepost.core.engine.review import Review
from gatepost.core.engine.signal_parser import read_signal
from gatepost.core.engine.waiting_for import in_a_line, other_waits
from gatepost.core.model import ids
from gatepost.core.model.errors import Invalid, NotFound
from gatepost.core.model.events import Event, EventKind, taken_by
from gatepost.core.model.message import own_copy
from gatepost.core.model.outcome import Ending, Outcome
from gatepost.core.model.receipt import Receipt, is_receipt_of
from gatepost.core.model.request import Request, sole_question
from gatepost.core.model.run import Checkpoint, Run, RunStatus
from gatepost.core.model.serialization import Json, clone, parse_payload
from gatepost.core.model.signals import Decision, Signal, signal_digest
from gatepost.core.model.start_input import DirectCall, build, fingerprint, read_start
from gatepost.core.protocol.activities import Arrival, BeginResult, Origin
from gatepost.core.protocol.context_data import ContextData
from gatepost.core.protocol.journal import Page, PageReader, ResultApplied
from gatepost.core.protocol.offload import FetchedParts
from gatepost.core.protocol.requests import SettledRequest, StoredRequests
from gatepost.core.protocol.snapshot import Job, Snapshot, read_snapshot
from gatepost.core.protocol.transitions import Go, StepResult
from gatepost.core.protocol.values import Values
from gatepost.core.protocol.version import decode

OnStep = Callable[["RunView", Checkpoint], None]


class StatusChange(NamedTuple):
    """How the run stood from `time` and event `seq` on. What it waits for is given only while it is waiting."""

    time: datetime
    seq: int
    status: RunStatus
    step: int = 0
    requests: tuple[Request, ...] = ()
    listening: bool = False
    text: str | None = None
    waits: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[RunStatus, int, list[tuple[str, int, int]]]:
        return self.status, self.step, [(each.id, each.stage, len(each.comments)) for each in self.requests]


class RunView:
    """`previous` and `following` link the executions of one run. `on_step` sees the view after each step.

    `first_execution_id` is that of the execution which a client started: a rollover and a reset keep it.

    `closed` says that the execution can take no more; `begun`, that a worker has accepted the start input.
    `mid_task` says that a worker took a workflow task, and that neither it nor a retry of it has completed.
    It shows a context only if `fetched` has the parts that it began with; with `skip_context` nobody got them.
    """

    def __init__(
        self,
        run_id: str,
        graph: str,
        execution_id: str,
        time: datetime,
        args: Sequence[bytes],
        on_step: OnStep | None = None,
    ) -> None:
        self.run_id, self.graph, self.execution_id = run_id, graph, execution_id
        self.first_execution_id = execution_id
        self.origin = Origin(started_at=time)
        self.position = Position()
        self.fetched, self.skip_context = FetchedParts({}), False
        self.status = RunStatus.RUNNING
        self.error: str | None = None
        self.code: str | None = None
        self.ended_at: datetime | None = None
        self.events: list[Event] = []
        self.seq = 0
        self.requests: dict[str, Request] = {}
        self.open: dict[str, Request] = {}
        self.settled_earlier: dict[str, SettledRequest] = {}
        self.cause: str | None = None
        self.previous: str | None = None
        self.following: str | None = None
        self.reset_from: list[str] = []
        self.begun = self.closed = self.cancelling = self.mid_task = False
        self._args, self._on_step = args, on_step
        self._receipts: dict[str | None, list[Receipt]] = {}
        self._signals: list[datetime] = []
        self._judged = 0
        self._carried: list[Event] = []
        self._unjudged: deque[tuple[datetime, str, Sequence[bytes]]] = deque()
        self._shown: list[tuple[datetime, tuple[str, ...]]] = []
        self._waits: tuple[str, ...] = ()
        self.values = Values()
        if snapshot := read_snapshot(run_id, args, self.values):
            self._restore(snapshot)
        self.pages = PageReader(run_id, self.values, self.open)
        self.opened_earlier = dict(self.open)
        self.status_changes = [self._status_change(time)]

    @property
    def busy(self) -> bool:
        """Whether the run is executing, or has a signal or a cancel to deal with."""
        if self.status.ended:
            return False
        return self.status is RunStatus.RUNNING or self.cancelling or self._judged < len(self._signals)

    @property
    def stepping(self) -> bool:
        """Whether it is between steps, and has dealt with its start and every signal."""
        return self.begun and self.status is RunStatus.RUNNING and not (self.cancelling or self._unjudged)

    @property
    def at_rest(self) -> bool:
        """Not busy, and with nothing unseen: what comes during a workflow task enters the history only after it."""
        return self.status.ended or not (self.busy or self.mid_task)

    @property
    def fingerprint(self) -> str | None:
        with suppress(Invalid):
            return self.origin.fingerprint or fingerprint(self.graph, read_start(self.graph, self._args))
        return None

    def require_begun(self) -> None:
        """Raise what a worker found wrong with the start input, if it refused it."""
        if not self.begun and self.status is RunStatus.FAILED:
            unknown = self.code in ("unknown_graph", "unknown_action")
            raise NotFound(self.error or "", self.code or "") if unknown else Invalid(self.error)

    def merged_context(self) -> ContextData:
        return self.position.merged_context().whole(self.fetched)

    def run(self) -> Run:
        """Its caller may change what is in it. Others may share the view."""
        position, context, by = self.position, self.merged_context(), self.origin.sender.by
        if not self.begun:
            with suppress(Invalid):
                by = read_start(self.graph, self._args).by
        unread = position.buffer if self.status.ended else ()
        return Run.model_construct(
            run_id=self.run_id,
            graph=self.graph,
            status=self.status,
            execution_id=self.execution_id,
            started_at=self.origin.started_at,
            ended_at=self.ended_at,
            started_by=by,
            text=position.text,
            error=self.error,
            messages=[*map(own_copy, [*context.messages, *unread])],
            state=clone(context.state),
            requests=deepcopy(list(self.open.values())),
            listening=self._listening(),
            waiting_for=self.waiting_for(),
            next=self._next(),
            step=position.step,
            outcome=self.outcome(),
        )

    def waiting_for(self) -> str | None:
        if self.status.ended:
            return None
        stall = self.error if self.status is RunStatus.STALLED else None
        listening = self._listening() and any(each.timeout is None for each in self.position.listening.values())
        return in_a_line([*self.open.values()], other_waits(len(self.open), stall, listening, self._waits))

    def outcome(self) -> Outcome | None:
        """That of a direct call which has ended. One that ended before a worker had read it has failed."""
        if self.graph != ids.CALL or not self.status.ended:
            return None
        if not self.begun and self.status is not RunStatus.FAILED:
            with suppress(Invalid):
                call = build(DirectCall, parse_payload(b"".join(self._args), "The start input"))
                return Outcome(
                    id=self.run_id, action=call.action, params=call.params or {}, status=Ending.FAILED, error=self.error
                )
        return deepcopy(outcome_of(self.position, self.run_id, self.error))

    def checkpoint(self, context: ContextData | None = None, node: str | None = None) -> Checkpoint:
        context = context.whole(self.fetched) if context else self.merged_context()
        return Checkpoint.model_construct(
            run_id=self.run_id,
            step=self.position.step,
            node=node,
            next=self._next(),
            messages=list(context.messages),
            state=dict(context.state),
        )

    def receipt(self, signal: Signal) -> Receipt | None:
        return next((each for each in self._receipts.get(signal.id, ()) if is_receipt_of(each, signal)), None)

    def accepted(self, signal_id: str) -> Receipt | None:
        return next((each for each in self._receipts.get(signal_id, ()) if each.accepted), None)

    def queued(self, request_id: str) -> list[QueuedDecision]:
        """The unjudged decisions on an open request, in the order of judging. One that was sent again is here once."""
        if request_id not in self.open:
            return []
        question = sole_question(list(self.open.values()))
        names = (request_id, None) if question is not None and question.id == request_id else (request_id,)
        found: dict[str | int, QueuedDecision] = {}
        for index, (time, name, args) in enumerate(self._unjudged):
            signal = read_signal(name, args)
            if isinstance(signal, Decision) and signal.request_id in names and self.receipt(signal) is None:
                key = index if signal.id is None else f"{signal.id} {signal_digest(signal)}"
                found.setdefault(key, QueuedDecision(time, signal))
        return list(found.values())

    def stored_requests(self) -> StoredRequests:
        """What a retry must remember: the settled requests, and the signals that counted."""
        closed = [*self.settled_earlier.values(), *map(SettledRequest.of, self.requests.values())]
        return StoredRequests.newest((), closed, (each for receipts in self._receipts.values() for each in receipts))

    def arrival(self, index: int) -> Arrival | None:
        if index >= len(self._signals):
            return None
        # By time, not by place: a signal that came during a workflow task is written after that task's events.
        time = self._signals[index]
        at = bisect_right(self._shown, time, key=lambda shown: shown[0])
        return Arrival(time=time, open=self._shown[at - 1][1] if at else tuple(self.opened_earlier))

    def find_context(self, digest: str) -> ContextData | None:
        return next((each.context for each in self.position.branches.values() if each.context.digest == digest), None)

    def signalled(self, time: datetime, name: str, args: Sequence[bytes]) -> None:
        self._signals.append(time)
        self._unjudged.append((time, name, args))

    def read(self, page: Page, results: Mapping[str, bytes], time: datetime) -> None:
        """Apply a page that `pages` has read. `results` holds those of the tasks that its moves name."""
        for move in page.moves:
            if isinstance(move, ResultApplied):
                self._apply_result(move, results[move.task])
            else:
                self.position.apply(move)
        received = {seq: self._signals[at] for at, seq in enumerate(page.judged, self._judged)}
        self._judged += len(page.judged)
        for _ in page.judged:
            self._unjudged.popleft()
        for event in (taken_by(each, self.first_execution_id) for each in page.events):
            self._note(
                event.model_copy(update={"received_at": received[event.seq]}) if event.seq in received else event
            )
        if any(event.request_id for event in page.events):
            self._shown.append((time, tuple(self.open)))
        self.status, self.error = page.status, page.error
        self._waits = self._waits if page.waits is None else page.waits
        if page.status.ended and self.ended_at is None:
            self.ended_at = time
        if (change := self._status_change(time)).key != self.status_changes[-1].key:
            self.status_changes.append(change)

    def continued(self, execution_id: str) -> None:
        self.closed, self.following = True, execution_id

    def close(self, status: RunStatus, error: str | None, time: datetime) -> None:
        """The server's word wins: an execution that was ended from outside had no chance to write it down."""
        self.closed = True
        if self.status.ended:
            return
        journal = Journal(self.run_id, self.graph, time, self.seq)
        for open in list(self.open.values()):
            [(kind, request)] = Review(request=open, job="").cancel()
            journal.event(kind, request=request, request_id=request.id, node=request.node, action=request.action)
        for started in self._unfinished():
            about: Json = {"node": started.node, "action": started.action, "request_id": started.request_id}
            journal.event(EventKind.ACTION_UNKNOWN, text="The run was ended while a worker had the action.", **about)
        if unjudged := len(self._signals) - self._judged:
            error = f"{error or 'The workflow was closed.'} ({unjudged} signal(s) had not been judged.)"
        journal.event(EventKind(f"run.{status}"), text=error)
        while journal:
            self.read(journal.page(status, error), {}, time)

    def _unfinished(self) -> list[Event]:
        """The starts of the actions that have not reported."""
        started: defaultdict[tuple[str | None, ...], list[Event]] = defaultdict(list)
        for event in (event for event in [*self._carried, *self.events] if event.kind.startswith("action.")):
            if event.kind == EventKind.ACTION_LATE:
                continue
            same = started[event.node, event.action, event.request_id]
            same[:] = [*same, event] if event.kind == EventKind.ACTION_STARTED else same[1:]
        return [event for same in started.values() for event in same]

    def _restore(self, snapshot: Snapshot) -> None:
        self.origin = snapshot.origin_at(self.origin.started_at)
        self.position, self.seq = Position(snapshot.position), snapshot.seq
        self.begun, self._args, self.cause = True, (), snapshot.cause
        self.previous = None if snapshot.cause == "fork" else snapshot.previous
        self.status, self.error, self._waits = snapshot.status, snapshot.error, snapshot.waits
        if snapshot.ended:
            self.ended_at, self.code = snapshot.ended.at, snapshot.ended.code
        self.open = {review.request.id: review.request for review in snapshot.requests.reviews}
        self.requests = dict(self.open)
        self.settled_earlier = {closed.id: closed for closed in snapshot.requests.closed}
        self._receipts = {receipt.id: [receipt] for receipt in snapshot.requests.receipts}
        self._carried = self._starts_of([job for job in snapshot.jobs if job.report_by])
        if self._on_step and snapshot.cause == "fork":
            self._on_step(self, self.checkpoint())

    def _starts_of(self, jobs: list[Job]) -> list[Event]:
        """Stand-ins for the events with which an earlier execution started these actions."""
        journal = Journal(self.run_id, self.graph, self.origin.started_at)
        for job in jobs:
            node, action = self.position.branches[job.branch].node, job.call.action if job.call else None
            journal.event(EventKind.ACTION_STARTED, node=node, action=action, request_id=job.request_id)
        return list(journal.page(self.status, None).events)

    def _apply_result(self, move: ResultApplied, result: bytes) -> None:
        branch, what = self.position.branches[move.branch], f"A step of run {self.run_id}"
        if move.move == "began":
            begun = decode(BeginResult, result, what, self.values)
            assert begun.first
            step_result, self.begun, self._args = begun.first, True, ()
            self.origin = begun.origin(self.origin.started_at, move.token or "")
        else:
            step_result = move.fitted(decode(StepResult, result, what, self.values))
        before, node, counts = (
            branch.context,
            branch.node,
            move.move == "began" or isinstance(branch.cursor.next, Go),
        )
        self.position.apply_result(branch, step_result)
        if self._on_step and counts:
            after = before.changed(step_result.changes, self.position.rules.keep_messages)
            self._on_step(self, self.checkpoint(after, node or None))

    def _note(self, event: Event) -> None:
        self.events.append(event)
        self.seq = event.seq
        if event.kind == EventKind.RUN_FAILED:
            self.code = event.code
        if event.kind == EventKind.RUN_RESET:
            self.origin = self.origin.model_copy(update={"rewound": True})
        if event.receipt and event.receipt.id:
            self._receipts.setdefault(event.receipt.id, []).append(event.receipt)
        if (request := event.request) is not None:
            self.requests[request.id] = self.open[request.id] = request
            if not request.status.open:
                del self.open[request.id]

    def _status_change(self, time: datetime) -> StatusChange:
        if self.status is not RunStatus.WAITING:
            return StatusChange(time, self.seq, self.status)
        requests, position = tuple(self.open.values()), self.position
        return StatusChange(
            time, self.seq, self.status, position.step, requests, self._listening(), position.text, self._waits
        )

    def _listening(self) -> bool:
        return self.begun and not self.status.ended and bool(self.position.listening)

    def _leaves(self) -> list[Branch]:
        return list(self.position.root.leaves()) if self.begun and not self.status.ended else []

    def _next(self) -> list[str]:
        going = (branch for branch in self._leaves() if branch.cursor.next.do not in ("stop", "fork"))
        return list(dict.fromkeys(branch.node for branch in going if branch.node))
