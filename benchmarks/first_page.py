"""How long the inbox's first page takes among many pending requests, from a real `gatepost serve` with no worker up."""

import asyncio
import tempfile
from statistics import median, quantiles
from time import perf_counter

import httpx

from gatepost.server.tokens import new_token
from gatepost.temporal.devserver.server import free_port
from gatepost.temporal.index import LONG
from gatepost.temporal.settings import Settings
from tests.processes import http_process

GROUPS = ["finance", *(f"team-{number}" for number in range(19))]
PER_SECOND, SECONDS = 5, 40


async def first_page(server, client, requests):
    """The reviewer may decide every request. Each path is asked for long enough to span several refreshes."""
    token, entry = new_token("ana", ["review"], GROUPS)
    port, headers = free_port(), {"Authorization": f"Bearer {token}"}
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as directory:
        async with (
            http_process(directory, server.address, client.task_queue, entry, port=port, GATEPOST_LOG_LEVEL="warning"),
            httpx.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False) as http,
        ):
            (await http.get("/readyz")).raise_for_status()
            await _report(http, requests)


async def _report(http, requests):
    whole = {"/": f"{requests:,} requests", "/api/approvals": f'"total":{requests}}}'}
    if Settings.load().index_inbox and requests > LONG:
        whole = {"/": "At least ", "/api/approvals": '"next":"'}
    print(f"{requests:,} pending; the very first page, cold: {await _ms(http, '/', whole['/']):.0f} ms")
    for path, proof in whole.items():
        # On a timetable: waiting for each answer first would take fewer samples just when the server is slow.
        asked = []
        for _ in range(SECONDS * PER_SECOND):
            asked.append(asyncio.create_task(_ms(http, path, proof)))
            await asyncio.sleep(1 / PER_SECOND)
        times = await asyncio.gather(*asked)
        p95 = quantiles(times, n=20, method="inclusive")[-1]
        print(f"GET {path}, {len(times)} times: p50 {median(times):.0f} ms, p95 {p95:.0f} ms, max {max(times):.0f} ms")


async def _ms(http, path, proof):
    start = perf_counter()
    response = await http.get(path)
    took = perf_counter() - start
    assert proof in response.raise_for_status().text, f"{path} does not count every request"
    return 1000 * took
