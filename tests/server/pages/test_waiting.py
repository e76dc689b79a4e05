"""Times and events on the pages, for a reader in Tokyo."""

import re

from playwright.async_api import expect

from gatepost.core.model.ids import request_path
from gatepost.server.site import run_path
from tests.server.pages.conftest import button
from tests.server.pages.test_accessibility import faults
from tests.server.waiting import EARLIER, LATER, app, ship
from tests.stages import eventually, listed

TOKYO = {"timezone_id": "Asia/Tokyo", "locale": "en-GB"}
THEN = f"31 Jan {LATER:%Y}, 10:00"


async def test_a_reviewer_sees_the_time_wherever_they_can_approve(office, temporal):
    client = await temporal.serve(app)
    await office.open(app=app)
    [later], [late] = [(await client.propose(ship.call("a").not_before(each))).requests for each in (LATER, EARLIER)]
    await office.lists(2)
    page = await office.sign_in("ana", at=request_path(late.id), **TOKYO)
    await expect(page.locator("#time")).to_contain_text("runs as soon as it is approved")
    await expect(page.locator("#listing")).to_contain_text("Not before 31 Jan 2020, 10:00, which has passed")
    for path in ("/approve?all=1", f"{request_path(later.id)}/grant", request_path(later.id)):
        await page.goto(path)
        await expect(page.locator("main")).to_contain_text(f"To run at {THEN}:00 GMT+9")
    assert await faults(page) == []

    await button(page, "Approve").click()
    await expect(page.locator("#done")).to_contain_text(f"Not before {THEN}")
    await page.goto(request_path(later.id))
    await expect(page.locator("#outcome")).to_contain_text(f"It runs at {THEN}")
    await client.cancel(later.run_id)
    await expect(page.locator("#outcome")).to_contain_text("ship did not run")
    await eventually(lambda: listed(client.decisions()))
    await page.goto("/settled")
    await expect(page.locator("tbody")).to_contain_text(f"Not before {THEN}")


async def test_a_runs_page_says_what_it_waits_for_until_that_comes(office, temporal):
    client = await temporal.serve(app)
    await office.open(app=app)
    run = await client.invoke("both")
    page = await office.sign_in("ana", at=run_path(run.run_id), **TOKYO)
    await expect(page.locator("#waits")).to_have_text(f"Waiting for the event 'goods', until {THEN}")
    await expect(page.locator("#heading")).to_contain_text(f"Not before {THEN}")
    assert await faults(page) == []

    await client.approve(run.requests[0].id, by="ana")
    await client.send(run.run_id, topic="goods", data={"parcels": 2}, by="wes")
    await expect(page.locator("#waits")).to_have_text(f"Waiting for the time to run ship, at {THEN}")
    for words in ("receive waits for an event", "Event sent by wes", "receive took an event", f"Not before {THEN}"):
        await expect(page.locator("#timeline")).to_contain_text(words)
    await expect(page.locator("#timeline")).not_to_contain_text(re.compile(r"UTC|(run|action|message)\.\w"))
