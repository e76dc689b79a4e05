"""The calls for standing approvals, held to one caller's rights."""

from collections.abc import AsyncIterator, Mapping
from datetime import timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from gatepost.core.model import identity, ids, limits
from gatepost.core.model.errors import NotFound, clip
from gatepost.core.model.events import Event
from gatepost.core.model.grant import GRANT_BYTES, Grant, action_of, may_revoke
from gatepost.core.model.policy import stage_of
from gatepost.core.model.receipt import Refused
from gatepost.core.model.serialization import dump
from gatepost.server.access import Access
from gatepost.server.caller import Scope
from gatepost.server.dependencies import Granted
from gatepost.server.idempotency import resendable, signal_id
from gatepost.server.site import site_of


class GrantAccess(Access):
    """An auditor sees every grant. A reviewer sees those that they made, and those of the actions that they review."""

    async def grant(
        self,
        action: str,
        *,
        lease: timedelta | str,
        where: str | None = None,
        uses: int | None = None,
        budget: Mapping[str, Decimal | int | float | str] | None = None,
        comment: str | None = None,
        key: str | None = None,
    ) -> Grant:
        """A worker judges it: this raises `Refused`, whose receipt has `errors` by field, or `Queued`."""
        self.require(Scope.REVIEW)
        with resendable():
            return await self._client.grant(
                action,
                lease=lease,
                where=where,
                uses=uses,
                budget=budget,
                comment=comment,
                by=self._by,
                groups=self._groups(self._named_reviewers(action)),
                id=signal_id(self.caller, key),
            )

    async def revoke(self, grant_id: str) -> Grant:
        """An outsider's attempt is sent too, so that it is in the trail; they learn nothing from its refusal."""
        self.require(Scope.REVIEW)
        grant = await self._find(grant_id)
        try:
            with resendable():
                after = await self._client.revoke(grant.id, by=self._by, groups=self._groups(grant.reviewers or []))
        except Refused:
            self._require_seen(grant)
            raise
        return after if identity.same(after.revoked_by, self._by) else self._require_seen(after)

    async def grants(self, *, action: str | None = None, ended: bool = False) -> AsyncIterator[Grant]:
        self.require(Scope.REVIEW, Scope.AUDIT)
        async for grant in self._client.grants(action=action, ended=ended):
            if self.sees_grant(grant):
                yield grant

    async def get_grant(self, grant_id: str) -> Grant:
        self.require(Scope.REVIEW, Scope.AUDIT)
        return self._require_seen(await self._find(grant_id))

    async def grant_audit(self, grant_id: str) -> list[Event]:
        return await self._client.grant_audit((await self.get_grant(grant_id)).id)

    def may_revoke(self, grant: Grant) -> bool:
        return self.can(Scope.REVIEW) and may_revoke(grant, grant.reviewers, self._by, self.caller.groups)

    def sees_grant(self, grant: Grant) -> bool:
        return self.can(Scope.AUDIT) or self.may_revoke(grant)

    async def _find(self, grant_id: str) -> Grant:
        async for grant in self._client.grants(action=action_of(grant_id := grant_id.strip()), ended=True):
            if grant.id == grant_id:
                return grant
        raise self._unknown(grant_id)

    def _require_seen(self, grant: Grant) -> Grant:
        if not self.sees_grant(grant):
            raise self._unknown(grant.id) from None
        return grant

    def _unknown(self, grant_id: str) -> NotFound:
        return NotFound(f"There is no grant {clip(grant_id, 250)!r} that {self._by} may see.", "unknown_grant")

    def _named_reviewers(self, action: str) -> list[str]:
        """Those of the action's own policy and the app's, as far as this server knows them."""
        if (app := self._site.app) is None:
            return []
        found = [app.action(graph, action) for graph in (ids.CALL, *app.graphs)]
        policies = [app.policy, *(each.fixed_policy for each in found if each)]
        return [entry for each in policies if each for entry in stage_of(each, 1).reviewers or ()]

    def _groups(self, reviewers: list[str]) -> list[str]:
        """Of more groups than a signal can hold, those among the reviewers go first."""
        groups = sorted(self.caller.groups, key=lambda group: (not identity.among(reviewers, None, [group]), group))
        sizes = accumulate(len(dump(group)) + 1 for group in groups[: limits.GROUPS])
        return [group for group, size in zip(groups, sizes, strict=False) if size <= GRANT_BYTES // 2]


async def grant_access_of(http: HTTPConnection, access: Granted) -> GrantAccess:
    return GrantAccess(site_of(http), access.caller)


WithGrants = Annotated[GrantAccess, Depends(grant_access_of)]
