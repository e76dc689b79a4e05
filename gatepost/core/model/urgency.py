"""The order of the inbox, and whose inbox a request is in. Runs index both, so they are a stored format."""

from collections.abc import Iterable
from datetime import UTC, datetime

from gatepost.core.model import identity
from gatepost.core.model.request import Request, reviewer_lists

NEVER = datetime.max.replace(tzinfo=UTC).timestamp()
ANYONE = "*"


def urgency(request: Request) -> tuple[float, float, str]:
    """The inbox's sort key. One proposal's calls tie, and a stable sort keeps them as their run lists them."""
    return request.deadline.timestamp() if request.deadline else NEVER, request.opened_at.timestamp(), request.run_id


def rank(deadline: float, opened: float, _: str = "") -> int:
    """An `urgency` as one number, in milliseconds. It keeps the order, though it makes more ties."""
    return int(1000 * (deadline if deadline < NEVER else NEVER + opened))


def audience(request: Request) -> set[str]:
    """Entries of which each person who may list the request has one: see `entries_of`. Others may have one too."""
    # A reviewer is on every list, so any one list has them all.
    reviewers = min(reviewer_lists(request), key=len, default=[ANYONE])
    people = [request.started_by, *(vote.by for vote in request.votes), *(each.to for each in request.reassignments)]
    return {_entry(each) for each in [*reviewers, *people] if each}


def entries_of(by: str | None, groups: Iterable[str]) -> frozenset[str]:
    mine = (identity.GROUP + (identity.group_of(group) or identity.fold(group)) for group in groups)
    return frozenset([ANYONE, *mine, *([_entry(by)] if by else [])])


def _entry(text: str) -> str:
    group = identity.group_of(text)
    return identity.fold(text) if group is None else identity.GROUP + group
