"""Who has a place in which stage of a request, after escalations and hand-overs."""

from collections.abc import Iterable

from gatepost.core.model import identity
from gatepost.core.model.feasibility import Need, candidates, first_unmet
from gatepost.core.model.policy import movers, stage_numbers
from gatepost.core.model.request import (
    Request,
    gave_up,
    has_voted,
    is_own,
    is_reviewer,
    may_not_approve,
    received_entries,
    reviewer_lists,
    stage_policy,
    starters,
    votes_in,
)


def stages_left(request: Request) -> range:
    """The open stage, and those after it."""
    return stage_numbers(request.policy)[request.stage - 1 :]


def place_of(request: Request, stage: int, by: str, groups: Iterable[str]) -> list[str] | None:
    """The entries that make this person a reviewer of the stage, or None if they are not one."""
    mine = list(groups)
    if not is_reviewer(request, by, mine, stage):
        return None
    received = received_entries(request, stage, by)
    entries = dict.fromkeys(entry for entries in reviewer_lists(request, stage) for entry in entries)
    return [entry for entry in entries if identity.fold(entry) in received or identity.among([entry], by, mine)]


def is_barred(request: Request, stage: int, by: str) -> bool:
    """Whether this person started the run, and so cannot approve in the stage."""
    return is_own(request, by, stage) or may_not_approve(request, by, stage)


def takes_part(request: Request, by: str | None, groups: Iterable[str]) -> bool:
    """Whether this person is a reviewer of any stage, or was one."""
    mine = list(groups)
    reviews = any(is_reviewer(request, by, mine, stage) for stage in stage_numbers(request.policy))
    return reviews or has_voted(request, by) or gave_up(request, by)


def may_comment(request: Request, by: str | None, groups: Iterable[str]) -> bool:
    started = any(identity.same(starter, by) for starter in starters(request))
    return by is not None and (started or takes_part(request, by, groups))


def may_move_others(request: Request, stage: int, by: str | None, groups: Iterable[str]) -> bool:
    return identity.among(movers(stage_policy(request, stage)), by, groups)


def unmet_stage(request: Request) -> int | None:
    """The first stage that the people who are left cannot meet, if there is one."""
    spent = [*(vote.by for vote in request.votes), *(each.instead_of for each in request.reassignments)]
    needs: list[Need] = []
    for number in stages_left(request):
        stage = stage_policy(request, number)
        people = candidates(stage, request.also_among if number == 1 else (), request.policy.timeout)
        if people is not None:
            given = (each.to for each in request.reassignments if is_reviewer(request, each.to, (), number))
            barred = (name for name in starters(request) if is_barred(request, number, name))
            people = (people | _folded(given)) - _folded([*spent, *barred])
        needs.append(((stage.quorum or 1) - len(votes_in(request, number)), people))
    unmet = first_unmet(needs)
    return None if unmet is None else request.stage + unmet


def _folded(names: Iterable[str | None]) -> set[str]:
    return {identity.fold(name) for name in names if name}
