"""Graphs that wait for events, and the steps that their tests share."""

import json

from pydantic import BaseModel

from gatepost import Result, append
from tests.core.engine.parts import log, wire


class Parcel(BaseModel):
    n: int


def taking(topic="goods", *, times=1, name=None, **options):
    """A node that listens until it has taken so many events, and adds the `n` of each to `log`."""

    async def node(ctx):
        mine = topic or ctx.item
        if ctx.received is None:
            return Result.listen(topic=mine, **options)
        n = ctx.received.data["n"]
        state = {"log": append(n if name is None else f"{ctx.item or name}:{n}")}
        more = times > 1 and len(ctx.state.get("log", ())) + 1 < times
        return Result.listen(topic=mine, state=state, **options) if more else Result.done(state=state)

    return node


def chasing(timeout, chase=None, **options):
    """Waits for the goods, and chases after each timeout."""
    nodes = {"wait": taking(timeout=timeout, **options), "chase": chase or log("chase")}
    return wire(("wait", "chase", {"on": "expired"}), ("chase", "wait"), nodes=nodes)


def sleeping(until):
    async def node(ctx):
        return Result.sleep(ctx.item or until)

    return node


def for_each(node, **options):
    """Runs the node for each of the state's `items`, all at once, and then joins."""
    edges = ("split", "each", {"each": "items", "limit": 1000}), (["each"], "end")
    quiet = {name: lambda ctx: Result.done() for name in ("split", "end")}
    return wire(*edges, nodes={"each": node, **quiet}, **options)


async def deliver(client, run_id, n, topic="goods", **options):
    await client.send(run_id, topic=topic, data={"n": n}, **options)
    return await client.wait(run_id)


async def signal_event(stage, run_id, n, topic="goods", **fields):
    """An event that waits for no receipt."""
    await stage.signal(run_id, json.dumps({"topic": topic, "data": {"n": n}, **fields}).encode(), "message")
