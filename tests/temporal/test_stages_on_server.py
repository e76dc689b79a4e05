"""What only a real server can do to a request in stages: go on with no worker, be reset, serve blocking code."""

import asyncio
from datetime import timedelta
from time import time

from gatepost import Policy, SyncClient
from tests.core.engine.office import CFO, MANAGER, Desk, desk_for, named
from tests.core.engine.shop import asked, happened, proposing, reaches, refunding, send_raw
from tests.temporal.test_resets import reset, reset_points

HOUR = timedelta(hours=1)


async def test_a_vote_just_before_a_deadline_that_no_worker_saw_counts_and_the_next_stage_gets_its_time(temporal):
    refund, paid = refunding(policy=Policy(stages=[named("ana", timeout="10s"), named("cfo", timeout="1h")]))
    client, request = await asked(temporal, refund)
    await temporal.stop()
    await send_raw(temporal, request, decision="approve", by="ana")
    for decision in ("approve", "reject", "claim"):
        await send_raw(temporal, request, decision=decision, by="cfo")
    await asyncio.sleep(request.deadline.timestamp() + 1 - time())

    await temporal.serve(proposing(refund.call(order="A-17")))
    desk = Desk(client, (await happened(client, request.run_id, "request.stage_opened"))[0].request, paid)
    assert desk.request.stage_opened_at > request.deadline
    assert desk.request.deadline == desk.request.stage_opened_at + HOUR
    await desk.approve_in_turn("cfo")
    early = await happened(client, request.run_id, "signal.refused")
    assert [(event.code, "before its stage had opened" in event.text) for event in early] == [
        ("not_eligible", True)
    ] * 3
    assert await desk.payments() == [40]


async def test_a_reset_starts_at_the_first_stage_though_temporal_sends_the_votes_again(temporal):
    desk = await desk_for(temporal, [MANAGER, CFO])
    client, first = desk.client, desk.request
    await desk.approve_in_turn("max")
    in_second_stage = (await reset_points(client, first.run_id))["before"][-1]
    await desk.approve_in_turn("cfo")
    assert await desk.payments() == [40]
    await reset(client, first.run_id, in_second_stage)
    run = await reaches(client, first.run_id, lambda run: run.requests and run.requests[0].id != first.id)
    again = Desk(client, *run.requests, desk.paid)
    assert (await again.approve("cfo"), again.request.stage, await again.payments()) == ("not_eligible", 1, [40])


async def test_blocking_code_hands_over_comments_and_approves_in_stages(temporal, server):
    await temporal.serve()

    def review():
        client = SyncClient.connect(server.address, task_queue=temporal.client.task_queue)
        request = client.allow("Pay?", "pay", {}, policy=Policy(stages=[named("ana"), CFO], reassign=True), by="sam")
        client.reassign(request.id, to="tom", by="ana")
        client.comment(request.id, "What for?", by="cfo")
        assert client.approve(request.id, by="tom").stage == 2
        return client.approve_all([request], by="cfo")

    [request] = await asyncio.to_thread(review)
    assert (request.approved, [each.text for each in request.comments]) == (True, ["What for?"])
