"""The template app's graphs."""

from datetime import timedelta
from decimal import Decimal

import pytest

from activities.ledger import Ledger
from gatepost import Refused
from workflows import app

FINANCE = ["finance"]


async def test_an_unclear_reply_makes_the_gate_ask_again(memory):
    client = await memory.serve(app)
    run = await client.invoke("release", "approve")
    assert (await client.resume(run.run_id, "yes, if legal agrees")).status == "waiting"
    assert (await client.resume(run.run_id, "no")).status == "rejected"


async def test_maintenance_is_postponed_when_nobody_answers(stage):
    client = await stage.serve(app)
    run = await client.invoke("maintenance", "Upgrade", state={"answer_within": timedelta(seconds=1)})
    await stage.elapse(1)
    kinds = [event.kind async for event in client.events(run.run_id)]
    assert "request.expired" in kinds
    assert "postponed" in (await client.get(run.run_id)).text


@pytest.mark.parametrize(("amount", "people"), [("50", 0), ("50.01", 1), ("1000", 1), ("1000.01", 2)])
async def test_a_larger_refund_needs_more_people(memory, ledger_path, amount, people):
    client = await memory.serve(app)
    run = await client.invoke("refunds", state={"order": "C-3", "amount": amount})
    for name in ["ana", "ben"][:people]:
        assert Ledger(ledger_path).entries() == []
        await client.approve(run.requests[0].id, by=name, groups=FINANCE)
    assert (await client.wait(run.run_id)).status == "completed"
    assert Ledger(ledger_path).entries() == [(run.run_id, "C-3", Decimal(amount))]


async def test_a_refund_can_be_called_with_no_graph(memory, ledger_path):
    client = await memory.serve(app)
    run = await client.propose("refund", {"order": "C-3", "amount": "120"})
    await client.approve(run.requests[0].id, by="ana", groups=FINANCE)
    assert (await client.result(run.run_id)).outcome.result == "Refunded $120.00 for order C-3."
    assert Ledger(ledger_path).entries() == [(run.run_id, "C-3", Decimal(120))]


async def test_a_refund_that_was_lowered_too_far_can_be_corrected(memory, ledger_path):
    client = await memory.serve(app)
    (request,) = (await client.invoke("refunds", state={"order": "C-3", "amount": "5000"})).requests
    await client.approve(request.id, by="ana", groups=FINANCE, params={"amount": "45.00"})
    await client.approve(request.id, by="ana", groups=FINANCE, params={"amount": "4500"}, revision=2)
    await client.approve(request.id, by="ben", groups=FINANCE, revision=3)
    await client.wait(request.run_id)
    assert Ledger(ledger_path).entries() == [(request.run_id, "C-3", Decimal(4500))]


async def test_finance_may_lower_a_refund_and_change_nothing_else(stage, ledger_path):
    client = await stage.serve(app)
    (request,) = (await client.invoke("refunds", "It broke")).requests
    for code, vote in [
        ("not_eligible", {}),
        ("invalid", {"groups": FINANCE, "params": {"amount": "120.01"}}),
        ("invalid", {"groups": FINANCE, "params": {"amount": "-5"}}),
        ("invalid", {"groups": FINANCE, "params": {"order": "Z-9"}}),
    ]:
        with pytest.raises(Refused) as refused:
            await client.approve(request.id, by="ana", **vote)
        assert refused.value.code == code
    await client.approve(request.id, by="ana", groups=FINANCE, params={"amount": "80"})
    assert (await client.wait(request.run_id)).text == "Refunded $80.00 for order A-17."
    assert Ledger(ledger_path).entries() == [(request.run_id, "A-17", Decimal(80))]


@pytest.mark.parametrize(
    ("text", "params"),
    [
        ("Refund $1,200.50 for order b-7.", {"order": "B-7", "amount": "1200.50"}),
        ("A-17 came 3 days late: $ 75, please", {"order": "A-17", "amount": "75"}),
        ("Refund $60 or $70", None),
        ("Refund $12,50", None),
        *[(f"Refund {amount} for order B-52", None) for amount in ["$2k", "$2 400", "$2 million", "$1.200", "-$30"]],
        ("Refund 2400 for order B-52", None),
        ("Refund $30 for order #8841", None),
    ],
)
async def test_a_refund_is_read_from_plain_text_or_fails(memory, ledger_path, text, params):
    run = await (await memory.serve(app)).invoke("refunds", text)
    assert run.requests[0].params == params if params else run.status == "failed"
    assert Ledger(ledger_path).entries() == []


async def test_a_deploy_waits_for_each_frozen_region_and_then_for_two_of_three(stage):
    client = await stage.serve(app)
    run = await client.invoke("deploy", state={"version": "2.0", "frozen": ["eu", "asia"]})
    assert sorted(request.node for request in run.requests) == ["check_asia", "check_eu"]
    for question in reversed(run.requests):
        run = await client.resume(run.run_id, "yes", request_id=question.id)
    (request,) = run.requests
    assert not (await client.approve(request.id, by="ana")).approved
    assert (await client.approve(request.id, by="chloe")).approved
    assert (await client.wait(run.run_id)).text == "shop:2.0 is live in eu, us, asia."


async def test_a_deploy_escalates_after_an_hour_and_expires_after_two(memory):
    client = await memory.serve(app)
    (request,) = (await client.invoke("deploy")).requests
    with pytest.raises(Refused):
        await client.approve(request.id, by="dev", groups=["on-call"])
    await memory.elapse(3600)
    await client.approve(request.id, by="dev", groups=["on-call"])
    await memory.elapse(3600)
    assert (await client.wait(request.run_id)).status == "expired"


SIGNERS = [("maria", "managers"), ("ana", "finance"), ("chloe", "cfo")]


def desks(price):
    return {"lines": [{"item": "Desk", "quantity": 1, "price": price}]}


@pytest.mark.parametrize(("price", "stages"), [("1000", 1), ("1000.01", 2), ("10000", 2), ("10000.01", 3)])
async def test_a_purchase_has_more_stages_the_more_it_costs(memory, price, stages):
    client = await memory.serve(app)
    (request,) = (await client.invoke("purchases", state=desks(price), by="sam")).requests
    for name, group in SIGNERS[:stages]:
        assert request.status.open
        request = await client.approve(request.id, by=name, groups=[group])
    assert request.approved
    assert (await client.wait(request.run_id)).status == "completed"


async def test_a_purchase_edited_upwards_gains_a_stage_and_a_new_total(memory):
    client = await memory.serve(app)
    (request,) = (await client.invoke("purchases", state=desks("900"), by="sam")).requests
    await client.reassign(request.id, to="noor", by="maria", groups=["managers"])
    request = await client.approve(request.id, by="noor", params=desks("1200"))
    assert (request.status.open, request.stage) == (True, 2)
    assert request.preview[-1].markdown == "The total is **$1,200.00**."


async def test_a_purchase_rejected_with_a_comment_comes_back_revised(memory):
    client = await memory.serve(app)
    (request,) = (await client.invoke("purchases", run_id="p", by="sam")).requests
    await client.reject(request.id, by="maria", groups=["managers"], comment="One desk will do")
    (question,) = (await client.wait("p")).requests
    assert (question.reason, question.params) == ("maria sent the purchase back: One desk will do", request.params)

    (revised,) = (await client.resume("p", data=question.params | desks("640"), by="sam")).requests
    assert (revised.stage, revised.params["lines"]) == (1, desks("640")["lines"])
    await client.reject(revised.id, by="maria", groups=["managers"])
    assert (await client.wait("p")).status == "rejected"


async def test_a_deploy_shows_what_would_change(memory):
    client = await memory.serve(app)
    (request,) = (await client.invoke("deploy", state={"version": "2.4.0"})).requests
    assert request.preview[0].after == request.preview[0].before.replace("shop:2.3.0", "shop:2.4.0")


async def test_vouchers_are_proposed_together_and_take_standing_approvals(memory):
    client = await memory.serve(app)
    requests = (await client.invoke("vouchers", by="sam")).requests
    assert [request.params["amount"] for request in requests] == ["5", "15", "10", "5", "20"]
    await client.grant("send_voucher", where="params.amount <= 15", lease=timedelta(hours=1), by="ana", groups=FINANCE)
    run = await client.wait((await client.invoke("vouchers", by="sam")).run_id)
    assert [request.params["amount"] for request in run.requests] == ["20"]


async def test_late_goods_are_chased_every_three_days_until_they_come(memory):
    client = await memory.serve(app)
    run = await client.invoke("deliveries")
    await client.advance(timedelta(days=7))
    await client.send(run.run_id, topic="goods", data={"parcels": 2})
    run = await client.result(run.run_id)
    assert (run.text, run.state["chased"]) == ("PO-17 arrived in 2 parcel(s).", 2)


async def test_goods_that_never_come_are_chased_three_times(memory):
    client = await memory.serve(app)
    run = await client.invoke("deliveries")
    await client.advance(timedelta(days=13))
    run = await client.get(run.run_id)
    assert (run.status, run.state["chased"]) == ("expired", 3)


async def test_an_overnight_deploy_is_approved_now_and_ships_at_two(memory):
    client = await memory.serve(app)
    [request] = (await client.invoke("deploy", state={"overnight": True})).requests
    for name in ("ana", "ben"):
        await client.approve(request.id, by=name)
    assert "02:00:00 UTC" in (await client.wait(request.run_id)).waiting_for
    await client.advance(request.not_before - request.opened_at)
    assert "is live" in (await client.result(request.run_id)).text
