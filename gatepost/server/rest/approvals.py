"""Asking for approvals, listing requests and deciding them."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Literal

from fastapi import Body, Query
from fastapi import Request as Http
from pydantic import TypeAdapter
from starlette.responses import Response

from gatepost.core.model.errors import Invalid, NotFound
from gatepost.core.model.ids import request_path, run_of
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json, dump
from gatepost.core.model.urgency import rank
from gatepost.server.cache import Place, place
from gatepost.server.caller import Scope
from gatepost.server.dependencies import Granted
from gatepost.server.rest.bodies import (
    AddComment,
    Allow,
    Answer,
    Approve,
    Claim,
    Linked,
    Reassign,
    Reject,
    Release,
    RequestPage,
)
from gatepost.server.rest.routing import Cursor, Key, Limit, new_router, reply
from gatepost.server.site import base_url, site_of

PROMPT, ACTION = "High-risk operation requiring approval", "performAction"
_PLACE = TypeAdapter(Place)

router = new_router("approvals")


@router.post("/submit", response_model=Linked)
async def submit(http: Http, access: Granted, params: Annotated[dict[str, Json], Body()], key: Key = None) -> Response:
    """Any JSON object becomes the parameters of a new approval, which needs one approval."""
    return reply(linked(http, await access.allow(PROMPT, ACTION, params, key=key)))


@router.post("", response_model=Linked)
async def allow(http: Http, access: Granted, body: Allow, key: Key = None) -> Response:
    """Open an approval for a caller that acts by itself. Act only once `approved`, and with its `params` then."""
    return reply(linked(http, await access.allow(**dict(body), key=key)))


@router.get("", response_model=RequestPage)
async def inbox(
    http: Http,
    access: Granted,
    view: Annotated[
        Literal["todo", "all"] | None,
        Query(description="Those left for you to decide, the default for a named reviewer; or all that you may list."),
    ] = None,
    graph: str | None = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """Open requests, earliest deadline first. The listing may lag a moment behind the runs.

    Where the inbox is long and indexed, `total` is a lower bound, and a page may be short and still have a `next`.
    """
    reviewer = access.can(Scope.REVIEW) and access.caller.name is not None
    after = _place_of(cursor) if cursor else None
    found = await access.inbox(
        lambda listed: sum(after is None or place(each)[:2] > after[:2] for each in listed) > limit,
        everything=view == "all" if view else not reviewer,
        graph=graph,
        start=rank(*after) if after else 0,
    )
    listed = [each for each in found.requests if graph in (None, each.graph)]
    rest = (await access.split(listed, after))[1] if after else listed
    page = rest[:limit]
    end = place(page[-1]) if limit < len(rest) else found.end
    next = urlsafe_b64encode(dump(end)).decode().rstrip("=") if end else None
    return reply(RequestPage(items=[linked(http, each) for each in page], next=next, total=len(listed)))


@router.get("/{request_id:id}", response_model=Linked)
async def get_request(http: Http, access: Granted, request_id: str) -> Response:
    """One request, open or settled, as its run has it now."""
    return reply(linked(http, await access.request(request_id)))


@router.post("/{request_id:id}/claim", response_model=Linked)
async def claim(
    http: Http, access: Granted, request_id: str, body: Annotated[Claim, Body(default_factory=Claim)], key: Key = None
) -> Response:
    """Keep others from approving or answering, for 15 minutes unless `lease` says otherwise."""
    return reply(linked(http, await access.decide(request_id, "claim", **dict(body), key=key)))


@router.post("/{request_id:id}/release", response_model=Linked)
async def release(
    http: Http,
    access: Granted,
    request_id: str,
    body: Annotated[Release, Body(default_factory=Release)],
    key: Key = None,
) -> Response:
    """Give up a claim."""
    return reply(linked(http, await access.decide(request_id, "release", key=key)))


@router.post("/{request_id:id}/approve", response_model=Linked)
async def approve(
    http: Http,
    access: Granted,
    request_id: str,
    body: Annotated[Approve, Body(default_factory=Approve)],
    key: Key = None,
) -> Response:
    """Vote for the revision that you saw. `params` first changes those parameters, and clears other votes."""
    return reply(linked(http, await access.decide(request_id, "approve", **body.arguments, key=key)))


@router.post("/{request_id:id}/reject", response_model=Linked)
async def reject(
    http: Http, access: Granted, request_id: str, body: Annotated[Reject, Body(default_factory=Reject)], key: Key = None
) -> Response:
    """Settle the request as rejected."""
    return reply(linked(http, await access.decide(request_id, "reject", **body.arguments, key=key)))


@router.post("/{request_id:id}/answer", response_model=Linked)
async def answer(http: Http, access: Granted, request_id: str, body: Answer, key: Key = None) -> Response:
    """Reply to a question, with `text`, or with `data` that fits its `form`."""
    return reply(linked(http, await access.answer(request_id, **body.arguments, key=key)))


@router.post("/{request_id:id}/comment", response_model=Linked)
async def comment(http: Http, access: Granted, request_id: str, body: AddComment, key: Key = None) -> Response:
    """Add to the request's `comments`, as a reviewer of any stage or as the run's starter. It decides nothing."""
    return reply(linked(http, await access.comment(request_id, body.text, key=key)))


@router.post("/{request_id:id}/reassign", response_model=Linked)
async def reassign(http: Http, access: Granted, request_id: str, body: Reassign, key: Key = None) -> Response:
    """Give your place as a reviewer, or that of `instead_of`, to another person. The giver can then not vote."""
    return reply(linked(http, await access.reassign(request_id, **dict(body), key=key)))


def linked(http: Http, request: Request) -> Linked:
    url = base_url(http) + request_path(request.id)
    return Linked.model_construct(**vars(request), url=url, call_digest=site_of(http).digest_of(request))


def _place_of(cursor: str) -> Place:
    try:
        at = _PLACE.validate_json(urlsafe_b64decode(cursor + "=="))
        run_of(at[-1])
        rank(*at)
        return at
    except (ValueError, OverflowError, NotFound):
        raise Invalid("The cursor is not one that this listing gave. Send the `next` of the page before.") from None
