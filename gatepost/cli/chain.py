"""Who decides a request, and what they have said, as labelled lines."""

from collections.abc import Iterator

from gatepost.cli.output import clock
from gatepost.core.client.comments import discussion, reason_for
from gatepost.core.model.chain import Stage, chain_of
from gatepost.core.model.request import Request, progress

Line = tuple[str, str | None]


def review_lines(request: Request) -> Iterator[Line]:
    for stage in chain_of(request):
        yield from _heading(request, stage)
        for vote in stage.votes:
            yield "vote", f"{vote.by or 'somebody'}: {vote.decision}{_aside(vote.comment)}"
        for moved in stage.reassignments:
            by = "" if moved.by == moved.instead_of else f", by {moved.by}"
            yield "handed over", f"from {moved.instead_of} to {moved.to}{by}{_aside(reason_for(request, moved))}"
    yield "grant", request.grant
    for each in discussion(request):
        revision = "" if each.revision == request.revision else f", on revision {each.revision}"
        yield "comment", f"{each.by} ({clock(each.time)}{revision}): {each.text}"


def reviewers(lists: list[list[str]]) -> str:
    return " and also ".join(", ".join(entries) for entries in lists)


def _heading(request: Request, stage: Stage) -> list[Line]:
    if not request.policy.stages:
        return [("reviewers", reviewers(stage.reviewers)), ("approvals", progress(request))]
    count = f"{stage.approvals} of {stage.policy.quorum}"
    return [(f"stage {stage.number}", f"{stage.status}, {count}: {reviewers(stage.reviewers) or 'anyone'}")]


def _aside(text: str | None) -> str:
    return f" ({text})" if text else ""
