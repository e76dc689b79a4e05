"""Questions, approvals, branches, and what operators and outages do to a run."""

import asyncio
import os
import tempfile
import threading
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

from pydantic import BaseModel
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from gatepost import Graph, Policy, Refused, Result, Risk, WrongStatus, action, add, append
from gatepost.core.model.push_config import PushConfig
from gatepost.core.model.serialization import dump
from gatepost.core.model.signals import WATCH
from tests.core.engine import shop
from tests.core.engine.parts import answer, ask, echo, log, reaches, returns, roll_over, wire
from tests.histories.features.recording import begin, ends, feature, proposing
from tests.histories.malformed import send_each_twice
from tests.mcp.shops import Shop, rule
from tests.stages import eventually
from tests.temporal.test_racing_operators import closed, held_up

GATE = {"gate": ask("gate")}


class Amount(BaseModel):
    cents: int


@action(risk=Risk.HIGH, policy=Policy(editable=True))
async def refund(amount: int) -> str:
    return f"refunded {amount}"


@feature
async def question(stage, run_id):
    await begin(stage, run_id, wire(("gate", "after"), nodes=GATE))
    await stage.signal(run_id, b'"approve"')
    await ends(stage, run_id)


@feature
async def typed_answer(stage, run_id):
    await begin(stage, run_id, wire(nodes={"gate": ask("gate", expects=Amount)}))
    with suppress(Refused):
        await stage.client.resume(run_id, data={"cents": "many"})
    await stage.client.resume(run_id, data={"cents": 0}, by="ana")
    await ends(stage, run_id)


@feature
async def deadline(stage, run_id):
    second = timedelta(seconds=1)
    policy = Policy(
        reviewers=["ana"], timeout=5 * second, remind_every=3 * second, escalate_after=2 * second, escalate_to=["bo"]
    )
    await begin(stage, run_id, wire(("gate", "give_up", {"on": "expired"}), nodes={"gate": ask("gate", policy=policy)}))
    await ends(stage, run_id)


@feature
async def late_signal(stage, run_id):
    policy = Policy(timeout=timedelta(seconds=8))
    graph = wire(("a", ["b", "c"]), nodes={name: ask(name, policy=policy) for name in "bc"})
    in_time, late = (await begin(stage, run_id, graph)).requests
    await stage.stop()
    await stage.signal(run_id, dump({"request_id": in_time.id, "text": "in time"}))
    await asyncio.sleep(9)
    await stage.signal(run_id, dump({"request_id": late.id, "text": "late"}))
    await stage.serve(graph)
    await ends(stage, run_id, "expired")


@feature
async def approval_with_edit_and_quorum(stage, run_id):
    run = await begin(stage, run_id, proposing(refund.call(40)), explain=lambda *_: "Explained")
    client, id = stage.client, run.requests[0].id
    await client.claim(id, by="ana")
    await client.release(id, by="ana")
    await client.approve(id, by="ana")
    await client.approve(id, by="bo", params={"amount": 30}, comment="Less")
    with suppress(Refused):
        await client.approve(id, by="cy")
    await client.approve(id, by="cy", revision=2)
    await ends(stage, run_id)


@action(risk=Risk.LOW, timeout=timedelta(seconds=1))
async def hang() -> None:
    await asyncio.Event().wait()


@feature
async def unknown_outcome(stage, run_id):
    run = await begin(stage, run_id, proposing(hang.call()))
    await stage.client.resume(run_id, request_id=run.requests[0].id, data={"happened": True}, by="ana")
    await ends(stage, run_id)


@feature
async def allow(stage, run_id):
    request = await (await stage.serve()).allow("Drop it?", "drop_table", {"table": "tmp"}, run_id=run_id)
    await stage.client.reject(request.id, by="ana", comment="Still in use")
    await ends(stage, run_id, "rejected")


@feature
async def branches(stage, run_id):
    edges = [("a", ["gate", "c"]), ("c", "x", {"each": "items", "limit": 2}), (["x"], "y"), (["gate", "y"], "z")]
    run = await begin(stage, run_id, wire(*edges, nodes=GATE), {"items": [1, 2, 3], "pad": "p" * 2100})
    await answer(stage.client, run, "gate", "go")
    await ends(stage, run_id)


@feature
async def subgraph(stage, run_id):
    inner = wire(("x", ["y", "gate"]), nodes=GATE, name="inner")
    run = await begin(stage, run_id, wire(("sub", "mend", {"on": "rejected"}), nodes={"sub": inner}))
    await answer(stage.client, run, "gate", "no")
    await ends(stage, run_id)


@feature
async def conversation(stage, run_id):
    await begin(stage, run_id, wire(nodes={"chat": echo}, keep_messages=3))
    for text in ("one", "one", "two", "bye"):
        await stage.signal(run_id, dump({"text": text, "id": text}), "message")
    await ends(stage, run_id)


@feature
async def rollover(stage, run_id):
    stage.rollover_events = 30
    graph = proposing(refund.call(40)).add_node("b", log("b")).add_node("c", ask("c")).add_node("d", log("d"))
    run = await begin(stage, run_id, graph.add_edge("plan", ["b", "c"]).add_edge(["b", "c"], "d"))
    await stage.client.approve(run.requests[0].id, by="ana")
    await stage.client.send(run_id, "buffered")
    await roll_over(stage, run_id)
    await stage.client.approve(run.requests[0].id, by="bo")
    await roll_over(stage, run_id)
    await stage.client.resume(run_id, "go")
    await ends(stage, run_id)


@feature
async def stall(stage, run_id):
    run = await begin(stage, run_id, wire(nodes=GATE))
    await stage.serve(wire(nodes={"renamed": ask("gate")}))
    await answer(stage.client, run, "gate", "kept")
    await stage.serve(wire(nodes=GATE))
    await ends(stage, run_id)


@feature
async def retry(stage, run_id):
    results = [Result.done("mended")]
    await begin(stage, run_id, wire(("a", "b"), nodes={"b": lambda ctx: results[1]}))
    results.append(results[0])
    await stage.client.retry(run_id, by="ops")
    await ends(stage, run_id)


@feature
async def fork(stage, run_id):
    await begin(stage, run_id, wire(("a", "b")))
    await ends(stage, (await stage.client.fork(run_id, step=1, new_run_id=f"{run_id}-copy", by="ops")).run_id)


@feature
async def reset(stage, run_id):
    run = await begin(stage, run_id, wire(("gate", "hold"), nodes=GATE | {"hold": ask("hold")}))
    await answer(stage.client, run, "gate", "first")
    temporal = stage.client.temporal
    events = (await temporal.get_workflow_handle(run_id).fetch_history()).events
    signal = next(each for each in events if each.HasField("workflow_execution_signaled_event_attributes"))
    after = next(
        each for each in events[signal.event_id :] if each.HasField("workflow_task_completed_event_attributes")
    )
    await temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=run_id),
            workflow_task_finish_event_id=after.event_id,
            request_id=uuid4().hex,
        )
    )
    run = await stage.client.wait(run_id)
    await answer(stage.client, await answer(stage.client, run, "gate", "second"), "hold", "go")
    await ends(stage, run_id)


@feature
async def cancel(stage, run_id):
    await begin(stage, run_id, proposing(refund.call(40)))
    await stage.client.cancel(run_id, by="ops", reason="Not needed")
    await ends(stage, run_id, "cancelled")


@feature
async def local_nodes(stage, run_id):
    loop = ("count", "count", {"when": lambda ctx: ctx.state["n"] < 5})
    nodes = {"count": returns(Result.done(state={"n": add(1)}))} | GATE
    run = await begin(stage, run_id, wire(loop, ("count", "gate"), nodes=nodes, local=True))
    await answer(stage.client, run, "gate", "go")
    await ends(stage, run_id)


@feature
async def courier(stage, run_id):
    kinds = []

    async def listener(event):
        kinds.append(event.kind)

    async def told():
        return "run.completed" in kinds

    await answer(stage.client, await begin(stage, run_id, wire(nodes=GATE), listeners=[listener]), "gate", "go")
    await eventually(told)


@feature
async def hooks(stage, run_id):
    """The run's status changes, and then the workflow that keeps its push configs. None is set in time to be used."""
    run = await begin(stage, run_id, wire(nodes=GATE))
    await stage.client._backend.signal(run_id, WATCH, b"null")
    await answer(stage.client, run, "gate", "go")
    await stage.client.temporal.get_workflow_handle(run_id).result()
    await stage.client._backend.set_push_config(run_id, "mine", PushConfig(url="http://127.0.0.1/hook"))


@feature
async def retry_of_an_edited_call(stage, run_id):
    tries = []

    @action(policy=Policy(editable=True))
    async def pay(amount: int) -> None:
        tries.append(amount)
        if len(tries) == 1:
            raise RuntimeError("The bank is closed.")

    run = await begin(stage, run_id, proposing(pay.call(40)))
    await stage.client.approve(run.requests[0].id, by="ana", params={"amount": 30})
    await ends(stage, run_id, "failed")
    await stage.client.retry(run_id, by="ops")
    await stage.client.approve((await stage.client.wait(run_id)).requests[0].id, by="ana")
    await ends(stage, run_id)


@feature
async def cancel_inside_an_action(stage, run_id):
    began, go = asyncio.Event(), asyncio.Event()

    @action(risk=Risk.LOW)
    async def pay() -> None:
        began.set()
        await go.wait()

    client = await stage.serve(proposing(pay.call()))
    await client.start("g", run_id=run_id)
    await began.wait()
    await client.temporal.get_workflow_handle(run_id).cancel()
    async for event in client.events(run_id):
        if event.kind == "run.stopping":
            go.set()


@feature
async def local_nodes_beside_a_question(stage, run_id):
    async def slow(ctx):
        await asyncio.sleep(0.6)
        return Result.done(state={"n": add(1)})

    edges = ("a", ["gate", "slow"]), ("slow", "slow", {"when": lambda ctx: ctx.state["n"] < 4})
    run = await begin(stage, run_id, wire(*edges, nodes=GATE | {"slow": slow}, local=True))
    await answer(stage.client, run, "gate", "go")


@feature
async def payload_store(stage, run_id):
    """Messages, a list and a value stay in the store over two rollovers, and `each` takes its items from there."""

    async def read(ctx):
        if ctx.item[0] == "b" and ctx.reply is None:
            return Result.interrupted("b", state={"blob": "small"})
        return Result.done(state={"log": append(ctx.item[0])})

    stage.rollover_events, pages = 30, [letter * 300_000 for letter in "abc"]
    fill = returns(Result.done(messages=pages, state={"pages": pages, "blob": "x" * 600_000}))
    edges = ("fill", "gate"), ("gate", "read", {"each": "pages"}), (["read"], "end")
    run = await begin(stage, run_id, wire(*edges, nodes=GATE | {"fill": fill, "read": read}, keep_messages=4))
    await roll_over(stage, run_id)
    run = await answer(stage.client, run, "gate", "go")
    await roll_over(stage, run_id)
    await answer(stage.client, run, "b", "go")
    await ends(stage, run_id)


@feature
async def join_changed_by_a_deploy(stage, run_id):
    fork = "a", ["b", "gate"]
    run = await begin(stage, run_id, wire(fork, (["b", "gate"], "ship"), nodes=GATE))
    await stage.serve(wire(fork, (["b", "gate"], "sign"), ("sign", "ship"), nodes=GATE))
    await answer(stage.client, run, "gate", "go")
    await ends(stage, run_id)


@feature
async def fork_of_an_unknown_outcome(stage, run_id):
    await begin(stage, run_id, proposing(hang.call()))
    copy = await stage.client.fork(run_id, new_run_id=f"{run_id}-copy")
    for id in (run_id, copy.run_id):
        [question] = (await stage.client.wait(id)).requests
        await stage.client.resume(id, request_id=question.id, data={"happened": True}, by="ana")
        await ends(stage, id)


@feature
async def rejection_of_an_earlier_revision(stage, run_id):
    (request,) = (await begin(stage, run_id, proposing(refund.call(40)))).requests
    await stage.client.approve(request.id, by="ana", params={"amount": 400})
    await stage.client.reject(request.id, by="bo", revision=1)
    await ends(stage, run_id, "rejected")


@feature
async def question_that_bars_its_starter(stage, run_id):
    graph = wire(nodes={"gate": ask("gate", policy=Policy(self_approval=False))})
    (request,) = (await begin(stage, run_id, graph, policy=Policy(quorum=2))).requests
    with suppress(Refused):
        await stage.client.resume(run_id, "tomorrow", request_id=request.id, by="sam")
    await stage.client.resume(run_id, "tomorrow", request_id=request.id, by="ana")
    await ends(stage, run_id)


@feature
async def refused_start(stage, run_id):
    await (await stage.serve(wire(nodes=GATE))).start("typo", run_id=run_id)
    await ends(stage, run_id, "failed")


@feature
async def late_attempts(stage, run_id):
    """Two attempts outlive their worker's stop. One ends while its question is open, and one after the run has."""
    began, go = {name: threading.Event() for name in "ab"}, {name: threading.Event() for name in "ab"}

    @action(risk=Risk.LOW)
    def pay(name: str) -> str:
        began[name].set()
        go[name].wait()
        return name

    graph = Graph("g").add_node("plan", returns(Result.propose(pay.call("a"), pay.call("b"))), actions=[pay])
    client = await stage.serve(graph)
    await client.start("g", run_id=run_id)
    for event in began.values():
        await asyncio.to_thread(event.wait)
    await stage.serve(graph)
    await shop.reaches(client, run_id, lambda run: len(run.requests) == 2)
    go["a"].set()
    (question,) = (await shop.reaches(client, run_id, lambda run: len(run.requests) == 1)).requests
    await client.reject(question.id, by="ana")
    failed = await reaches(client, run_id, "failed")
    await closed(client, run_id)
    go["b"].set()
    await shop.reaches(client, run_id, lambda run: run.execution_id != failed.execution_id)


@feature
async def flood_during_an_action(stage, run_id):
    began, go = asyncio.Event(), asyncio.Event()

    @action(risk=Risk.LOW)
    async def pay() -> None:
        began.set()
        await go.wait()

    stage.rollover_events = 20
    client = await stage.serve(proposing(pay.call()))
    run = await client.start("g", run_id=run_id)
    await began.wait()
    await asyncio.gather(*(stage.signal(run_id, b"[]") for _ in range(40)))
    await shop.reaches(client, run_id, lambda now: now.execution_id != run.execution_id)
    go.set()
    await ends(stage, run_id)


@feature
async def overtaken_retry(stage, run_id):
    await begin(stage, run_id, wire(nodes={"a": returns(Result.failed("down"))}))
    client = stage.client
    async with held_up(client, "start", lambda slow: slow.retry(run_id, by="a")) as late:
        await client.wait((await client.retry(run_id, by="b")).run_id)
        await closed(client, run_id)
    with suppress(WrongStatus):
        await late


@feature
async def malformed_signals(stage, run_id):
    await begin(stage, run_id, wire(nodes=GATE))
    await send_each_twice(stage, run_id)
    await stage.signal(run_id, b'"approve"')
    await ends(stage, run_id)


@feature
async def direct_call(stage, run_id):
    client = await stage.serve(actions=[refund])
    (request,) = (await client.propose("refund", {"amount": 40}, run_id=run_id, by="sam", reason="It is due")).requests
    await client.approve(request.id, by="ana", params={"amount": 30})
    await client.approve(request.id, by="bo", revision=2)
    await ends(stage, run_id)


@feature
async def denied_call(stage, run_id):
    with tempfile.TemporaryDirectory() as directory:
        client = await stage.serve(Shop(Path(directory)).app(rule(deny="Not by agents.")))
    await client.call("shop_refund", {"amount": 40}, run_id=run_id, by="sam")


@feature
async def indexed_inbox(stage, run_id):
    stage.rollover_events = 30
    with patch.dict(os.environ, GATEPOST_INDEX_INBOX="true"):
        run = await begin(stage, run_id, proposing(refund.call(amount=40), refund.call(amount=50)))
        for request in run.requests:
            await stage.client.approve(request.id, by="ana")
            await roll_over(stage, run_id)
            await stage.client.approve(request.id, by="bo")
        await ends(stage, run_id)
