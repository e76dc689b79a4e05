"""Looks out for one person under two names, who would count twice and could approve their own run."""

from collections.abc import Iterable

from gatepost.core.model import identity
from gatepost.core.model.log import log
from gatepost.core.model.policy import approvals_needed
from gatepost.core.model.request import Request, starters
from gatepost.listeners.slack.mapping import Mapping
from gatepost.server.problems import Denied
from gatepost.server.settings import ServerSettings
from gatepost.server.slack.people import Member


def require_one_name(member: Member, request: Request, token_owners: Iterable[str]) -> None:
    """Raises `Denied` if another name that may be theirs has a part in the request, or could add a second vote."""
    voters = [vote.by for vote in request.votes if vote.by]
    givers = [each.instead_of for each in request.reassignments]
    yet_to_vote = token_owners if approvals_needed(request.policy) > 1 else ()
    for name in [*starters(request), *voters, *givers, *yet_to_vote]:
        if identity.fold(name) in member.other_names:
            raise Denied(
                "forbidden",
                f"You may also be {name} here, and one person must not count under two names. Decide in the inbox, "
                "or ask whoever runs gatepost to give your address the right name under [users].",
            )


def warn_of_second_names(settings: ServerSettings, mapping: Mapping) -> None:
    """A provider's names are not known until their owners sign in, which may be after their vote in Slack."""
    if not settings.oidc_issuer:
        return
    if settings.oidc_name_claim != "email":
        log().warning(
            "Slack names people by email address, and sign-in by another claim: where they differ, "
            "map the address under [users], or that person can vote twice",
            claim=settings.oidc_name_claim,
        )
    elif renamed := [key for key, name in mapping.users.items() if "@" in key and not identity.same(key, name)]:
        log().warning(
            "[users] renames addresses that sign-in keeps, so whoever also signs in with one can vote twice",
            addresses=renamed,
        )
