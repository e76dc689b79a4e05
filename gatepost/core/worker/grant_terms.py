"""Reads the signals `grant` and `revoke`, and judges them by the deployed code."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from pydantic import ValidationError

from gatepost.core.graph.action import ActionDefinition, Ruling
from gatepost.core.graph.app import Deployment
from gatepost.core.model import identity, ids
from gatepost.core.model.errors import Invalid, clip, describe, field_errors, format_errors, suggest
from gatepost.core.model.grant import GRANT, GRANT_BYTES, REVOKE, GrantSignal, RevokeSignal, is_number
from gatepost.core.model.policy import APPROVALS, Policy, approvals_needed, for_action, stage_of
from gatepost.core.model.receipt import Code, Refusal
from gatepost.core.model.serialization import Json, check_size, parse_payload
from gatepost.core.protocol.grant_records import SignalCheck
from gatepost.core.worker.grant_signature import Trust

VARIABLES = ("params", "by", "run_id")
_MODELS: dict[str, type[GrantSignal | RevokeSignal]] = {GRANT: GrantSignal, REVOKE: RevokeSignal}


def check_signal(
    app: Deployment, action: str, name: str, payload: bytes, received: datetime, trust: Trust | None
) -> SignalCheck:
    """Never raises for what was sent. A revocation only takes approval away, so it needs no signature."""
    signal, verified = None, None
    try:
        signal = _read(name, payload)
        if isinstance(signal, GrantSignal):
            verified = trust.verify(action, signal, received) if trust else None
            _check_grant(app, action, signal)
    except Refusal as refusal:
        said = {"code": refusal.code, "message": refusal.message, "errors": refusal.errors}
        return SignalCheck.model_validate({"received": received, "id": signal and signal.id, "signal": signal, **said})
    signed: Json = {"signed_with": verified.key, "signed_at": verified.signed_at} if verified else {}
    return SignalCheck(received=received, id=signal.id, signal=signal, reviewers=_reviewers(app, action), **signed)


def _read(name: str, payload: bytes) -> GrantSignal | RevokeSignal:
    try:
        if name not in _MODELS:
            raise Invalid(f"There is no signal {clip(name, 60)!r}. Send {GRANT!r} or {REVOKE!r}.")
        check_size(len(payload), GRANT_BYTES, f"The {name} signal")
        if not isinstance(fields := parse_payload(payload, f"The {name} signal"), dict):
            raise Invalid(f"The {name} signal takes one argument, a map.")
        return _MODELS[name].model_validate({key: value for key, value in fields.items() if value is not None})
    except ValidationError as error:
        errors = field_errors(error)
        raise Refusal(Code.INVALID, f"The {name} signal is not valid: {format_errors(errors)}", errors) from None
    except Invalid as error:
        raise Refusal(Code.INVALID, str(error)) from None


def _check_grant(app: Deployment, name: str, signal: GrantSignal) -> None:
    with _about("action"):
        action = grantable(app, name)
    longest = _longest_lease(action, app.policy, signal)
    with _about("lease"):
        if signal.lease > longest:
            asked, most = (f"{each / timedelta(hours=1):,.6g} hour(s)" for each in (signal.lease, longest))
            raise Invalid(f"The lease is {asked}, and the policy of {name} allows {most} at most.")
    parameters = action.parameters.schema.get("properties") or {}
    with _about("where", "The grant's where cannot be used. "):
        if signal.where is not None:
            _check_where(signal.where, parameters)
    with _about("budget", "The grant's budget cannot be used. "):
        for parameter in signal.budget:
            _require_parameter(parameter, parameters)
            if not is_number(parameters[parameter]):
                raise Invalid(f"The parameter {parameter!r} is not a number.")


@contextmanager
def _about(field: str, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a tool's schema can be wrong in any way, and a check that raised would jam the counter
        raise Refusal(Code.INVALID, f"{prefix}{describe(error)}", {field: describe(error)}) from None


def _deployed(app: Deployment) -> list[ActionDefinition]:
    in_graphs = (each for graph in app.graphs.values() for each in graph.actions.values())
    return [*dict.fromkeys([*(each for name in app.actions if (each := app.action(ids.CALL, name))), *in_graphs])]


def grantable(app: Deployment, name: str) -> ActionDefinition:
    """The one action of that name which takes grants."""
    deployed = _deployed(app)
    if not (named := [each for each in deployed if each.name == name]):
        raise Invalid(f"There is no action {name!r}. {suggest(name, {each.name for each in deployed})}")
    if not (found := [each for each in named if _policies(each, app.policy)]):
        raise Invalid(f"{name} takes no standing approvals: its own policy= does not have standing.")
    if len(found) > 1:
        raise Invalid(f"{len(found)} different actions are named {name!r}. Give each a name= of its own.")
    return found[0]


def _policies(action: ActionDefinition, app_policy: Policy | None) -> list[Policy]:
    """Those with `standing` that a call may have, before a computed policy has had its say."""
    rulings = action.rules.rulings if action.rules else [Ruling(action.risk, action.fixed_policy)]
    policies = (for_action(each.risk, each.policy, app_policy) for each in rulings if not each.denied)
    return [policy for policy in policies if policy and policy.standing]


def _longest_lease(action: ActionDefinition, app_policy: Policy | None, signal: GrantSignal) -> timedelta:
    """For this maker. A computed policy may name anyone and lower the quorum, so then only the risk rules them out."""
    policies = _policies(action, app_policy)
    computed = action.policy_fn is not None and APPROVALS[action.risk] <= 1
    if not (single := [each for each in policies if computed or approvals_needed(each) == 1]):
        text = f"{action.name} needs {min(map(approvals_needed, policies))} approvals, and a grant is only one."
        raise Refusal(Code.INVALID, text, {"action": text})
    mine = [each for each in single if computed or reviews(each, signal.by, signal.groups)]
    if not mine:
        who = ", ".join(_entries(single) or ())[:500]
        raise Refusal(Code.NOT_ELIGIBLE, f"{signal.by} is not among the reviewers of {action.name}: {who}.")
    return max(each.standing for each in mine if each.standing)


def reviews(policy: Policy, by: str, groups: tuple[str, ...]) -> bool:
    entries = stage_of(policy, 1).reviewers
    return not entries or identity.among(entries, by, groups)


def _reviewers(app: Deployment, name: str) -> list[str] | None:
    """Nobody, if the action is gone or no longer takes grants."""
    with suppress(Invalid):
        return _entries(_policies(grantable(app, name), app.policy))
    return []


def _entries(policies: list[Policy]) -> list[str] | None:
    lists = [stage_of(policy, 1).reviewers or [] for policy in policies]
    return [*dict.fromkeys(entry for entries in lists for entry in entries)] if all(lists) else None


def _check_where(text: str, parameters: dict[str, Json]) -> None:
    from gatepost.core.worker.cel import Condition  # slow to import

    if not text:
        raise Invalid("It is blank. To cover every call, leave it out.")
    for name in Condition(text, VARIABLES).fields_of("params"):
        _require_parameter(name, parameters)


def _require_parameter(name: str, parameters: dict[str, Json]) -> None:
    if name not in parameters:
        raise Invalid(f"There is no parameter {clip(name, 80)!r}. {suggest(name[:80], parameters)}")
