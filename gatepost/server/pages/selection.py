"""Which requests a person can approve along with others."""

from gatepost.core.model.request import Request, kind_of, takes_only_votes
from gatepost.server.access import Access
from gatepost.server.pages.buttons import for_voting
from gatepost.server.pages.wording import verdict


def why_not_selectable(request: Request, access: Access) -> str | None:
    """None if a plain approval is all that it asks of this person."""
    if not request.status.open:
        return f"{verdict(request)}."
    if kind_of(request).takes_answer and (request.form is not None or not takes_only_votes(request)):
        return "It asks for an answer of its own."
    may = for_voting(request, access)
    return None if may.approve and not may.answer_only else may.why_not or "You cannot approve it."
