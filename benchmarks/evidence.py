"""How soon Chromium has drawn a request with a large preview or large parameters, from a real `gatepost serve`."""

import asyncio
import random
import shutil
import tempfile
from statistics import median
from time import perf_counter
from typing import Any

import httpx
from playwright.async_api import async_playwright

from gatepost import App, Client, Worker, action
from gatepost.core.model.ids import request_path
from gatepost.preview import Diff, Table, Text
from gatepost.server.tokens import new_token
from gatepost.temporal.devserver.server import free_port
from tests.processes import http_process

DRAWN = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


def _plan(every):
    return "".join(f'  instance_{n:04}.type = "{"large" if n % every else "small"}" # eu-1\n' for n in range(5_000))


def _coin_tosses(seed):
    return "\n".join(random.Random(seed).choices("ab", k=66_000))


PREVIEWS = {
    "difference, 1 line in 20 changed": lambda: Diff(_plan(5_000), _plan(20)),
    "difference, every line changed": lambda: Diff(_plan(1), _plan(5_000).replace("small", "large")),
    "difference, two lines at random": lambda: Diff(_coin_tosses(1), _coin_tosses(2)),
    "difference, every other short line": lambda: Diff("a\nb\n" * 33_000, "a\nc\n" * 33_000),
    "difference, only empty lines": lambda: Diff("\n" * 200_000, ""),
    "difference, one line": lambda: Diff("a" * 200_000, "b" * 200_000),
    "Markdown, a long list": lambda: Text("- *a*\n" * 57_000),
    "Markdown, unclosed images": lambda: Text("![" * 200_000),
    "table": lambda: Table(["n", "item", "price"], [[n, "pen", "1.50"] for n in range(20_000)]),
}
PARAMETERS = {
    "parameters, records": [{"n": n, "item": "pen", "price": "1.50"} for n in range(12_000)],
    "parameters, one text": "a" * 480_000,
}


@action
async def change(shape: str, data: Any = None) -> None: ...


@change.preview
def show(shape):
    return PREVIEWS[shape]() if shape in PREVIEWS else None


async def evidence(server, options):
    client = await Client.connect(server.address, task_queue="evidence")
    requests = {}
    async with Worker(App(actions=[change]), client):
        for shape in PREVIEWS | PARAMETERS:
            (request,) = (await client.propose("change", {"shape": shape, "data": PARAMETERS.get(shape)})).requests
            assert not request.preview_error, request.preview_error
            requests[shape] = request
    token, entry = new_token("ana", ["review"], [])
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as directory:
        async with (
            http_process(directory, server.address, client.task_queue, entry, port=port, GATEPOST_LOG_LEVEL="warning"),
            httpx.AsyncClient(base_url=url, trust_env=False) as http,
            async_playwright() as playwright,
        ):
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
            page = await browser.new_page(base_url=url, extra_http_headers={"Authorization": f"Bearer {token}"})
            await page.goto("/")
            for shape, request in requests.items():
                await _report(page, http, shape, request, options.rounds)


async def _report(page, http, shape, request, rounds):
    drawn, waits = [], []
    for _ in range(rounds):
        await page.goto("about:blank")
        opening = asyncio.create_task(page.goto(request_path(request.id)))
        while not opening.done():
            start = perf_counter()
            (await http.get("/healthz")).raise_for_status()
            waits.append(1000 * (perf_counter() - start))
            await asyncio.sleep(0.05)
        assert opening.result().ok
        drawn.append(await page.evaluate(DRAWN))
        assert await page.locator("#request .fold").count(), f"{shape} is not on the page"
    print(
        f"{shape}, {len(request.model_dump_json()) / 1000:.0f} KB: drawn in {median(drawn):.0f} ms, "
        f"at most {max(drawn):.0f}; /healthz meanwhile took at most {max(waits):.0f} ms"
    )
