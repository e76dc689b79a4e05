import asyncio
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

from gatepost import Graph, NotFound, Policy, Refused, Result, Risk, action, add
from gatepost.core.model.serialization import dump
from gatepost.temporal.readers import Readers
from tests.core.engine.parts import answer, ask, echo, executions, reaches, returns, roll_over, wire
from tests.stages import eventually, listed


async def count(ctx):
    return Result.done(state={"n": add(1)})


def counting(steps, *, local=False, then=None):
    edges = [("count", "count", {"when": lambda ctx: ctx.state["n"] < steps})] + [("count", "then")] * bool(then)
    return wire(*edges, nodes={"count": count} | ({"then": then} if then else {}), local=local, max_steps=1000)


def paying(paid):
    @action(risk=Risk.HIGH)
    async def pay(amount: int) -> None:
        paid.append(amount)

    return Graph("g").add_node("plan", returns(Result.propose(pay.call(40))), actions=[pay])


@pytest.mark.parametrize(("local", "steps"), [(False, 12), (True, 90)])
async def test_trail_and_checkpoints_read_across_rollovers_at_work(stage, local, steps):
    stage.rollover_events = 30
    client = await stage.serve(counting(steps, local=local))
    run_id = (await client.start("g", "go", by="ana")).run_id
    streamed = await listed(client.events(run_id))
    run, audit = await client.get(run_id), await client.audit(run_id)
    assert len(await executions(client, run_id)) > 2
    assert (run.status, run.state, run.started_by) == ("completed", {"n": steps}, "ana")
    assert [each.kind for each in audit] == ["run.started", *["node.finished"] * steps, "run.completed"]
    assert [each.seq for each in audit] == list(range(1, steps + 3))
    assert streamed == audit
    assert await listed(client.events(run_id, after=3)) == audit[3:]
    points = await client.checkpoints(run_id)
    assert [(each.step, each.state.get("n", 0)) for each in points] == [(n, n) for n in range(steps + 1)]
    assert (await client.start("g", "go", run_id=run_id)).status == "completed"


async def test_votes_claims_and_resend_ids_outlast_a_rollover(stage):
    stage.rollover_events, paid = 30, []
    client = await stage.serve(paying(paid))
    run = await client.invoke("g", by="sam")
    [request] = run.requests
    await client.approve(request.id, by="ana", id="click")
    before = await client.claim(request.id, by="bo")
    await roll_over(stage, run.run_id)
    assert (await client.get(run.run_id)).requests == [before]

    async def in_inbox():
        return await listed(client.inbox()) == [before]

    await eventually(in_inbox)
    assert len((await client.approve(request.id, by="ana", id="click")).votes) == 1
    for by, code in [("cy", "claimed"), ("sam", "not_eligible")]:
        with pytest.raises(Refused) as refused:
            await client.approve(request.id, by=by)
        assert refused.value.code == code
    assert (await client.approve(request.id, by="bo")).approved
    assert ((await client.wait(run.run_id)).status, paid) == ("completed", [40])


async def test_deadline_outlasts_a_rollover(stage):
    stage.rollover_events = 20
    client = await stage.serve(wire(nodes={"gate": ask("gate", policy=Policy(timeout=timedelta(seconds=6)))}))
    run = await client.invoke("g")
    while (now := await client.wait(run.run_id)).execution_id == run.execution_id and now.requests:
        await stage.signal(run.run_id, b"[]")
    assert now.requests == run.requests
    await stage.elapse(6)
    assert (await reaches(client, run.run_id, "expired")).ended_at >= run.requests[0].deadline


async def test_buffered_messages_and_their_ids_outlast_a_rollover(stage):
    stage.rollover_events = 30
    client = await stage.serve(wire(("gate", "chat"), nodes={"gate": ask("gate"), "chat": echo}))
    run = await client.invoke("g")
    await client.send(run.run_id, "one", id="1")
    await roll_over(stage, run.run_id)
    await stage.signal(run.run_id, b'{"text": "one", "id": "1"}', "message")
    await client.send(run.run_id, "two")
    run = await client.resume(run.run_id, "open")
    assert [each.text for each in run.messages if each.role == "user"] == ["open", "one", "two"]


async def test_latecomer_is_told_of_a_request_settled_before_a_rollover(stage):
    stage.rollover_events = 30
    client = await stage.serve(wire(("a", "b"), nodes={"a": ask("a"), "b": ask("b")}))
    [request] = (await client.invoke("g")).requests
    await client.approve(request.id, by="ana")
    await roll_over(stage, request.run_id)
    with pytest.raises(Refused, match="already approved by ana"):
        await client.reject(request.id, by="bo")
    assert (await client.request(request.id)).approved


async def test_text_that_is_a_message_and_text_that_was_dropped_outlast_a_rollover(memory):
    memory.rollover_events = 20
    for keep in (1, 5):
        nodes = {"a": returns(Result.done("said")), "b": returns(Result.interrupted("?", messages=["other"]))}
        client = await memory.serve(wire(("a", "b"), nodes=nodes, keep_messages=keep))
        run = await client.invoke("g", "go")
        await roll_over(memory, run.run_id)
        assert (await client.get(run.run_id)).text == "said"


async def test_real_approval_gets_through_a_flood_of_refused_signals(stage):
    stage.rollover_events, paid = 200, []
    client = await stage.serve(paying(paid).add_node("hold", ask("hold")).add_edge("plan", "hold"))
    [request] = (await client.invoke("g")).requests
    await client.approve(request.id, by="ana")
    junk = [b"[]", b'"approve"', b'{"request_id": "x~1", "decision": "approve", "by": "eve"}', b'{"by": 7}']

    async def flood(payload):
        for _ in range(60):
            await stage.signal(request.run_id, payload)

    async def approve():
        await flood(junk[0])
        await stage.signal(request.run_id, dump({"request_id": request.id, "decision": "approve", "by": "bo"}))

    await flood(junk[1])
    await asyncio.gather(approve(), *map(flood, [junk[0], junk[2], junk[3]]))
    await client.wait(request.run_id)
    kinds = [each.kind for each in await client.audit(request.run_id)]
    assert (paid, kinds.count("signal.refused"), kinds.count("request.approved")) == ([40], 300, 1)
    assert len(await executions(client, request.run_id)) > 1


async def test_deleted_execution_is_reported_as_missing(temporal):
    temporal.rollover_events = 30
    client = await temporal.serve(counting(10, then=ask("gate")))
    run = await client.invoke("g")
    whole, first = await client.audit(run.run_id), (await executions(client, run.run_id))[0]
    last_seq = (await client._backend.read(run.run_id, first)).view.seq
    execution = WorkflowExecution(workflow_id=run.run_id, run_id=first)
    await client.temporal.workflow_service.delete_workflow_execution(
        DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
    )

    async def gap():
        trail = await client.audit(run.run_id)
        return trail if trail[0].kind == "trail.missing" else None

    trail = await eventually(gap, 90)
    assert f"Events 1 to {last_seq} are gone" in trail[0].text
    assert trail[1:] == whole[last_seq:]
    assert (await client.checkpoints(run.run_id))[0].step > 0
    with pytest.raises(NotFound, match="retention"):
        await client.fork(run.run_id, step=0)
    assert (await answer(client, run, "gate", "go")).status == "completed"
    assert (await listed(client.events(run.run_id)))[0] == trail[0]


async def test_a_decision_counts_though_the_run_rolls_over_while_the_client_reads_it(temporal, monkeypatch):
    temporal.rollover_events = 30
    client = await temporal.serve(paying([]))
    run = await client.invoke("g")
    await roll_over(temporal, run.run_id)

    async def overtaken(readers, run_id, execution_id, *more, follow=Readers.follow):
        return await follow(readers, run_id, execution_id or run.execution_id, *more)

    monkeypatch.setattr(Readers, "follow", overtaken)
    assert [vote.by for vote in (await client.approve(run.requests[0].id, by="ana")).votes] == ["ana"]


async def test_a_flood_of_large_signals_does_not_end_a_run_whose_node_is_executing(temporal):
    done = asyncio.Event()

    async def slow(ctx):
        await done.wait()
        return Result.done()

    client = await temporal.serve(wire(("a", ["slow", "gate"]), nodes={"slow": slow, "gate": ask("gate")}))
    run = await client.start("g")

    async def requests():
        return (await client.get(run.run_id)).requests

    [request] = await eventually(requests)
    events = client.events(run.run_id)
    for _ in range(30):
        await temporal.signal(run.run_id, b'"%s"' % (b"x" * 1_900_000))
        await anext(event async for event in events if event.kind == "signal.refused")
    await events.aclose()
    assert (await client.approve(request.id, by="ana")).approved
    done.set()
    assert (await client.wait(run.run_id)).status == "completed"
