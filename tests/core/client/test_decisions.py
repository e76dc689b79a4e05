"""The report of decisions: every settled request once, the latest first."""

import asyncio
from datetime import UTC, datetime, timedelta, timezone
from random import Random

import pytest

from gatepost import App, Graph, Invalid, Policy, Result, Unavailable, action
from gatepost.core.protocol.version import TooNew
from gatepost.preview import Text
from tests.core.engine.shop import proposing, refunding
from tests.stages import eventually, listed


async def ask(ctx):
    return Result.done() if ctx.reply and ctx.reply.text == "stop" else Result.interrupted("Which colour?")


def quiz():
    return Graph("quiz").add_node("ask", ask)


async def report(client, count, **filters):
    """The report, once the listing has caught up with that many rows."""

    async def look():
        rows = await listed(client.decisions(**filters))
        return rows if len(rows) >= count else None

    return await eventually(look)


async def answer(client, run_id, text, by="ana"):
    (request,) = (await client.wait(run_id)).requests
    await client.resume(run_id, text, by=by)
    return request.id


async def test_a_row_says_who_asked_who_decided_and_what_came_of_it(stage):
    refund, _ = refunding(policy=Policy(quorum=2, editable=True))

    @refund.preview
    async def show(order: str):
        return [Text("evidence " * 1000)]

    client = await stage.serve(proposing(refund.call(order="A-17")), quiz())
    waiting = await client.invoke("quiz", by="sam")
    (request,) = (await client.invoke("refunds", by="sam")).requests
    await client.approve(request.id, by="ana", params={"amount": "25"})
    await client.approve(request.id, by="ben", revision=2, comment="Fine")
    await client.result(request.run_id)
    await stage.elapse(0.01)
    question = await answer(client, waiting.run_id, "teal", by="eve")

    answered, approved = await report(client, 2)
    assert (approved.id, approved.run_id, approved.action) == (request.id, request.run_id, "refund")
    assert (approved.status, approved.started_by, approved.decided_by) == ("approved", "sam", ["ana", "ben"])
    assert (approved.params, approved.comment) == ({"order": "A-17", "amount": "25"}, "Fine")
    assert (approved.outcome.status, approved.outcome.result) == ("done", "paid 25")
    assert approved.opened_at == request.opened_at <= approved.decided_at
    assert "evidence" not in approved.model_dump_json()
    assert (answered.id, answered.question, answered.answer) == (question, "Which colour?", "teal")
    assert (answered.decided_by, answered.outcome) == (["eve"], None)


@pytest.mark.parametrize("held_bytes", [8_000_000, 1500])
@pytest.mark.parametrize("rollover_events", [4000, 12])
async def test_the_order_is_that_of_deciding_however_runs_overlap(memory, monkeypatch, held_bytes, rollover_events):
    monkeypatch.setattr("gatepost.core.client.report_scan.HELD_BYTES", held_bytes)
    memory.rollover_events = rollover_events
    client, random, decided, going = await memory.serve(quiz()), Random(1), [], []
    for _ in range(120):
        if not going or random.random() < 0.4:
            going.append((await client.invoke("quiz")).run_id)
        run_id, last = random.choice(going), random.random() < 0.3
        decided.append(await answer(client, run_id, "stop" if last else "red"))
        going = [each for each in going if not (last and each == run_id)]
        await memory.elapse(random.choice([1, 2, 60]))

    rows = await listed(client.decisions())
    assert [row.id for row in rows] == decided[::-1]
    assert await listed(client.decisions(since=rows[90].decided_at, until=rows[30].decided_at)) == rows[31:91]


async def test_the_first_rows_come_before_older_runs_are_read(memory, monkeypatch):
    client = await memory.serve(quiz())
    for _ in range(60):
        await answer(client, (await client.invoke("quiz")).run_id, "stop")
        await memory.elapse(10)
    reads = count_reads(client, monkeypatch)
    await anext(client.decisions())
    assert len(reads) < 10


def count_reads(client, monkeypatch):
    reads, read = [], client._backend.read

    async def counted(run_id, *args, **options):
        reads.append(run_id)
        return await read(run_id, *args, **options)

    monkeypatch.setattr(client._backend, "read", counted)
    return reads


async def test_filters_take_names_as_people_type_them(memory):
    client = await memory.serve(quiz())
    hour = Policy(quorum=2, timeout=timedelta(hours=1))
    paid, refused, late, dropped = [await client.allow("?", name, {}, policy=hour) for name in ("pay", "pay", "x", "x")]
    for request in (paid, refused, late, dropped):
        await client.approve(request.id, by="Ana", comment="Mine")
    await client.approve(paid.id, by="ben")
    await client.reject(refused.id, by="ben")
    await client.cancel(dropped.run_id)
    await memory.elapse(3600)

    async def found(**filters):
        return {row.id for row in await listed(client.decisions(**filters))}

    assert await found(by=" ANA ") == {paid.id}
    assert await found(by="ben") == await found(action=" Pay\n") == {paid.id, refused.id}
    assert await found(by="ben", status=" Rejected") == {refused.id}
    assert await found(since=datetime.min.replace(tzinfo=UTC), status="cancelled") == {dropped.id}
    (row,) = await listed(client.decisions(status="expired"))
    assert (row.id, row.decided_by, row.comment) == (late.id, [], None)
    assert await found(since=row.decided_at.astimezone(timezone(timedelta(hours=9)))) == {late.id}


@pytest.mark.parametrize(
    ("filters", "words"),
    [
        ({"since": datetime(2026, 3, 1)}, "time zone"),
        ({"until": "2026-03-01"}, "until must be a datetime"),
        ({"since": datetime(2026, 3, 2, tzinfo=UTC), "until": datetime(2026, 3, 1, tzinfo=UTC)}, "empty"),
        ({"status": "aproved"}, "Did you mean 'approved'"),
        ({"status": "pending"}, "No settled request"),
        ({"by": " "}, "person's name"),
        ({"action": ""}, "action's name"),
    ],
)
async def test_a_bad_filter_is_refused_with_its_cause(memory, filters, words):
    client = await memory.serve(quiz())
    with pytest.raises(Invalid, match=words):
        await listed(client.decisions(**filters))


async def test_an_outcome_is_found_in_a_later_execution(memory):
    refund, _ = refunding()
    split = 0
    for events in range(5, 20):
        memory.rollover_events = events
        client = await memory.serve(proposing(refund.call(order="A-17")))
        (request,) = (await client.invoke("refunds")).requests
        await client.approve(request.id, by="ana")
        await client.result(request.run_id)
        for execution_id in await client._backend.executions(request.run_id):
            kinds = {event.kind for event in (await client._backend.read(request.run_id, execution_id)).view.events}
            split += "request.approved" in kinds and "action.done" not in kinds
    assert split
    assert [row.outcome.result for row in await listed(client.decisions())] == ["paid 40"] * 15


async def test_a_retried_call_has_a_row_for_each_approval(stage):
    attempts = []

    @action
    async def pay() -> None:
        attempts.append(1)
        if len(attempts) == 1:
            raise ValueError("The bank is closed")

    client = await stage.serve(proposing(pay.call()))
    run = await client.invoke("refunds")
    await client.approve(run.requests[0].id, by="ana")
    await client.result(run.run_id)
    await client.retry(run.run_id)
    await client.approve((await client.wait(run.run_id)).requests[0].id, by="ben")
    await client.result(run.run_id)
    rows = await report(client, 2)
    assert [(row.decided_by, row.outcome.status) for row in rows] == [(["ben"], "done"), (["ana"], "failed")]


async def test_a_lost_action_is_unknown_until_somebody_says_that_it_happened(memory):
    @action(timeout=timedelta(milliseconds=50))
    async def pay() -> None:
        await asyncio.Future()

    client = await memory.serve(App(actions=[pay]))
    run = await client.propose("pay", {})
    await client.approve(run.requests[0].id, by="ana")
    await client.wait(run.run_id)
    (row,) = await listed(client.decisions())
    assert row.outcome.unknown
    (question,) = (await client.get(run.run_id)).requests
    await client.resume(run.run_id, request_id=question.id, data={"happened": True}, by="ana")
    asked, paid = await listed(client.decisions())
    assert (asked.answer, paid.outcome.status, paid.outcome.unknown) == ({"happened": True}, "done", False)


async def test_a_run_whose_earlier_history_is_gone_is_named(memory):
    memory.rollover_events = 12
    client = await memory.serve(quiz())
    run_id = (await client.invoke("quiz")).run_id
    for _ in range(5):
        await answer(client, run_id, "red")
        await memory.elapse(60)
    newest = await anext(client.decisions())
    del client._backend._runs[run_id][:2]

    gaps = []
    assert 0 < len(await listed(client.decisions(on_gap=gaps.append))) < 5
    assert [(gap.run_id, gap.code) for gap in gaps] == [(run_id, "missing")]
    with pytest.warns(RuntimeWarning, match=run_id):
        await listed(client.decisions())
    assert await listed(client.decisions(since=newest.decided_at, on_gap=pytest.fail)) == [newest]


def make_too_new(client, run_id):
    def refuse(_):
        raise TooNew(f"The journal of run {run_id}", 99)

    client._backend._runs[run_id][-1].history.append(refuse)


async def test_a_run_that_is_too_new_stops_the_report_unless_the_caller_takes_gaps(memory):
    client = await memory.serve(quiz())
    for run_id in ("known", "new"):
        await answer(client, (await client.invoke("quiz", run_id=run_id)).run_id, "stop")
    make_too_new(client, "new")
    with pytest.raises(Unavailable, match="Upgrade gatepost"):
        await listed(client.decisions())
    gaps = []
    assert [row.run_id for row in await listed(client.decisions(on_gap=gaps.append))] == ["known"]
    assert [(gap.run_id, gap.code) for gap in gaps] == [("new", "unreadable")]
