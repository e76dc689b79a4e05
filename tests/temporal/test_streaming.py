"""Chunks travel in heartbeats, which must neither reach the history nor get in the way of what heartbeats are for."""

import asyncio
from contextlib import aclosing
from datetime import timedelta
from uuid import uuid4

import pytest
from temporalio import activity
from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.workflowservice.v1 import PauseActivityRequest, ResetWorkflowExecutionRequest
from temporalio.common import RetryPolicy
from temporalio.converter import DataConverter, PayloadCodec, WithSerializationContext

from gatepost import Context, Graph, Result, SyncClient, action
from gatepost.core.protocol.stream import Pace
from gatepost.core.worker import publisher
from gatepost.temporal.heartbeats import Heartbeats
from gatepost.temporal.workflows.run import HEARTBEAT_TIMEOUT
from tests.stages import listed

SECRET = "swordfish"
TWICE = RetryPolicy(initial_interval=timedelta(milliseconds=1), maximum_attempts=2)


class BoundToActivity(PayloadCodec, WithSerializationContext):
    """Scrambles, and decodes an activity's payloads only as that activity's."""

    def __init__(self, activity_type=""):
        self._type = activity_type.encode()

    def with_context(self, context):
        return BoundToActivity(getattr(context, "activity_type", None) or "")

    async def encode(self, payloads):
        metadata = {"encoding": b"binary/scrambled", "for": self._type}
        return [Payload(metadata=metadata, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        assert all(each.metadata["for"] == self._type for each in payloads if SECRET[::-1].encode() in each.data)
        return [Payload.FromString(each.data[::-1]) if "for" in each.metadata else each for each in payloads]


async def stored_history(client, run_id, execution_id=None):
    history = await client.temporal.get_workflow_handle(run_id, run_id=execution_id).fetch_history()
    return b"".join(event.SerializeToString() for event in history.events)


async def test_a_failed_attempts_chunks_are_not_stored_even_if_the_next_one_times_out(temporal):
    seen = asyncio.Event()

    async def write(ctx):
        if seen.is_set():
            await asyncio.Future()
        ctx.stream(SECRET)
        await seen.wait()
        raise ConnectionError("half way")

    graph = Graph("g").add_node("write", write, retry=TWICE, timeout=timedelta(seconds=1.9))
    client = await temporal.serve(graph)
    run = await client.start("g")
    async for _ in client.stream(run.run_id):
        seen.set()
    assert seen.is_set()
    assert "timeout" in (await client.get(run.run_id)).error
    assert SECRET.encode() not in await stored_history(client, run.run_id)


async def streaming_until_stopped(temporal):
    stopped = asyncio.Event()

    async def write(ctx):
        ctx.stream(SECRET)
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    client = await temporal.serve(Graph("g").add_node("write", write))
    return client, await client.start("g"), stopped


async def test_a_node_that_has_streamed_outlives_the_heartbeat_timeout_stays_readable_and_hears_of_a_cancel(temporal):
    client, run, stopped = await streaming_until_stopped(temporal)
    await asyncio.sleep(HEARTBEAT_TIMEOUT.total_seconds() + 7)  # the SDK's own timer allows 5 seconds more
    assert not stopped.is_set()
    blocking = SyncClient(client.temporal, task_queue=client.task_queue)
    assert (await asyncio.to_thread(next, blocking.stream(run.run_id))).text == SECRET
    await client.cancel(run.run_id)
    await asyncio.wait_for(stopped.wait(), 30)
    assert SECRET.encode() not in await stored_history(client, run.run_id)


async def test_chunks_go_through_the_codec_and_never_to_the_payload_store(stored, directory):
    location, files = directory
    stage = await stored(location, data_converter=DataConverter(payload_codec=BoundToActivity()))

    async def write(ctx):
        ctx.stream(SECRET * 3000)
        await asyncio.Future()

    client = await stage.serve(Graph("g").add_node("write", write))
    run = await client.start("g", run_id=uuid4().hex)
    async with aclosing(client.stream(run.run_id)) as stream:
        assert (await anext(stream)).text == SECRET * 3000
    described = await client.temporal.get_workflow_handle(run.run_id).describe()
    assert SECRET.encode() not in described.raw_description.SerializeToString()
    assert files() == {}
    await client.cancel(run.run_id)


async def test_a_node_that_streams_nothing_publishes_nothing(temporal, monkeypatch):
    published = []
    monkeypatch.setattr(Heartbeats, "publish", lambda _, window: published.append(window))

    async def fail(ctx):
        ctx.stream("")
        raise ConnectionError("no")

    client = await temporal.serve(Graph("g").add_node("fail", fail, retry=TWICE))
    run = await client.start("g")
    assert await listed(client.stream(run.run_id)) == published == []


def paying(refund):
    return Graph("g").add_node("plan", lambda ctx: Result.propose(refund.call()), actions=[refund])


async def outcomes(client, run):
    await client.wait(run.run_id)
    return [(event.kind, event.outcome.result) for event in await client.audit(run.run_id) if event.outcome]


async def test_an_action_that_is_over_is_not_lost_if_its_worker_stops_while_its_chunks_are_shown(temporal, monkeypatch):
    monkeypatch.setattr(Pace, "exposure", lambda *_: 600)
    monkeypatch.setattr(publisher, "FLUSH_SECONDS", 600)

    @action(risk="low")
    async def refund(ctx: Context) -> str:
        ctx.stream("paying")
        return "paid"

    client = await temporal.serve(paying(refund))
    run = await client.start("g")
    async with aclosing(client.stream(run.run_id)) as stream:
        await anext(stream)
    await temporal.serve(paying(refund))
    assert await outcomes(client, run) == [("action.done", "paid")]


async def test_an_action_that_is_paused_in_temporal_just_before_its_end_is_done(temporal, monkeypatch):
    monkeypatch.setattr("gatepost.temporal.activities.HEARTBEAT", timedelta(seconds=60))
    monkeypatch.setattr("gatepost.core.worker.attempt.SURELY_AWAITED", timedelta(0))

    @action(risk="low")
    async def refund(ctx: Context) -> str:
        ctx.stream("paying")
        info, execution = activity.info(), WorkflowExecution(workflow_id=ctx.run_id)
        pause = PauseActivityRequest(namespace=info.namespace, execution=execution, id=info.activity_id)
        await activity.client().workflow_service.pause_activity(pause)
        return "paid"

    client = await temporal.serve(paying(refund))
    assert await outcomes(client, await client.start("g")) == [("action.done", "paid")]


@pytest.mark.parametrize("ending", ["terminate", "reset"])
async def test_an_operator_who_ends_an_attempt_stores_none_of_its_chunks(temporal, ending):
    client, run, stopped = await streaming_until_stopped(temporal)
    async with aclosing(client.stream(run.run_id)) as stream:
        first = await anext(stream)
        if ending == "reset":
            request = ResetWorkflowExecutionRequest(
                namespace=client.temporal.namespace,
                workflow_execution=WorkflowExecution(workflow_id=run.run_id),
                workflow_task_finish_event_id=4,
                request_id=uuid4().hex,
            )
            await client.temporal.workflow_service.reset_workflow_execution(request)
            assert await anext(stream) != first
        await client.temporal.get_workflow_handle(run.run_id).terminate()
        assert await listed(stream) == []
    await asyncio.wait_for(stopped.wait(), 30)
    for execution_id in (None, run.execution_id):
        assert SECRET.encode() not in await stored_history(client, run.run_id, execution_id)


async def test_the_branches_of_a_run_publish_one_at_a_time(temporal, monkeypatch):
    """Temporal takes a run's calls in turn, and an action's sign of life must not queue behind them all."""
    publish, under_way, at_once = Heartbeats.publish, set(), []

    async def counted(heartbeats, window):
        under_way.add(heartbeats)
        at_once.append(len(under_way))
        try:
            return await publish(heartbeats, window)
        finally:
            under_way.discard(heartbeats)

    monkeypatch.setattr(Heartbeats, "publish", counted)
    started, seen = asyncio.Barrier(5), asyncio.Event()

    async def write(ctx):
        await started.wait()
        ctx.stream(ctx.item)
        await seen.wait()
        return Result.done()

    graph = Graph("g").add_node("spread", lambda ctx: Result.done(state={"items": list("abcde")}))
    client = await temporal.serve(graph.add_node("write", write).add_edge("spread", "write", each="items"))
    run, told = await client.start("g"), []
    async for chunk in client.stream(run.run_id):
        told.append(chunk.text)
        if len(told) == 5:
            seen.set()
    assert (sorted(told), max(at_once)) == (list("abcde"), 1)
