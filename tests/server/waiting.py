"""Graphs that wait for times and events."""

from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from gatepost import App, Graph, Policy, Result, action

LATER = datetime(datetime.now(UTC).year + 2, 1, 31, 1, tzinfo=UTC)
IN_UTC = f"{LATER:%Y}-01-31 01:00:00 UTC"
EARLIER = datetime(2020, 1, 31, 1, tzinfo=UTC)


class Goods(BaseModel):
    parcels: int


@action(policy=Policy(standing=timedelta(hours=8), editable=True))
async def ship(image: str) -> str:
    return f"{image} is live"


async def receive(ctx):
    if ctx.received:
        return Result.done(f"{ctx.received.data['parcels']} from {ctx.received.by}", state={"margin": "private"})
    return Result.listen(topic="goods", expects=Goods, timeout=LATER)


async def nap(ctx):
    return Result.sleep(timedelta(hours=1))


async def plan(ctx):
    return Result.propose(ship.call("shop:2").not_before(LATER))


async def finish(ctx):
    return Result.done("Finished")


app = App(
    Graph("goods").add_node("receive", receive),
    Graph("nap").add_node("nap", nap).add_node("finish", finish).add_edge("nap", "finish"),
    Graph("tonight").add_node("plan", plan, actions=[ship]),
    Graph("both")
    .add_node("fork", finish)
    .add_node("plan", plan, actions=[ship])
    .add_node("receive", receive)
    .add_edge("fork", ["plan", "receive"]),
    actions=[ship],
)
