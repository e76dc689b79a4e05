"""An execution's first activity: reads the start input, and says what the run does first."""

from pydantic_core import from_json

from gatepost.core.graph import state_model
from gatepost.core.graph.action_params import InvalidParams
from gatepost.core.model import ids, limits
from gatepost.core.model.changes import Changes
from gatepost.core.model.errors import Invalid, clip, describe, suggest
from gatepost.core.model.feasibility import check_feasible
from gatepost.core.model.policy import for_action
from gatepost.core.model.serialization import check_size, dump
from gatepost.core.model.signals import Sender
from gatepost.core.model.start_input import Allow, DirectCall, Start, StartInput, fingerprint, read_start
from gatepost.core.protocol.activities import (
    BeginInput,
    BeginResult,
)
from gatepost.core.protocol.transitions import Go, Proposal, Propose, StepResult
from gatepost.core.protocol.version import encode
from gatepost.core.worker import call_validation
from gatepost.core.worker.failures import Fatal
from gatepost.core.worker.host import Host
from gatepost.core.worker.policy_warnings import warn_for_action
from gatepost.core.worker.run_node import PROMPT_LENGTH, check_request_size
from gatepost.core.worker.served_app import ServedApp


async def begin_run(served: ServedApp, task: BeginInput, host: Host) -> BeginResult:
    if task.forged and served.keys:
        # Its requests could have the ids of others, whose votes have been signed or used.
        raise Fatal("The run was started from the snapshot of a rollover, but no execution rolled over into it.")
    if task.after and not task.reset and (latest := await host.superseded_by(task.after)):
        return BeginResult(engine=1, superseded_by=from_json(encode(latest)))
    if task.args is None:
        return BeginResult(engine=1, reset=task.reset, doubts_reports=served.keys is not None)
    if task.graph not in ids.WITHOUT_GRAPH and task.graph not in served.app.graphs:
        known = suggest(task.graph, served.app.graphs)
        raise Fatal(f"The worker serves no graph {clip(task.graph, 200)!r}. {known}", "unknown_graph")
    try:
        check_size(sum(map(len, task.args)), served.worker_rules.context_bytes, "The start input")
        start = read_start(task.graph, task.args)
        first = await _first_step(served, task, start)
    except Invalid as error:
        raise Fatal(str(error)) from None
    return BeginResult(
        engine=2 if isinstance(start, DirectCall) else 1,
        reset=task.reset,
        first=first,
        sender=Sender(by=start.by, via=start.via, unverified=start.unverified),
        fingerprint=fingerprint(task.graph, start),
        callback_url=start.callback_url if isinstance(start, Allow) else None,
    )


async def _first_step(served: ServedApp, task: BeginInput, start: StartInput) -> StepResult:
    if isinstance(start, DirectCall):
        return await _direct_call(served, task.run_id, start)
    return _approval(served, start) if isinstance(start, Allow) else _entry(served, task.graph, start)


async def _direct_call(served: ServedApp, run_id: str, call: DirectCall) -> StepResult:
    action = served.app.action(ids.CALL, call.action)
    if action is None:
        known = suggest(call.action, served.app.actions)
        raise Fatal(f"App(actions=) lists no action {call.action!r}. {known}", "unknown_action")
    try:
        params = action.parameters.validated(call.params or {})
    except InvalidParams as error:
        raise Invalid(f"The parameters of {action.name} are not valid: {describe(error)}") from None
    reason = call.reason or ""
    check_size(len(reason.encode()), limits.REQUEST_BYTES // 8, "The reason")
    propose = Propose(
        do="propose",
        calls=(
            await call_validation.propose(
                action, params, served.app.policy, run_id, by=call.by, not_before=call.not_before
            ),
        ),
        prompt=clip(call.prompt or reason, PROMPT_LENGTH),
        reason=reason,
        explain=served.app.explain is not None,
    )
    return StepResult(next=propose, rules=served.worker_rules)


def _entry(served: ServedApp, graph: str, start: Start) -> StepResult:
    compiled, given = served.app.graphs[graph], start.state or {}
    model, every = compiled.options.state, [*filter(None, compiled.models.values())]
    writes = state_model.writes(given, every if model else [])
    if model:
        writes = state_model.validated(writes, given, model, given)
        writes += state_model.defaults(state_model.typed(model, given), given)
    changes = Changes(messages=start.messages, state=tuple(writes))
    check_size(len(dump(changes)), served.worker_rules.context_bytes, "The start input, as it is stored,")
    return StepResult(next=Go(do="go", to=compiled.target("")), changes=changes, rules=served.rules(compiled))


def _approval(served: ServedApp, allow: Allow) -> StepResult:
    check_request_size(allow, allow.prompt, "The approval")
    if allow.policy and allow.policy.standing:
        raise Invalid("The policy of allow() cannot have standing: a standing approval covers only a deployed action.")
    if allow.callback_url:
        served.check_callback(allow.callback_url)
    if policy := for_action(allow.risk, allow.policy, served.app.policy):
        check_feasible(policy, [allow.by])
        names = allow.params if isinstance(allow.params, dict) else ["params"]
        warn_for_action(allow.action, allow.risk, allow.policy, policy, names)
    asked = Proposal(action=allow.action, params=allow.params, risk=allow.risk, policy=policy)
    explain = served.app.explain is not None
    propose = Propose(do="propose", calls=(asked,), prompt=allow.prompt, reason=allow.prompt, explain=explain)
    return StepResult(next=propose, rules=served.worker_rules)
