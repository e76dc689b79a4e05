"""The refusals of someone who may not vote on a request, or not yet."""

from datetime import datetime

from gatepost.core.model import chain, identity
from gatepost.core.model.places import takes_part, unmet_stage
from gatepost.core.model.receipt import Code, Refusal
from gatepost.core.model.request import Request, is_own, is_reviewer, reviewer_lists
from gatepost.core.model.signals import Decision


def require_reviewer(request: Request, decision: Decision, prefix: str = "") -> None:
    if is_reviewer(request, decision.by, decision.groups):
        return
    if decision.by is None:
        raise Refusal(Code.NOT_ELIGIBLE, "This request needs to know who decides. Send a `by`.")
    require_place_kept(request, decision.by)
    if request.policy.stages and takes_part(request, decision.by, decision.groups):
        raise Refusal(Code.NOT_ELIGIBLE, f"{prefix}{decision.by} does not review the open stage. {whose_turn(request)}")
    sent = f" The groups given were {str(list(decision.groups))[:300]}." if decision.groups else ""
    turn = f" {whose_turn(request)}" if request.policy.stages else ""
    raise Refusal(
        Code.NOT_ELIGIBLE, f"{prefix}{decision.by} is not among the reviewers: {_holders(request)}.{sent}{turn}"
    )


def require_stage_open(request: Request, received: datetime) -> None:
    """A decision can wait for a worker behind the vote that opens its stage. Its sender had not seen that vote."""
    if request.stage_opened_at and received < request.stage_opened_at:
        raise Refusal(
            Code.NOT_ELIGIBLE, f"This came before its stage had opened, so send it anew. {whose_turn(request)}"
        )


def require_place_kept(request: Request, name: str) -> None:
    for each in request.reassignments:
        if identity.same(each.instead_of, name):
            raise Refusal(Code.NOT_ELIGIBLE, f"The place of {each.instead_of} was handed over to {each.to}.")


def require_not_own(request: Request, decision: Decision) -> None:
    if is_own(request, decision.by):
        raise own_run(decision, "answer it" if request.bars_starter else "approve it")


def require_unclaimed(request: Request, decision: Decision) -> None:
    holder, until = request.claimed_by, request.claimed_until
    if holder and not identity.same(holder, decision.by):
        raise Refusal(Code.CLAIMED, f"{holder} has claimed this request until {until:%Y-%m-%d %H:%M:%S} UTC.")


def require_enough_left(after: Request, what: str, code: Code = Code.NOT_ELIGIBLE) -> None:
    """Refuse `what`, if the request that it leaves could never be approved."""
    if (stage := unmet_stage(after)) is not None:
        where = f"stage {stage}" if after.policy.stages else "this request"
        who = _in_words(reviewer_lists(after, stage))
        raise Refusal(
            code, f"{what} would leave too few people for {where}, whose reviewers are {who}. Each person counts once."
        )


def own_run(decision: Decision, what: str) -> Refusal:
    if decision.by is None:
        return Refusal(Code.NOT_ELIGIBLE, f"Whoever started this run may not {what}. Send a `by`.")
    return Refusal(Code.NOT_ELIGIBLE, f"{decision.by} started this run, so someone else must {what}.")


def whose_turn(request: Request) -> str:
    stages = len(request.policy.stages or ())
    return f"It is the turn of {_holders(request) or 'anyone'}, in stage {request.stage} of {stages}."


def _holders(request: Request) -> str:
    """The open stage's reviewers, after its hand-overs."""
    return _in_words(chain.whose_turn(request))


def _in_words(lists: list[list[str]]) -> str:
    return " and also ".join(", ".join(each) for each in lists)[:500]
