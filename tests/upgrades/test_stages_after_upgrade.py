"""A run that the first release paused goes on here, into stages and comments."""

from gatepost import Graph
from tests.core.engine.office import CFO, Desk, named
from tests.upgrades.unchanged_app import asking


async def test_a_paused_run_goes_on_into_stages_and_a_comment_that_was_refused_stays_so(temporal, released):
    client = temporal.client
    async with released.worker(client) as oldest:
        paused = await client.invoke("gates", by="sam")
        first = Desk(client, *paused.requests)
        assert await first.comment("sam", "Too early") == "invalid"
        assert "An older worker took this" in first.told
        await oldest.terminate()
    before = await client.audit(paused.run_id)

    staged = asking("second", stages=[named("ana"), CFO], reassign=True)
    # With no cache, every workflow task replays all that went before it.
    temporal.worker_options = {"max_cached_workflows": 0}
    await temporal.serve(
        Graph("gates").add_node("first", asking("first")).add_node("second", staged).add_edge("first", "second")
    )
    assert await first.comment("sam", "Now") is None
    assert [each.text for each in first.request.comments] == ["Now"]
    desk = Desk(client, *(await client.resume(paused.run_id, "go on")).requests)
    assert [await desk.approve("cfo"), await desk.hand("ana", "tom")] == ["not_eligible", None]
    await desk.approve_in_turn("tom", "cfo")

    run = await client.wait(paused.run_id)
    assert (run.status, run.execution_id) == ("completed", paused.execution_id)
    assert (await client.audit(paused.run_id))[: len(before)] == before
