"""What the report of decisions takes from Temporal's listing, and what it makes of resets."""

from datetime import UTC, datetime, timedelta

from gatepost import App, Policy, action
from tests.core.client.test_decisions import answer, count_reads, quiz, report
from tests.core.engine.parts import executions
from tests.core.engine.shop import proposing, reaches
from tests.stages import eventually, listed
from tests.temporal.test_codec import encrypted  # noqa: F401
from tests.temporal.test_resets import approve, reset, reset_points, shop


async def test_a_waiting_run_that_has_settled_nothing_is_not_read(encrypted, monkeypatch):  # noqa: F811
    client = await encrypted.serve(quiz())
    for run_id in ("untouched", "answered", "ended"):
        await client.invoke("quiz", run_id=f"{client.task_queue}-{run_id}")
    await client.allow("Pay?", "pay", {})
    answers = [("ended", "stop"), ("answered", "red"), ("answered", "teal")]
    decided = [await answer(client, f"{client.task_queue}-{id}", text) for id, text in answers]
    reads = count_reads(client, monkeypatch)

    async def reads_only_two():
        reads.clear()
        found = [row.id for row in await listed(client.decisions())]
        return found == decided[::-1] and sorted(each.rpartition("-")[2] for each in reads) == ["answered", "ended"]

    await eventually(reads_only_two)
    rows = await listed(
        client.decisions(since=datetime.min.replace(tzinfo=UTC), until=datetime.max.replace(tzinfo=UTC))
    )
    assert await listed(client.decisions(since=rows[2].decided_at, until=rows[0].decided_at)) == rows[1:]


async def test_a_grant_that_is_used_beside_an_open_request_is_reported(temporal):
    @action(name=f"refund_{temporal.client.task_queue[-8:]}", policy=Policy(standing=timedelta(hours=1)))
    async def refund(amount: int) -> None: ...

    @action
    async def deploy() -> None: ...

    client = await temporal.serve(App(proposing(deploy.call(), refund.call(amount=5)), actions=[refund]))
    grant = await client.grant(refund.name, lease=timedelta(minutes=5), by="ana")
    await client.invoke("refunds")
    await eventually(lambda: listed(client.runs(status="waiting")))
    (row,) = await listed(client.decisions())
    assert (row.grant, row.decided_by, row.outcome.status) == (grant.id, ["ana"], "done")


async def test_closed_runs_come_in_the_order_of_their_decisions(temporal):
    client = await temporal.serve(quiz())
    requests = [await client.allow("Pay?", "pay", {"n": n}) for n in range(12)]
    order = [requests[n * 5 % 12].id for n in range(12)]
    for request_id in order:
        await client.approve(request_id, by="ana")
    assert [row.id for row in await report(client, 12)] == order[::-1]


async def test_a_reset_neither_repeats_a_decision_nor_takes_it_back(temporal):
    graph, _ = shop(temporal.client)
    client = await temporal.serve(graph)
    (first,) = (await client.invoke("refunds")).requests
    await approve(client, first)
    points = await reset_points(client, first.run_id)
    await reset(client, first.run_id, points["after"][-1])
    await client.result(first.run_id)
    await reset(client, first.run_id, points["before"][-1])
    await reaches(client, first.run_id, lambda run: run.requests and run.requests[0].id != first.id)
    (second,) = (await client.get(first.run_id)).requests
    await client.reject(second.id, by="ana")

    async def all_are_closed():
        return len(await listed(client._backend.closed_executions(None, None, None))) == 3

    await eventually(all_are_closed)
    rows = await listed(client.decisions())
    assert [(row.id, row.status) for row in rows] == [(second.id, "rejected"), (first.id, "approved")]
    assert rows[1].outcome.status == "done"


async def test_a_history_that_temporal_has_dropped_is_a_gap(temporal):
    temporal.rollover_events = 5
    client = await temporal.serve(quiz())
    run_id = (await client.invoke("quiz")).run_id
    await answer(client, run_id, "red")
    await client._backend.delete(run_id, (await executions(client, run_id))[:-1])

    async def gaps():
        found = []
        await listed(client.decisions(on_gap=found.append))
        return [(gap.run_id, gap.code) for gap in found if "earlier history" in gap.text]

    async def unlisted():
        return len(await client._backend.executions(run_id)) == 1

    await eventually(unlisted, 60)
    assert await eventually(gaps) == [(run_id, "missing")]
