"""A run that the first release paused goes on here, into a sleep and a wait for an event."""

import pytest

from gatepost import Refused
from tests.core.engine.goods import deliver, sleeping, taking
from tests.core.engine.parts import wire
from tests.core.engine.shop import happened
from tests.upgrades.unchanged_app import asking


async def test_a_paused_run_goes_on_into_a_sleep_and_an_event_that_was_refused_stays_so(temporal, released):
    client = temporal.client
    async with released.worker(client) as oldest:
        paused = await client.invoke("gates")
        with pytest.raises(Refused, match="An older worker took this"):
            await deliver(client, paused.run_id, 1)
        await oldest.terminate()
    before = await client.audit(paused.run_id)

    # With no cache, every workflow task replays all that went before it.
    temporal.worker_options = {"max_cached_workflows": 0}
    nodes = {"first": asking("first"), "nap": sleeping("1s"), "wait": taking()}
    await temporal.serve(wire(("first", "nap"), ("nap", "wait"), nodes=nodes, name="gates"))
    await client.resume(paused.run_id, "go on")
    await happened(client, paused.run_id, "run.listening")
    run = await deliver(client, paused.run_id, 2)
    assert (run.status, run.state["log"], run.execution_id) == ("completed", [2], paused.execution_id)
    assert (await client.audit(paused.run_id))[: len(before)] == before
