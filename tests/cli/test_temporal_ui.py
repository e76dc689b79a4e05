"""What Temporal's own UI shows of a run, in a real browser."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from gatepost import App, Client, Graph, Policy, Result, Risk, Worker, action
from gatepost.temporal.devserver.server import DevServer, free_port
from tests.server.waiting import IN_UTC, LATER

CHROMIUM = shutil.which("chromium")
MARKUP = "**bold** <b>tag</b> [link](#here) ~~gone~~ ana@example.com"
PATIENCE = 90_000


@action(risk=Risk.HIGH, policy=Policy(timeout="2h"))
async def publish(text: str) -> None: ...


async def draft(ctx):
    return Result.propose(publish.call(text=MARKUP).not_before(LATER))


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
@pytest.mark.slow
async def test_it_shows_the_steps_and_what_is_waited_for_as_text(tmp_path):
    app = App(Graph("news").add_node("draft", draft, actions=[publish]))
    async with DevServer(tmp_path, port=free_port(), ui_port=free_port()) as server:
        client = await Client.connect(server.address)
        async with Worker(app, client), async_playwright() as playwright:
            run = await client.invoke("news", "Write it")
            await client.approve(run.requests[0].id, by="_ana_")
            page = await (await playwright.chromium.launch(executable_path=CHROMIUM)).new_page()
            await page.route(lambda url: not url.startswith(server.ui_url), lambda route: route.abort())
            base = f"{server.ui_url}/namespaces/default/workflows/{run.run_id}/{run.execution_id}"

            await page.goto(f"{base}/timeline", timeout=PATIENCE)
            await expect(page.get_by_text("draft • Step 1")).to_be_visible(timeout=PATIENCE)

            await page.get_by_text("User Metadata").click()
            details = page.frame_locator("iframe").locator("body")
            await expect(details).to_contain_text("Waiting for approval of publish (1 of 2)", timeout=PATIENCE)
            for text in (MARKUP, "Approved by: _ana_", run.requests[0].id, f"Runs not before: {IN_UTC}"):
                await expect(details).to_contain_text(text)
            await expect(details.locator("a, b, strong, em, del")).to_have_count(0)

            await client.approve(run.requests[0].id, by="ben")
            await client.wait(run.run_id)
            await page.reload(timeout=PATIENCE)
            await expect(details).to_contain_text(f"Waiting for the time to run publish, at {IN_UTC}", timeout=PATIENCE)
