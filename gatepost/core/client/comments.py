"""Sorts a request's `comments`, which also hold the reasons for hand-overs and the words of cleared votes."""

from collections.abc import Iterable

from gatepost.core.model import identity
from gatepost.core.model.request import Comment, Reassignment, Request, Vote

PASSED_ON = 5


def reason_for(request: Request, moved: Reassignment) -> str | None:
    return next((each.text for each in request.comments if (each.by, each.time) == (moved.by, moved.time)), None)


def discussion(request: Request, shown: Iterable[Vote] = ()) -> list[Comment]:
    """Without those that belong beside a hand-over, or beside one of the votes that are `shown`."""
    elsewhere = {(vote.by, vote.time) for vote in shown} | {(each.by, each.time) for each in request.reassignments}
    return [each for each in request.comments if (each.by, each.time) not in elsewhere]


def unanswered(request: Request) -> list[Comment]:
    """The last few that reviewers wrote since the run's starter last did."""
    found: list[Comment] = []
    for each in discussion(request):
        found = [] if identity.same(each.by, request.started_by) else [*found, each]
    return found[-PASSED_ON:]
