"""A standing approval, and the signals that make and revoke one."""

from datetime import datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, StrictStr

from gatepost.core.model import identity, limits
from gatepost.core.model.durations import Duration
from gatepost.core.model.errors import Invalid, NotFound, clip
from gatepost.core.model.identity import Name
from gatepost.core.model.serialization import Json, Record
from gatepost.core.model.signals import Sender, SignalId

GRANTS = "gatepost.grants"
"""The type of the workflow that counts an action's grants, and the `graph` of their events."""
GRANT, REVOKE = "grant", "revoke"

ACTIVE_GRANTS = 20
GRANT_BYTES = 16_000
BUDGET_DIGITS = 38


class GrantStatus(StrEnum):
    ACTIVE = "active"
    USED_UP = "used_up"
    REVOKED = "revoked"
    EXPIRED = "expired"


class Grant(Record):
    """The vote of `by`, cast ahead for the calls of `action` that `where` holds for, from `made_at` to `until`.

    `uses` and `budget` are as they were granted, and `used`, `uses_left` and `budget_left` how they stand. `reviewers`
    are those of the action when it was made; None is anyone.
    """

    id: str
    action: str
    status: GrantStatus = GrantStatus.ACTIVE
    by: str
    via: str | None = None
    unverified: bool = False
    groups: list[str] = []
    comment: str | None = None
    where: str | None = None
    lease: timedelta
    made_at: datetime
    until: datetime
    uses: int | None = None
    used: int = 0
    uses_left: int | None = None
    budget: dict[str, Decimal] = {}
    budget_left: dict[str, Decimal] = {}
    reviewers: list[str] | None = None
    revoked_by: str | None = None
    revoked_at: datetime | None = None

    def at(self, now: datetime) -> Self:
        """How it stands then. Its lease ends whether or not a worker is there to record that."""
        lapsed = self.status is GrantStatus.ACTIVE and now >= self.until
        return self.model_copy(update={"status": GrantStatus.EXPIRED}) if lapsed else self


def in_force(grant: Grant, now: datetime) -> bool:
    """Whether a call that it has approved may start. That includes the call that used it up."""
    return grant.status in (GrantStatus.ACTIVE, GrantStatus.USED_UP) and now < grant.until


def may_revoke(grant: Grant, reviewers: list[str] | None, by: str, groups: tuple[str, ...]) -> bool:
    return identity.same(grant.by, by) or reviewers is None or identity.among(reviewers, by, groups)


def newest_first(grant: Grant) -> tuple[float, str]:
    """The key by which an action's grants are listed."""
    return -grant.made_at.timestamp(), grant.id


def terms(grant: Grant) -> str:
    """What it lets through, in a line."""
    bounds = [f"{name} up to {total:f} in all" for name, total in grant.budget.items()]
    bounds += [f"at most {grant.uses} call(s)"] if grant.uses else []
    where = f" where {grant.where}" if grant.where else ""
    return ", ".join([f"Calls of {grant.action}{where}", *bounds, f"until {grant.until:%Y-%m-%d %H:%M:%S} UTC."])


def action_of(grant_id: str) -> str:
    if not isinstance(grant_id, str):
        raise Invalid(f"A grant's id is text, such as grant.id, not a {type(grant_id).__name__}.")
    action, _, suffix = grant_id.rpartition("@")
    if not (action and suffix and grant_id.isprintable() and len(action.encode()) <= limits.NAME_LENGTH):
        raise NotFound(
            f"{clip(grant_id, 80)!r} is not a grant's id, which looks like 'refund@3f9c2a7d1b04'.", "unknown_grant"
        )
    return action


def is_number(schema: Json) -> bool:
    """Whether a parameter's JSON Schema takes numbers. That of a `Decimal` takes text too."""
    if not isinstance(schema, dict):
        return False
    types = kind if isinstance(kind := schema.get("type"), list) else [kind]
    choices = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return "number" in types or "integer" in types or any(map(is_number, choices))


def _trimmed(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


Uses = Annotated[int, Field(strict=True, ge=1, le=10**9)]
Total = Annotated[Decimal, BeforeValidator(_trimmed), Field(gt=0, allow_inf_nan=False, max_digits=BUDGET_DIGITS)]


class NamedSignal(Sender):
    by: Name
    id: SignalId | None = None
    groups: Annotated[tuple[Name, ...], Field(max_length=limits.GROUPS)] = ()


class GrantSignal(NamedSignal):
    """The `grant` signal. The action is that of the workflow to which it is sent."""

    lease: Duration
    where: Annotated[StrictStr | None, BeforeValidator(_trimmed)] = None
    uses: Uses | None = None
    budget: dict[StrictStr, Total] = {}
    comment: Annotated[StrictStr, Field(max_length=limits.COMMENT_LENGTH)] | None = None
    signature: StrictStr | None = None

    @property
    def terms(self) -> dict[str, Json]:
        """The fields that its `Grant` has too."""
        return self.model_dump(exclude={"id", "signature"}) | {"groups": list(self.groups)}


def has_terms(grant: Grant, signal: GrantSignal) -> bool:
    """Whether the grant is what the signal asked for."""
    return all(getattr(grant, name) == value for name, value in signal.terms.items())


class RevokeSignal(NamedSignal):
    """The `revoke` signal."""

    grant: Annotated[StrictStr, Field(max_length=2 * limits.NAME_LENGTH), BeforeValidator(_trimmed)]
