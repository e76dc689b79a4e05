"""An operator whose call is slow to arrive, while the run moves on."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest

from gatepost import Client, Graph, Invalid, NotFound, Result, Risk, RunExists, Unavailable, WrongStatus, action
from gatepost.core.client.succession import send_report
from gatepost.core.protocol.activities import AttemptReport
from gatepost.temporal.host import TemporalHost
from tests.core.engine.parts import reaches
from tests.core.engine.shop import asked, happened, kinds, proposing, refunding
from tests.stages import eventually


@asynccontextmanager
async def held_up(client, method, call, *, nth=1):
    """Make the call with a second client, and hold its nth use of a backend's method until the block ends."""
    slow = Client(client.temporal, task_queue=client.task_queue)
    reached, go, original, uses = asyncio.Event(), asyncio.Event(), getattr(slow._backend, method), []

    async def delayed(*args, **options):
        uses.append(args)
        if len(uses) == nth:
            reached.set()
            await go.wait()
        return await original(*args, **options)

    setattr(slow._backend, method, delayed)
    calling = asyncio.create_task(call(slow))
    await reached.wait()
    yield calling
    go.set()


def failing_twice():
    """The node before the refund fails once, and so does the one after it."""
    refund, paid = refunding()
    tries = []

    def flaky(name, then):
        async def node(ctx):
            tries.append(name)
            return then if tries.count(name) > 1 else Result.failed(f"{name} is down")

        return node

    graph = Graph("g").add_node("plan", flaky("plan", Result.propose(refund.call("A-17"))), actions=[refund])
    return graph.add_node("ship", flaky("ship", Result.done("shipped"))).add_edge("plan", "ship"), paid


async def approve_and_reach(client, run_id, status):
    await client.approve((await client.wait(run_id)).requests[0].id, by="ana")
    return await reaches(client, run_id, status)


async def closed(client, run_id):
    async def look():
        return (await client.temporal.get_workflow_handle(run_id).describe()).close_time

    await eventually(look, 60)


async def test_a_retry_that_another_has_overtaken_runs_nothing_and_loses_nothing(temporal):
    graph, paid = failing_twice()
    client = await temporal.serve(graph)
    run_id = (await client.invoke("g")).run_id
    async with held_up(client, "start", lambda slow: slow.retry(run_id, by="a")) as late:
        await client.retry(run_id, by="b")
        await approve_and_reach(client, run_id, "failed")
        await closed(client, run_id)
        before = await client.audit(run_id)
    with pytest.raises(WrongStatus, match="Someone else retried"):
        await late
    assert (await client.wait(run_id)).error == "ship is down"
    await closed(client, run_id)
    *kept, last = await client.audit(run_id)
    assert (kept, last.kind, last.code, last.by) == (before, "run.retried", "superseded", "a")
    await client.retry(run_id, by="a")
    assert ((await client.wait(run_id)).text, len(paid)) == ("shipped", 1)
    assert [event.seq for event in await client.audit(run_id)] == list(range(1, len(before) + 5))


async def test_an_overtaken_retry_does_not_bring_a_cancelled_run_back(temporal):
    graph, paid = failing_twice()
    client = await temporal.serve(graph)
    run_id = (await client.invoke("g")).run_id
    async with held_up(client, "start", lambda slow: slow.retry(run_id)) as late:
        await client.wait((await client.retry(run_id)).run_id)
        await client.cancel(run_id, by="b")
        await closed(client, run_id)
    with pytest.raises(WrongStatus):
        await late
    run = await client.wait(run_id)
    assert (run.status, run.requests, paid) == ("cancelled", [], [])

    async def listed():
        return [each async for each in client.runs(status="cancelled") if each.execution_id == run.execution_id]

    await eventually(listed)


async def test_an_overtaken_start_after_a_refused_one_does_not_hide_the_run_between(temporal):
    graph, paid = failing_twice()
    client = await temporal.serve(graph)
    run_id = client.task_queue
    with pytest.raises((NotFound, Invalid)):
        await client.invoke("typo", run_id=run_id)
    async with held_up(client, "start", lambda slow: slow.start("g", "mine", run_id=run_id), nth=2) as late:
        await client.invoke("g", "theirs", run_id=run_id)
        await closed(client, run_id)
    with pytest.raises(RunExists):
        await late
    run = await client.wait(run_id)
    assert (run.status, run.messages[0].text, paid) == ("failed", "theirs", [])


async def test_a_delete_is_refused_if_an_action_started_while_it_was_on_its_way(temporal, monkeypatch):
    began, go = asyncio.Event(), asyncio.Event()

    @action
    async def refund(order: str):
        began.set()
        await go.wait()

    client, request = await asked(temporal, refund)
    async with held_up(client, "terminate", lambda slow: slow.delete(request.run_id)) as deleting:
        await client.approve(request.id, by="ana")
        await began.wait()
    with pytest.raises(WrongStatus, match="started refund just now"):
        await deleting
    assert (await kinds(client, request.run_id))[-3:] == ["action.started", "action.unknown", "run.cancelled"]
    with pytest.raises(WrongStatus, match="started refund just now"):
        await client.delete(request.run_id)  # as a second operator would
    monkeypatch.setattr("gatepost.core.client.lifecycle.REPORT_TIMEOUT", timedelta(0))
    await client.delete(request.run_id)


async def test_a_delete_is_refused_if_an_action_was_given_up_while_it_was_on_its_way(temporal):
    @action(timeout=timedelta(milliseconds=100))
    async def refund(order: str):
        await asyncio.Event().wait()

    client, request = await asked(temporal, refund)
    async with held_up(client, "terminate", lambda slow: slow.delete(request.run_id)) as deleting:
        await client.approve(request.id, by="ana")
        await happened(client, request.run_id, "action.unknown")
    with pytest.raises(WrongStatus, match="started refund just now"):
        await deleting


async def test_a_retry_that_a_delete_has_overtaken_does_not_bring_the_run_back(temporal):
    tries = []

    @action(risk=Risk.LOW)
    async def refund():
        tries.append("refund")
        raise OSError("The bank is down.")

    client = await temporal.serve(proposing(refund.call()))
    run_id = (await client.invoke("refunds")).run_id
    async with held_up(client, "start", lambda slow: slow.retry(run_id)) as late:
        await client.delete(run_id)
    with pytest.raises(NotFound):
        await late
    with pytest.raises(NotFound):
        await client.get(run_id)
    assert tries == ["refund"]


async def test_the_wait_for_a_delete_is_bounded_by_time_however_slow_the_link(temporal, monkeypatch):
    client = await temporal.serve(Graph("g").add_node("ask", lambda ctx: Result.interrupted("Ship it?")))
    run, service, looks = await client.invoke("g"), client.temporal.workflow_service, []

    async def look_from_afar(request, describe=service.describe_workflow_execution, **options):
        looks.append(request)
        await asyncio.sleep(0.5)
        return await describe(request, **options)

    async def accept_and_put_off(request, **options):
        monkeypatch.setattr(service, "describe_workflow_execution", look_from_afar)

    monkeypatch.setattr(service, "delete_workflow_execution", accept_and_put_off)
    monkeypatch.setattr("gatepost.temporal.backend.DELETE_SECONDS", 1)
    with pytest.raises(Unavailable, match="has not carried it out yet"):
        await client.delete(run.run_id)
    assert 1 <= len(looks) <= 2


async def test_a_delete_that_a_retry_has_overtaken_is_refused(temporal):
    client = await temporal.serve(failing_twice()[0])
    run_id = (await client.invoke("g")).run_id
    await closed(client, run_id)
    async with held_up(client, "executions", lambda slow: slow.delete(run_id)) as late:
        await client.wait((await client.retry(run_id)).run_id)
    with pytest.raises(WrongStatus, match="gone on just now"):
        await late
    assert "trail.missing" not in await kinds(client, run_id)


async def test_late_reports_that_reach_an_overtaken_retry_are_recorded(temporal):
    graph, _ = failing_twice()
    client = await temporal.serve(graph)
    run_id = (await client.invoke("g")).run_id
    async with held_up(client, "start", lambda slow: slow.retry(run_id)) as late:
        await client.retry(run_id)
        await approve_and_reach(client, run_id, "failed")
        await closed(client, run_id)
        await temporal.stop()
    await asyncio.wait([late])
    token = (await client._backend.read(run_id)).view.origin.token
    for order in "AB":
        report = AttemptReport(key=f"{token}-0-0-x", node="plan", action="refund", params={"order": order}, how="done")
        await send_report(client._backend, run_id, report)
    await temporal.serve(graph)
    await closed(client, run_id)
    *_, retried, first, second = await client.audit(run_id)
    assert (type(late.exception()), retried.code) == (WrongStatus, "superseded")
    assert [(each.kind, each.outcome.params["order"]) for each in (first, second)] == [
        ("action.late", "A"),
        ("action.late", "B"),
    ]


async def test_an_overtaken_retry_waits_while_its_worker_cannot_learn_that(temporal, monkeypatch):
    refusals, ask = [Unavailable("Temporal is overloaded.")] * 3, TemporalHost.superseded_by

    async def overloaded(host, after):
        if refusals:
            raise refusals.pop()
        return await ask(host, after)

    graph, paid = failing_twice()
    client = await temporal.serve(graph)
    run_id = (await client.invoke("g")).run_id
    async with held_up(client, "start", lambda slow: slow.retry(run_id)) as late:
        await client.retry(run_id)
        await approve_and_reach(client, run_id, "failed")
        await closed(client, run_id)
        monkeypatch.setattr(TemporalHost, "superseded_by", overloaded)
    with pytest.raises(WrongStatus):
        await late
    await closed(client, run_id)
    assert "action.done" in await kinds(client, run_id)
    await client.retry(run_id)
    assert ((await client.wait(run_id)).text, len(paid)) == ("shipped", 1)


async def test_a_delete_beside_an_approval_is_refused_or_the_action_never_starts(temporal):
    started = []

    @action
    async def refund(order: str):
        started.append(order)
        await asyncio.sleep(3)

    async def plan(ctx):
        return Result.propose(refund.call(ctx.run_id))

    async def race(delay):
        (request,) = (await client.invoke("g")).requests
        await client._backend.signal(
            request.run_id, "resume", b'{"request_id":"%s","decision":"approve","by":"ana"}' % request.id.encode()
        )
        await asyncio.sleep(delay)
        try:
            await client.delete(request.run_id)
        except WrongStatus:
            await happened(client, request.run_id, "run.started")
            return None
        return request.run_id

    client = await temporal.serve(Graph("g").add_node("plan", plan, actions=[refund]))
    deleted = await asyncio.gather(*(race(step / 200) for step in range(10)))
    assert set(deleted).isdisjoint(started)
