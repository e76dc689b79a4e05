"""The pages that list standing approvals, show what each has approved, and revoke them."""

from functools import partial
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query
from fastapi import Request as Http
from starlette.responses import RedirectResponse, Response

from gatepost.core.client.batch import each_of
from gatepost.core.model.errors import Queued
from gatepost.core.model.events import EventKind
from gatepost.core.model.grant import Grant
from gatepost.core.model.request import Request
from gatepost.server import guard  # noqa: F401  (it registers the `id` convertor)
from gatepost.server.access import Access
from gatepost.server.grants import GrantAccess, WithGrants
from gatepost.server.pages.draft import Notice
from gatepost.server.pages.links import link
from gatepost.server.pages.person import named_caller
from gatepost.server.pages.posting import Posting
from gatepost.server.pages.rendering import render
from gatepost.server.paging import first
from gatepost.server.site import site_of

GRANTS = 50
USES = 25

_QUEUED = Notice(
    "info",
    "Queued: the grant is not revoked yet",
    "No worker has taken this up. One will before it lets any further call through.",
)

router = APIRouter(include_in_schema=False)


def grant_link(grant_id: str, **more: object) -> str:
    return link(f"/grants/{quote(grant_id, safe='')}", more)


@router.get("/grants")
async def grants_page(
    http: Http, access: WithGrants, ended: bool = False, page: Annotated[int, Query(ge=1, le=200)] = 1
) -> Response:
    named_caller(access)
    found = await first(access.grants(ended=ended), page * GRANTS + 1)
    return render(
        http,
        "grants.html",
        grants=found[(page - 1) * GRANTS : page * GRANTS],
        more=len(found) > page * GRANTS,
        page=page,
        ended=ended,
        may_revoke=access.may_revoke,
        grant_link=grant_link,
        watch=None if ended else link("/grants", page=page),
    )


@router.get("/grants/{grant_id:id}")
async def grant_page(
    http: Http, access: WithGrants, grant_id: str, done: str = "", before: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> Response:
    named_caller(access)
    approved = next(iter((await _readable(access, [done] if done else [])).values()), None)
    return await draw_grant(http, access, await access.get_grant(grant_id), before=before, done=approved)


@router.post("/grants/{grant_id:id}")
async def revoke(http: Http, grant_id: str) -> Response:
    return await (await Posting.read(http, grant_link(grant_id), "Open the grant")).handled_by(_revoked)


async def draw_grant(http: Http, access: GrantAccess, grant: Grant, *, before: int = 0, **context: object) -> Response:
    """With its latest uses, or the latest of those `before` an event."""
    trail = await access.grant_audit(grant.id)
    uses = [each for each in reversed(trail) if each.kind == EventKind.GRANT_USED and (not before or each.seq < before)]
    return render(
        http,
        "grant.html",
        grant=grant,
        uses=uses[:USES],
        requests=await _readable(access, [each.request_id for each in uses[:USES] if each.request_id]),
        earlier=uses[USES - 1].seq if len(uses) > USES else None,
        may_revoke=access.may_revoke,
        grant_link=grant_link,
        **context,
    )


async def _revoked(access: Access, posting: Posting) -> Response:
    try:
        grant = await GrantAccess(site_of(posting.http), access.caller).revoke(posting.http.path_params["grant_id"])
    except Queued:
        return posting.retry_page(202, _QUEUED, queued=[])
    return RedirectResponse(grant_link(grant.id), 303)


async def _readable(access: Access, ids: list[str]) -> dict[str, Request]:
    """A run may have been deleted, and a computed policy may have given a call to other reviewers."""
    found = await each_of([partial(access.request, id) for id in ids])
    return {each.id: each for each in found if isinstance(each, Request)}
