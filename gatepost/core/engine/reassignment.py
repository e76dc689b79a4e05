"""The rules by which one reviewer's place goes to another person."""

from datetime import datetime

from gatepost.core.engine.comments import keeping
from gatepost.core.engine.eligibility import require_enough_left, require_place_kept
from gatepost.core.model import identity, limits
from gatepost.core.model.places import is_barred, may_move_others, place_of, stages_left
from gatepost.core.model.policy import movers
from gatepost.core.model.receipt import Code, Refusal
from gatepost.core.model.request import Reassignment, Request, has_voted, reviewer_lists, stage_policy
from gatepost.core.model.signals import ReassignSignal

Places = dict[int, list[str]]
"""By stage, the entries that make a person a reviewer there."""


def reassigned(request: Request, signal: ReassignSignal, now: datetime) -> Request:
    """The request with the first of the giver's places that can be moved, moved. Raises `Refusal`."""
    assert signal.by
    by, giver, to = signal.by, signal.instead_of or signal.by, signal.to
    if not any(stage_policy(request, stage).reassign for stage in stages_left(request)):
        raise Refusal(Code.NOT_ELIGIBLE, "The policy does not let a place be handed over. It takes reassign=True.")
    if identity.same(giver, to):
        raise Refusal(Code.INVALID, f"The place would go from {giver} to the same person.")
    if len(request.reassignments) >= limits.REASSIGNMENTS:
        raise Refusal(Code.INVALID, f"A request's places can be handed over {limits.REASSIGNMENTS} times.")
    for name in (by, giver, to):
        require_place_kept(request, name)
    places = _own_places(request, signal) if identity.same(by, giver) else _anothers_places(request, signal, giver)
    refusals = []
    for stage, entries in places.items():
        move = Reassignment(by=by, instead_of=giver, to=to, time=now, stage=stage, entries=entries)
        try:
            return keeping(_moved(request, move), by, signal.comment, now, request.revision)
        except Refusal as refusal:
            refusals.append(refusal)
    raise refusals[0]


def still_allowed(before: Request, edited: Request) -> list[Reassignment]:
    """The hand-overs that outlast an edit. One can rest on another, so those of a stage stand or fall together."""

    def allowed(move: Reassignment) -> bool:
        old, new = stage_policy(before, move.stage), stage_policy(edited, move.stage)
        # The mover's groups are not kept, so any loss of movers may be theirs.
        may_move = identity.same(move.by, move.instead_of) or movers(old) == movers(new)
        return bool(new.reassign) and may_move and _starter_in(edited, move) is None

    undone = {move.stage for move in before.reassignments if not allowed(move)}
    return [move for move in before.reassignments if move.stage not in undone]


def _moved(request: Request, move: Reassignment) -> Request:
    if not stage_policy(request, move.stage).reassign:
        raise Refusal(Code.NOT_ELIGIBLE, f"The policy does not let a place in stage {move.stage} be handed over.")
    if starter := _starter_in(request, move):
        raise Refusal(Code.NOT_ELIGIBLE, f"{starter} started this run, and so has no part in a hand-over.")
    for name in (move.instead_of, move.to):
        if has_voted(request, name):
            raise Refusal(Code.ALREADY_VOTED, f"{name} has approved already, and each person counts once.")
    claimed = identity.same(request.claimed_by, move.instead_of)
    unclaimed = {"claimed_by": None, "claimed_until": None} if claimed else {}
    after = request.model_copy(update={"reassignments": [*request.reassignments, move], **unclaimed})
    require_enough_left(after, "This hand-over")
    return after


def _starter_in(request: Request, move: Reassignment) -> str | None:
    return next((name for name in (move.by, move.instead_of, move.to) if is_barred(request, move.stage, name)), None)


def _own_places(request: Request, signal: ReassignSignal) -> Places:
    assert signal.by
    found = {stage: place_of(request, stage, signal.by, signal.groups) for stage in stages_left(request)}
    if places := {stage: entries for stage, entries in found.items() if entries is not None}:
        return places
    raise Refusal(Code.NOT_ELIGIBLE, f"{signal.by} has no place left in this review to hand over.")


def _anothers_places(request: Request, signal: ReassignSignal, giver: str) -> Places:
    """Places by name come first. Nobody here knows the giver's groups, so the mover's word is taken for those.

    That is only for the open stage: a misspelt name must not give away a place in some later one.
    """
    stages = [stage for stage in stages_left(request) if may_move_others(request, stage, signal.by, signal.groups)]
    if not stages:
        raise Refusal(Code.NOT_ELIGIBLE, f"The policy does not let {signal.by} move another person's place.")
    if named := {stage: entries for stage in stages if (entries := place_of(request, stage, giver, ()))}:
        return named
    groups = [entry for entries in reviewer_lists(request) for entry in entries if identity.group_of(entry)]
    if request.stage in stages and (entries := place_of(request, request.stage, giver, groups)) is not None:
        return {request.stage: entries}
    raise Refusal(
        Code.NOT_ELIGIBLE,
        f"{giver} has no place left that {signal.by} may move. A place in a group can be moved once its stage is open.",
    )
