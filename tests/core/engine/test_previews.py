"""Previews: when they are made, and that nothing wrong with one keeps its request from opening."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest

from gatepost import App, Graph, GraphError, Invalid, Policy, Result, Risk, action
from gatepost.core.model import limits
from gatepost.preview import Diff, Link, Table, Text

BLOCKS = [Text("**Late**"), Table(["a", "b"], [[1, None]]), Diff("x\n", "y\n"), Link("https://example.com/a", "A")]


def paying(preview, **options):
    """An app whose graph `pay` proposes one call, of an action that may also be called directly."""

    @action(**{"policy": Policy(editable=True, quorum=2)} | options)
    async def pay(order: str, amount: Decimal) -> str:
        if amount == 13:
            raise ValueError("the bank is down")
        return "paid"

    async def plan(ctx):
        return Result.propose(pay.call("A-17", Decimal(40)))

    pay.preview(preview)
    return App(Graph("pay").add_node("plan", plan, actions=[pay]), actions=[pay])


def asking(preview):
    async def ask(ctx):
        return Result.done() if ctx.reply else Result.interrupted("Is it right?", preview=preview)

    return Graph("ask").add_node("ask", ask)


def counting():
    made = []

    async def preview(amount):
        assert isinstance(amount, Decimal)
        made.append(amount)
        return Text(f"{amount}, preview {len(made)}")

    return preview


async def opened(client, graph="pay"):
    (request,) = (await client.invoke(graph)).requests
    return request


async def test_a_request_opens_with_its_preview_and_the_trail_keeps_it(stage):
    client = await stage.serve(paying(lambda: BLOCKS))
    request = await opened(client)
    assert (request.preview, request.preview_error) == (BLOCKS, None)
    await client.reject(request.id, by="ana")
    await client.wait(request.run_id)
    first = next(event for event in await client.audit(request.run_id) if event.kind == "request.opened")
    assert first.request.preview == (await client.request(request.id)).preview == BLOCKS


async def test_an_edit_makes_the_preview_again_and_a_vote_does_not(stage):
    client = await stage.serve(paying(counting()))
    request = await opened(client)
    edited = await client.approve(request.id, by="ana", params={"amount": "30"})
    approved = await client.approve(request.id, by="ben", revision=2)
    assert [each.preview for each in (request, edited, approved)] == [
        [Text("40, preview 1")],
        [Text("30, preview 2")],
        [Text("30, preview 2")],
    ]


async def test_an_edit_whose_preview_fails_counts_and_drops_the_old_preview(memory):
    client = await memory.serve(paying(lambda amount: Text(f"{100 / amount} a dollar")))
    request = await opened(client)
    failed = await client.approve(request.id, by="ana", params={"amount": "0"})
    assert (failed.revision, failed.preview) == (2, [])
    assert "DivisionByZero" in failed.preview_error
    mended = await client.approve(request.id, by="ana", params={"amount": "50"}, revision=2)
    assert (mended.preview, mended.preview_error) == ([Text("2 a dollar")], None)


async def test_a_call_asked_again_after_a_retry_or_fork_has_a_new_preview(stage):
    client = await stage.serve(paying(counting(), policy=Policy(editable=True)))
    request = await opened(client)
    forked = await client.fork(request.run_id, step=1)
    assert (await client.wait(forked.run_id)).requests[0].preview == [Text("40, preview 2")]
    await client.approve(request.id, by="ana", params={"amount": "13"})
    assert (await client.wait(request.run_id)).status == "failed"
    retried = await client.retry(request.run_id)
    (again,) = (await client.wait(retried.run_id)).requests
    assert again.preview == [Text(f"{again.params['amount']}, preview 4")]


async def test_a_direct_call_has_a_preview(stage):
    client = await stage.serve(paying(counting()))
    run = await client.propose("pay", {"order": "A-17", "amount": "7"})
    assert run.requests[0].preview == [Text("7, preview 1")]


async def test_a_call_that_needs_no_review_makes_no_preview(memory):
    made = []
    client = await memory.serve(paying(lambda: made.append(1), risk=Risk.LOW, policy=None))
    assert ((await client.invoke("pay")).status, made) == ("completed", [])


async def test_a_preview_that_raises_is_reported_and_the_call_can_be_approved(stage):
    def broken():
        raise ConnectionError("no route to the warehouse")

    client = await stage.serve(paying(broken, policy=None))
    request = await opened(client)
    assert request.preview == []
    assert "no route to the warehouse" in request.preview_error
    await client.approve(request.id, by="ana")
    assert (await client.wait(request.run_id)).status == "completed"


async def never():
    await asyncio.Event().wait()


def exits():
    raise SystemExit(2)


async def cancelled():
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("preview", "cause"),
    [
        (never, "took more than 0.5 seconds"),
        (exits, "SystemExit"),
        (cancelled, "preview"),
        (lambda: "**Late**", "made of Text, Table, Diff and Link"),
        (lambda: [Text("a"), {"kind": "text"}], "made of Text, Table, Diff and Link"),
        (lambda: [[Text("a")]], "made of Text, Table, Diff and Link"),
        (lambda: Text(42), "The Text is not valid"),
        (lambda: Text("\ud800"), "The Text"),
        (lambda: Table(["a"], [[1, 2]]), "Row 1 of the Table"),
        (lambda: Table(["a"], [[float("nan")]]), "The Table"),
        (lambda: Diff(object(), ""), "The Diff"),
        (lambda: Diff("a" * 250_000, "b" * 250_000), "500,000"),
    ],
)
async def test_a_preview_that_goes_wrong_names_the_cause(memory, monkeypatch, preview, cause):
    if preview is never:
        monkeypatch.setattr(limits, "PREVIEW_TIMEOUT", timedelta(seconds=0.5))
    request = await opened(await memory.serve(paying(preview)))
    assert (request.status, request.preview) == ("pending", [])
    assert cause in request.preview_error


async def test_a_link_that_is_not_to_the_web_becomes_text(memory):
    request = await opened(await memory.serve(paying(lambda: Link("javascript:alert(1)", "Open"))))
    assert request.preview == [Text(r"Open javascript\:alert\(1\)")]


async def test_a_large_preview_survives_a_rollover(stage):
    stage.rollover_events = 15
    plan = Diff("old line\n" * 20_000, "new line\n" * 20_000)
    client = await stage.serve(paying(lambda: plan))
    request = await opened(client)
    first = (await client.get(request.run_id)).execution_id
    for number in range(20):
        await client.comment(request.id, f"Question {number}", by="ana")
        if (await client.get(request.run_id)).execution_id != first:
            break
    else:
        pytest.fail("The run did not roll over.")
    assert (await client.approve(request.id, by="ana")).preview == [plan]


async def test_a_question_has_a_preview(stage):
    client = await stage.serve(asking(BLOCKS))
    request = await opened(client, "ask")
    assert request.preview == BLOCKS
    assert (await client.resume(request.run_id, "yes")).status == "completed"
    assert (await client.request(request.id)).preview == BLOCKS


@pytest.mark.parametrize(("preview", "cause"), [(["words"], "made of Text"), ([Text("a" * 500_001)], "500,000")])
async def test_a_question_opens_though_its_preview_is_wrong(memory, preview, cause):
    request = await opened(await memory.serve(asking(preview)), "ask")
    assert request.preview == []
    assert cause in request.preview_error


def test_a_preview_that_takes_an_unknown_parameter_is_refused_at_import():
    with pytest.raises(GraphError, match=r"takes 'amuont'.*amount"):
        paying(lambda amuont: None)


def test_blocks_take_values_as_programs_have_them():
    assert Table(("a", "b"), iter([(Decimal("1.50"), 2), {"b": 3}])).rows == [["1.50", 2], [None, 3]]
    assert Diff(None, {"b": 1, "a": 2}) == Diff("", '{\n  "a": 2,\n  "b": 1\n}\n')
    with pytest.raises(Invalid, match="names of its columns"):
        Table("item", [])
