"""A task that waits for a time or an event needs nothing of its caller."""

import asyncio

import pytest

from tests.server.a2a.conftest import awaited, message, said, state
from tests.server.waiting import IN_UTC, LATER, app
from tests.stages import eventually, listed


@pytest.fixture
async def office(memory, serve):
    return await serve(await memory.serve(app), app=app)


async def test_a_blocking_send_outlasts_a_wait_for_an_event(office):
    agent, client = office("goods"), office.client
    sending = asyncio.create_task(agent.send("Order"))
    [run] = await eventually(lambda: listed(client.runs(status="waiting")))
    [task] = (await agent.call("ListTasks", status="TASK_STATE_WORKING"))["tasks"]
    assert said(task) == f"Waiting for the event 'goods', until {IN_UTC}."
    await client.send(run.run_id, topic="goods", data={"parcels": 1})
    assert state(await sending) == "COMPLETED"


async def test_a_blocking_send_gives_a_long_sleep_back_as_working(office, monkeypatch):
    monkeypatch.setattr("gatepost.server.a2a.following.BLOCKING_SECONDS", 0.2)
    task = await office("nap").send("Sleep")
    await office.client.wait(task["id"])
    assert state(task) == state(await office("nap").get(task)) == "WORKING"


async def test_a_stream_goes_from_approval_to_working_until_the_calls_time(office):
    async with office("tonight").stream("SendStreamingMessage", **message("Ship")) as updates:

        async def next_that_says(words):
            async for update in updates:
                if words in str(told := update.get("task") or update.get("statusUpdate")):
                    return told
            pytest.fail(f"The stream ended without {words!r}.")

        asked = await next_that_says(f"approval of ship, to run not before {IN_UTC}")
        assert (state(asked), awaited(asked)[0]["not_before"]) == ("AUTH_REQUIRED", f"{LATER:%Y}-01-31T01:00:00Z")
        request = await office.client.approve(awaited(asked)[0]["id"], by="ana")
        assert state(await next_that_says(f"the time to run ship, at {IN_UTC}")) == "WORKING"
        await office.client.advance(LATER - request.opened_at)
        await next_that_says("COMPLETED")


async def test_an_open_request_beside_a_wait_still_needs_a_person(office):
    task = await office("both").send("Go")
    assert state(task) == "AUTH_REQUIRED"
    assert "the event 'goods'" in said(task)
