"""Finds the standing approval that covers a call, and confirms it before the call runs."""

import asyncio
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from pydantic import BaseModel

from gatepost.core.graph.action import ActionDefinition
from gatepost.core.model import identity
from gatepost.core.model.errors import Invalid, describe
from gatepost.core.model.grant import Grant
from gatepost.core.model.log import log
from gatepost.core.model.policy import Policy, stage_of
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json, canonical, digest
from gatepost.core.protocol.activities import ActionInput, DrawInput, DrawResult, GrantUse
from gatepost.core.protocol.grant_records import Confirm, Draw
from gatepost.core.worker.grant_terms import VARIABLES, grantable, reviews
from gatepost.core.worker.host import Host
from gatepost.core.worker.served_app import ServedApp

if TYPE_CHECKING:
    from gatepost.core.worker.cel import Condition


async def draw(served: ServedApp, task: DrawInput, host: Host) -> DrawResult:
    request = task.request
    try:
        action = grantable(served.app, request.action or "")
    except Invalid:  # a deploy has taken it away, or given its name to a second action
        return DrawResult(use=None)
    if action != served.app.action(request.graph, action.name):
        return DrawResult(use=None)
    grants = [each for each in await host.grants.in_force(action.name) if _would_settle(each, request)]
    # A condition may take a good part of a second, and the event loop has heartbeats to send.
    wanted = await asyncio.to_thread(_draw_for, action, request, grants) if grants else None
    if wanted is None:
        return DrawResult(use=None)
    answer = await host.grants.ask(action.name, wanted)
    if (grant := answer.grant) is None:
        return DrawResult(use=None)
    maker = grant.model_dump(include={"by", "via", "unverified", "groups", "until"})
    return DrawResult(use=GrantUse(**maker, grant=grant.id, time=answer.time))


async def doubt(task: ActionInput, policy: Policy | None, host: Host) -> str | None:
    """Why the call may not start under its grant, if there is a reason. `policy` is the call's, as deployed now."""
    assert task.grant
    question = Confirm(grant=task.grant, call=_call(task.request_id or "", task.params))
    try:
        starter = await host.started_by()
        grant = (await host.grants.ask(task.action, question)).grant
    except Exception as error:  # raised from here, it would pass for the action's own failure
        return f"The standing approval {task.grant} could not be confirmed. {describe(error)}"
    if grant is None:
        return f"The standing approval {task.grant} was revoked, or has ended."
    if policy and not (_allows(policy, grant) and _vote_counts(policy, grant, starter)):
        return f"The policy of {task.action} no longer allows the standing approval {task.grant}."
    return None


def _would_settle(grant: Grant, request: Request) -> bool:
    in_time = grant.made_at <= request.opened_at < grant.until and (request.not_before or grant.made_at) < grant.until
    return in_time and _allows(request.policy, grant) and request.may_decide(grant.by, grant.groups)


def _allows(policy: Policy, grant: Grant) -> bool:
    return policy.standing is not None and grant.lease <= policy.standing


def _vote_counts(policy: Policy, grant: Grant, starter: str | None) -> bool:
    barred = identity.same(starter, grant.by) and not stage_of(policy, 1).self_approval
    return not barred and reviews(policy, grant.by, tuple(grant.groups))


def _draw_for(action: ActionDefinition, request: Request, grants: list[Grant]) -> Draw | None:
    """Of those whose `where` holds, the grant that ends first is used first."""
    try:
        typed = action.parameters.read(request.params)
    except Invalid:
        return None
    params = _with_decimals(request.params, typed.model_dump(by_alias=True) if isinstance(typed, BaseModel) else None)
    values = {"params": params, "by": request.started_by, "run_id": request.run_id}
    if not (matching := [each for each in sorted(grants, key=lambda grant: grant.until) if _holds(each, values)]):
        return None
    amounts = {name: _amount(params.get(name)) for grant in matching for name in grant.budget}
    return Draw(
        request_id=request.id,
        call=_call(request.id, request.params),
        grants=tuple(each.id for each in matching),
        amounts={name: amount for name, amount in amounts.items() if amount is not None},
    )


def _holds(grant: Grant, values: dict[str, Json]) -> bool:
    if grant.where is None:
        return True
    from gatepost.core.worker.cel import Undecided  # slow to import

    try:
        return _condition(grant.where).holds(values)
    except (Invalid, Undecided):  # its message may quote a parameter, and those are not logged
        log().info("a grant's where has no answer for a call", grant=grant.id, run_id=values["run_id"])
        return False


@lru_cache(maxsize=256)
def _condition(text: str) -> "Condition":
    from gatepost.core.worker.cel import Condition

    return Condition(text, VARIABLES)


def _with_decimals(stored: Json, typed: object) -> Json:
    """The stored parameters, in which a `Decimal` is text, with each of those a number again."""
    if isinstance(typed, Decimal):
        return typed
    if isinstance(stored, dict) and isinstance(typed, dict):
        by_key = {str(key): item for key, item in typed.items()}
        return {key: _with_decimals(item, by_key.get(key)) for key, item in stored.items()}
    if isinstance(typed, set | frozenset) and all(isinstance(each, Decimal) for each in typed):
        return sorted(typed)
    if isinstance(stored, list) and isinstance(typed, list | tuple) and len(stored) == len(typed):
        return list(map(_with_decimals, stored, typed))
    return stored


def _amount(value: Json) -> Decimal | None:
    amount = Decimal(str(value)) if type(value) in (int, float, Decimal) else None
    return amount if amount is not None and amount.is_finite() else None


def _call(request_id: str, params: Json) -> str:
    return digest(request_id.encode(), canonical(params))
