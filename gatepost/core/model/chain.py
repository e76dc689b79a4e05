"""A request's stages in order, each with what has happened in it. A request with no stages has one."""

from typing import NamedTuple

from gatepost.core.model.policy import Policy, movers, stage_numbers, widened
from gatepost.core.model.request import Reassignment, Request, Vote, gave_up, reviewer_lists, stage_policy, votes_in


class Stage(NamedTuple):
    """`reviewers` are the lists that a voter must each be on."""

    number: int
    status: str
    policy: Policy
    reviewers: list[list[str]]
    votes: list[Vote]
    reassignments: list[Reassignment]

    @property
    def approvals(self) -> int:
        return sum(vote.decision == "approve" for vote in self.votes)


def chain_of(request: Request) -> list[Stage]:
    return [
        Stage(
            number,
            _status(request, number),
            stage_policy(request, number),
            reviewer_lists(request, number),
            votes_in(request, number),
            [each for each in request.reassignments if each.stage == number],
        )
        for number in stage_numbers(request.policy)
    ]


def open_stage(request: Request) -> str | None:
    """As in "stage 2 of 3". None if it has no stages."""
    return f"stage {request.stage} of {len(stages)}" if (stages := request.policy.stages) else None


def whose_turn(request: Request) -> list[list[str]]:
    """The open stage's lists of reviewers, with those who were handed a place and without those who gave one up."""
    received = [each.to for each in request.reassignments if each.stage == request.stage]
    lists = (widened(entries, received) for entries in reviewer_lists(request))
    return [[entry for entry in entries if not gave_up(request, entry)] for entries in lists]


def named_entries(request: Request) -> list[str]:
    """The names and groups that have a part in any stage, as its reviewers or as those who may move them."""
    return [entry for stage in chain_of(request) for each in [*stage.reviewers, movers(stage.policy)] for entry in each]


def _status(request: Request, number: int) -> str:
    """The stage in which a request was settled has the request's own status."""
    if number < request.stage:
        return "approved"
    if number == request.stage:
        return "open" if request.status.open else request.status.value
    return "to come" if request.status.open else "not reached"
