"""The next revision of a request: what an edit does to its parameters, policy, votes and deadline."""

from datetime import datetime, timedelta

from gatepost.core.engine.comments import keeping
from gatepost.core.engine.eligibility import require_enough_left, require_not_own, require_reviewer
from gatepost.core.engine.reassignment import still_allowed
from gatepost.core.model.errors import Invalid, format_errors
from gatepost.core.model.feasibility import check_feasible
from gatepost.core.model.policy import APPROVALS, Policy, after_escalation, stage_of, stages_of
from gatepost.core.model.receipt import Code, Refusal
from gatepost.core.model.request import Request, stage_policy, stage_start, starters
from gatepost.core.model.serialization import Json, canonical
from gatepost.core.model.signals import Decision
from gatepost.core.model.tightening import tighten
from gatepost.core.protocol.activities import CheckResult
from gatepost.core.protocol.transitions import Preview, Proposal


def edited(request: Request, decision: Decision, checked: CheckResult, now: datetime) -> Request | None:
    """The request as the edit leaves it, or None if there is none that changes anything. Raises `Refusal`."""
    changed = _changed(request.params, checked.edit.params) if checked.edit else []
    if not (checked.edit and changed):
        return None
    allowed = stage_policy(request).editable
    if locked := [key for key in changed if allowed is not True and key not in (allowed or [])]:
        errors = dict.fromkeys(locked, "the policy does not let reviewers edit this")
        raise Refusal(Code.INVALID, f"The edit is not allowed: {format_errors(errors)}", errors)
    try:
        revised = _revised(request, checked.edit, checked.preview or Preview(), now)
        if not revised.policy.stages:  # with stages, an editor need not be a reviewer of the first
            require_reviewer(revised, decision, "With this edit, ")
            require_not_own(revised, decision)
        check_feasible(revised.policy, starters(request), revised.also_among)
    except Invalid as error:
        raise Refusal(Code.INVALID, f"The edit is not allowed. {error}") from None
    if revised.reassignments:
        require_enough_left(revised, "The edit", Code.INVALID)
    return revised


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)


def later_by(delay: timedelta | None, start: datetime) -> datetime | None:
    return start + delay if delay else None


def _revised(request: Request, edit: Proposal, preview: Preview, now: datetime) -> Request:
    policy, also = tighten(request.policy, _escalated_by_now(request, edit.policy, now))
    # A shorter timeout counts from the edit: from the opening, it might be over before anyone could vote.
    final = earliest(
        request.final_deadline if request.policy.stages else request.deadline, later_by(policy.timeout, now)
    )
    revised = request.model_copy(
        update={
            "params": edit.params,
            "revision": request.revision + 1,
            "votes": [],
            "risk": max(request.risk or edit.risk, edit.risk, key=APPROVALS.__getitem__),
            "policy": policy,
            "form": request.form if any(stage.editable for stage in stages_of(policy)) else None,
            "also_among": request.also_among + ([also] if also and also not in request.also_among else []),
            "deadline": final,
            "preview": list(preview.blocks),
            "preview_error": preview.error,
        }
    )
    revised = revised.model_copy(update={"reassignments": still_allowed(request, revised)})
    return _back_at_first_stage(request, revised, now) if policy.stages else revised


def _back_at_first_stage(before: Request, revised: Request, now: datetime) -> Request:
    """What the earlier voters said is kept. The first stage's clocks go on, if it was the open one."""
    for vote in before.votes:
        revised = keeping(revised, vote.by, vote.comment, vote.time, vote.revision)
    first, was_first = stage_of(revised.policy, 1), before.stage == 1
    own = earliest(before.deadline if was_first else None, later_by(first.timeout, now))
    escalates_at = later_by(first.escalate_after, stage_start(before))
    escalated = before.escalated and was_first and escalates_at is not None and escalates_at <= now
    deadlines = {"final_deadline": revised.deadline, "deadline": earliest(revised.deadline, own)}
    return revised.model_copy(update={"stage": 1, "escalated": escalated, **deadlines})


def _escalated_by_now(request: Request, new: Policy | None, now: datetime) -> Policy | None:
    if request.policy.stages or not (new and new.reviewers and new.escalate_after):
        return new
    return after_escalation(new) if request.opened_at + new.escalate_after <= now else new


def _changed(before: Json, after: Json) -> list[str]:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return ["params"] if before != after else []
    return [
        key
        for key in before | after
        if (key in before) != (key in after) or canonical(before.get(key)) != canonical(after.get(key))
    ]
