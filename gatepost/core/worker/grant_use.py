"""Finds the standing approval that covers a call, and confirms it before the call runs."""

import asyncio
from collections.abc import Iterable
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
from gatepost.core.model.receipt import Refusal
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json, canonical, digest
from gatepost.core.model.trust import TrustedKeys, unsigned
from gatepost.core.protocol.activities import ActionInput, DrawInput, DrawResult, GrantUse
from gatepost.core.protocol.grant_records import Confirm, Draw
from gatepost.core.worker.grant_signature import Trust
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
    if not grants:
        return DrawResult(use=None)
    call = _call(request.id, request.params, (await host.lineage()).first if served.keys else None)
    # A condition may take a good part of a second, and the event loop has heartbeats to send.
    if (wanted := await asyncio.to_thread(_draw_for, action, request, grants, call)) is None:
        return DrawResult(use=None)
    answer = await host.grants.ask(action.name, wanted)
    if (grant := answer.grant) is None:
        return DrawResult(use=None)
    maker = grant.model_dump(include={"by", "via", "unverified", "groups", "until"})
    return DrawResult(use=GrantUse(**maker, grant=grant.id, time=answer.time))


async def doubt(
    keys: TrustedKeys | None, action: ActionDefinition, task: ActionInput, policy: Policy | None, host: Host
) -> str | None:
    """Why the call may not start under its grant, if there is a reason. `policy` is the call's, as deployed now."""
    assert task.grant
    try:
        starter = await host.started_by()
        if keys:
            grant = await _confirm_signed(keys, action, task, starter, host)
        else:
            question = Confirm(grant=task.grant, call=_call(task.request_id or "", task.params, None))
            grant = (await host.grants.ask(task.action, question)).grant
    except Refusal as refusal:
        return f"The standing approval {task.grant} does not count. {refusal.message}"
    except Exception as error:  # raised from here, it would pass for the action's own failure
        return f"The standing approval {task.grant} could not be confirmed. {describe(error)}"
    if grant is None:
        return f"The standing approval {task.grant} was revoked, or has ended."
    if policy and not (_allows(policy, grant) and _vote_counts(policy, grant, starter)):
        return f"The policy of {task.action} no longer allows the standing approval {task.grant}."
    return None


async def _confirm_signed(
    keys: TrustedKeys, action: ActionDefinition, task: ActionInput, starter: str | None, host: Host
) -> Grant | None:
    """Anyone can draw on a grant, for any call. So its terms are applied again, to the call that is about to run."""
    assert task.grant
    run, trust = await host.lineage(), Trust(keys, await host.grants.lineage(task.action))
    params = _typed(action, task.params)
    call = _call(task.request_id or "", task.params, run.first)
    question = Confirm(grant=task.grant, call=call, amounts=_amounts(params, params))
    answer = await host.grants.ask(task.action, question, trust.counter.first)
    if (grant := answer.grant) is None:
        return None
    trust.require_signed(grant, answer.signature, answer.time)
    if not await asyncio.to_thread(_holds, grant, {"params": params, "by": starter, "run_id": run.workflow_id}):
        raise unsigned("Its where does not hold for this call.")
    return grant


def _would_settle(grant: Grant, request: Request) -> bool:
    in_time = grant.made_at <= request.opened_at < grant.until and (request.not_before or grant.made_at) < grant.until
    return in_time and _allows(request.policy, grant) and request.may_decide(grant.by, grant.groups)


def _allows(policy: Policy, grant: Grant) -> bool:
    return policy.standing is not None and grant.lease <= policy.standing


def _vote_counts(policy: Policy, grant: Grant, starter: str | None) -> bool:
    barred = identity.same(starter, grant.by) and not stage_of(policy, 1).self_approval
    return not barred and reviews(policy, grant.by, tuple(grant.groups))


def _draw_for(action: ActionDefinition, request: Request, grants: list[Grant], call: str) -> Draw | None:
    """Of those whose `where` holds, the grant that ends first is used first."""
    try:
        params = _typed(action, request.params)
    except Invalid:
        return None
    values = {"params": params, "by": request.started_by, "run_id": request.run_id}
    if not (matching := [each for each in sorted(grants, key=lambda grant: grant.until) if _holds(each, values)]):
        return None
    amounts = _amounts(params, [name for grant in matching for name in grant.budget])
    return Draw(request_id=request.id, call=call, grants=tuple(each.id for each in matching), amounts=amounts)


def _typed(action: ActionDefinition, params: Json) -> Json:
    typed = action.parameters.read(params)
    return _with_decimals(params, typed.model_dump(by_alias=True) if isinstance(typed, BaseModel) else None)


def _amounts(params: Json, names: Iterable[str]) -> dict[str, Decimal]:
    return {name: amount for name in names if (amount := _amount(params.get(name))) is not None}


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


def _call(request_id: str, params: Json, first_execution: str | None) -> str:
    """Where keys are trusted, a use is that of one run, whatever request id another may give."""
    return digest(request_id.encode(), canonical(params), *([first_execution.encode()] if first_execution else []))
