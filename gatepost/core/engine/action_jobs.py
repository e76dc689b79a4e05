"""The life of a proposed call: reviewed, run once, and confirmed if its worker was lost."""

from __future__ import annotations

from gatepost.core.engine.action_lifecycle import Trigger, advance
from gatepost.core.engine.asking import PREPARING, Asking
from gatepost.core.engine.branch import Branch
from gatepost.core.engine.review import Review
from gatepost.core.engine.run_state import RunState
from gatepost.core.model import ids
from gatepost.core.model.events import EventKind
from gatepost.core.model.outcome import Ending, Outcome
from gatepost.core.model.policy import Risk, any_one_of, for_action, stage_numbers
from gatepost.core.model.request import OUTCOME_FORM, Request, RequestStatus, deciders
from gatepost.core.model.serialization import Json, canonical, digest
from gatepost.core.model.times import in_words
from gatepost.core.protocol.activities import (
    NODE_TIMEOUT,
    STOPPED,
    ActionInput,
    ActionResult,
    ActivityTask,
    Failure,
)
from gatepost.core.protocol.journal import CallSettled
from gatepost.core.protocol.snapshot import Job, Phase
from gatepost.core.protocol.transitions import Proposal, Propose, Retry

MAY_BE_ALIVE = "The attempt may still be alive, and could yet take effect: say no only once its worker is gone. "
ONCE = Retry(attempts=1)
IDEMPOTENT = Retry(attempts=5)


class ActionJobs:
    """The part of the scheduler that deals with jobs that have a `call`."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self.asking = Asking(run, lambda job, error: self._settle(job, Trigger.FAIL, error=error))

    def propose(self, branch: Branch, propose: Propose, cause: str | None) -> None:
        """Start each call that has no outcome. One that is reopened keeps its parameters, as they were edited.

        `cause` is "retry" or "fork" if the calls were taken over. A fork has other keys, so there even an idempotent
        call that is in doubt is asked about, and again at a retry of that fork.
        """
        earlier = dict(branch.cursor.settled)
        for index, call in enumerate(propose.calls):
            job = Job(branch=branch.cursor.id, index=index, phase=Phase.PROPOSED, call=call)
            if self._run.stopping:
                return
            if cause is None:
                self._begin(job, explain=propose.explain, first=True)
            elif index not in earlier:
                self._run.jobs.put(job)
            elif earlier[index].reopened:
                job.call = call.model_copy(update={"params": earlier[index].outcome.params})
                repeatable = call.idempotent and cause == "retry" and not earlier[index].unanswered
                job.unknown = earlier[index].outcome.unknown and not repeatable
                self._run.jobs.put(job)

    def revalidated(self, job: Job, call: Proposal) -> None:
        """The deployed code has given the policy of a call that a retry or a fork took over."""
        job.judged_anew(call)
        if job.unknown:
            self._ask_outcome(job)
        else:
            self._begin(job, explain=self._run.proposed_with(job).explain)

    def task(self, job: Job, id: str) -> ActivityTask:
        run, call, branch = self._run, job.proposal, self._branch(job)
        if job.phase in PREPARING:
            return self.asking.task(job, id)
        if not job.needs_probe:
            advance(job, Trigger.START)
            self._run.call_event(EventKind.ACTION_STARTED, job)
            self._note_doubt(job, unknown=True)
        act = ActionInput(
            task="act",
            run_id=run.run_id,
            graph=run.graph,
            key=f"{self.key(job)}-{digest(canonical(call.params))[:8]}",
            context=branch.context.digest,
            node=branch.node,
            action=call.action,
            params=call.params,
            risk=call.risk,
            approvals=job.approvals,
            idempotent=call.idempotent,
            request_id=job.request_id,
            execution_id=run.execution_id,
            version=call.version,
            started_by=run.origin.sender.by if call.version else None,
            grant=job.grant,
            signatures=job.signatures,
            not_before=call.not_before if job.signatures else None,
            stages=len(stage_numbers(call.policy)) if call.policy else 1,
            proposed=self._run.proposed_with(job).calls[job.index or 0].params if job.phase is Phase.PROPOSED else None,
        )
        summary = f"Approved by {job.by}" if job.by else "Needs no approval"
        timeout, retry = call.timeout or NODE_TIMEOUT, IDEMPOTENT if call.idempotent else ONCE
        return ActivityTask(id, call.action, act, False, timeout, retry, summary, branch.context, not call.idempotent)

    def key(self, job: Job) -> str:
        """The same for every attempt of one call."""
        return f"{self._run.key(self._branch(job))}-{job.index}"

    def reviewed(self, job: Job, review: Review) -> None:
        request = review.request
        job.call = job.proposal.model_copy(update={"params": request.params, "risk": request.risk})
        job.request_id, job.by, job.grant = request.id, deciders(request), request.grant
        job.comment = next((vote.comment for vote in reversed(request.votes) if vote.comment), None)
        if request.approved:
            # Whoever could approve it, escalation and edits included, is asked if it must be asked again.
            job.call = job.call.model_copy(update={"policy": request.policy, "also_among": request.also_among})
            job.approvals, job.signatures = len(request.votes), review.signatures
            self._clear(job, Trigger.APPROVE)
        elif request.status is RequestStatus.REJECTED:
            job.comment = request.votes[-1].comment
            self._settle(job, Trigger.REJECT)
        else:
            job.comment = None
            self._settle(job, Trigger.EXPIRE, error=f"Nobody approved {request.action} before the deadline.")

    def finished(self, job: Job, result: ActionResult | Failure) -> None:
        call = job.proposal
        if isinstance(result, Failure):
            if result.how == "lost" and not call.idempotent:
                self.lost(job, result.message, stopped=result.code == STOPPED)
            else:
                error = f"{call.action} failed: {result.message}"
                self._settle(job, Trigger.FAIL, unknown=result.how == "lost", error=error)
        elif result.how == "done":
            self._settle(job, Trigger.FINISH, result=result.result, error=result.reason)
        elif result.how == "stall":
            self._stalled(job, result.reason)
        elif result.how == "reset" and not call.idempotent:
            self.lost(job, result.reason or "")
        else:
            job.judged_anew(result.call or call)
            self._withhold(job, result.reason or "")

    def confirmed(self, job: Job, request: Request, answer: Json) -> None:
        """The question "did it happen?" is settled."""
        call = job.proposal
        if answer is None:
            expired = request.status is RequestStatus.EXPIRED
            self._give_up(job, "nobody answered in time." if expired else "nobody could say.")
        elif answer["happened"]:
            self._settle(job, Trigger.CONFIRM, note=f"{deciders(request) or 'A person'} confirmed that it happened.")
        else:
            self._note_doubt(job, unknown=False)
            job.call = call.model_copy(update={"policy": call.policy or for_action(Risk.MEDIUM, None, call.fallback)})
            advance(job, Trigger.DENY)
            self._begin(job, explain=False)

    def lost(self, job: Job, why: str, *, stopped: bool = False) -> None:
        """Nobody knows how far the attempt got. Unless its worker `stopped` it, it may be going on."""
        self._run.call_event(EventKind.ACTION_UNKNOWN, job, text=why)
        if self._run.stopping:
            self._give_up(job, why)
        else:
            self._ask_outcome(job, stopped=stopped)

    def settle_late(self, job: Job, outcome: Outcome) -> None:
        """Give a call the outcome of an attempt that had been given up, in place of whatever it waits for."""
        self._run.requests.cancel_of(job.key, f"The earlier attempt of {outcome.action} came to its end after all.")
        self._run.jobs.withdraw(job)
        job.call = job.proposal.model_copy(update={"params": outcome.params})
        job.request_id, job.by = outcome.request_id, outcome.by
        trigger = Trigger.REPORT if outcome.status is Ending.DONE else Trigger.FAIL
        self._settle(job, trigger, result=outcome.result, error=outcome.error)

    def confirm_late(self, job: Job) -> None:
        """Ask whether a report that the call took effect is true, in place of whatever the call waits for."""
        said = f"A worker reports that {job.proposal.action} took effect after all, but a report has no signature."
        self._run.requests.cancel_of(job.key, said)
        self._run.jobs.withdraw(job)
        self._note_doubt(job, unknown=True)
        self._ask_with(job, f"{said} ")

    def reset(self, job: Job) -> None:
        """Nothing that was open or approved before a reset counts."""
        if job.phase is Phase.UNKNOWN:
            self._ask_outcome(job)
        elif job.phase is Phase.IN_REVIEW:
            self.asking.begin(job, explain=False)
        elif job.phase in (Phase.SCHEDULED, Phase.APPROVED) and job.approvals:
            self._run.jobs.withdraw(job)
            self._withhold(job, "The run was reset.")

    def stop(self) -> None:
        """The run is ending. Only the calls that workers have go on."""
        jobs = self._run.jobs
        for job in [job for job in jobs.by_key.values() if job.in_doubt]:
            self._give_up(job, "the run ended before anyone said.")
        cleared = (Phase.SCHEDULED, Phase.APPROVED)
        for job in [job for job in (*jobs.ready, *jobs.waiting) if job.phase in cleared and not job.stall]:
            self._withhold(job, "The run ended first.")
        for job in jobs.by_key.values():
            if job.call and job.phase is not Phase.RUNNING:
                advance(job, Trigger.CANCEL)

    def _begin(self, job: Job, *, explain: bool, first: bool = False) -> None:
        call = job.proposal
        if call.error:
            self._settle(job, Trigger.FAIL, error=call.error)
        elif call.denied:
            self._run.call_event(EventKind.ACTION_DENIED, job, text=call.denied)
            job.request_id, job.by, job.comment = None, None, call.denied
            self._settle(job, Trigger.FORBID)
        elif call.policy is None and self._run.graph != ids.APPROVAL:
            job.grant = None
            self._clear(job, Trigger.SKIP_REVIEW)
        else:
            self.asking.begin(job, explain=explain, first=first)

    def _clear(self, job: Job, trigger: Trigger) -> None:
        """Let the call run: at once, or when its time comes."""
        run, time = self._run, job.proposal.not_before
        if time and time > run.journal.now:
            job.until, trigger = time, Trigger.SCHEDULE
            run.call_event(EventKind.ACTION_SCHEDULED, job, until=time, text=f"Not before {in_words(time)}.")
        run.jobs.advance(job, trigger)

    def _stalled(self, job: Job, reason: str | None) -> None:
        if self._run.stopping:
            self._settle(job, Trigger.FAIL, unknown=job.proposal.idempotent, error=reason)
            return
        self._run.call_event(EventKind.ACTION_WITHHELD, job, code="stalled", text=reason)
        self._not_run(job)
        advance(job, Trigger.STALL)
        self._run.jobs.stall(job, reason or "", self._branch(job).node)

    def _withhold(self, job: Job, why: str) -> None:
        self._run.call_event(EventKind.ACTION_WITHHELD, job, text=why)
        self._not_run(job)
        advance(job, Trigger.WITHHOLD)
        if self._run.stopping:
            advance(job, Trigger.CANCEL)
            self._run.jobs.drop(job)
        else:
            self._begin(job, explain=False)

    def _ask_outcome(self, job: Job, *, stopped: bool = False) -> None:
        warning = MAY_BE_ALIVE if not stopped and self._run.upgrade(2) else ""
        self._ask_with(job, f"{job.proposal.action} was started, and did not report back. {warning}")

    def _ask_with(self, job: Job, known: str) -> None:
        """Ask "did it happen?", after the sentences that say what is `known`."""
        call, reason = job.proposal, f"Outcome unknown: {known}Check the system that it acts on. Did it happen?"
        self._run.jobs.advance(job, Trigger.DOUBT)
        self._run.ask(
            job,
            prompt=reason,
            reason=reason,
            explanation=reason,
            params={"action": call.action, "params": call.params},
            form=OUTCOME_FORM,
            policy=any_one_of(call.policy or call.fallback),
            also_among=[] if call.policy and call.policy.stages else call.also_among,
        )

    def _give_up(self, job: Job, why: str) -> None:
        """Fail a call that may have happened. A retry asks about it before anything else."""
        self._settle(job, Trigger.FAIL, unknown=True, error=f"The outcome of {job.proposal.action} is unknown: {why}")

    def _not_run(self, job: Job) -> None:
        """This attempt ran nothing, but an earlier one of an idempotent call may have."""
        if not job.proposal.idempotent:
            self._note_doubt(job, unknown=False)

    def _note_doubt(self, job: Job, *, unknown: bool) -> None:
        """Record, for a fork, whether the call may have happened."""
        run, call = self._run, job.proposal
        outcome = Outcome(id="", action=call.action, params=call.params, status=Ending.FAILED, unknown=unknown)
        move = CallSettled(move="settled", branch=job.branch, index=job.index or 0, outcome=outcome, reopened=True)
        run.journal.move(move)
        run.position.apply(move)

    def _settle(
        self,
        job: Job,
        trigger: Trigger,
        *,
        result: Json = None,
        error: str | None = None,
        unknown: bool = False,
        note: str | None = None,
    ) -> None:
        run, call, unanswered = self._run, job.proposal, unknown and job.in_doubt
        advance(job, trigger)
        status = Ending(job.phase)
        outcome = Outcome(
            id=call.id or self.key(job),
            action=call.action,
            params=call.params,
            status=status,
            by=job.by,
            comment=job.comment,
            request_id=job.request_id,
            unknown=unknown,
            result=result,
            error=error,
        )
        outcome = run.fitting_result(job, outcome)
        if status in (Ending.DONE, Ending.FAILED):
            self._run.call_event(EventKind(f"action.{status}"), job, outcome=outcome, text=outcome.error or note)
        run.jobs.drop(job)
        settled = CallSettled(
            move="settled", branch=job.branch, index=job.index or 0, outcome=outcome, unanswered=unanswered
        )
        run.make(settled, f"the result of action {call.action!r}")

    def _branch(self, job: Job) -> Branch:
        return self._run.position.branches[job.branch]
