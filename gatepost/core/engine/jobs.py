"""Keeps track of a run's jobs: which are ready, which are with a worker, and which are stalled."""

from collections import deque
from collections.abc import Iterable
from datetime import datetime, timedelta

from gatepost.core.engine.action_lifecycle import Trigger, advance
from gatepost.core.engine.journal import Journal
from gatepost.core.engine.waiting_jobs import WaitingJobs
from gatepost.core.model.events import EventKind
from gatepost.core.protocol.activities import ActivityTask
from gatepost.core.protocol.snapshot import Job, Phase

FIRST_RETRY = timedelta(seconds=5)
LONGEST_RETRY = timedelta(minutes=10)
_NEED_A_WORKER = (
    Phase.STEP,
    Phase.CHECKING_EVENT,
    Phase.PROPOSED,
    Phase.SEEKING_GRANT,
    Phase.EXPLAINING,
    Phase.PREVIEWING,
    Phase.APPROVED,
)


class JobQueue:
    """A stalled job is tried again at growing intervals, and at once when a worker starts.

    `running` are the jobs that have an activity. `carried` are actions that an earlier execution started.
    `waiting` are those that wait for a time or an event.
    """

    def __init__(self, journal: Journal, jobs: Iterable[Job]) -> None:
        self._journal = journal
        self.by_key: dict[str, Job] = {}
        self.ready: deque[Job] = deque()
        self.running: dict[ActivityTask, Job] = {}
        self.carried: dict[str, Job] = {}
        self.waiting = WaitingJobs()
        self._stalled: dict[str, Job] = {}
        for job in jobs:
            self.put(job)

    def put(self, job: Job) -> None:
        """Add a job, or take note of its new phase."""
        self.by_key[job.key] = job
        if job.report_by:
            self.carried[job.key] = job
        if job.stall:
            self._stalled[job.key] = job
        if job.until or job.topic:
            self.waiting.add(job)
        if job.phase in _NEED_A_WORKER and job.retry_at is None:
            self.ready.append(job)

    def advance(self, job: Job, trigger: Trigger) -> None:
        """Move a call's job to its next phase."""
        advance(job, trigger)
        self.put(job)

    def drop(self, job: Job) -> None:
        self.by_key.pop(job.key, None)
        self.stop_waiting(job)

    def stop_waiting(self, job: Job) -> None:
        self.waiting.discard(job)
        job.until = None

    def withdraw(self, job: Job) -> None:
        """Take a job back, wherever it is. If it has an activity, that one's result no longer counts."""
        self.running = {task: each for task, each in self.running.items() if each is not job}
        self.carried.pop(job.key, None)
        self.ready = deque(each for each in self.ready if each is not job)
        self._stalled.pop(job.key, None)
        job.stall, job.stalls, job.retry_at, job.report_by = None, 0, None, None
        self.stop_waiting(job)

    def keep_actions_only(self) -> list[ActivityTask]:
        """Forget all but the actions that workers have, and return the other tasks that they have."""
        others = [task for task, job in self.running.items() if job.phase is not Phase.RUNNING]
        self.running = {task: job for task, job in self.running.items() if job.phase is Phase.RUNNING}
        self.by_key = {job.key: job for job in self.with_workers}
        self.ready.clear()
        self.waiting = WaitingJobs()
        self._stalled.clear()
        return others

    def take_back_nodes(self) -> list[ActivityTask]:
        """Make ready again all that workers have but actions, and return those tasks."""
        tasks = [task for task, job in self.running.items() if job.phase is not Phase.RUNNING]
        self.ready += map(self.running.pop, tasks)
        return tasks

    @property
    def with_workers(self) -> list[Job]:
        return [*self.running.values(), *self.carried.values()]

    @property
    def busy(self) -> bool:
        """Whether anything is executing. Retrying a stalled job does not count."""
        return any(not job.stall for jobs in (self.running.values(), self.carried.values(), self.ready) for job in jobs)

    @property
    def stall_reason(self) -> str | None:
        return next((job.stall for job in self._stalled.values()), None)

    def stall(self, job: Job, reason: str, node: str) -> None:
        if reason != job.stall:
            self._journal.event(EventKind.RUN_STALLED, node=node, text=reason)
        job.stall, job.stalls = reason, job.stalls + 1
        job.retry_at = self._journal.now + min(FIRST_RETRY * 2 ** min(job.stalls - 1, 10), LONGEST_RETRY)
        self._stalled[job.key] = job

    def clear_stall(self, job: Job, node: str) -> None:
        if self._stalled.pop(job.key, None):
            job.stall, job.stalls = None, 0
            self._journal.event(EventKind.RUN_HEALED, node=node)

    def due(self) -> datetime | None:
        return min((job.retry_at for job in self._stalled.values() if job.retry_at), default=None)

    def retry_stalled(self, due_by: datetime | None = None) -> None:
        """Ready the stalled jobs whose time has come, or after a deploy all of them."""
        for job in self._stalled.values():
            if job.retry_at and (due_by is None or job.retry_at <= due_by):
                job.retry_at = None
                self.ready.append(job)
            if due_by is None:
                job.stalls = 0
