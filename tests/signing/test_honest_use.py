"""With trusted keys, what honest people do runs its action at the first asking."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pytest
import temporalio.worker
from pydantic import BaseModel
from temporalio import workflow

from gatepost import Graph, Message, Plugin, Policy, Result, action
from tests.core.engine.parts import roll_over
from tests.mcp.conftest import shop  # noqa: F401
from tests.mcp.shops import rule
from tests.signing.parts import FINANCE, ask, bank, withheld
from tests.stages import eventually, listed
from tests.temporal.test_codec import encrypted  # noqa: F401

EDITABLE = Policy(reviewers=["group:finance"], quorum=2, editable=True, reassign=True)


class Speed(Enum):
    SLOW = 1
    FAST = 2


class Payee(BaseModel):
    name: str
    account: UUID | None = None


@pytest.mark.parametrize(
    "edit",
    [
        None,
        {},
        {"amount": 40.1},
        {"amount": Decimal("7.50"), "rate": 3, "due": datetime(2031, 5, 6, 7, 8, 9, 10, UTC)},
        {"tags": {"z", "y", "x"}, "payee": {"name": "Zoë 😀"}, "speed": Speed.FAST, "note": None},
    ],
)
async def test_parameters_of_every_type_are_signed_and_edited(stage, keys, paid, edit):
    @action(policy=EDITABLE)
    async def pay(
        amount: Decimal, rate: float, due: datetime, tags: set[str], payee: Payee, speed: Speed, note: str | None = "-"
    ) -> None:
        paid.append(amount)

    await stage.serve(actions=[pay])
    call = pay.call(Decimal("40.10"), 1e-7, datetime.now(UTC), {"a", "b", "c"}, Payee(name="\u2028"), Speed.SLOW)
    [request], client = (await stage.client.propose(call)).requests, keys.client(stage)
    await client.claim(request.id, by="ana", lease=timedelta(seconds=90.5), **FINANCE)
    request = await client.approve(request.id, by="ana", params=edit, **FINANCE)
    [request] = await client.approve_all([request], by="ben", **FINANCE)
    assert (await client.wait(request.run_id)).status == "completed", await withheld(stage, request.run_id)
    assert paid == [Decimal(request.params["amount"])]


@pytest.mark.parametrize(
    ("said", "data"),
    [((), {"a": None, "b": [1.0, 2**60]}), ((), False), (("one", Message(role="user", text="two")), None)],
)
async def test_an_answer_of_any_shape_is_signed(memory, keys, said, data):
    def asking(ctx):
        return Result.done("") if ctx.reply else Result.interrupted("Well?", policy=Policy(reviewers=["ana"]))

    await memory.serve(Graph("g").add_node("asking", asking))
    [request] = (await memory.client.invoke("g")).requests
    run = await keys.client(memory).resume(request.run_id, *said, request_id=request.id, data=data, by="ana")
    assert run.status == "completed"


async def test_large_parameters_outlast_a_hand_over_many_edits_and_a_rollover(temporal, keys, paid):
    @action(policy=EDITABLE)
    async def load(rows: list[int], batch: int) -> None:
        paid.append(batch)

    temporal.rollover_events = 150
    await temporal.serve(actions=[load])
    [request] = (await temporal.client.propose(load.call([10**15] * 20_000, 0))).requests
    client = keys.client(temporal)
    await client.reassign(request.id, by="ben", to="eve", **FINANCE)
    for batch in range(1, 8):
        request = await client.approve(request.id, by="ana", params={"batch": batch}, revision=batch, **FINANCE)
    await roll_over(temporal, request.run_id)
    await client.approve(request.id, by="eve", revision=request.revision)
    assert (await client.wait(request.run_id, timeout=timedelta(seconds=30))).status == "completed"
    assert paid == [7]


async def test_a_grant_counts_decimals_and_floats_beside_other_numbers(stage, keys, paid):
    @action(policy=Policy(reviewers=["group:finance"], standing="8h"))
    async def pay(amount: Decimal, fee: float, offset: int) -> None:
        paid.append(amount)

    await stage.serve(actions=[pay])
    budget = {"amount": Decimal("1E+3"), "fee": 0.5}
    await keys.client(stage).grant("pay", lease=timedelta(hours=1, microseconds=5), budget=budget, by="ana", **FINANCE)
    run = await stage.client.propose(pay.call(Decimal("1.10E+2"), 1e-7, -(10**30)))
    assert (run.status, paid) == ("completed", [110]), await withheld(stage, run.run_id)


async def test_the_payload_store_holds_signed_votes_and_their_action(stored, directory, keys, paid):
    stage = await stored(directory[0])
    await stage.serve(bank(paid))
    [request] = (await stage.client.propose("refund", {"order": "A" * 400_000, "amount": 40})).requests
    await keys.client(stage).approve(request.id, by="ana", params={"amount": 30}, **FINANCE)
    await keys.client(stage).approve(request.id, by="ben", revision=2, **FINANCE)
    assert (await stage.client.wait(request.run_id)).status == "completed"
    assert directory[1]()


@workflow.defn(sandboxed=False)
class Parent:
    @workflow.run
    async def run(self) -> dict:
        call = {"action": "refund", "params": {"order": "A-17", "amount": 40}}
        return await workflow.execute_child_workflow("gatepost.call", call, id=f"{workflow.info().workflow_id}-call")


async def test_a_child_of_a_teams_own_workflow_is_signed_for_under_the_plugin(temporal, keys, paid):
    client = keys.client(temporal)
    own, queue = temporal.client.temporal, temporal.client.task_queue
    async with temporalio.worker.Worker(own, task_queue=queue, workflows=[Parent], plugins=[Plugin(bank(paid))]):
        parent = await own.start_workflow(Parent.run, id=queue, task_queue=queue)
        [request] = await eventually(lambda: listed(client.inbox()))
        for name in ("ana", "ben"):
            await client.approve(request.id, by=name, **FINANCE)
        assert (await parent.result())["status"] == "done"
    assert paid == [("A-17", 40)]


async def test_an_encrypted_namespace_takes_signed_votes_and_grants(encrypted, keys, paid):  # noqa: F811
    await encrypted.serve(bank(paid, Policy(standing="1h"), idempotent=True))
    request, client = await ask(encrypted), keys.client(encrypted)
    await client.approve(request.id, by="ana")
    await client.wait(request.run_id)
    await client.grant("refund", lease="1h", by="ana")
    await client.propose("refund", {"order": "A-18", "amount": 5})
    assert paid == [("A-17", 40), ("A-18", 5)]


async def test_an_mcp_tool_runs_on_a_signed_edit_and_on_a_signed_grant(stage, keys, shop):  # noqa: F811
    await stage.serve(shop.app(rule(policy="{ reviewers = ['ana'], editable = true, standing = '1h' }")))
    client = keys.client(stage)
    [request] = (await client.propose("shop_refund", {"order": "A-17", "amount": 5.0}, by="bot")).requests
    await client.approve(request.id, by="ana", params={"amount": 4.5, "order": "A-18"})
    assert (await client.wait(request.run_id)).status == "completed"
    await client.grant("shop_refund", lease="1h", where="by == 'bot'", by="ana")
    run = await client.propose("shop_refund", {"amount": 1}, by="bot")
    assert run.status == "completed", await withheld(stage, run.run_id)
    assert len(shop.calls) == 2
