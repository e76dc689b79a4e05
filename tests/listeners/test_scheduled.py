import pytest

from gatepost.listeners.notification import Notification
from tests.server.waiting import EARLIER, IN_UTC, LATER, app, ship


@pytest.mark.parametrize(("time", "words"), [(LATER, IN_UTC), (EARLIER, "2020-01-31 01:00:00 UTC, which has passed")])
async def test_a_notification_gives_the_calls_time_before_anything_that_can_be_cut(memory, time, words):
    client = await memory.serve(app)
    run = await client.propose(ship.call("x" * 1000).not_before(time))
    await client.approve(run.requests[0].id, by="ana")
    events = [each for each in await client.audit(run.run_id) if each.kind in ("request.opened", "request.approved")]
    first_lines = [Notification(event, "", chat=True).body(200).splitlines()[0] for event in events]
    assert first_lines == [f"Not before: {words}"] * 2
