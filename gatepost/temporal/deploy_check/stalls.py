"""Says what an app lacks of what a run needs next. No node and no action is run."""

from collections.abc import Iterator, Mapping

from gatepost.core.client.run_view import RunView
from gatepost.core.engine.branch import Branch
from gatepost.core.graph import state_model
from gatepost.core.graph.action import ActionDefinition
from gatepost.core.graph.app import Deployment
from gatepost.core.graph.compiled import CompiledGraph, scope_of
from gatepost.core.model import ids
from gatepost.core.model.errors import Invalid, suggest
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json
from gatepost.core.protocol.transitions import Fork, Join, Proposal, Propose, Route, Sleep, Stop
from gatepost.core.worker import call_validation
from gatepost.core.worker.join_migration import check_joined, migrate_join


def stalls(app: Deployment, view: RunView) -> list[str]:
    """Each reason why the run would stall if `app` were deployed."""
    if view.graph == ids.APPROVAL or view.status.ended:
        return []
    if view.graph == ids.CALL:
        actions = {name: action._definition for name, action in app.actions.items()}
        return list(_of_calls(actions, "app", view, view.position.root))
    compiled = app.graphs.get(view.graph)
    if compiled is None:
        return [f"The app has no graph {view.graph!r}. {suggest(view.graph, app.graphs)}"]
    branches = view.position.branches.values() if view.begun else ()
    return list(dict.fromkeys(reason for branch in branches for reason in _of_branch(compiled, view, branch)))


def _of_branch(compiled: CompiledGraph, view: RunView, branch: Branch) -> Iterator[str]:
    try:
        _check_joins(compiled, branch)
        joins = [
            migrate_join(compiled, (*branch.forks, branch.split.source), branch.joins, join) for join in branch.arrivals
        ]
    except Invalid as error:
        yield str(error)
        return
    for name, runs in _needed(branch, joins):
        if name not in (compiled.nodes if runs else compiled.edges):
            yield f"The graph has no node {name!r}. {suggest(name, compiled.nodes)}"
            continue
        node = compiled.nodes.get(name)
        try:
            for model in filter(None, node.models if node else [compiled.models[scope_of(name)]]):
                # While a fork is open, its branches may yet write what the node after them requires.
                if not isinstance(branch.cursor.next, Fork):
                    state_model.typed(model, branch.context.whole(view.fetched).state)
        except Invalid as error:
            yield f"Node {name!r} cannot run. {error}"
    yield from _of_calls(compiled.actions, "graph", view, branch)


def _of_calls(actions: Mapping[str, ActionDefinition], owner: str, view: RunView, branch: Branch) -> Iterator[str]:
    if isinstance(next := branch.cursor.next, Propose):
        requests = [each for each in view.requests.values() if (each.node or "") == branch.node]
        for index, call in enumerate(next.calls):
            if index not in branch.cursor.settled or branch.cursor.settled[index].reopened:
                yield from _of_call(actions, owner, call, requests)


def _check_joins(compiled: CompiledGraph, branch: Branch) -> None:
    """A branch that has forked is judged where it goes on: from inside, its own join can pass for an outer one."""
    if not isinstance(branch.cursor.next, Fork):
        check_joined(compiled, branch.node, branch.joins)
    elif branch.parent:
        ahead = {compiled.target(name).node for name in compiled.joins.of(branch.split.source)}
        for node in sorted(ahead - {join.to.node for join in branch.cursor.made.values()}):
            check_joined(compiled, node, branch.parent.joins)


def _needed(branch: Branch, joins: list[Join]) -> list[tuple[str, bool]]:
    """The nodes that the branch is committed to, and whether each must run or only have its edges followed."""
    next = branch.cursor.next
    if isinstance(next, Fork):
        unstarted = (next.to if next.each else next.to[branch.unstarted.start :]) if branch.unstarted else ()
        runs = [(target.node, True) for target in (*unstarted, *(join.to for join in joins))]
        return runs + ([(next.source, False)] if scope_of(next.source) and not joins else [])
    if isinstance(next, Route):
        return [(next.node, False)]
    return [] if isinstance(next, Stop) else [(branch.node, not isinstance(next, Propose | Sleep))]


def _of_call(
    actions: Mapping[str, ActionDefinition], owner: str, call: Proposal, requests: list[Request]
) -> Iterator[str]:
    action = actions.get(call.action)
    if action is None:
        yield f"The {owner} has no action {call.action!r}. {suggest(call.action, actions)}"
        return
    for params in _params(call, requests):
        try:
            call_validation.as_approved(action, params)
        except Invalid as error:
            yield f"Action {call.action!r} does not take the parameters that wait for it: {error}"


def _params(call: Proposal, requests: list[Request]) -> list[Json]:
    """The parameters as they stand, which after an edit are no longer those that were proposed."""
    own = [each for each in requests if each.action == call.action]
    waiting = [each.params for each in own if each.status.open]
    approved = [each.params for each in own[-1:] if each.approved]
    return waiting + approved or [call.params]
