"""One run's engine. A driver feeds it results, signals and the time, runs its tasks, and stores its journal."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from gatepost.core.engine.action_jobs import ActionJobs
from gatepost.core.engine.asking import PREPARING
from gatepost.core.engine.attempt_reports import AttemptReports
from gatepost.core.engine.branch import Branch
from gatepost.core.engine.node_jobs import NodeJobs
from gatepost.core.engine.review import Review
from gatepost.core.engine.run_state import ExecutionInfo, RunState
from gatepost.core.engine.signal_handler import SignalHandler
from gatepost.core.engine.signatures import within_limit
from gatepost.core.engine.waits import Waits
from gatepost.core.model import ids, limits
from gatepost.core.model.errors import clip
from gatepost.core.model.events import EventKind
from gatepost.core.model.outcome import Ending
from gatepost.core.model.request import Request, title
from gatepost.core.model.run import RunStatus
from gatepost.core.model.signals import Decision, Sender
from gatepost.core.protocol.activities import (
    BEGIN,
    CHECK,
    PROBE,
    QUICK_TIMEOUT,
    ROUTE,
    ActionResult,
    ActivityResult,
    ActivityTask,
    AttemptReport,
    BeginInput,
    BeginResult,
    CheckResult,
    Failure,
)
from gatepost.core.protocol.journal import (
    Page,
    ResultApplied,
)
from gatepost.core.protocol.snapshot import Ended, Job, Phase, Snapshot
from gatepost.core.protocol.transitions import (
    Ask,
    Fork,
    Go,
    Listen,
    Propose,
    Retry,
    Route,
    Rules,
    Sleep,
    Stall,
    StepResult,
    Stop,
)


class Scheduler(RunState):
    """Deterministic: the same calls in the same order give the same tasks and the same journal.

    The driver sets `journal.now` before each call.
    """

    def __init__(self, info: ExecutionInfo, snapshot: Snapshot | None = None) -> None:
        super().__init__(info, snapshot)
        self.waits = Waits(self)
        self.signals = SignalHandler(self, self.waits)
        self._waits_told = snapshot.waits if snapshot else ()
        self.abandoned: list[ActivityTask] = []
        self.decided: Request | None = None
        self.code: str | None = None
        self._nodes, self._actions = NodeJobs(self), ActionJobs(self)
        self._reports = AttemptReports(self, self._actions)
        self._resumed = snapshot
        self._end: tuple[RunStatus, str | None, Sender | None] | None = None
        self._over = False
        if snapshot and snapshot.ended:
            self._end, self._over, self.code = (snapshot.status, snapshot.error, None), True, snapshot.ended.code

    @property
    def stopping(self) -> bool:
        return self._end is not None

    @property
    def status(self) -> tuple[RunStatus, str | None]:
        """The status, and the error that goes with it."""
        if self._end and self._over:
            return self._end[:2]
        if self._end or self.jobs.busy or self.waits.ending_now():
            return RunStatus.RUNNING, None
        reason = self.jobs.stall_reason
        return RunStatus.STALLED if reason else RunStatus.WAITING, reason

    def page(self) -> Page | None:
        """What readers have not been told yet."""
        if not self.journal.behind(*self.status):
            return None
        page, told, self._waits_told = self.journal.page(*self.status), self._waits_told, self.waits.in_words()
        return page if told == self._waits_told else page.model_copy(update={"waits": self._waits_told})

    def snapshot(self) -> Snapshot:
        """Take it only when workers have no task but actions, and every page has been taken."""
        snapshot = Snapshot.model_construct(
            snapshot=1,
            cause="rollover",
            previous=self.execution_id,
            origin=self.origin,
            seq=self.journal.seq,
            status=self.status[0],
            error=self.status[1],
            position=self.position.stored(),
            jobs=tuple(map(self._reports.carry_over, self.jobs.by_key.values())),
            requests=self.requests.stored(),
            waits=self._waits_told,
        )
        return within_limit(snapshot)

    def superseded(self, latest: Snapshot, signalled: tuple[AttemptReport, ...]) -> Snapshot:
        """What to start again from, in place of an ending that has turned out not to be the latest."""
        mine = self._resumed
        report = mine.ended.report if mine and mine.ended else None
        ended = latest.ended and latest.ended.model_copy(update={"report": report, "signalled": signalled})
        return latest.model_copy(update={"sender": mine.sender if mine else Sender(), "ended": ended})

    def opening(self, args: Sequence[bytes], *, reset: bool, after: str | None) -> ActivityTask:
        """An execution's first task, whose result goes to `begin`."""
        given, resumed = None if self._resumed else tuple(args), self._resumed
        forged = resumed is not None and resumed.needs_rollover and resumed.previous != self.info.continues
        begin = BeginInput(
            task="begin", run_id=self.run_id, graph=self.graph, args=given, reset=reset, after=after, forged=forged
        )
        return ActivityTask(self.task_id(), BEGIN, begin, True, QUICK_TIMEOUT, Retry(), "Read the input")

    def begin(self, task: ActivityTask, result: ActivityResult | Failure) -> None:
        if isinstance(result, Failure):
            if not self._resumed and self.upgrade(2):
                # A refused start brings no rules. The worker that publishes the event knows if anyone listens.
                self.position.rules = Rules(listeners=True)
            self.stop(RunStatus.FAILED, result.message, code=result.code)
            return
        assert isinstance(result, BeginResult)
        if self._resumed:
            self._go_on(self._resumed, result)
        else:
            self._start_run(task, result)

    def take(self, *, locally: bool) -> ActivityTask | None:
        """The next task to start. Its result goes to `finish`. Without `locally`, a local node is not run so."""
        if not self.jobs.ready or len(self.jobs.running) >= limits.TASKS_AT_ONCE:
            return None
        job, id = self.jobs.ready.popleft(), self.task_id()
        if job.phase is Phase.CHECKING_EVENT:
            task = self.waits.task(job, id)
        else:
            task = self._actions.task(job, id) if job.call else self._nodes.task(job, id, locally=locally)
        if job.needs_probe and task.name not in (ROUTE, CHECK):
            task = _as_probe(task)
        self.jobs.running[task] = job
        return task

    def finish(self, task: ActivityTask, result: ActivityResult | Failure) -> None:
        job = self.jobs.running.pop(task, None)
        if job is None:
            return
        if task.name == PROBE:
            self._probed(job, result)
        elif job.phase is Phase.STEP and isinstance(result, StepResult | Failure):
            self._nodes.finished(job, task, result)
        elif job.phase is Phase.CHECKING_EVENT:
            self.waits.checked(job, result)
        elif job.phase in PREPARING:
            self._actions.asking.prepared(job, result)
        elif isinstance(result, ActionResult | Failure):
            self._actions.finished(job, result)
        self._end_if_idle()

    def out_of_time(self, now: datetime) -> bool:
        return self.origin.deadline is not None and self.origin.deadline <= now

    def due(self) -> tuple[datetime, str] | None:
        report_by = self._reports.due()
        found = [(report_by, "Wait for a running action to report")] if report_by else []
        if self._end:
            return min(found, default=None)
        found += [
            (due[0], f"{due[1].capitalize()} for {title(review.request)}")
            for review in self.requests.reviews.values()
            if (due := review.due())
        ]
        if self.origin.deadline:
            found.append((self.origin.deadline, "Timeout of the run"))
        if wait := self.waits.due():
            found.append(wait)
        if retry_at := self.jobs.due():
            found.append((retry_at, "Retry the stalled step"))
        return min(found, default=None)

    def tick(self, now: datetime) -> None:
        deadline = self.origin.deadline
        self.requests.tick(min(now, deadline or now))
        self.waits.tick(min(now, deadline or now))
        if deadline and deadline <= now:
            self.stop(RunStatus.EXPIRED, f"The run reached its timeout at {deadline:%Y-%m-%d %H:%M:%S} UTC.")
        self.jobs.retry_stalled(now)
        self._reports.tick(now)
        self._end_if_idle()

    def take_report(self, report: AttemptReport, *, doubted: bool) -> None:
        self._reports.take(report, doubted=doubted)
        self._end_if_idle()

    def give_up_actions(self, why: str) -> None:
        """Let a run that is stopping end now. Its actions are recorded if they finish."""
        for job in self.jobs.with_workers:
            self._reports.give_up(job, why)
        self._end_if_idle()

    def reset(self, last_seq: int, note: str) -> None:
        """The history was cut back to here. Its events up to `last_seq` happened all the same."""
        self.journal.seq = max(self.journal.seq, last_seq)
        self.journal.event(EventKind.RUN_RESET, text=note)
        self.origin = self.origin.model_copy(update={"rewound": True})
        self.requests.cancel_all("The run was reset.")
        if self._end:
            return
        for job in list(self.jobs.by_key.values()):
            if job.phase is Phase.ASK:
                self._nodes.ask(job)
            elif job.call:
                self._actions.reset(job)

    def stop(
        self,
        status: RunStatus,
        error: str | None = None,
        *,
        code: str | None = None,
        sender: Sender | None = None,
    ) -> None:
        if self._end is None:
            self._end, self.code = (status, error, sender), code
            self._actions.stop()
            self.abandoned += self.jobs.keep_actions_only()
            self.requests.cancel_all(f"The run ended: {status}.")
            if self.jobs.with_workers:
                self.journal.event(EventKind.RUN_STOPPING, sender, text=error, code=status)
            self._end_if_idle()

    def follow(self, woken: list[Branch], what: str) -> None:
        size, limit = self.size, self.position.rules.context_bytes
        if size > limit:
            advice = "Keep less in the state, set keep_messages, or configure a payload store."
            error = f"With {what}, the run's context is {size:,} bytes, and the limit is {limit:,}. {advice}"
            self.stop(RunStatus.FAILED, error, code="too_large")
        self._dispatch(woken)

    def request_settled(self, review: Review, decision: Decision | None, checked: CheckResult) -> None:
        job, request = self.jobs.by_key[review.job], review.request
        if self.graph == ids.APPROVAL:
            self.decided = request
            self.stop(RunStatus.COMPLETED if request.approved else RunStatus(request.status))
        elif job.phase is Phase.ASK:
            self._nodes.answered(job, request, decision, checked)
        elif job.phase is Phase.UNKNOWN:
            self._actions.confirmed(job, request, checked.data)
        else:
            self._actions.reviewed(job, review)

    def _start_run(self, task: ActivityTask, result: BeginResult) -> None:
        assert result.first
        self.origin = result.origin(self.info.started_at, self.info.random())
        self._start_clock(result.first.rules or self.position.rules)
        said = result.first.changes.messages
        self.journal.event(EventKind.RUN_STARTED, result.sender, text=clip(said[-1].text, 200) if said else None)
        self.journal.move(ResultApplied(move="began", task=task.id, token=self.origin.token))
        self._dispatch(self.position.apply_result(self.position.root, result.first))

    def _probed(self, job: Job, result: ActivityResult | Failure) -> None:
        node = self.position.branches[job.branch].node
        if reason := _obstacle(result):
            self.jobs.stall(job, reason, node)
            return
        self.jobs.clear_stall(job, node)
        if isinstance(result, ActionResult) and result.call and job.phase is Phase.PROPOSED:
            self._actions.revalidated(job, result.call)
            return
        if isinstance(result, StepResult) and isinstance(result.next, Go):
            job.stale, job.target = False, result.next.to
        self.jobs.put(job)

    def _start_clock(self, rules: Rules) -> None:
        deadline = self.info.started_at + rules.timeout if rules.timeout else None
        self.origin = self.origin.model_copy(update={"deadline": deadline})

    def _go_on(self, snapshot: Snapshot, begun: BeginResult) -> None:
        if snapshot.ended:
            self._add_to_trail(snapshot.ended, snapshot.sender, doubted=begun.doubts_reports)
        elif snapshot.cause == "retry":
            self.journal.event(EventKind.RUN_RETRIED, snapshot.sender, step=self.position.step)
        elif snapshot.cause == "fork":
            text = f"From step {self.position.step} of run {snapshot.previous}."
            self.journal.event(EventKind.RUN_FORKED, snapshot.sender, step=self.position.step, text=text)
        if snapshot.cause != "rollover" and not snapshot.ended:
            self._start_clock(self.position.rules)
            self._dispatch(list(self.position.root.leaves()))
        self._resumed = None

    def _add_to_trail(self, ended: Ended, sender: Sender, *, doubted: bool) -> None:
        if ended.report:
            self._reports.take(ended.report, doubted=doubted)
        else:
            text = "Someone else had retried or started the run meanwhile, so this ran nothing."
            self.journal.event(EventKind.RUN_RETRIED, sender, code="superseded", text=text)
        for report in ended.signalled:
            self._reports.take(report, doubted=doubted)

    def _dispatch(self, branches: list[Branch]) -> None:
        if self.position.fault:
            self.stop(RunStatus.FAILED, self.position.fault, code="bad_merge")
        elif self.position.finished:
            self.stop(RunStatus.COMPLETED)
        for branch in branches:
            if not self._end:
                self._start(branch)

    def _start(self, branch: Branch) -> None:
        next, id = branch.cursor.next, branch.cursor.id
        if isinstance(next, Go) and branch.cursor.steps >= (most := self.position.rules.max_steps):
            error = (
                f"The run took {most} steps and was about to enter {branch.node!r}. End the loop, or raise max_steps."
            )
            self.stop(RunStatus.FAILED, error, code="step_limit")
        elif isinstance(next, Route) and self.graph == ids.CALL:
            self._end_with(next.ending, branch)
        elif isinstance(next, Go | Route | Fork):
            self.jobs.put(Job(branch=id, phase=Phase.STEP, stale=self._resumed is not None and isinstance(next, Go)))
        elif isinstance(next, Ask):
            self._nodes.ask(Job(branch=id, phase=Phase.ASK))
        elif isinstance(next, Propose):
            self._actions.propose(branch, next, self._resumed.cause if self._resumed else None)
        elif isinstance(next, Listen):
            self.waits.listen(branch, next)
        elif isinstance(next, Sleep):
            self.waits.sleep(branch, next)
        elif isinstance(next, Stop):
            self._end_with(next.ending, branch)

    def _end_with(self, ending: Ending, branch: Branch) -> None:
        status = RunStatus.COMPLETED if ending is Ending.DONE else RunStatus(ending)
        code = "action_failed" if self.graph == ids.CALL else "node_failed"
        self.stop(status, branch.context.error, code=code if status is RunStatus.FAILED else None)

    def _end_if_idle(self) -> None:
        if self._end and not self._over and not self.jobs.with_workers:
            self._over = True
            status, error, sender = self._end
            self.journal.event(
                EventKind(f"run.{status}"),
                sender,
                text=error or (self.position.text and clip(self.position.text, 200)),
                code=self.code,
            )


def _as_probe(task: ActivityTask) -> ActivityTask:
    """Asks the deployed code about a job that is stalled, or that a retry or a fork took over, and runs nothing.

    It is local and quick, so a run reads as stalled until it can go on, and as running from then.
    """
    asked = task.input.model_copy(update={"probe": True})
    return ActivityTask(task.id, PROBE, asked, True, QUICK_TIMEOUT, Retry(), f"Look for {task.name}", task.context)


def _obstacle(result: ActivityResult | Failure) -> str | None:
    if isinstance(result, Failure):
        return f"The deployed code could not be asked: {result.message}"
    if isinstance(result, StepResult):
        return result.next.reason if isinstance(result.next, Stall) else None
    assert isinstance(result, ActionResult)
    return None if result.how == "ready" else result.reason
