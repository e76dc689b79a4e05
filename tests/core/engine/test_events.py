"""Events: each is kept until a node listens for its topic, and is taken once."""

import asyncio
import json
from datetime import timedelta

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from gatepost import Graph, Invalid, Refused, Result, append
from gatepost.core.engine import waits
from gatepost.core.model import limits
from gatepost.core.worker import waiting
from tests.core.engine.goods import Parcel, chasing, deliver, for_each, signal_event, taking
from tests.core.engine.graphs import refusals
from tests.core.engine.parts import ask, executions, forecast, log, reaches, roll_over, wire
from tests.core.engine.shop import kinds
from tests.stages import MemoryStage

DAY = 86400


async def test_the_node_runs_again_with_the_event_and_no_other_entry_has_it(stage):
    seen = []

    async def wait(ctx):
        seen.append(ctx.received)
        if ctx.received:
            return Result.interrupted("Is it whole?")
        return Result.done() if ctx.reply else Result.listen("Send it back", topic="Goods", expects=Parcel)

    def after(ctx):
        seen.append(ctx.received)
        return Result.done()

    client = await stage.serve(wire(("wait", "after"), nodes={"wait": wait, "after": after}))
    run = await client.invoke("g")
    assert (run.status, run.listening, run.waiting_for) == ("waiting", False, "the event 'Goods'")
    await client.send(run.run_id, "Dented", topic=" GOODS\n", data={"n": 3}, by="dock")
    assert (await client.wait(run.run_id)).waiting_for == "an answer to: Is it whole?"
    await client.send(run.run_id, "approve", topic="goods", data={"n": 4})
    assert (await client.wait(run.run_id)).requests
    run = await client.resume(run.run_id, "yes")
    first, event, *later = seen
    assert (first, later, run.status, run.waiting_for) == (None, [None, None], "completed", None)
    assert (event.topic, event.data_as(Parcel), event.text, event.by) == ("Goods", Parcel(n=3), "Dented", "dock")
    trail = [(each.kind, each.by) for each in await client.audit(run.run_id) if each.kind.startswith("message.")]
    assert trail == [("message.received", "dock"), ("message.taken", "dock"), ("message.received", None)]


async def test_early_events_keep_their_order_through_rollovers_and_an_unfit_one_is_passed_over(stage):
    stage.rollover_events = 40
    client = await stage.serve(
        wire(("gate", "wait"), nodes={"gate": ask("gate"), "wait": taking(expects=Parcel, times=4)})
    )
    run_id = (await client.invoke("g")).run_id
    for n in (1, "many", 2, 1, 3):
        await client.send(run_id, topic="goods", data={"n": n}, id=f"parcel-{n}")
    await roll_over(stage, run_id)
    await client.send(run_id, topic="goods", data={"n": 1}, id="parcel-1")
    run = await client.resume(run_id, "go")
    assert run.state["log"] == ["gate=go", 1, 2, 3]
    [refused] = [each for each in await refusals(client, run_id) if each.topic]
    assert "does not fit what the node expects: n: Input should be a valid integer" in refused.text


async def test_an_event_that_comes_while_the_chase_runs_ends_the_chasing(stage):
    began, go = asyncio.Event(), asyncio.Event()

    async def chase(ctx):
        began.set()
        await go.wait()
        return Result.done(state={"log": append(ctx.error)})

    client = await stage.serve(chasing("0s", chase))
    run_id = (await client.start("g")).run_id
    await began.wait()
    await client.send(run_id, topic="goods", data={"n": 1})
    go.set()
    error, n = (await reaches(client, run_id, "completed")).state["log"]
    assert (error.startswith("No 'goods' event came by 20"), n) == (True, 1)


async def test_it_chases_after_each_timeout_and_never_after_the_goods(memory):
    client = await memory.serve(chasing("3 days"))
    run = await client.invoke("g")
    assert run.waiting_for == f"the event 'goods', until {client.now + timedelta(days=3):%Y-%m-%d %H:%M:%S} UTC"
    await memory.elapse(9 * DAY - 1)
    await deliver(client, run.run_id, 1)
    await memory.elapse(9 * DAY)
    assert (await client.get(run.run_id)).state["log"] == ["chase", "chase", 1]


async def test_a_timeout_with_no_edge_expires_the_run_also_for_a_plain_listen(memory):
    client = await memory.serve(wire(nodes={"chat": lambda ctx: Result.listen(timeout="1h")}))
    run = await client.invoke("g")
    assert (run.listening, run.waiting_for.startswith("the next message, until 20")) == (True, True)
    await memory.elapse(3599)
    await client.send(run.run_id, "hello")
    await client.send(run.run_id, topic="other")
    await memory.elapse(3599)
    assert (await client.get(run.run_id)).status == "waiting"
    await memory.elapse(1)
    run = await client.get(run.run_id)
    assert (run.status, run.error.startswith("No message came by")) == ("expired", True)


@pytest.mark.parametrize("expects", [None, Parcel])
async def test_each_event_goes_to_one_listener_of_its_topic_in_branches_and_subgraphs(stage, expects):
    inner = Graph("inner").add_node("wait", taking(name="c", expects=expects))
    nodes = {"a": taking("paid", name="a"), "b": taking(name="b", expects=expects), "c": inner}
    client = await stage.serve(wire(("split", [*"abc"]), ([*"abc"], "end"), nodes=nodes))
    run_id = (await client.invoke("g")).run_id
    longest, other = [each.node[0] for each in await client.audit(run_id) if each.topic == "goods"]
    run = await deliver(client, run_id, 1)
    assert sorted(run.waiting_for.split("; ")) == ["the event 'goods'", "the event 'paid'"]
    await client.send(run_id, topic="goods", data={"n": 2})
    await client.send(run_id, topic="goods", data={"n": 3})
    run = await deliver(client, run_id, 4, "paid")
    assert sorted(run.state["log"]) == sorted(["split", "a:4", f"{longest}:1", f"{other}:2", "end"])


async def test_the_sender_of_an_unfit_event_is_told_if_a_node_waits_and_the_wait_goes_on(stage):
    client = await stage.serve(chasing("1h", expects=Parcel))
    run = await client.invoke("g")
    for data, field in [({"n": "many"}, "n"), (None, "data")]:
        with pytest.raises(Refused, match="does not fit what the node expects") as refused:
            await client.send(run.run_id, topic="goods", data=data)
        assert (refused.value.code, [*refused.value.receipt.errors]) == ("invalid", [field])
    assert (await client.wait(run.run_id)).waiting_for == run.waiting_for
    await signal_event(stage, run.run_id, 1, text=None)
    assert (await reaches(client, run.run_id, "completed")).state["log"] == [1]


@pytest.mark.parametrize("data", [0, False, "", [], {}])
async def test_data_that_is_empty_arrives_as_it_was_sent(memory, data):
    async def wait(ctx):
        return Result.done(repr(ctx.received.data)) if ctx.received else Result.listen(topic="t", expects=type(data))

    client = await memory.serve(wire(nodes={"wait": wait}))
    run_id = (await client.invoke("g")).run_id
    await client.send(run_id, topic="t", data=data)
    assert (await client.wait(run_id)).text == repr(data)


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"topic": "x" * 201}, "topic: a topic is text of 1 to 200 characters"),
        ({"topic": " \n"}, "topic: a topic is text of 1 to 200 characters"),
        ({"topic": 7}, "topic: Input should be a valid string"),
        ({"data": {"n": 1}}, "topic: Field required"),
        ({"topic": "goods", "data": "x" * limits.SIGNAL_BYTES}, "128,000"),
    ],
    ids=["long", "blank", "number", "none", "large"],
)
async def test_a_malformed_event_is_refused_and_the_run_goes_on(memory, fields, why):
    client = await memory.serve(chasing("1h"))
    run_id = (await client.invoke("g")).run_id
    with pytest.raises(Refused, match=why):
        await client.send(run_id, **fields)
    await memory.signal(run_id, json.dumps(fields).encode(), "message")
    assert (await deliver(client, run_id, 1)).state["log"] == [1]
    assert [why in each.text for each in await refusals(client, run_id)] == [True]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"topic": "x" * 201}, "1 to 200 characters"),
        ({"topic": ""}, "1 to 200 characters"),
        ({"expects": Parcel}, "needs topic="),
        ({"topic": "t", "timeout": timedelta(seconds=-1)}, "zero or more"),
    ],
)
def test_a_listen_that_cannot_be_is_an_error_in_its_node(options, why):
    with pytest.raises(Invalid, match=why):
        Result.listen(**options)


async def test_past_the_limit_only_an_event_that_a_node_waits_for_is_accepted(memory):
    client = await memory.serve(chasing("1h", expects=Parcel))
    run_id = (await client.invoke("g")).run_id
    for n in range(limits.BUFFERED_MESSAGES):
        await signal_event(memory, run_id, n, "noise")
    with pytest.raises(Refused, match="1,000 events are unread, which is the limit"):
        await client.send(run_id, topic="noise")
    await client.send(run_id, "A message has a limit of its own")
    assert (await deliver(client, run_id, 1)).state["log"] == [1]


async def test_a_flood_of_events_is_taken_in_order_across_rollovers(stage):
    stage.rollover_events, count = 20, 45
    client = await stage.serve(wire(nodes={"wait": taking(times=count)}, local=True, max_steps=2))
    run_id = (await client.invoke("g")).run_id
    for n in range(count):
        await signal_event(stage, run_id, n)
    assert (await reaches(client, run_id, "completed")).state["log"] == list(range(count))
    assert len(await executions(client, run_id)) > 1


async def test_an_accepted_event_outlasts_a_check_that_fails(memory, monkeypatch):
    def broken(*_):
        raise OSError("out of files")

    client = await memory.serve(chasing("1h", expects=Parcel))
    run_id = (await client.invoke("g")).run_id
    with monkeypatch.context() as patch:
        patch.setattr(waiting, "_errors", broken)
        await deliver(client, run_id, 1)
        await memory.elapse(7200)
        run = await client.get(run_id)
        assert (run.status, "could not be checked" in run.error) == ("stalled", True)
    await memory.elapse(600)
    assert (await client.get(run_id)).state["log"] == [1]


async def test_a_retry_gives_the_failed_node_its_event_again_and_keeps_the_unread(memory):
    down, take = [True], taking(times=2, timeout="1h")

    async def wait(ctx):
        if ctx.received and down:
            raise OSError("The warehouse is down")
        return await take(ctx)

    client = await memory.serve(wire(("gate", "wait"), nodes={"gate": lambda ctx: Result.sleep("1s"), "wait": wait}))
    run_id = (await client.invoke("g")).run_id
    await deliver(client, run_id, 1, id="first")
    await deliver(client, run_id, 2)
    await memory.elapse(1)
    assert (await client.wait(run_id)).status == "failed"
    down.clear()
    await client.retry(run_id)
    assert (await client.wait(run_id)).state["log"] == [1, 2]


async def test_a_fork_listens_anew_and_has_events_of_its_own(memory):
    client = await memory.serve(chasing("1h"))
    run = await client.invoke("g")
    await memory.elapse(1800)
    fork = await client.wait((await client.fork(run.run_id)).run_id)
    assert fork.waiting_for == f"the event 'goods', until {client.now + timedelta(hours=1):%Y-%m-%d %H:%M:%S} UTC"
    assert (await deliver(client, run.run_id, 1)).state["log"] == [1]
    assert (await deliver(client, fork.run_id, 2)).state["log"] == [2]


async def test_an_event_waits_out_a_deploy_that_lacks_its_node(memory):
    client = await memory.serve(before := chasing("1h", expects=Parcel))
    run = await client.invoke("g")
    assert await forecast(memory, run, before) == []
    assert "has no node 'wait'" in (await forecast(memory, run, wire(nodes={"other": None})))[0]
    await memory.serve(wire(nodes={"other": None}))
    assert (await deliver(client, run.run_id, 1)).status == "stalled"
    await memory.elapse(7200)
    await memory.serve(before)
    assert (await reaches(client, run.run_id, "completed")).state["log"] == [1]


@pytest.mark.parametrize("pause", ["answer", "event"])
async def test_a_node_that_raises_passes_neither_its_answer_nor_its_event_to_the_next(memory, pause):
    async def first(ctx):
        if ctx.reply or ctx.received:
            raise OSError("down")
        return Result.interrupted("Refund?") if pause == "answer" else Result.listen(topic="goods")

    async def second(ctx):
        return Result.done(f"{ctx.reply} {ctx.received}")

    client = await memory.serve(wire(("first", "second", {"on": "failed"}), nodes={"first": first, "second": second}))
    run_id = (await client.invoke("g")).run_id
    run = await (client.resume(run_id, "approve") if pause == "answer" else deliver(client, run_id, 1))
    assert run.text == "None None"


@pytest.mark.parametrize("topic", ["goods", None])
async def test_the_work_of_delivery_grows_as_the_listeners_do(memory, monkeypatch, topic):
    looks, has_event = [], waits.Waits._has_event
    monkeypatch.setattr(waits.Waits, "_has_event", lambda *args: looks.append(1) or has_event(*args))
    items = [f"topic-{n}" for n in range(200)]
    client = await memory.serve(for_each(taking(topic, name="each", timeout="1h"), local=True))
    run_id = (await client.invoke("g", state={"items": items})).run_id
    for n, item in enumerate(items):
        await signal_event(memory, run_id, n, topic or item)
        await client.advance(timedelta(0))
    assert (await client.get(run_id)).state["log"] == [f"{item}:{n}" for n, item in enumerate(items)]
    assert len(looks) < 10 * len(items)


STEPS = st.sampled_from(["a", "b", "a", "b", "unfit", "resend", "wait", "pause", "deploy", "roll over"])


@seed(1)
@settings(max_examples=25, deadline=None, database=None)
@given(st.lists(STEPS, min_size=8, max_size=30), st.sampled_from([25, 4000]))
def test_no_event_is_lost_doubled_or_out_of_order(steps, rollover_events):
    asyncio.run(play(steps, rollover_events))


async def play(steps, rollover_events):
    """Three branches take events for ever, two of them of one topic. They rest after each event and each timeout."""
    stage, taken, sent = MemoryStage(), {}, {"a": [], "b": []}

    async def wait(ctx):
        if ctx.received is None:
            return Result.listen(topic=ctx.item, expects=Parcel, timeout="90s")
        taken[ctx.key] = ctx.received.topic, ctx.received.data["n"]
        return Result.done()

    loop = ("wait", "rest", {"on": ["done", "expired"]}), ("rest", "wait")
    nodes = {"split": log("split"), "wait": wait, "rest": lambda ctx: Result.sleep("40s")}
    graph = wire(("split", "wait", {"each": "items"}), *loop, nodes=nodes, max_steps=1000)
    stage.rollover_events = rollover_events
    client = await stage.serve(graph)
    run_id = (await client.start("g", state={"items": ["a", "a", "b"]})).run_id
    for n, step in enumerate(steps):
        if step in sent:
            sent[step].append(n)
            await signal_event(stage, run_id, n, step, id=str(n))
        elif step == "unfit":
            await signal_event(stage, run_id, "many", "a")
        elif step == "resend" and sent["a"]:
            await signal_event(stage, run_id, sent["a"][0], "a", id=str(sent["a"][0]))
        elif step == "deploy":
            await stage.serve(graph)
        elif step == "roll over" and rollover_events < 100:
            await roll_over(stage, run_id)
        else:
            await stage.elapse(90 if step == "wait" else 20)
    await stage.elapse(40 * max(map(len, sent.values())) + 40)
    assert {topic: [n for of, n in taken.values() if of == topic] for topic in sent} == sent
    assert (await kinds(client, run_id)).count("message.taken") == len(taken)
    await stage.stop()
