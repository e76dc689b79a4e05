"""Chunks travel in heartbeats, which must neither reach the history nor get in the way of what heartbeats are for."""

import asyncio
from contextlib import aclosing
from datetime import timedelta
from uuid import uuid4

from temporalio.api.common.v1 import Payload
from temporalio.common import RetryPolicy
from temporalio.converter import DataConverter, PayloadCodec, WithSerializationContext

from gatepost import Graph, SyncClient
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


async def stored_history(client, run_id):
    history = await client.temporal.get_workflow_handle(run_id).fetch_history()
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


async def test_a_node_that_has_streamed_outlives_the_heartbeat_timeout_stays_readable_and_hears_of_a_cancel(temporal):
    stopped = asyncio.Event()

    async def write(ctx):
        ctx.stream(SECRET)
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    client = await temporal.serve(Graph("g").add_node("write", write))
    run = await client.start("g")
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
