"""Judges calls by the deployed code: their policy, an edit to them, and whether an approval still holds."""

from datetime import datetime

from pydantic import ValidationError

from gatepost.core.graph.action import ActionDefinition, Ruling
from gatepost.core.graph.action_params import InvalidParams
from gatepost.core.graph.invoke import invoke, invoke_by_name, takes
from gatepost.core.model.errors import Invalid, clip, describe, field_errors
from gatepost.core.model.policy import Policy, amended, for_action, inherit, stages_of
from gatepost.core.model.serialization import Json, canonical
from gatepost.core.model.tightening import tighten
from gatepost.core.protocol.activities import CheckResult
from gatepost.core.protocol.transitions import Proposal
from gatepost.core.worker.policy_warnings import warn_for_action, warn_for_computed_standing


async def propose(
    action: ActionDefinition,
    params: Json,
    app_policy: Policy | None,
    id: str | None = None,
    *,
    by: str | None = None,
    not_before: datetime | None = None,
) -> Proposal:
    """A call whose policy cannot be computed carries the error, and is never run. `by` started its run."""
    ruling, policy, error = Ruling(action.risk, idempotent=action.idempotent), None, None
    try:
        if action.rules:
            ruling = action.rules.apply(params, by)
        else:
            ruling = ruling._replace(policy=await _own_policy(action, action.parameters.arguments(params)))
        if policy := for_action(ruling.risk, ruling.policy, app_policy):
            warn_for_action(action.name, ruling.risk, ruling.policy, policy, action.parameters.names)
    except Exception as raised:
        how = "could not be computed." if isinstance(raised, Invalid) else "raised"
        error = f"{action.name} was not run: its policy {how} {describe(raised)}"
    if policy and policy.editable is None and action.check_fn:
        policy = amended(policy, editable=True)
    return Proposal(
        id=id,
        action=action.name,
        params=params,
        risk=ruling.risk,
        policy=policy,
        fallback=app_policy if app_policy and not policy else Policy(),
        form=action.parameters.schema if policy and _needs_form(policy) else None,
        timeout=action.timeout,
        idempotent=ruling.idempotent,
        error=error,
        denied=ruling.denied,
        version=action.rules.version if action.rules else None,
        not_before=not_before,
        has_preview=policy is not None and action.preview_fn is not None,
    )


def _needs_form(policy: Policy) -> bool:
    """An edit's form is made from the parameters' schema, and so is a grant's."""
    return bool(policy.standing) or any(each.editable for each in stages_of(policy))


async def afresh(
    action: ActionDefinition, proposed: Json, params: Json, app_policy: Policy | None, by: str | None
) -> Proposal | None:
    """A call that a retry or a fork took over. An edit that it had still cannot loosen its policy."""
    if proposed is None:
        return None
    first, now = [await propose(action, each, app_policy, by=by) for each in (proposed, params)]
    try:
        policy, also = tighten(first.policy, now.policy) if first.policy else (now.policy, None)
    except Invalid as error:
        return now.model_copy(update={"error": f"{action.name} was not run. {error}"})
    review = {"policy": policy, "also_among": [also] if also else [], "form": first.form or now.form}
    return now.model_copy(
        update={**review, "has_preview": first.has_preview or now.has_preview, "error": first.error or now.error}
    )


async def edit(
    action: ActionDefinition,
    params: Json,
    changes: Json,
    app_policy: Policy | None,
    proposed: Json = None,
    *,
    by: str | None = None,
) -> CheckResult:
    """The call with a reviewer's changes, or what is wrong with them; neither if they leave every value the same.

    `proposed` has the parameters before any edit, and is `params` if left out.
    """
    if not isinstance(changes, dict):
        return CheckResult(errors={"params": "must be a map of the parameters to change"})
    try:
        edited = action.parameters.edited(params, changes)
        if canonical(edited) == canonical(params):
            return CheckResult()
        await _check(action, params, edited, params if proposed is None else proposed)
    except InvalidParams as error:
        return CheckResult(errors=error.errors)
    except ValidationError as error:
        return CheckResult(errors=field_errors(error))
    except ValueError as error:
        return CheckResult(errors={"": clip(str(error), 500) or "the action's check refuses it"})
    except Exception as error:
        return CheckResult(errors={"": f"the action's check raised {describe(error)}"})
    proposal = await propose(action, edited, app_policy, by=by)
    refusal = proposal.error or proposal.denied
    return CheckResult(errors={"": refusal}) if refusal else CheckResult(edit=proposal)


async def _check(action: ActionDefinition, before: Json, after: Json, proposed: Json) -> None:
    """Raises `ValueError` if the action's check refuses the edit."""
    if action.check_fn is None:
        return
    first = [] if takes(action.check_fn, 2) else [proposed]
    verdict = await invoke(action.check_fn, *map(action.parameters.read, [before, after, *first]))
    if verdict is not None and verdict is not True:
        raise ValueError(verdict if isinstance(verdict, str) else "")


def as_approved(action: ActionDefinition, params: Json) -> dict[str, object]:
    """The approved parameters as the deployed function takes them. `Invalid` if they no longer mean the same."""
    now = action.parameters.validated(params)
    if differ := [
        key for key in now | params if key not in params or canonical(now.get(key)) != canonical(params[key])
    ]:
        raise Invalid(f"{', '.join(differ)} would not have the approved value")
    return action.parameters.arguments(params)


async def _own_policy(action: ActionDefinition, values: dict[str, object]) -> Policy | None:
    if action.policy_fn is None:
        return action.fixed_policy
    policy = await invoke_by_name(action.policy_fn, values)
    if not isinstance(policy, Policy | None):
        raise Invalid(f"It returned {clip(repr(policy), 80)}, which is neither a Policy nor None.")
    if policy is None:
        return action.fixed_policy
    merged, longest = inherit(policy, action.fixed_policy), action.fixed_policy and action.fixed_policy.standing
    if policy.standing and not longest:
        warn_for_computed_standing(action.name)
    return amended(merged, standing=min(policy.standing, longest) if longest else None) if policy.standing else merged
