"""The graphs under chaos. The ledger has no unique key, so an action that ran twice would show."""

import os
import sqlite3
import time
from contextlib import closing
from datetime import timedelta

from gatepost import App, Context, Graph, Policy, Result, Risk, action, append

REGIONS = ["eu", "us", "ap"]
TURNS = 4
PARCELS = 3
NAP_SECONDS = 1
FINANCE = Policy(reviewers=["group:finance"], editable=["amount"])
CHAIN = [Policy(reviewers=["group:managers"]), Policy(reviewers=["group:finance"], quorum=2)]
STUBBORN = {"retry": 20}


def ledger(statement, *values, path=None):
    with closing(sqlite3.connect(path or os.environ["CHAOS_LEDGER"], timeout=60)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        return database.execute(statement, values).fetchall()


def book(ctx, item, amount):
    worker = os.environ["CHAOS_WORKER"]
    ledger("INSERT INTO began VALUES (?, ?)", worker, time.time())
    time.sleep(0.4)  # so that kills, freezes and deletes fall before the effect
    ledger("INSERT INTO payments VALUES (?, ?, ?, ?, ?)", ctx.run_id, item, amount, time.time(), worker)
    time.sleep(0.1)  # and after it
    return "paid"


@action(policy=FINANCE)
def pay(ctx: Context, item: str, amount: int) -> str:
    return book(ctx, item, amount)


@action(risk=Risk.HIGH, policy=FINANCE)
def pay_big(ctx: Context, item: str, amount: int) -> str:
    return book(ctx, item, amount)


@action(policy=Policy(reviewers=["group:finance"], editable=["amount"], timeout=timedelta(seconds=2)))
def pay_soon(ctx: Context, item: str, amount: int) -> str:
    return book(ctx, item, amount)


@action(policy=Policy(stages=CHAIN, editable=["amount"], reassign=True))
def pay_staged(ctx: Context, item: str, amount: int) -> str:
    return book(ctx, item, amount)


@action(policy=Policy(reviewers=["group:finance"], editable=["amount"], standing=timedelta(hours=1)))
def pay_small(ctx: Context, item: str, amount: int) -> str:
    return book(ctx, item, amount)


def proposing(graph, paying, **options):
    async def plan(ctx):
        return Result.propose(paying.call(item=ctx.item or "only", amount=100))

    return graph.add_node("plan", plan, actions=[paying], **STUBBORN, **options)


async def gate(ctx):
    if ctx.reply is None:
        return Result.interrupted("Go on?")
    return Result.done("approved") if ctx.reply.approved else Result.rejected()


async def spread(ctx):
    # Too large to travel inline, so a worker that lacks the context must read it from the history.
    return Result.done("." * 5000, state={"regions": REGIONS})


async def note(ctx):
    return Result.done(state={"seen": append(ctx.item)})


async def talk(ctx):
    heard = sum(message.role == "user" for message in ctx.messages)
    return Result.done("bye") if heard == TURNS else Result.listen("." * 1000)


async def finish(ctx):
    return Result.done("done")


async def receive(ctx):
    if ctx.received is None:
        return Result.listen(topic="goods", expects=int, timeout="1s")
    return Result.done(state={"taken": append(ctx.received.data)})


async def nap(ctx):
    return Result.sleep(timedelta(seconds=NAP_SECONDS), state={"slept": append(time.time())})


async def wake(ctx):
    return Result.done(state={"woke": append(time.time())})


def failing_once(name):
    def node(ctx):
        ledger("INSERT INTO tries VALUES (?, ?)", ctx.run_id, name)
        tries = ledger("SELECT 1 FROM tries WHERE run = ? AND node = ?", ctx.run_id, name)
        return Result.done() if len(tries) > 1 else Result.failed("The warehouse is down.")

    return node


def hear(event):
    ledger("INSERT INTO heard VALUES (?, ?)", event.run_id, event.seq)


fan = proposing(Graph("fan").add_node("spread", spread, **STUBBORN), pay).add_node("note", note, local=True, **STUBBORN)
fan.add_node("finish", finish, **STUBBORN).add_edge("spread", "plan", each="regions")
fan.add_edge("plan", "note", on=["done", "rejected"]).add_edge(["note"], "finish")

flaky = proposing(Graph("flaky").add_node("reserve", failing_once("reserve"), **STUBBORN), pay, local=True)
flaky.add_node("ship", failing_once("ship"), **STUBBORN).add_edge("reserve", "plan").add_edge("plan", "ship")

goods = Graph("goods", max_steps=10_000).add_node("receive", receive, **STUBBORN).add_node("nap", nap, **STUBBORN)
goods.add_node("wake", wake, local=True, **STUBBORN).add_edge("receive", "nap", on=["done", "expired"])
goods.add_edge("nap", "wake").add_edge("wake", "receive", when=lambda ctx: len(ctx.state.get("taken", ())) < PARCELS)

app = App(
    proposing(Graph("pay"), pay),
    proposing(Graph("big"), pay_big, local=True),
    proposing(Graph("soon"), pay_soon),
    proposing(Graph("staged"), pay_staged),
    proposing(Graph("granted"), pay_small),
    Graph("gate").add_node("gate", gate, **STUBBORN).add_node("finish", finish, **STUBBORN).add_edge("gate", "finish"),
    Graph("chat").add_node("talk", talk, **STUBBORN),
    fan,
    flaky,
    goods,
    actions=[pay],
    listeners=[hear],
)
