"""Which buttons one person gets on one request. This only spares them a refusal: the run decides."""

from dataclasses import dataclass, replace

from gatepost.core.client.queued import claimant, is_overdue
from gatepost.core.model import identity
from gatepost.core.model.chain import open_stage, whose_turn
from gatepost.core.model.places import is_barred, stages_left
from gatepost.core.model.request import (
    Request,
    gave_up,
    has_voted,
    is_reviewer,
    kind_of,
    may_not_approve,
    stage_policy,
    takes_only_votes,
)
from gatepost.server.access import Access
from gatepost.server.caller import Scope
from gatepost.server.pages.wording import reviewers


@dataclass(frozen=True)
class Buttons:
    """`why_not` says why they cannot approve or answer. With `answer_only` they may answer, and not approve.

    They may `hand_over` their own place, or `move` another's. With `edit_votes`, their edit can count as their vote.
    """

    why_not: str | None = None
    approve: bool = False
    answer_only: bool = False
    reject: bool = False
    edit: bool = False
    edit_votes: bool = False
    claim: bool = False
    release: bool = False
    comment: bool = False
    hand_over: bool = False
    move: bool = False


def buttons_for(request: Request, access: Access) -> Buttons:
    voting = for_voting(request, access)
    if not request.status.open or is_overdue(request):
        return voting
    name, place = access.caller.name or "", _next_place(request, access)
    movable = [] if gave_up(request, name) else [n for n in stages_left(request) if not is_barred(request, n, name)]
    return replace(
        voting,
        edit_votes=is_reviewer(request, name, access.caller.groups, 1) and not is_barred(request, 1, name),
        comment=access.may_comment(request),
        hand_over=place is not None and bool(stage_policy(request, place).reassign),
        move=access.moves_others(request, movable),
    )


def for_voting(request: Request, access: Access) -> Buttons:
    """Without `edit_votes`, `comment`, `hand_over` and `move`, which take longer to work out."""
    if not request.status.open:
        return Buttons()
    if is_overdue(request):
        return Buttons("The deadline has passed, so nothing that is sent now can count.")
    answer_only = may_not_approve(request, access.caller.name)
    if not access.may_decide(request) or (answer_only and takes_only_votes(request)):
        if access.reviews(request):
            own = identity.same(request.started_by, access.caller.name)
            run = "this run" if own else "a run that this one was forked from"
            verb = "approve" if takes_only_votes(request) else "answer"
            return Buttons(f"You started {run}, so someone else must {verb} it. You can reject it.", reject=True)
        return Buttons(_why_no_vote(request, access))
    holder = claimant(request)
    holds = identity.same(holder, access.caller.name)
    if holder and not holds:
        return Buttons(f"{holder} has claimed this. Until the claim ends, you can only reject.", reject=True)
    edit = kind_of(request).takes_edit and bool(stage_policy(request).editable) and bool(request.params)
    if has_voted(request, access.caller.name):
        return Buttons("You have approved this. It now needs someone else.", reject=True, edit=edit, release=holds)
    return Buttons(approve=True, answer_only=answer_only, reject=True, edit=edit, claim=not holds, release=holds)


def _why_no_vote(request: Request, access: Access) -> str:
    name, stage = access.caller.name, open_stage(request)
    turn = f" It is the turn of {reviewers(whose_turn(request))}, in {stage}." if stage else ""
    for moved in request.reassignments:
        if identity.same(moved.instead_of, name):
            return f"Your place was handed over to {moved.to}.{turn}"
    if stage and has_voted(request, name):
        return f"You have approved this.{turn}"
    if place := _next_place(request, access):
        return f"{turn.lstrip()} Yours comes in stage {place}."
    return f"You are not among the reviewers of {'the open stage' if stage else 'this request'}.{turn}"


def _next_place(request: Request, access: Access) -> int | None:
    """The first stage in which this person can still approve."""
    name, groups = access.caller.name or "", access.caller.groups
    if not access.can(Scope.REVIEW) or has_voted(request, name):
        return None
    places = (n for n in stages_left(request) if is_reviewer(request, name, groups, n))
    return next((n for n in places if not is_barred(request, n, name)), None)
