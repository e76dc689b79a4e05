"""What `ctx.stream` promises a reader."""

import asyncio
import threading
from collections import defaultdict
from contextlib import aclosing
from datetime import timedelta
from time import monotonic

import pytest
from temporalio.common import RetryPolicy

from gatepost import App, Context, Graph, NotFound, Result, action
from gatepost.core.client import streams
from gatepost.core.protocol.stream import Pace
from gatepost.core.worker import chunk_buffer, publisher
from tests.stages import eventually, listed

AT_ONCE = RetryPolicy(initial_interval=timedelta(milliseconds=1), maximum_attempts=3)


def one(node, **options):
    return Graph("g").add_node("write", node, **options)


def texts(chunks):
    return [chunk.text for chunk in chunks]


async def streamed(client, **options):
    run = await client.start("g", **options)
    return await listed(client.stream(run.run_id)), await client.get(run.run_id)


async def test_a_reader_can_tell_a_retry_and_the_stream_ends_with_the_run(stage):
    seen, attempts = asyncio.Semaphore(0), iter([["Dear ", "Bob"], ["Dear ", "Ana", "."]])

    async def write(ctx):
        for word in (words := next(attempts)):
            ctx.stream(word)
            await seen.acquire()
        if "Bob" in words:
            raise ConnectionError("half way")
        return Result.done("Sent")

    client, chunks = await stage.serve(one(write, retry=AT_ONCE)), []
    run = await client.start("g")
    async for chunk in client.stream(run.run_id):
        chunks.append(chunk)
        seen.release()
    told = [(each.attempt, each.index, each.text) for each in chunks]
    assert told == [(1, 0, "Dear "), (1, 1, "Bob"), (2, 0, "Dear "), (2, 1, "Ana"), (2, 2, ".")]
    assert {(each.node, each.action, each.source) for each in chunks} == {("write", None, chunks[0].source)}
    assert (await client.get(run.run_id)).text == "Sent"


async def test_branches_and_entries_of_one_node_are_told_apart_across_rollovers(stage):
    seen = defaultdict(asyncio.Event)

    async def spread(ctx):
        return Result.done(state={"items": [f"{ctx.state.get('round', 0)}{side}" for side in "ab"]})

    async def write(ctx):
        ctx.stream(ctx.item)
        ctx.stream("!")
        await seen[ctx.item + "!"].wait()
        return Result.done()

    async def count(ctx):
        return Result.done(state={"round": ctx.state.get("round", 0) + 1})

    graph = Graph("g").add_node("spread", spread).add_node("write", write).add_node("count", count)
    graph.add_edge("spread", "write", each="items").add_edge(["write"], "count")
    stage.rollover_events = 40
    client = await stage.serve(graph.add_edge("count", "spread", when=lambda ctx: ctx.state["round"] < 3))
    run, written = await client.start("g"), defaultdict(str)
    async for chunk in client.stream(run.run_id):
        written[chunk.source] = written[chunk.source] + chunk.text if chunk.index else chunk.text
        seen[written[chunk.source]].set()
    assert sorted(written.values()) == ["0a!", "0b!", "1a!", "1b!", "2a!", "2b!"]
    assert (await client.get(run.run_id)).execution_id != run.execution_id


async def test_a_plain_action_streams_from_any_thread_after_its_approval(stage):
    seen = threading.Event()

    @action
    def deploy(ctx: Context) -> str:
        ctx.stream("building")
        helper = threading.Thread(target=ctx.stream, args=["pushing"])
        helper.start()
        seen.wait(60)
        return "live"

    async def plan(ctx):
        return Result.propose(deploy.call())

    client = await stage.serve(one(plan, actions=[deploy]))
    run = await client.invoke("g")
    async with aclosing(client.stream(run.run_id)) as stream:
        first = asyncio.ensure_future(anext(stream))
        await client.approve(run.requests[0].id, by="ana")
        chunks = [await first, await anext(stream)]
        seen.set()
        assert await listed(stream) == []
    told = [(each.node, each.action, each.text) for each in chunks]
    assert told == [("write", "deploy", "building"), ("write", "deploy", "pushing")]


@pytest.mark.parametrize("fails", [False, True])
async def test_a_burst_just_before_the_end_arrives_whole(memory, fails):
    words = [f"word {number} " for number in range(5000)]

    async def write(ctx):
        for word in words:
            ctx.stream(word)
        assert not fails
        return Result.done()

    chunks, _ = await streamed(await memory.serve(one(write, retry=0)))
    assert texts(chunks) == words


async def test_any_text_arrives_and_a_long_one_in_pieces(memory):
    long = "é\x00\n😀" * 20_000

    async def write(ctx):
        for text in ["", "half \ud83d", long]:
            ctx.stream(text)
        return Result.done()

    chunks, _ = await streamed(await memory.serve(one(write)))
    assert (chunks[0].text, "".join(texts(chunks[1:]))) == ("half \\ud83d", long)


async def test_what_is_no_text_fails_the_node_with_the_cause(memory):
    async def write(ctx):
        ctx.stream(None)

    chunks, run = await streamed(await memory.serve(one(write)))
    assert (chunks, run.status) == ([], "failed")
    assert "ctx.stream takes a str, not None" in run.error


async def test_a_flood_loses_its_oldest_chunks_and_the_gap_shows(memory, monkeypatch):
    monkeypatch.setattr(chunk_buffer, "BACKLOG_BYTES", 100)
    seen = asyncio.Event()

    async def write(ctx):
        ctx.stream("0")
        await seen.wait()
        for number in range(1, 1000):
            ctx.stream(str(number))
        return Result.done()

    client, chunks = await memory.serve(one(write)), []
    async for chunk in client.stream((await client.start("g")).run_id):
        chunks.append(chunk)
        seen.set()
    assert [each.index for each in chunks] == [int(each.text) for each in chunks] == [0, *range(984, 1000)]


async def test_a_reader_that_stands_still_holds_up_nothing_and_keeps_only_the_latest(memory, monkeypatch):
    monkeypatch.setattr(streams, "UNREAD_CHUNKS", 3)
    seen = asyncio.Event()

    async def write(ctx):
        ctx.stream("first")
        await seen.wait()
        for letter in "abcdef":
            ctx.stream(letter)
        return Result.done()

    client = await memory.serve(one(write))
    run = await client.start("g")
    await anext(stream := client.stream(run.run_id))
    seen.set()
    assert (await client.result(run.run_id)).status == "completed"
    assert texts(await listed(stream)) == ["d", "e", "f"]


async def test_readers_share_one_poll_a_late_one_catches_up_and_a_waiting_run_is_not_polled(memory, monkeypatch):
    go = asyncio.Event()

    async def write(ctx):
        ctx.stream("so far")
        await go.wait()
        return Result.interrupted("More?")

    client, pollers = await memory.serve(one(write)), []
    windows = client._backend.streams.windows
    monkeypatch.setattr(
        client._backend.streams, "windows", lambda id: pollers.append(asyncio.current_task()) or windows(id)
    )
    run = await client.start("g")
    early, late = client.stream(run.run_id), client.stream(run.run_id)
    assert texts([await anext(early), await anext(late)]) == ["so far"] * 2
    go.set()
    await client.wait(run.run_id)

    async def stopped():
        return all(each.done() for each in pollers)

    await eventually(stopped)
    assert len(set(pollers)) == 1
    await client.cancel(run.run_id)
    assert await listed(early) == await listed(late) == []


async def test_a_step_that_a_rollover_starts_anew_is_a_later_attempt(memory):
    async def write(ctx):
        ctx.stream("from the top")
        await asyncio.Future()

    memory.rollover_events = 20
    client = await memory.serve(one(write))
    run = await client.start("g")
    async with aclosing(client.stream(run.run_id)) as stream:
        first = await anext(stream)
        while (await client.get(run.run_id)).execution_id == run.execution_id:
            await client.send(run.run_id, "Hello?")
        again = await anext(stream)
    assert again == first.model_copy(update={"attempt": 2})


async def test_a_local_node_runs_on_and_the_log_says_that_it_cannot_stream(stage, caplog):
    async def write(ctx):
        ctx.stream("one")
        ctx.stream("two")
        return Result.done("Done")

    chunks, run = await streamed(await stage.serve(one(write, local=True)))
    assert (chunks, run.text, caplog.text.count("a local node cannot stream")) == ([], "Done", 1)


async def test_an_unknown_run_is_not_found(memory):
    client = await memory.serve(App(one(lambda ctx: Result.done())))
    with pytest.raises(NotFound):
        await listed(client.stream("nothing"))


@pytest.fixture
def long_flush(monkeypatch):
    """An attempt that has streamed waits for readers for as long as it may, so that a test can act meanwhile."""
    monkeypatch.setattr(Pace, "exposure", lambda *_: 600)
    monkeypatch.setattr(publisher, "FLUSH_SECONDS", 600)


async def test_a_failed_node_is_not_retried_after_a_cancel_that_came_while_its_chunks_were_shown(memory, long_flush):
    entered = []

    async def write(ctx):
        entered.append(ctx.key)
        if len(entered) == 1:
            ctx.stream("Dear ")
        raise ConnectionError("half way")

    client = await memory.serve(one(write, retry=AT_ONCE))
    run = await client.start("g")
    async for _ in client.stream(run.run_id):
        await client.cancel(run.run_id)
    await asyncio.sleep(0.1)  # retries in memory do not wait
    assert len(entered) == 1


async def test_an_action_that_is_over_keeps_its_result_if_a_rollover_comes_while_its_chunks_are_shown(
    memory, long_flush
):
    @action(risk="low")
    async def refund(ctx: Context) -> str:
        ctx.stream("paying")
        return "paid"

    async def plan(ctx):
        return Result.propose(refund.call())

    memory.rollover_events = 30
    client = await memory.serve(one(plan, actions=[refund]))
    run = await client.start("g")
    async with aclosing(client.stream(run.run_id)) as stream:
        await anext(stream)
    before = (await client.get(run.run_id)).execution_id
    while (await client.get(run.run_id)).execution_id == before:
        await client.send(run.run_id, "Hello?")
    assert (await client.wait(run.run_id)).status == "completed"
    assert [event.outcome.result for event in await client.audit(run.run_id) if event.outcome] == ["paid"]


async def test_the_readers_of_many_runs_share_a_limited_number_of_polls(memory, monkeypatch):
    monkeypatch.setattr(streams, "FULL_PACE_RUNS", 2, raising=False)

    async def write(ctx):
        ctx.stream("so far")
        await asyncio.Future()

    client, polls = await memory.serve(one(write)), []
    readers = [client.stream((await client.start("g")).run_id) for _ in range(40)]
    await asyncio.gather(*map(anext, readers))
    windows, began = client._backend.streams.windows, monotonic()
    monkeypatch.setattr(client._backend.streams, "windows", lambda id: polls.append(id) or windows(id))
    await asyncio.sleep(0.5)
    assert len(polls) <= 2 * (monotonic() - began) / client._backend.streams.pace.interval + len(readers)
    for reader in readers:
        await reader.aclose()
