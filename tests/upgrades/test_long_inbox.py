"""Runs that the first release opened are listed among indexed ones."""

from datetime import timedelta

from gatepost import Graph, Policy
from tests.stages import listed
from tests.temporal.test_index import approval, small, until_listed  # noqa: F401
from tests.upgrades.unchanged_app import asking


async def test_the_releases_runs_keep_their_places_in_an_indexed_inbox(temporal, released, small):  # noqa: F811
    client = temporal.client
    async with released.worker(client) as oldest:
        policies = [Policy(reviewers=["group:finance"], timeout=timedelta(minutes=minutes)) for minutes in (30, 71)]
        old = [await client.allow("Refund", "refund", {}, policy=policy) for policy in policies]
        paused = await client.invoke("gates")
        paused = await client.resume(paused.run_id, "go on")
        await oldest.terminate()
    gates = Graph("gates").add_node("first", asking("first")).add_node("second", asking("second"))
    await temporal.serve(
        gates.add_node("third", asking("third")).add_edge("first", "second").add_edge("second", "third")
    )
    new = [await approval(client, 60 + 2 * number) for number in range(16)]

    await until_listed(client, [*old, *new, *paused.requests], by="ana", groups=["finance"])
    assert await client._backend.long_inbox()
    assert [row.run_id for row in await listed(client.decisions())] == [paused.run_id]

    await client.approve(old[0].id, by="ana", groups=["finance"])
    moved = await client.resume(paused.run_id, "go on")
    await until_listed(client, [old[1], *new, *moved.requests])
    described = await client.temporal.get_workflow_handle(moved.run_id).describe()
    assert "GatepostUrgency" in [each.key.name for each in described.typed_search_attributes]
