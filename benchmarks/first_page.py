"""The inbox's pages among the runs of `fill`, from a real `gatepost serve` with no worker up."""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from statistics import median
from time import perf_counter

import httpx
import psutil

from benchmarks.served import megabytes
from gatepost.server.tokens import new_token
from gatepost.temporal.devserver.server import free_port
from tests.processes import http_process

TEAMS = [f"team-{number}" for number in range(10)]
PEOPLE = {"everyone": ["finance", "legal", *TEAMS]} | {group: [group] for group in ["finance", "legal", *TEAMS]}
PAGES = {
    "first_page_ms": ("everyone", "/", 'class="entry"', 25),
    "queue_ms": ("team-1", "/", 'class="entry"', 25),
    "count_ms": ("finance", "/api/approvals?limit=1", '"total":', 1),
    "settled_ms": ("finance", "/settled", 'href="/requests/', 50),
}
"""Who asks, for what, and a text that the answer must have so many times."""
ROUNDS = 5


async def cold_ms(client, page):
    """Each time is the first request but a health check to a new process, so no listing is cached."""
    who, path, proof, times_found = PAGES[page]
    times = []
    for _ in range(ROUNDS):
        async with _server(client) as (_, get):
            start = perf_counter()
            text = await get(who, path)
            times.append(1000 * (perf_counter() - start))
        assert text.count(proof) >= times_found, f"{path} is not a full page"
    return median(times)


async def server_mb(client):
    """Once each of 13 reviewers has read three pages of their queue and the settled list, twice."""
    async with _server(client) as (process, get):
        for _ in range(2):
            for who in PEOPLE:
                for path in ("/", "/?page=2", "/?page=3", "/settled"):
                    await get(who, path)
            await asyncio.sleep(5)
        return megabytes(psutil.Process(process.pid))


@asynccontextmanager
async def _server(client):
    tokens = {who: new_token(who, ["review"], groups) for who, groups in PEOPLE.items()}
    entries, port = " ".join(entry for _, entry in tokens.values()), free_port()
    where = client.temporal.service_client.config.target_host, client.task_queue

    async def get(who, path):
        return (await http.get(path, headers={"Authorization": f"Bearer {tokens[who][0]}"})).raise_for_status().text

    with tempfile.TemporaryDirectory() as directory:
        async with (
            http_process(directory, *where, entries, port=port, GATEPOST_LOG_LEVEL="warning") as process,
            httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
        ):
            await get("everyone", "/readyz")
            yield process, get
