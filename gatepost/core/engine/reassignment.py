"""The rules by which one reviewer's place goes to another person."""

from datetime import datetime

from gatepost.core.engine.comments import keeping
from gatepost.core.engine.eligibility import require_enough_left, require_place_kept
from gatepost.core.model import identity, limits
from gatepost.core.model.places import is_barred, may_move_others, place_of, stages_left
from gatepost.core.model.receipt import Code, Refusal
from gatepost.core.model.request import Reassignment, Request, has_voted, reviewer_lists, stage_policy
from gatepost.core.model.signals import ReassignSignal


def reassigned(request: Request, signal: ReassignSignal, now: datetime) -> Request:
    """The request with the giver's next place moved. Raises `Refusal`."""
    assert signal.by
    by, giver, to = signal.by, signal.instead_of or signal.by, signal.to
    if not any(stage_policy(request, stage).reassign for stage in stages_left(request)):
        raise Refusal(Code.NOT_ELIGIBLE, "The policy does not let a place be handed over. It takes reassign=True.")
    if identity.same(giver, to):
        raise Refusal(Code.INVALID, f"The place would go from {giver} to the same person.")
    for name in (by, giver, to):
        require_place_kept(request, name)
    stage, entries = (
        _own_place(request, signal) if identity.same(by, giver) else _anothers_place(request, signal, giver)
    )
    for name in (by, giver, to):
        if is_barred(request, stage, name):
            raise Refusal(Code.NOT_ELIGIBLE, f"{name} started this run, and so has no part in a hand-over.")
    for name in (giver, to):
        if has_voted(request, name):
            raise Refusal(Code.ALREADY_VOTED, f"{name} has approved already, and each person counts once.")
    if len(request.reassignments) >= limits.REASSIGNMENTS:
        raise Refusal(Code.INVALID, f"A request's places can be handed over {limits.REASSIGNMENTS} times.")
    moved = Reassignment(by=by, instead_of=giver, to=to, time=now, stage=stage, entries=entries)
    unclaimed = {"claimed_by": None, "claimed_until": None} if identity.same(request.claimed_by, giver) else {}
    after = request.model_copy(update={"reassignments": [*request.reassignments, moved], **unclaimed})
    require_enough_left(after, "This hand-over")
    return keeping(after, by, signal.comment, now, request.revision)


def _own_place(request: Request, signal: ReassignSignal) -> tuple[int, list[str]]:
    assert signal.by
    for stage in stages_left(request):
        if (entries := place_of(request, stage, signal.by, signal.groups)) is not None:
            if not stage_policy(request, stage).reassign:
                raise Refusal(Code.NOT_ELIGIBLE, f"The policy does not let a place in stage {stage} be handed over.")
            return stage, entries
    raise Refusal(Code.NOT_ELIGIBLE, f"{signal.by} has no place left in this review to hand over.")


def _anothers_place(request: Request, signal: ReassignSignal, giver: str) -> tuple[int, list[str]]:
    """A place by name comes first. Nobody here knows the giver's groups, so for those the mover's word is taken."""
    stages = [stage for stage in stages_left(request) if may_move_others(request, stage, signal.by, signal.groups)]
    if not stages:
        raise Refusal(Code.NOT_ELIGIBLE, f"The policy does not let {signal.by} move another person's place.")
    for trusting in (False, True):
        for stage in stages:
            groups = [entry for entries in reviewer_lists(request, stage) for entry in entries if trusting]
            entries = place_of(request, stage, giver, filter(identity.group_of, groups))
            if entries is not None and (entries or trusting):
                return stage, entries
    raise Refusal(Code.NOT_ELIGIBLE, f"{giver} has no place left in this review that {signal.by} may move.")
