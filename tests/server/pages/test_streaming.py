"""What a run streams, on its page."""

from playwright.async_api import expect

from gatepost.server.site import run_path
from tests.server.pages.test_accessibility import faults
from tests.server.writing import Writer

MARKUP = "<img src=x> " + "wide" * 40


async def test_the_page_shows_the_latest_attempt_as_text_until_the_result_replaces_it(office, temporal):
    writer = Writer(["Dear ", MARKUP])
    client = await temporal.serve(writer.app)
    await office.open({"sam": ("start",)}, writer.app)
    run = await client.start("letter", run_id=f"{client.task_queue}/é 1", by="sam")
    page = await office.sign_in("sam", at=run_path(run.run_id))
    draft = page.get_by_role("log").locator(".said")
    for shown in ["Dear ", "Dear Bob", "Dear "]:
        await expect(draft).to_have_text(shown)
        writer.saw()
    await expect(draft).to_have_text(f"Dear {MARKUP}")
    await expect(page.get_by_role("log")).to_contain_text("attempt 2")
    assert await faults(page) == []
    writer.saw()
    await expect(page.locator("#heading")).to_contain_text("Dear Ana.")
    await expect(page.locator("#stream")).to_be_hidden()
