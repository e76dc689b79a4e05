"""Typical user code, for `mypy --strict`. It is never run.

Each `type: ignore` marks a wrong use. Strict mode reports one that is not needed, so each must really be flagged.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from decimal import Decimal
from typing import Any, assert_type

from pydantic import BaseModel
from temporalio.common import RetryPolicy

from gatepost import (
    App,
    Client,
    Context,
    Event,
    Graph,
    Message,
    Policy,
    Refused,
    Request,
    Result,
    Risk,
    Run,
    SyncClient,
    Worker,
    action,
    add,
    append,
)
from gatepost.listeners import Notify, Webhook
from gatepost.preview import Diff, Link, Table, Text
from gatepost.testing import MemoryClient


class Case(BaseModel):
    order: str
    tries: int = 0
    notes: list[str] = []


@action(risk=Risk.HIGH, policy=Policy(reviewers=["group:finance"], timeout=timedelta(hours=4)))
async def refund(ctx: Context[Case], order: str, amount: Decimal) -> str:
    return f"{ctx.key}: {amount} for {order}"


@action
def note(text: str) -> None:
    print(text)


@refund.policy
def by_amount(amount: Decimal) -> Policy | None:
    return Policy(quorum=3) if amount > 1000 else None


@refund.check
def only_down(before: Any, after: Any) -> bool:
    return bool(after.amount <= before.amount)


async def plan(ctx: Context[Case]) -> Result:
    assert_type(ctx.state, Case)
    calls = [refund.call(order=ctx.state.order, amount=Decimal(40)), note.call("Paid").with_id("call-1")]
    return Result.propose(*calls, reason="Broken", state={"tries": add(1), "notes": append("planned")})


def ask(ctx: Context) -> Result:
    assert_type(ctx.state, dict[str, Any])
    if ctx.reply is None:
        return Result.interrupted("Which case?", expects=Case, messages=[Message(role="system", text="Be brief")])
    assert_type(ctx.reply.data_as(list[str]), list[str])
    return Result.done(assert_type(ctx.reply.data_as(Case), Case).order)


async def wait_for_goods(ctx: Context) -> Result:
    if ctx.received is None:
        return Result.listen(topic="goods", expects=Case, timeout=timedelta(days=3))
    if assert_type(ctx.received.data_as(Case), Case).tries:
        return Result.sleep("2h", state={"tries": add(1)})
    return Result.propose(note.call("Paid").not_before(ctx.received.time + timedelta(hours=9)))


@asynccontextmanager
async def lifespan() -> AsyncIterator[dict[str, str]]:
    yield {}


async def listen(event: Event) -> None:
    print(event.kind)


@refund.preview
async def show(order: str, amount: Decimal) -> list[Text | Table | Diff | Link]:
    table = Table(["order", "amount"], [[order, amount], {"order": order}])
    return [Text("**Late**"), table, Diff({"paid": amount}, None), Link("https://example.com", label=order)]


async def ask_with_evidence(ctx: Context[Case]) -> Result:
    return Result.interrupted("Is it right?", preview=await show("A-17", Decimal(40)))


def read_evidence(request: Request) -> None:
    assert_type(request.preview_error, str | None)
    for block in request.preview:
        if block.kind == "diff":
            assert_type(block.after, str)


graph = (
    Graph("refunds", state=Case, timeout=timedelta(days=1))
    .add_node("plan", plan, actions=[refund, note], retry=RetryPolicy(maximum_attempts=5))
    .add_node("ask", ask, retry=0, local=True)
    .add_edge("plan", "ask", on=["rejected", "expired"], when=lambda ctx: ctx.state.tries < 3)
)
app = App(
    graph,
    lifespan=lifespan,
    explain=lambda prompt, action, reason: reason,
    listeners=[listen, Webhook("https://example.com/hook"), Notify("json://example.com")],
)


async def review(client: Client | MemoryClient) -> None:
    run = assert_type(await client.invoke("refunds", "Refund it", state=Case(order="A-17"), by="sam"), Run)
    async for request in client.inbox(by="ana", groups=["finance"]):
        try:
            assert_type(await client.approve(request.id, by="ana", params={"amount": "30"}), Request)
        except Refused as refused:
            assert_type(refused.receipt.settled_by, str | None)
    sent = await client.send(run.run_id, topic="goods", data=Case(order="A-17"))
    assert_type(sent.waiting_for, str | None)
    if (await client.wait(run.run_id)).status == "completed":
        assert_type(await client.audit(run.run_id), list[Event])


async def serve() -> None:
    client = await Client.connect()
    async with Worker(app, client), MemoryClient(app) as memory:
        await review(client)
        await memory.advance(timedelta(hours=4))


def blocking(client: SyncClient) -> None:
    request = assert_type(client.allow("Ship it?", "deploy", {"version": "4.2"}), Request)
    assert_type(client.wait_decision(request.id, timeout=timedelta(minutes=5)).approved, bool)
    assert_type(list(client.inbox()), list[Request])


async def wrong(ctx: Context[Case], client: Client, sync: SyncClient) -> None:
    refund.call(order="A-17", amount=40.0)  # type: ignore[arg-type]
    refund.call(order="A-17")  # type: ignore[call-arg]
    refund.call(order="A-17", amount=Decimal(40), currency="EUR")  # type: ignore[call-arg]
    note.call(7)  # type: ignore[arg-type]
    Result.propose(refund)  # type: ignore[arg-type]
    Result.done({"order": "A-17"})  # type: ignore[arg-type]
    Result.interrupted("Is it right?", preview=["text"])  # type: ignore[list-item]
    Text(42)  # type: ignore[arg-type]
    Table(["item"], [1, 2])  # type: ignore[list-item]
    Diff("before")  # type: ignore[call-arg]
    print(ctx.state.ordre)  # type: ignore[attr-defined]
    print(ctx.received.data)  # type: ignore[union-attr]
    Result.sleep(60)  # type: ignore[arg-type]
    note.call("Paid").not_before(timedelta(hours=9))  # type: ignore[arg-type]
    print(ctx.reply.text)  # type: ignore[union-attr]
    Policy(reviewer=["ana"])  # type: ignore[call-arg]
    Message(role="boss")  # type: ignore[arg-type]
    graph.add_node("text", lambda ctx: "done")  # type: ignore[arg-type, return-value]
    graph.add_node("plain", plan, actions=[plan])  # type: ignore[list-item]
    Worker(app, sync)  # type: ignore[arg-type]
    client.get("run-1")  # type: ignore[unused-coroutine]
    await client.claim("run-1~1")  # type: ignore[call-arg]
    await sync.get("run-1")  # type: ignore[misc]
    sync.wait("run-1", timeout=5)  # type: ignore[arg-type]
    sync.approve("run-1~1", who="ana")  # type: ignore[call-arg]
