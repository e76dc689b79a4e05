"""A purchase through three stages, in Chromium, on the real server."""

import re

from playwright.async_api import expect

from gatepost.core.model.ids import request_path
from gatepost.server.site import run_path
from tests.server.pages.conftest import button
from tests.server.pages.test_accessibility import faults
from tests.server.purchases import PEOPLE, PURCHASE


async def test_three_people_take_a_purchase_through_with_an_edit_a_comment_and_a_hand_over(office):
    client = office.client
    request = await client.allow("New laptops", "purchase", {"amount": 12000}, policy=PURCHASE, by="sam")
    here = request_path(request.id)
    await office.open(PEOPLE)
    mia, fin, sam = [await office.sign_in(name, at=here) for name in ("mia", "fin", "sam")]
    await expect(fin.locator("#why-not")).to_contain_text("turn of anyone in managers, in stage 1 of 3. Yours comes in")
    await expect(button(fin, "Approve")).to_have_count(0)

    await sam.get_by_text("Write a comment").click()
    await sam.get_by_role("textbox", name="Comment").fill("For the new")
    await mia.get_by_role("textbox", name="Comment").fill("Who are they for?")
    await button(mia, "Comment only").click()
    await expect(sam.locator("#comments")).to_contain_text("Who are they for?")
    await sam.get_by_role("textbox", name="Comment").press_sequentially(" hires")
    await button(sam, "Send comment").click()
    await expect(mia.locator("#comments blockquote")).to_have_text(["Who are they for?", "For the new hires"])
    await mia.goto(here)
    await expect(mia.get_by_role("textbox", name="Comment")).to_be_empty()
    await mia.get_by_role("textbox", name="Comment").fill("Fine by me")
    await button(mia, "Approve").click()
    await expect(mia.locator("#done")).to_contain_text("Now at stage 2 of 3:")

    await fin.get_by_role("link", name="Show it as it is now").click()
    await button(fin, "Edit").click()
    await fin.get_by_label("Amount").fill("9000")
    await button(fin, "Review the change").click()
    await expect(fin.locator("#change")).to_contain_text("goes back to stage 1. Sending it is no vote")
    colours = "all => all.map(each => getComputedStyle(each).color)"
    before, after = await fin.locator("#change :is(del, ins) .value").evaluate_all(colours)
    assert before != after
    await button(fin, "Send this change").click()
    await expect(fin.locator("#done")).to_contain_text("Now at stage 1 of 3")

    await mia.goto(here)
    await expect(mia.get_by_text("Fine by me")).to_have_count(1)
    await button(mia, "Approve").click()
    await mia.locator("#done").wait_for()
    await fin.goto(here)
    await fin.get_by_role("textbox", name="Comment").fill("Within the budget")
    await button(fin, "Approve").click()
    await fin.locator("#done").wait_for()

    cfo = await office.sign_in("cfo", at=here)
    await cfo.get_by_role("textbox", name="Comment").fill("On leave")
    await cfo.locator("#hand-over summary").click()
    await cfo.get_by_label("Hand over to").fill("mia")
    await button(cfo, "Hand over").click()
    await expect(cfo.locator("#notice")).to_contain_text("mia has approved already")
    found = await faults(cfo)
    await cfo.get_by_label("Hand over to").fill(" dee ")
    await button(cfo, "Hand over").click()
    await expect(cfo.locator("#why-not")).to_contain_text("Your place was handed over to dee. It is the turn of dee,")
    assert found + await faults(cfo) == []

    dee = await office.sign_in("dee", at=here)
    await expect(dee.locator("[aria-current=step]")).to_contain_text(re.compile("cfo handed over.*dee.*On leave", re.S))
    await button(dee, "Approve").click()
    await expect(dee.locator("#done")).to_contain_text("Approved by mia, fin, dee")
    assert (await client.request(request.id)).params == {"amount": 9000}
    await sam.goto(run_path(request.run_id))
    await expect(sam.locator("#timeline")).to_contain_text("Handed over from cfo to dee")


async def test_enter_in_a_name_or_on_a_checkbox_decides_nothing(office):
    request = await office.client.allow("Laptops", "purchase", {}, policy=PURCHASE)
    await office.open(PEOPLE)
    mia = await office.sign_in("mia", at=request_path(request.id))
    await mia.get_by_role("textbox", name="Comment").fill("do not approve")
    await button(mia, "Approve").click()
    await mia.get_by_label("Approve anyway").check()
    await expect(mia.locator("[aria-disabled]")).to_have_count(0)
    await mia.get_by_label("Approve anyway").press("Enter")
    await mia.locator("#hand-over summary").click()
    await mia.get_by_label("Hand over to").fill("dee")
    await mia.get_by_label("Hand over to").press("Enter")
    await button(mia, "Comment only").click()
    await expect(mia.locator("#comments")).to_contain_text("do not approve")
    await expect(mia.get_by_label("Hand over to")).to_have_value("dee")
    after = await office.client.request(request.id)
    assert (after.votes, after.reassignments) == ([], [])
