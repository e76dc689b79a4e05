"""Which names and groups an event of a request concerns."""

from gatepost.core.client.comments import discussion
from gatepost.core.model import identity
from gatepost.core.model.chain import Stage, chain_of
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.request import Request, gave_up


def audience(event: Event, request: Request) -> list[str]:
    """A stage's reviewers hear nothing before their turn, unless they have commented or been handed a place."""
    reached = chain_of(request)[: request.stage]
    if not request.status.open:
        return [entry for stage in reached for entry in _asked(request, stage)]
    if event.kind == EventKind.REQUEST_REASSIGNED:
        moved = request.reassignments[-1]
        return _but_sender(event, [moved.to, moved.instead_of])
    if event.kind == EventKind.REQUEST_COMMENTED:
        people = [request.started_by, *(each.by for each in discussion(request))]
        return _but_sender(event, [*_asked(request, reached[-1]), *filter(None, people)])
    return _asked(request, reached[-1])


def _asked(request: Request, stage: Stage) -> list[str]:
    deputies = stage.policy.escalate_to if request.escalated and stage.number == request.stage else None
    lists = [*stage.reviewers, deputies or [], [each.to for each in stage.reassignments]]
    return [entry for entries in lists for entry in entries if not gave_up(request, entry)]


def _but_sender(event: Event, entries: list[str]) -> list[str]:
    return [entry for entry in entries if not identity.same(entry, event.by)]
