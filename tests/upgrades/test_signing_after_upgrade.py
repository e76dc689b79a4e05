"""A run that the first release paused goes on here, under trusted keys."""

import pytest

from gatepost import Graph, Refused
from tests.signing.parts import Keyring
from tests.upgrades.unchanged_app import asking


async def test_a_signed_answer_that_the_first_release_refused_stays_so_and_the_next_counts(
    temporal, released, tmp_path, monkeypatch
):
    client, keys = temporal.client, Keyring(tmp_path)
    async with released.worker(client) as oldest:
        [request] = (await client.invoke("gates", by="sam")).requests
        await temporal.signal(request.run_id, b'{"text": "go on", "signature": "a.b.c", "other": 1}')
        await client.wait(request.run_id)
        approval = await client.allow("Pay?", "pay", "40 euros", by="sam")
        with pytest.raises(Refused, match="An older worker took this"):
            await keys.client(temporal).approve(approval.id, by="ana")
        await oldest.terminate()
    before = {each.run_id: await client.audit(each.run_id) for each in (request, approval)}

    monkeypatch.setenv("GATEPOST_TRUSTED_KEYS", str(keys.trusted))
    temporal.worker_options = {"max_cached_workflows": 0}
    await temporal.serve(Graph("gates").add_node("first", asking("first")))
    with pytest.raises(Refused, match="has no signature"):
        await client.approve(approval.id, by="ana")
    assert (await keys.client(temporal).approve(approval.id, by="ana")).approved
    assert (await client.resume(request.run_id, "go on")).status == "completed"
    for run_id, events in before.items():
        assert (await client.audit(run_id))[: len(events)] == events
