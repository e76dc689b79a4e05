"""Runs an approved action, if the deployed code still takes what was approved."""

from time import monotonic, time
from typing import Any

from gatepost.core.graph import state_model
from gatepost.core.graph.action import ActionDefinition
from gatepost.core.graph.context import Context
from gatepost.core.graph.invoke import invoke
from gatepost.core.model import ids, limits
from gatepost.core.model.errors import GatepostError, Invalid, Unavailable, describe
from gatepost.core.model.log import log
from gatepost.core.model.outcome import NOT_KEPT
from gatepost.core.model.policy import APPROVALS, approvals_needed, stage_numbers
from gatepost.core.model.serialization import check_size, dump, plain
from gatepost.core.protocol.activities import (
    ActionInput,
    ActionResult,
)
from gatepost.core.protocol.transitions import Proposal
from gatepost.core.worker import call_validation, grant_use
from gatepost.core.worker.attempt import run_once
from gatepost.core.worker.host import Host, load_context
from gatepost.core.worker.served_app import ServedApp
from gatepost.core.worker.signed_approval import SignedApproval

CONFIRM_SECONDS = 2.0
CONFIRM_TRIES = 5


async def run_action(served: ServedApp, task: ActionInput, host: Host) -> ActionResult:
    if task.execution_id != host.execution_id:
        return ActionResult(how="reset", reason="The run was reset after the action had been started.")
    action = served.app.action(task.graph, task.action)
    if action is None:
        owner = "app" if task.graph == ids.CALL else f"graph {task.graph!r}"
        return ActionResult(how="stall", reason=f"The deployed {owner} has no action {task.action!r}.")
    try:
        values = call_validation.as_approved(action, task.params)
    except Invalid as error:
        return ActionResult(
            how="stall",
            reason=f"The deployed action {task.action!r} does not take what was approved: {error}",
        )
    try:
        args = [await _context(served, task, host)] if action.parameters.takes_context else []
    except (Invalid, Unavailable) as error:
        return ActionResult(how="stall", reason=f"Action {task.action!r} cannot run. {error}")
    if task.probe:
        return ActionResult(
            how="ready",
            call=await call_validation.afresh(action, task.proposed, task.params, served.app.policy, task.started_by),
        )
    try:
        now, why = await _judged_again(served, action, task, host)
    except (GatepostError, TimeoutError) as error:  # raised from here, it would pass for the action's own failure
        return ActionResult(
            how="stall", reason=f"The approval of {task.action!r} could not be verified. {describe(error)}"
        )
    if why:
        return ActionResult(how="again", reason=why, call=now)
    since = time()
    if why := await _last_check(served, action, task, now, host):
        return ActionResult(how="again", reason=why, call=now if task.grant else None)
    log().info("action started")

    async def call() -> ActionResult:
        return _done(await invoke(action.fn, *args, **values), task.action)

    return await (call() if task.idempotent else run_once(call, action, task, host, since))


async def _judged_again(
    served: ServedApp, action: ActionDefinition, task: ActionInput, host: Host
) -> tuple[Proposal, str | None]:
    """The call by the deployed code, and why its approval is not enough for that, if it is not."""
    by = await host.started_by() if served.keys and action.rules else task.started_by
    now = await call_validation.propose(action, task.params, served.app.policy, by=by)
    why = _no_longer_holds(task, now)
    if served.keys and now.policy and not why:
        why = await SignedApproval(served.keys, action, task, host).spend(now.policy)
    return now, why


async def _last_check(
    served: ServedApp, action: ActionDefinition, task: ActionInput, now: Proposal, host: Host
) -> str | None:
    """Why it may not start after all. Both answers must be fresh, so after a slow one both are asked for again."""
    for _ in range(CONFIRM_TRIES):
        if not await host.may_start():
            return "The run was ending by the time a worker took the action up."
        asked = monotonic()
        why = await grant_use.doubt(served.keys, action, task, now.policy, host) if task.grant else None
        if why or not task.grant or monotonic() - asked < CONFIRM_SECONDS:
            return why
    return f"The standing approval {task.grant} could not be confirmed in time."


async def _context(served: ServedApp, task: ActionInput, host: Host) -> Context[Any]:
    node = None if task.graph == ids.CALL else served.app.graphs[task.graph].nodes.get(task.node)
    model, context = node.models[0] if node else None, await load_context(task, host)
    if model:
        state_model.typed(model, context.state)
    return Context(context, model, run_id=task.run_id, key=task.key, deps=served.deps)


def _no_longer_holds(task: ActionInput, now: Proposal) -> str | None:
    if refusal := now.error or now.denied:
        return refusal
    if task.version and now.version != task.version:
        return f"{task.action} has changed since the call was proposed."
    if APPROVALS[now.risk] > APPROVALS[task.risk]:
        return f"The risk of {task.action} has risen from {task.risk} to {now.risk}."
    if now.policy and (needed := approvals_needed(now.policy)) > task.approvals:
        return f"{task.action} now needs {needed} approval(s), and has {task.approvals}."
    if now.policy and (stages := len(stage_numbers(now.policy))) > task.stages:
        return f"{task.action} now has {stages} stages of review, and went through {task.stages}."
    if task.idempotent and not now.idempotent:
        return f"{task.action} is no longer idempotent."
    return None


def _done(result: object, action: str) -> ActionResult:
    """The action has happened, so a result that cannot be stored must not make it look failed."""
    try:
        value = plain(result, f"The result of {action}")
        check_size(len(dump(value)), limits.ACTION_RESULT_BYTES, f"The result of {action}")
    except Exception as error:
        return ActionResult(how="done", reason=f"{describe(error)} {NOT_KEPT}")
    return ActionResult(how="done", result=value)
