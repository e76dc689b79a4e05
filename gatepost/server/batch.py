"""Approves many requests in one caller's name."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gatepost.core.client.batch import each_of
from gatepost.core.model.errors import GatepostError, Queued
from gatepost.core.model.request import Request
from gatepost.server.access import Access
from gatepost.server.caller import Scope


class Seen(NamedTuple):
    """A request, at the revision that the caller was shown, and perhaps with the digest of its call then."""

    id: str
    revision: int
    call: str | None = None


async def approve_all(
    access: Access, requests: Sequence[Seen], comment: str | None, key: str | None
) -> list[Request | GatepostError]:
    """Each request after its vote, or the error, in order. Under one `key`, each request's vote counts once."""
    access.require(Scope.REVIEW)

    async def vote(seen: Seen) -> Request:
        own_key = key and f"{seen.id} {key}"
        return await access.decide(
            seen.id, "approve", comment=comment, revision=seen.revision, seen=seen.call, key=own_key
        )

    return await each_of([partial(vote, each) for each in requests])


def first_refusal(results: Sequence[Request | GatepostError]) -> str | None:
    """Its code, for the log. A queued vote has not been refused."""
    return next((each.code for each in results if isinstance(each, GatepostError) and each.code != Queued.code), None)
