"""Reads a decision with the deployed code: its verdict, its answer or its edit. The engine then judges it."""

from gatepost.core.model import ids, limits
from gatepost.core.model.equality import same
from gatepost.core.model.receipt import Refusal
from gatepost.core.model.request import OUTCOME_FORM, kind_of
from gatepost.core.model.serialization import Json, dump
from gatepost.core.model.signals import Decision
from gatepost.core.protocol.activities import (
    CheckInput,
    CheckResult,
)
from gatepost.core.protocol.transitions import Proposal
from gatepost.core.worker import call_validation, forms
from gatepost.core.worker.check_signature import signing_key
from gatepost.core.worker.host import Host
from gatepost.core.worker.previews import preview_of
from gatepost.core.worker.replies import is_vote, read_verdict
from gatepost.core.worker.served_app import ServedApp

_CONTRADICTIONS = [("approve", False), ("reject", True)]


async def check_decision(served: ServedApp, task: CheckInput, host: Host) -> CheckResult:
    arrival = None if task.signal is None else await host.arrival(task.signal)
    key = None
    if served.keys and (signal := task.decision or task.other):
        try:
            key = await signing_key(served.keys, signal, task.request, arrival.time if arrival else None, host)
        except Refusal as refusal:
            return CheckResult(unsigned=refusal.message)
    return (await _read(served, task)).model_copy(update={"arrival": arrival, "signed_with": key})


async def _read(served: ServedApp, task: CheckInput) -> CheckResult:
    if task.decision is None:
        return CheckResult()
    decision, kind = task.decision, kind_of(task.request)
    checked = CheckResult(data=decision.data)
    if decision.decision in ("claim", "release"):
        return checked
    verdict = read_verdict(decision.said or "")
    if kind.takes_edit and decision.params is not None:
        checked = await _edit(served, task, decision)
    elif kind.takes_answer and task.request.form is not None:
        checked = _answer(served, task, decision, verdict)
    return checked.model_copy(update={"verdict": verdict})


def _answer(served: ServedApp, task: CheckInput, decision: Decision, verdict: str | None) -> CheckResult:
    request, form = task.request, task.request.form
    assert form is not None
    if form == OUTCOME_FORM and decision.data is None and is_vote(decision.said or ""):
        # Whoever says "approve" may mean "run it", which is not "it happened".
        return CheckResult(errors={"happened": "say yes or no"} if verdict == "approve" else {})
    if decision.decision == "reject" and decision.data is None:
        return CheckResult()
    compiled = served.app.graphs.get(request.graph)
    node = compiled.nodes.get(request.node or "") if compiled else None
    question = forms.Question(node.fn if node else None, request.run_id, request.reason, form)
    expects = forms.expected_by(question, task.model)
    data, errors = forms.fit(form, expects, None if decision.decision == "reject" else decision.said, decision.data)
    if errors and verdict == "reject" and decision.data is None:
        return CheckResult()
    if form.get("type") == "boolean" and (decision.decision or verdict, data) in _CONTRADICTIONS:
        errors = {"": "the data says the opposite of the decision or text. Send one or the other"}
    return CheckResult(data=data, errors=errors)


async def _edit(served: ServedApp, task: CheckInput, decision: Decision) -> CheckResult:
    request = task.request
    changes: Json = decision.params
    assert request.action
    assert request.risk
    if request.graph != ids.APPROVAL:
        if action := served.app.action(request.graph, request.action):
            checked = await call_validation.edit(
                action, request.params, changes, served.app.policy, task.proposed, by=request.started_by
            )
            if checked.edit and request.may_decide(decision.by, decision.groups):
                return checked.model_copy(update={"preview": await preview_of(action, checked.edit.params)})
            return checked
        return CheckResult(errors={"": f"the deployed graph has no action {request.action!r} to check it against"})
    if type(changes) is not type(request.params):
        return CheckResult(errors={"params": f"must be a {'map' if isinstance(request.params, dict) else 'string'}"})
    params = _merged(request.params, changes) if isinstance(changes, dict) else changes
    if len(dump(params)) > limits.PARAMS_BYTES:
        return CheckResult(errors={"params": f"would be past the limit of {limits.PARAMS_BYTES:,} bytes"})
    return CheckResult(edit=Proposal(action=request.action, params=params, risk=request.risk))


def _merged(params: dict[str, Json], changes: dict[str, Json]) -> dict[str, Json]:
    """A number that was only retyped, as 5000.0 to 5000, stays as it was."""
    return params | {key: value for key, value in changes.items() if key not in params or not same(params[key], value)}
