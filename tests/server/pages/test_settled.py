from playwright.async_api import expect

from tests.core.client.test_decisions import report
from tests.server.pages.conftest import button
from tests.server.pages.graphs import refund
from tests.server.pages.test_accessibility import faults


async def test_the_settled_list_is_paged_searched_and_filtered(office, monkeypatch):
    monkeypatch.setattr("gatepost.server.pages.settled.PAGE_SIZE", 3)
    client = office.client
    requests = [await refund(client, f"A-{number}") for number in range(3)]
    await client.approve(requests[1].id, by="ben", groups=["finance"])
    await client.reject(requests[2].id, by="ben", groups=["finance"], comment="Sent twice")
    await client.approve(requests[0].id, by="eve", groups=["finance"])
    await client.cancel((await client.invoke("shipping", "Send it")).run_id)
    await report(client, 4)
    await office.open()
    page = await office.sign_in("ana", "finance", at="/settled", timezone_id="Pacific/Auckland")
    rows = page.locator("tbody tr")
    await expect(rows).to_contain_text(["Cancelled", "A-0", "Sent twice"])
    found = await faults(page)

    await page.get_by_role("link", name="Older").click()
    await expect(rows).to_contain_text([requests[1].run_id])
    await page.get_by_label("Search").fill("twice")
    await page.get_by_label("Decided by").fill("Ben")
    await page.get_by_label("From").fill("2020-01-01")
    await button(page, "Show").click()
    await expect(page.locator("main")).to_contain_text("Days are those of Pacific/Auckland")
    await expect(rows).to_contain_text(["A-2"])
    await expect(rows).to_have_count(1)

    await page.get_by_label("To", exact=True).fill("2019-01-01")
    await button(page, "Show").click()
    await expect(page.get_by_role("alert")).to_contain_text("The range is empty")
    assert found + await faults(page) == []
