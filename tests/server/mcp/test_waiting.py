from tests.server.mcp.conftest import rpc
from tests.server.waiting import IN_UTC, LATER, app, ship


async def test_the_task_of_a_scheduled_call_is_working_and_says_its_time(memory, serve):
    client = await memory.serve(app)
    site = await serve(client, app)
    run = await client.propose(ship.call("shop:2").not_before(LATER), by="sam")
    assert f"approval to run at {IN_UTC}" in (await rpc(site, "tasks/get", taskId=run.run_id))["statusMessage"]

    await client.approve(run.requests[0].id, by="ana")
    await client.wait(run.run_id)
    task = await rpc(site, "tasks/get", taskId=run.run_id)
    assert task["status"] == "working"
    assert f"has not run. It is waiting for the time to run ship, at {IN_UTC}." in task["statusMessage"]
