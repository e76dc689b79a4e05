"""Making, listing and revoking standing approvals."""

from typing import Annotated

from fastapi import Query
from pydantic import Field, StrictStr
from starlette.responses import Response

from gatepost.core.model.durations import Duration
from gatepost.core.model.errors import Invalid
from gatepost.core.model.events import Event
from gatepost.core.model.grant import Grant, Total, Uses, newest_first
from gatepost.core.model.serialization import Record
from gatepost.server.grants import WithGrants
from gatepost.server.rest.bodies import Body, Comment
from gatepost.server.rest.routing import Cursor, Key, Limit, new_router, reply

router = new_router("grants")


class MakeGrant(Body):
    action: StrictStr
    lease: Duration
    where: Annotated[StrictStr | None, Field(description="CEL over `params`, `by` and `run_id`.")] = None
    uses: Uses | None = None
    budget: Annotated[dict[str, Total] | None, Field(description="The most in all, by parameter.")] = None
    comment: Comment | None = None


class Revoke(Body):
    pass


class GrantPage(Record):
    items: list[Grant]
    next: str | None


class GrantTrail(Record):
    items: list[Event]


@router.post("", response_model=Grant)
async def make_grant(access: WithGrants, body: MakeGrant, key: Key = None) -> Response:
    """Approve ahead, as the caller, the calls of an action that are proposed from now until the lease ends."""
    return reply(await access.grant(**dict(body), key=key))


@router.get("", response_model=GrantPage)
async def list_grants(
    access: WithGrants,
    action: str | None = None,
    ended: Annotated[bool, Query(description="Also those that are used up, revoked or expired.")] = False,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """Active grants, by action and then the newest first, with what is left of each."""
    after = await access.get_grant(_id_in(cursor)) if cursor else None
    page: list[Grant] = []
    async for grant in access.grants(action=action, ended=ended):
        if after is None or _place(grant) > _place(after):
            if len(page) == limit:
                return reply(GrantPage(items=page, next=page[-1].id.encode().hex()))
            page.append(grant)
    return reply(GrantPage(items=page, next=None))


@router.get("/{grant_id}", response_model=Grant)
async def get_grant(access: WithGrants, grant_id: str) -> Response:
    """One grant, active or ended."""
    return reply(await access.get_grant(grant_id))


@router.get("/{grant_id}/audit", response_model=GrantTrail)
async def grant_audit(access: WithGrants, grant_id: str) -> Response:
    """Its own trail: who made it, each use, and how it ended."""
    return reply(GrantTrail(items=await access.grant_audit(grant_id)))


@router.post("/{grant_id}/revoke", response_model=Grant)
async def revoke_grant(access: WithGrants, grant_id: str, body: Revoke | None = None) -> Response:
    """Once this has answered 200, nothing starts under the grant. One that has ended stays as it is."""
    return reply(await access.revoke(grant_id))


def _place(grant: Grant) -> tuple[str, float, str]:
    return grant.action, *newest_first(grant)


def _id_in(cursor: str) -> str:
    try:
        return bytes.fromhex(cursor).decode()
    except ValueError:
        raise Invalid("The cursor is not the `next` of a page of grants.") from None
