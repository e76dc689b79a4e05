"""What comes before a call's request opens: a standing approval is sought, and the call is explained and previewed."""

from collections.abc import Callable

from gatepost.core.engine.action_lifecycle import Trigger
from gatepost.core.engine.review import Review
from gatepost.core.engine.run_state import RunState
from gatepost.core.model import ids
from gatepost.core.model.errors import Invalid
from gatepost.core.model.events import EventKind
from gatepost.core.model.feasibility import check_feasible
from gatepost.core.model.policy import Policy, approvals_needed
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json
from gatepost.core.protocol.activities import (
    DRAW,
    EXPLAIN,
    PREVIEW,
    QUICK_TIMEOUT,
    ActivityResult,
    ActivityTask,
    DrawInput,
    DrawResult,
    ExplainInput,
    ExplainResult,
    Failure,
    GrantUse,
    PreviewInput,
    PreviewResult,
)
from gatepost.core.protocol.snapshot import Job, Phase
from gatepost.core.protocol.transitions import Preview, Retry

PREPARING = (Phase.SEEKING_GRANT, Phase.EXPLAINING, Phase.PREVIEWING)


class Asking:
    """None of its activities can keep a request from opening. `fail` settles a call that nobody could approve."""

    def __init__(self, run: RunState, fail: Callable[[Job, str], None]) -> None:
        self._run, self._fail = run, fail

    def begin(self, job: Job, *, explain: bool, first: bool = False) -> None:
        """Only a call's `first` request can be settled by a grant."""
        jobs, call = self._run.jobs, job.proposal
        if first and self._may_use_grant(job):
            job.request_id = self._run.request_id()
            jobs.advance(job, Trigger.SEEK_GRANT)
        elif explain and call.policy:
            jobs.advance(job, Trigger.EXPLAIN)
        elif call.has_preview:
            jobs.advance(job, Trigger.PREVIEW)
        else:
            self._open(job)

    def task(self, job: Job, id: str) -> ActivityTask:
        call, propose = job.proposal, self._run.proposed_with(job)
        if job.phase is Phase.SEEKING_GRANT:
            draw = DrawInput(task="draw", request=self._request(job, id=job.request_id))
            return ActivityTask(id, DRAW, draw, False, QUICK_TIMEOUT, Retry(), f"Seek a grant for {call.action}")
        if job.phase is Phase.PREVIEWING:
            show = PreviewInput(task="preview", graph=self._run.graph, action=call.action, params=call.params)
            return ActivityTask(id, PREVIEW, show, False, QUICK_TIMEOUT, Retry(), f"Preview {call.action}")
        asked = ExplainInput(task="explain", prompt=propose.prompt, action=call.action, reason=propose.reason)
        return ActivityTask(id, EXPLAIN, asked, False, QUICK_TIMEOUT, Retry(attempts=1), f"Explain {call.action}")

    def prepared(self, job: Job, result: ActivityResult | Failure) -> None:
        """Take the result of the job's `task`."""
        if job.phase is Phase.SEEKING_GRANT:
            self._drawn(job, result.use if isinstance(result, DrawResult) else None)
        elif isinstance(result, ExplainResult):
            job.explanation = result.text
            self.begin(job, explain=False)
        elif isinstance(result, PreviewResult):
            self._open(job, preview=self._run.fitting(result.preview))
        elif isinstance(result, Failure) and job.phase is Phase.EXPLAINING:
            self._run.call_event(EventKind.EXPLAIN_FAILED, job, text=result.message)
            self.begin(job, explain=False)
        elif isinstance(result, Failure):
            self._open(job, preview=Preview(error=f"The preview could not be made: {result.message}"))

    def _may_use_grant(self, job: Job) -> bool:
        policy, run = job.proposal.policy, self._run
        one_vote = policy is not None and policy.standing is not None and approvals_needed(policy) == 1
        return one_vote and run.graph != ids.APPROVAL and not run.origin.rewound

    def _drawn(self, job: Job, use: GrantUse | None) -> None:
        id, job.request_id = job.request_id, None
        now = self._run.journal.now
        in_time = use is not None and max(now, job.proposal.not_before or now) < use.until and self._may_use_grant(job)
        if use and in_time and self._request(job, id=id).may_decide(use.by, use.groups):
            self._open(job, use, id=id, grant=use.grant)
        else:
            self.begin(job, explain=self._run.proposed_with(job).explain)

    def _open(self, job: Job, use: GrantUse | None = None, **more: Json) -> None:
        """Open a new request for the call. Whatever approval it held is gone."""
        run, call = self._run, job.proposal
        job.request_id, job.approvals, job.by, job.comment, job.grant = None, 0, None, None, None
        job.signatures = ()
        run.jobs.advance(job, Trigger.ASK)
        try:
            check_feasible(call.policy or Policy(), [run.origin.sender.by, *run.origin.earlier], call.also_among)
        except Invalid as error:
            self._fail(job, f"{call.action} was not run. {error}")
            return
        run.requests.open(Review.open(self._request(job, **more), job.key), waived=call.policy is None, use=use)

    def _request(self, job: Job, **more: Json) -> Request:
        call, propose = job.proposal, self._run.proposed_with(job)
        return self._run.new_request(
            job,
            prompt=propose.prompt,
            reason=propose.reason,
            explanation=job.explanation or propose.reason,
            action=call.action,
            risk=call.risk,
            params=call.params,
            form=call.form,
            policy=call.policy or Policy(),
            also_among=call.also_among,
            not_before=call.not_before,
            **more,
        )
