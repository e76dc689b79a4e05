"""The graphs that a worker serves, and what they share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from typing import Any

from gatepost.core.graph.action import Action, ActionDefinition
from gatepost.core.graph.compiled import CompiledGraph
from gatepost.core.graph.graph import Graph, check_name
from gatepost.core.graph.invoke import takes
from gatepost.core.model import ids
from gatepost.core.model.errors import GraphError, Invalid, suggest
from gatepost.core.model.events import Event
from gatepost.core.model.feasibility import check_feasible
from gatepost.core.model.policy import Policy, editable_names, for_action

Explain = Callable[[str, str, str], str | Awaitable[str]]
Listener = Callable[[Event], Awaitable[None] | None]
Lifespan = Callable[[], AbstractAsyncContextManager[Any] | AbstractContextManager[Any] | Any]


@dataclass(frozen=True)
class Deployment:
    """The engine's side of an app, with its graphs checked and by name."""

    graphs: dict[str, CompiledGraph]
    policy: Policy | None
    explain: Explain | None
    listeners: tuple[Listener, ...]
    lifespan: Lifespan | None
    actions: dict[str, Action[..., Any]]
    """Those that can be called directly."""

    def action(self, graph: str, name: str) -> ActionDefinition | None:
        if graph == ids.CALL:
            return self.actions[name]._definition if name in self.actions else None
        return self.graphs[graph].actions.get(name) if graph in self.graphs else None


class App:
    """Checks its graphs whole, as they are at this moment.

    `actions` are those that `client.call` may run, with no graph.
    `policy` fills the fields that other policies leave unset. `explain(prompt, action, reason)` writes what a
    reviewer reads about a call. Each of the `listeners` is called with every audit event, in order and at least
    once. `lifespan` is a context manager function, entered once per worker; what it yields is `ctx.deps`.
    """

    def __init__(
        self,
        *graphs: Graph,
        actions: Sequence[Action[..., Any]] = (),
        policy: Policy | None = None,
        explain: Explain | None = None,
        listeners: Sequence[Listener] = (),
        lifespan: Lifespan | None = None,
    ) -> None:
        if policy is not None and not isinstance(policy, Policy):
            raise GraphError(f"policy= takes a Policy, not {policy!r}.")
        if policy and policy.standing:
            raise GraphError("The app's policy cannot have standing. Set it in the policy= of each action that may.")
        if not isinstance(listeners, Sequence) or not all(takes(each, 1) for each in listeners):
            raise GraphError("listeners= takes a list of functions, each of one argument: the Event.")
        if explain is not None and not takes(explain, 3):
            raise GraphError(f"explain= takes a function of (prompt, action, reason), not {explain!r}.")
        # What @asynccontextmanager returns is callable too, as a decorator.
        if isinstance(lifespan, AbstractAsyncContextManager | AbstractContextManager):
            raise GraphError("lifespan= takes the function itself. Leave out the brackets after its name.")
        if lifespan is not None and not takes(lifespan, 0):
            raise GraphError(f"lifespan= takes a function of no arguments, not {lifespan!r}.")
        self._deployment = Deployment(
            _compile(graphs, policy), policy, explain, tuple(listeners), lifespan, callable_actions(actions, policy)
        )


def _compile(graphs: Sequence[Graph], app_policy: Policy | None) -> dict[str, CompiledGraph]:
    found: dict[str, CompiledGraph] = {}
    for graph in graphs:
        if not isinstance(graph, Graph):
            raise GraphError(f"App takes graphs, as in App(first, second, actions=[refund]), not {graph!r}.")
        if graph.name in found:
            raise GraphError(f"Two graphs are named {graph.name!r}. A name is a workflow type, and must be unique.")
        found[graph.name] = CompiledGraph(graph)
        for action in found[graph.name].actions.values():
            _check_action(action, app_policy)
    return found


def callable_actions(actions: Sequence[Action[..., Any]], app_policy: Policy | None) -> dict[str, Action[..., Any]]:
    """Checked, and by name."""
    if not isinstance(actions, Sequence) or not all(isinstance(each, Action) for each in actions):
        raise GraphError("actions= takes a list of functions decorated with @action.")
    found: dict[str, Action[..., Any]] = {}
    for action in actions:
        if found.setdefault(action.name, action) is not action:
            raise GraphError(f"Two of the app's actions are named {action.name!r}. Give one a name= of its own.")
        _check_action(action._definition, app_policy)
    return found


def _check_action(action: ActionDefinition, app_policy: Policy | None) -> None:
    check_name(action.name, "action")
    own, known = action.fixed_policy, action.parameters.schema.get("properties", {})
    for name in editable_names(own) if own else []:
        if name not in known:
            raise GraphError(f"Action {action.name} has no parameter {name!r} to edit. {suggest(name, known)}")
    if action.policy_fn is None and (policy := for_action(action.risk, own, app_policy)):
        try:
            check_feasible(policy)
        except Invalid as error:
            raise GraphError(f"Action {action.name}: {error}") from None
