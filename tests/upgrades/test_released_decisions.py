"""The report of decisions, over runs that a worker of the first release has served."""

from tests.core.client.test_decisions import answer
from tests.stages import eventually, listed
from tests.upgrades.unchanged_app import app


async def test_what_a_released_worker_settles_in_an_open_run_is_reported(temporal, released):
    client = await temporal.serve(app)
    (ours,) = (await client.invoke("gates")).requests
    await temporal.stop()
    async with released.worker(client):
        theirs = await client.invoke("gates")
        decided = [await answer(client, run_id, "yes") for run_id in (ours.run_id, theirs.run_id)]

    async def second_questions_are_listed():
        return [each.reason for each in await listed(client.inbox())] == ["second", "second"]

    await eventually(second_questions_are_listed)
    assert [row.id for row in await listed(client.decisions())] == decided[::-1]
