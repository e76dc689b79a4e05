"""Which pages the bar at the top leads to."""

from gatepost.core.graph.action import ActionDefinition
from gatepost.core.graph.app import Deployment
from gatepost.core.model import ids
from gatepost.server.caller import Caller, Scope


def sections(caller: Caller, app: Deployment | None) -> list[tuple[str, str]]:
    """The path and name of each."""
    found = [("/", "Inbox"), ("/settled", "Settled")]
    if caller.scopes & {Scope.START, Scope.AUDIT}:
        found.append(("/runs", "Runs"))
    if caller.scopes & {Scope.REVIEW, Scope.AUDIT} and _may_have_grants(app):
        found.append(("/grants", "Grants"))
    return found


def _may_have_grants(app: Deployment | None) -> bool:
    """With no app to ask, it may: whoever wants to revoke one must find the page."""
    if app is None:
        return True
    actions = [app.action(ids.CALL, name) for name in app.actions]
    actions += [action for graph in app.graphs.values() for action in graph.actions.values()]
    return any(_may_have_standing(action) for action in actions if action)


def _may_have_standing(action: ActionDefinition) -> bool:
    """A computed policy can only shorten the lease that the action's own allows."""
    policies = [ruling.policy for ruling in action.rules.rulings] if action.rules else [action.fixed_policy]
    return any(policy and policy.standing for policy in policies)
