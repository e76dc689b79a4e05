"""Reviews as people do them, in Chromium, on the real server."""

import asyncio
import re
from datetime import timedelta

from playwright.async_api import expect

from gatepost import Policy
from gatepost.core.model.ids import request_path
from tests.server.pages.conftest import button
from tests.server.pages.graphs import app, refund

FINANCE = {"ana": ("review", "finance"), "ben": ("review", "finance"), "eve": ("review", "sales")}


async def kinds(client, request):
    return [event.kind for event in await client.audit(request.run_id)]


async def test_refund_goes_through_an_edit_and_two_approvals(office):
    request = await refund(office.client, amount="2400.00", run_id="shop/7 ~50%25")
    await office.open(FINANCE)
    ana = await office.sign_in("ana", at=request_path(request.id))
    await expect(ana.locator("#parameters dd")).to_have_text(["A-17", "2400.00"])
    await expect(ana.locator("#facts")).to_contain_text("0 of 2 approvals")
    await expect(ana.locator("#facts")).to_contain_text("it expires, and the action is not run. The run then ends.")

    await button(ana, "Edit").click()
    await expect(ana.get_by_role("textbox", name="Order")).to_have_count(0)
    await button(ana, "Review the change").click()
    await expect(ana.locator("#notice")).to_contain_text("You have changed nothing")
    await ana.get_by_label("Amount").fill("2400.01")
    await button(ana, "Review the change").click()
    await expect(ana.locator(".error")).to_contain_text("not raised above 2400.00")
    await expect(ana.get_by_label("Amount")).to_have_value("2400.01")

    await ana.get_by_label("Amount").fill(" 1040.10 ")
    await ana.get_by_label("Comment").fill("Only the laptop")
    await button(ana, "Review the change").click()
    await expect(ana.locator("#change :is(del, ins)")).to_have_text(["2400.00", "1040.10"])
    assert (await office.client.request(request.id)).revision == 1
    await button(ana, "Approve with this change").click()
    await expect(ana.locator("#done")).to_contain_text("1 of 2 approvals")
    await expect(ana.get_by_text("Nothing to review")).to_be_visible()

    ben = await office.sign_in("ben")
    await expect(ben.locator("#request :is(del, ins)")).to_have_text(["2400.00", "1040.10"])
    await expect(ben.locator("#facts")).to_contain_text(
        re.compile("ana approved.*Only the laptop.*1 more needed", re.S)
    )
    await button(ben, "Approve").click()
    await expect(ben.locator("#done")).to_contain_text("Approved by ana, ben")
    assert (await office.client.wait(request.run_id)).text == "Refunded $1,040.10 for order A-17."

    eve = await office.sign_in("eve", at=request_path(request.id))
    await expect(eve.locator("main")).to_contain_text("eve is not among the reviewers")
    await expect(eve.locator("main")).not_to_contain_text("1040")


async def test_typed_form_keeps_what_was_typed_and_its_types(office):
    run = await office.client.invoke("shipping", "Send it")
    await office.lists(1)
    await office.open()
    page = await office.sign_in("ana")
    await page.get_by_label("Account").fill("12345678901234567890")
    await page.get_by_label("Insured for").fill("40,10")
    await page.get_by_label("courier").check()
    await page.get_by_role("group", name="Fragile").get_by_label("No").check()
    await page.get_by_label("Day").fill("2030-01-31")
    await page.get_by_label("Country").select_option("NL")
    await page.get_by_label("tracking").check()
    await page.get_by_role("group", name="Address").get_by_label("Street").fill("007")
    await page.get_by_label("Labels").fill('{"red": 2}')
    await page.get_by_label("Account").press("Enter")
    for place, contents in enumerate(["books", "glass"], 1):
        await button(page, "Add to Parcels").click()
        await page.get_by_role("group", name=f"Parcels {place}").get_by_label("Contents").fill(contents)
    await button(page, "Remove Parcels 1").click()
    await expect(page.get_by_label("Contents")).to_have_count(1)
    await page.get_by_label("Kilos").fill("0")

    await button(page, "Send answer").click()
    await expect(page.get_by_label("Insured for")).to_have_accessible_description(re.compile("with a point"))
    await page.get_by_label("Insured for").fill("40.10")
    await button(page, "Send answer").click()
    await expect(page.get_by_label("Kilos")).to_have_accessible_description(re.compile("greater than 0"))
    await page.get_by_label("Kilos").fill("1.5")
    await button(page, "Send answer").click()

    await expect(page.locator("#done")).to_contain_text("Answered by ana")
    assert (await office.client.wait(run.run_id)).state["answer"] == {
        "account": 12345678901234567890,
        "insured_for": "40.10",
        "boxes": 42,
        "speed": "courier",
        "fragile": False,
        "day": "2030-01-31",
        "country": "NL",
        "extras": ["tracking"],
        "note": None,
        "parcels": [{"contents": "glass", "kilos": 1.5}],
        "address": {"street": "007", "floor": None},
        "return_to": None,
        "labels": {"red": 2},
    }
    await page.locator("#done a").click()
    await expect(page.locator("#answer")).to_contain_text("12345678901234567890")


async def test_loser_of_a_race_is_told_to_whom(office):
    lost, edited = await asyncio.gather(refund(office.client), refund(office.client, "B-52", "2400.00"))
    await office.open()
    page = await office.sign_in("ana", "finance", at=request_path(lost.id))
    await office.client.reject(lost.id, by="ben", groups=["finance"])
    await expect(page.locator("#news")).to_contain_text("Rejected by ben")
    await button(page, "Approve").click()
    await expect(page.locator("#notice")).to_contain_text(re.compile("Too late.*Rejected by ben", re.S))
    await expect(button(page, "Approve")).to_have_count(0)

    await page.goto(request_path(edited.id))
    await page.get_by_label("Comment").fill("Fine by me")
    await office.client.approve(edited.id, by="ben", groups=["finance"], params={"amount": "2000.00"})
    await expect(page.locator("#news")).to_contain_text("This request has changed")
    await expect(page.locator("#parameters dd")).to_have_text(["B-52", "2400.00"])
    await button(page, "Approve").click()
    await expect(page.locator("#notice")).to_contain_text("Someone edited this request")
    await expect(page.locator("#parameters dd")).to_have_text(["B-52", "2000.00"])
    await expect(page.get_by_label("Comment")).to_have_value("Fine by me")
    assert [vote.by for vote in (await office.client.request(edited.id)).votes] == ["ben"]


async def test_review_by_keyboard_alone(office):
    first, second, third = [await refund(office.client, order) for order in ("A-1", "A-2", "A-3")]
    await office.lists(3)
    await office.open()
    page = await office.window()

    async def arrived(order):
        await expect(page.locator("#parameters")).to_contain_text(order)
        await page.wait_for_load_state()
        await expect(button(page, "Approve")).to_be_enabled()

    async def press(*keys):
        for key in keys:
            await asyncio.sleep(0.6)  # quicker letters are taken for typing
            await page.keyboard.press(key)

    await page.goto("/")
    await expect(page.get_by_label("Name")).to_be_focused()
    await page.keyboard.type("ana")
    await page.keyboard.press("Tab")
    await page.keyboard.type("finance\n")
    await expect(page.locator(".entry")).to_have_count(3)
    await arrived("A-1")
    await page.keyboard.type("a parcel for Ana\n")
    await press("a", "Space", "Enter", "j")
    await arrived("A-2")

    await press("a", "Enter")
    await expect(page.locator("#done")).to_contain_text("Approved by ana")
    await arrived("A-3")
    await press("c")
    await page.keyboard.type("Paid already")
    await press("Escape", "r", "Enter")
    await expect(page.locator("#done")).to_contain_text("Rejected by ana")
    await arrived("A-1")

    found = [await office.client.request(each.id) for each in (first, second, third)]
    assert [each.status for each in found] == ["pending", "approved", "rejected"]
    assert found[2].votes[0].comment == "Paid already"


async def test_double_click_decides_one_request_once(office):
    first, second = [await refund(office.client, order) for order in ("A-1", "A-2")]
    await office.open()
    page = await office.sign_in("ana", "finance", at=request_path(first.id))
    await expect(page.locator(".entry")).to_have_count(2)
    # A second click that comes just as the next request opens, wherever its button is.
    await page.add_init_script("addEventListener('DOMContentLoaded', () => document.querySelector('.primary').click())")
    async with page.expect_request(lambda sent: sent.method == "POST") as posted:
        await button(page, "Approve").dblclick()
    await expect(page.locator("#parameters")).to_contain_text("A-2")
    await expect(button(page, "Approve")).to_be_enabled()

    sent = await posted.value
    headers = {"content-type": sent.headers["content-type"], "origin": office.url}
    again = await page.request.post(sent.url, data=sent.post_data, headers=headers)
    assert "Approved by ana" in await again.text()
    assert "Too late" not in await again.text()
    trail = await kinds(office.client, first)
    assert (trail.count("request.approved"), trail.count("signal.refused")) == (1, 0)
    assert (await office.client.request(second.id)).status == "pending"


async def test_buttons_are_guarded_against_double_clicks_from_the_moment_that_they_exist(office):
    request = await refund(office.client)
    await office.open()
    page = await office.sign_in("ana", "finance")
    await page.add_init_script("""
        window.guarded = new Promise((tell) => new MutationObserver((_, observer) => {
            const button = document.querySelector(".decide .primary");
            if (!button) return;
            observer.disconnect();
            tell(!button.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true})));
        }).observe(document, {childList: true, subtree: true}));
    """)
    await page.goto(request_path(request.id))
    assert await page.evaluate("guarded") is True
    await button(page, "Approve").click()
    await expect(page.locator("#done")).to_contain_text("Approved by ana")


async def test_claim_edit_and_answer_work_without_javascript(office):
    request = await refund(office.client)
    release = await office.client.invoke("release", "Ship?")
    await office.open()
    ana = await office.sign_in("ana", "finance", at=request_path(request.id), java_script_enabled=False)
    await ana.get_by_label("Comment").fill("Checking")
    await button(ana, "Claim").click()
    await expect(ana.locator("#facts")).to_contain_text("Claimed by ana")

    ben = await office.sign_in("ben", "finance", at=request_path(request.id), java_script_enabled=False)
    await expect(ben.locator("#why-not")).to_contain_text("ana has claimed this")
    await expect(ben.locator(".decide button")).to_have_text(["Reject", "Comment only"])

    await button(ana, "Release claim").click()
    await expect(button(ana, "Claim")).to_be_visible()
    await button(ana, "Edit").click()
    await ana.get_by_label("Amount").fill("99")
    await ana.get_by_label("Amount").press("Enter")
    await button(ana, "Back to editing").click()
    await expect(ana.get_by_label("Amount")).to_have_value("99")
    await button(ana, "Review the change").click()
    await button(ana, "Approve with this change").click()
    await expect(ana.locator("#done")).to_contain_text("Approved by ana")
    settled = await office.client.request(request.id)
    assert (settled.params["amount"], settled.votes[0].comment) == ("99", "Checking")

    await ana.goto(request_path(release.requests[0].id))
    await ana.get_by_label("Comment").fill("yes, if legal agrees")
    await button(ana, "Send as answer").click()
    await expect(ana.locator("#done")).to_contain_text("Answered by ana")
    assert (await office.client.wait(release.run_id)).status == "waiting"


async def test_decision_with_no_worker_is_queued_and_counts_later(office, temporal, monkeypatch):
    request = await refund(office.client)
    await office.open()
    page = await office.sign_in("ana", "finance", at=request_path(request.id))
    await temporal.stop()
    with monkeypatch.context() as patch:
        patch.setattr("gatepost.core.client.signaling.WORKER_WAIT_SECONDS", 0.3)
        await button(page, "Approve").click()
        await expect(page.locator("h1")).to_contain_text("Queued")
    await temporal.serve(app)
    await office.client.wait_decision(request.id)
    await button(page, "Check again").click()
    await expect(page.locator("#done")).to_contain_text("Approved by ana")
    assert "signal.refused" not in await kinds(office.client, request)


async def test_agents_text_stays_text_and_survives_an_edit(office):
    html = '</textarea><script>window.ran = 1</script><img src=x onerror="window.ran = 1">'
    params = {html: html, "iban": "DE89\u202e3704\u200b ", "memo": "\n=1+1\n", "id": 10**19 + 1, "sum": 40.1, "n": 1}
    policy = Policy(editable=True, timeout=timedelta(hours=1))
    request = await office.client.allow(f"{html}\x1b[2J\u202e", "<b>pay</b>", params, policy=policy, run_id=html)
    await office.open()
    page = await office.sign_in("<i>ana</i>", at=request_path(request.id))

    async def holds_no_markup():
        await expect(page.locator("body")).to_contain_text("<b>pay</b>")
        await expect(page.locator("body :is(script, b, main img, i:not(.meter i))")).to_have_count(0)
        assert not re.search("[\u202e\u200b\x1b]", await page.locator("body").inner_text())

    await holds_no_markup()
    await expect(page.locator("#explanation")).to_contain_text(f"{html}[U+001B][2J[U+202E]")
    await expect(page.locator("#parameters dd").nth(1).locator("mark")).to_have_text(["U+202E", "U+200B", "U+0020"])
    await button(page, "Edit").click()
    await page.get_by_label("n", exact=True).fill("2")
    await holds_no_markup()
    await button(page, "Review the change").click()
    await expect(page.locator("#change tbody th")).to_have_text(["n"])
    await holds_no_markup()
    await button(page, "Approve with this change").click()
    await expect(page.locator("#done")).to_contain_text("Approved by <i>ana</i>")
    assert (await office.client.request(request.id)).params == params | {"n": 2}

    await page.locator("#done a").click()
    await page.locator("#status a").click()
    await expect(page.locator("h1")).to_have_text(html)
    await holds_no_markup()
