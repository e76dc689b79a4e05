"""Runs that a Temporal Schedule starts."""

import asyncio
from contextlib import asynccontextmanager

from temporalio.client import Schedule, ScheduleActionStartWorkflow, ScheduleOverlapPolicy, ScheduleSpec

from tests.server.waiting import app
from tests.stages import eventually, listed


@asynccontextmanager
async def scheduled(client, graph, input):
    start = ScheduleActionStartWorkflow(graph, input, id=client.task_queue, task_queue=client.task_queue)
    handle = await client.temporal.create_schedule(client.task_queue, Schedule(start, ScheduleSpec()))
    try:
        await handle.trigger()
        yield handle
    finally:
        await handle.delete()


async def test_a_run_that_waits_for_a_person_holds_up_the_next_as_the_overlap_policy_says(temporal):
    client = await temporal.serve(app)
    async with scheduled(client, "tonight", {"by": "nightly"}) as handle:
        [first] = await eventually(lambda: listed(client.inbox()))
        await handle.trigger()

        async def skipped():
            return (await handle.describe()).info.num_actions_skipped_overlap

        await eventually(skipped)
        await asyncio.sleep(1)  # a run's id has its time, to the second
        await handle.trigger(overlap=ScheduleOverlapPolicy.CANCEL_OTHER)

        async def replaced():
            return [each for each in await listed(client.inbox()) if each.run_id != first.run_id]

        second = (await eventually(replaced, 60))[0]
        assert (await client.request(first.id)).status == "cancelled"
        assert (await client.audit(second.run_id))[0].kind == "run.started"


async def test_a_schedule_makes_a_direct_call(temporal):
    client = await temporal.serve(app)
    async with scheduled(client, "gatepost.call", {"action": "ship", "params": {"image": "a"}, "by": "nightly"}):
        [request] = await eventually(lambda: listed(client.inbox()))
        await client.approve(request.id, by="ana")
        assert (await client.result(request.run_id)).outcome.result == "a is live"
