"""Sleeps, events, scheduled calls and streams."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from gatepost import Graph, Refused, Result, action
from tests.core.engine.parts import roll_over, wire
from tests.histories.features.recording import begin, ends, feature, proposing
from tests.stages import eventually


class Goods(BaseModel):
    count: int


@action
async def deploy() -> str:
    return "deployed"


def waiting_for_goods(timeout):
    def wait(ctx):
        if ctx.received:
            return Result.done(f"{ctx.received.data_as(Goods).count} came")
        return Result.listen(topic="goods", expects=Goods, timeout=timeout)

    return wait


@feature
async def sleep(stage, run_id):
    await begin(stage, run_id, wire(("nap", "after"), nodes={"nap": lambda ctx: Result.sleep("1s")}))
    await ends(stage, run_id)


@feature
async def events(stage, run_id):
    stage.rollover_events = 40
    nodes = {
        "chat": lambda ctx: Result.done() if ctx.messages[1:] else Result.listen(),
        "wait": waiting_for_goods("1h"),
    }
    await begin(stage, run_id, wire(("chat", "wait"), nodes=nodes))
    client = stage.client
    await client.send(run_id, topic="goods", data={"count": "early, and no number"}, by="dock")
    await roll_over(stage, run_id)
    await client.send(run_id, "Go on")
    await client.wait(run_id)
    with suppress(Refused):
        await client.send(run_id, topic="goods", data={}, by="dock")
    await client.send(run_id, topic="Goods", data={"count": 3}, by="dock")
    await ends(stage, run_id)


@feature
async def event_after_the_timeout_with_no_worker(stage, run_id):
    graph = Graph("g").add_node("wait", waiting_for_goods("3s")).add_node("chase", lambda ctx: Result.done("chased"))
    graph.add_edge("wait", "chase", on="expired").add_edge("chase", "wait")
    await begin(stage, run_id, graph)
    await stage.stop()
    await asyncio.sleep(3.5)
    await stage.signal(run_id, b'{"topic": "goods", "data": {"count": 3}}', "message")
    await stage.serve(graph)
    await ends(stage, run_id)


@feature
async def scheduled_calls(stage, run_id):
    soon, tonight = (datetime.now(UTC) + timedelta(seconds=seconds) for seconds in (4, 3600))
    graph = proposing(deploy.call().not_before(soon), deploy.call().not_before(tonight))
    for request in (await begin(stage, run_id, graph)).requests:
        await stage.client.approve(request.id, by="ana")

    async def first_has_run():
        return any(event.kind == "action.done" for event in await stage.client.audit(run_id))

    await eventually(first_has_run)
    await stage.client.cancel(run_id, by="sam")


@feature
async def streaming(stage, run_id):
    async def write(ctx):
        ctx.stream("for display only")
        await asyncio.sleep(0.3)
        return Result.done("written")

    await begin(stage, run_id, wire(nodes={"write": write}))
    await ends(stage, run_id)
