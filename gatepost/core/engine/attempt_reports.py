"""Attempts that outlive their activity: one that was given up and finished late, or that a rollover left running.

Their workers signal an `AttemptReport`.
"""

from datetime import datetime, timedelta

from gatepost.core.engine.action_jobs import ActionJobs
from gatepost.core.engine.action_lifecycle import Trigger, advance
from gatepost.core.engine.run_state import RunState
from gatepost.core.model import ids
from gatepost.core.model.events import EventKind
from gatepost.core.model.outcome import Ending, Outcome
from gatepost.core.protocol.activities import ActionResult, AttemptReport, Failure
from gatepost.core.protocol.snapshot import Job, Phase

REPORT_TIMEOUT = timedelta(minutes=1)


class AttemptReports:
    def __init__(self, run: RunState, actions: ActionJobs) -> None:
        self._run, self._actions = run, actions

    def take(self, report: AttemptReport, *, doubted: bool) -> None:
        """One that is `doubted` takes no reviewer's place. Its outcome is recorded as `unknown`, and a person asked."""
        run = self._run
        calls = (job for job in run.jobs.by_key.values() if job.call)
        job = next((job for job in calls if report.key.startswith(f"{self._actions.key(job)}-")), None)
        # Each attempt after the first has an approval of its own.
        if job and job.phase is Phase.RUNNING and job.request_id == report.request_id:
            self._of_current_attempt(job, report)
        elif report.how != "running" and report.key.startswith(f"{run.origin.token}-"):
            self._of_earlier_attempt(job, report, doubted=doubted)

    def carry_over(self, job: Job) -> Job:
        """The job as the next execution is to have it."""
        if job.phase is not Phase.RUNNING or job.call is None:
            return job
        carried = job.model_copy()
        if job.call.idempotent:
            advance(carried, Trigger.STALL)
        else:
            carried.report_by = job.report_by or self._run.journal.now + REPORT_TIMEOUT
        return carried

    def due(self) -> datetime | None:
        return min((job.report_by for job in self._run.jobs.carried.values() if job.report_by), default=None)

    def tick(self, now: datetime) -> None:
        for job in [job for job in self._run.jobs.carried.values() if job.report_by and job.report_by <= now]:
            self.give_up(job, "its worker has not reported since a flood of signals made the run roll over.")

    def give_up(self, job: Job, why: str) -> None:
        self._run.jobs.withdraw(job)
        self._actions.lost(job, why)

    def _of_current_attempt(self, job: Job, report: AttemptReport) -> None:
        if report.how == "running":
            job.report_by = job.report_by and self._run.journal.now + REPORT_TIMEOUT
            return
        self._run.jobs.withdraw(job)
        if report.how == "done":
            self._actions.finished(job, ActionResult(how="done", result=report.result, reason=report.error))
        else:
            self._actions.finished(job, Failure("raised", report.error or ""))

    def _of_earlier_attempt(self, job: Job | None, report: AttemptReport, *, doubted: bool) -> None:
        done = report.how == "done"
        outcome = Outcome(
            id=(job and job.call and job.call.id) or report.key.rpartition("-")[0],
            action=report.action,
            params=report.params,
            status=Ending(report.how),
            result=report.result,
            error=report.error if done else f"{report.action} failed: {report.error}",
            by=self._run.requests.deciders_of(report.request_id),
            request_id=report.request_id,
            unknown=doubted,
        )
        self._run.journal.event(
            EventKind.ACTION_LATE,
            node=report.node,
            action=report.action,
            request_id=report.request_id,
            code=report.how,
            text=outcome.error or "It took effect.",
            outcome=outcome,
        )
        if job is None or job.phase is Phase.RUNNING:
            return
        if doubted:
            if done and self._run.graph != ids.APPROVAL:  # which runs no action
                self._actions.confirm_late(job)
        elif done or (job.phase is Phase.UNKNOWN and job.request_id == report.request_id):
            self._actions.settle_late(job, outcome)
