"""Approvals for a caller that has no graph."""

import asyncio
from datetime import timedelta
from uuid import uuid4

import pytest
from temporalio.client import WorkflowFailureError

from gatepost import App, GatepostError, Invalid, NotFound, Policy, RunExists, TimedOut
from tests.core.engine.shop import reaches, refusal


@pytest.mark.parametrize("params", [{"table": "users", "rows": [1, 2.5, None]}, "DROP TABLE users", "", {}])
async def test_the_caller_gets_back_what_was_approved(stage, params):
    client = await stage.serve(App())
    request = await client.allow("Tidy up?", "drop", params, by="zoe")
    assert (request.status, request.prompt, request.action, request.params) == ("pending", "Tidy up?", "drop", params)
    waiting = asyncio.create_task(client.wait_decision(request.id))
    assert (await refusal(client.approve(request.id, by="zoe"))).code == "not_eligible"
    await client.approve(request.id, by="ana")
    settled = await waiting
    assert (settled.approved, settled.params, settled.votes[0].by) == (True, params, "ana")
    assert await client.wait_decision(request.id) == settled


async def test_a_request_cannot_pass_for_an_approval(memory):
    request = await (await memory.serve(App())).allow("Tidy up?", "drop", {})
    with pytest.raises(GatepostError, match="wait_decision"):
        bool(request)


async def test_every_other_ending_is_not_approved(stage):
    client = await stage.serve(App())
    rejected, cancelled = [await client.allow("Tidy up?", "drop", {}) for _ in range(2)]
    with pytest.raises(TimedOut):
        await client.wait_decision(rejected.id, timeout=timedelta(milliseconds=20))
    expired = await client.allow("Tidy up?", "drop", {}, policy=Policy(timeout="1s"))
    await client.reject(rejected.id, by="ana")
    await client.cancel(cancelled.run_id)
    await stage.elapse(1)
    for status, request in {"rejected": rejected, "cancelled": cancelled, "expired": expired}.items():
        settled = await client.wait_decision(request.id)
        assert (settled.status, settled.approved, (await client.wait(request.run_id)).status) == (status, False, status)
    with pytest.raises(NotFound, match="no request"):
        await client.wait_decision(f"{rejected.run_id}~0")


async def test_risk_the_apps_policy_and_explain_apply(stage):
    app = App(policy=Policy(reviewers=["group:ops"]), explain=lambda prompt, action, reason: f"{action}: {reason}")
    client = await stage.serve(app)
    assert (await client.allow("Tidy up?", "drop", {}, risk="low")).approved
    high = await client.allow("Tidy up?", "drop", {}, risk="High")
    assert (high.policy, high.explanation) == (Policy(reviewers=["group:ops"], quorum=2), "drop: Tidy up?")


async def test_asking_again_under_one_run_id_is_the_same_request(stage):
    client, run_id = await stage.serve(App()), uuid4().hex

    def ask(rows):
        return client.allow("Tidy up?", "drop", {"rows": rows}, policy=Policy(timeout="4h"), run_id=run_id)

    first, second = await asyncio.gather(ask(1), ask(1))
    await client.approve(first.id, by="ana")
    third = await ask(1)
    assert (second.id, third.id, third.approved) == (first.id, first.id, True)
    for other in (2, True):
        with pytest.raises(RunExists):
            await ask(other)


@pytest.mark.parametrize(
    ("params", "edit", "after"), [({"a": 1, "b": 2}, {"b": 3}, {"a": 1, "b": 3}), ("rm -r /tmp", "ls", "ls")]
)
async def test_an_editable_approval_returns_the_edited_parameters(stage, params, edit, after):
    client = await stage.serve(App())
    locked = await client.allow("Run?", "shell", params)
    assert (await refusal(client.approve(locked.id, by="ana", params=edit))).code == "invalid"
    request = await client.allow("Run?", "shell", params, policy=Policy(editable=True))
    other_shape = {"a": 1} if isinstance(params, str) else "ls"
    assert (await refusal(client.approve(request.id, by="ana", params=other_shape))).code == "invalid"
    await client.approve(request.id, by="ana", params=edit)
    assert (await client.wait_decision(request.id)).params == after


async def test_bad_arguments_are_named_and_leave_the_run_id_free(stage):
    client = await stage.serve(App())
    good = {"prompt": "Tidy up?", "action": "drop", "params": {}, "run_id": uuid4().hex, "by": "zoe"}
    for change, named in [
        ({"params": [1]}, "params"),
        ({"params": {"when": object()}}, "not JSON"),
        ({"params": "x" * 600_000}, "limit"),
        ({"action": ""}, "action"),
        ({"risk": "severe"}, "risk"),
        ({"risk": "high", "policy": Policy(reviewers=["ana"])}, "cannot be met"),
        ({"policy": Policy(reviewers=["zoe"])}, "zoe started the run"),
    ]:
        with pytest.raises(Invalid, match=named):
            await client.allow(**good | change)
    assert (await client.allow(**good)).status == "pending"


async def test_any_temporal_client_can_start_an_approval(temporal):
    client = await temporal.serve(App())

    def start(arg):
        return client.temporal.start_workflow("gatepost.approval", arg, id=uuid4().hex, task_queue=client.task_queue)

    handle = await start({"prompt": "Tidy up?", "action": "drop", "params": "users", "policy": {"timeout": "2 days"}})
    (request,) = (await reaches(client, handle.id, lambda run: run.requests)).requests
    assert request.deadline - request.opened_at == timedelta(days=2)
    await handle.signal("resume", {"request_id": request.id, "decision": "reject", "by": "ana"})
    result = await handle.result()
    assert (result["id"], result["status"], result["approved"]) == (request.id, "rejected", False)
    with pytest.raises(WorkflowFailureError) as caught:
        await (await start({"prompt": "Tidy up?"})).result()
    assert "action: Field required" in str(caught.value.cause)
