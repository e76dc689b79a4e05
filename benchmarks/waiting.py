"""Many runs that wait: the inbox's pages, the memory of both processes, and what the runs cost an idle worker."""

import asyncio
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks import first_page
from benchmarks.fill import INDEXED, fill, serving
from benchmarks.served import worker_process
from benchmarks.trial import timed

SETTLE_SECONDS = 10
"""A server that has just started is busy with its queues."""


async def waiting(server, options):
    directory = options.directory or Path(server.directory, "waiting")
    found = await figures(directory, options.runs)
    for name, by_size in found.items():
        if name != "sizes":
            print(f"{name}: " + ", ".join(f"{value:.0f} among {size:,}" for size, value in by_size.items()))
    for size in found["sizes"][::2]:
        async with serving(Path(directory, str(size))) as client:
            cpu, ms = await _worker(client)
        print(f"among {size:,}: an idle worker takes {cpu:.1f}% CPU, and a decision {ms:.0f} ms")


async def figures(directory, runs=100_000):
    """Times at a hundredth of the runs and at all, and memory at a tenth and at all. Only what is missing is filled."""
    few, some, _ = sizes = runs // 100, runs // 10, runs
    found = defaultdict(dict)
    for size in sizes:
        filled = await fill(place := Path(directory, str(size)), size)
        async with serving(place) as client:
            await asyncio.sleep(SETTLE_SECONDS)
            for page in first_page.PAGES if size != some else ():
                found[page][size] = await first_page.cold_ms(client, page)
            if size != few:
                found["worker_mb"][size] = filled["worker_mb"]
                found["server_mb"][size] = await first_page.server_mb(client)
                if filled["opened"] < size:
                    print(f"The worker whose memory is given at {size:,} opened the last {filled['opened']:,}.")
    return {"sizes": sizes, **found}


async def _worker(client):
    """The decisions are on new approvals, so that as many wait afterwards."""
    with worker_process("benchmarks.fill:app", client, **INDEXED) as worker:
        await asyncio.sleep(SETTLE_SECONDS)
        worker.cpu_percent()
        await asyncio.sleep(20)
        cpu, requests = worker.cpu_percent(), [await client.allow("Ship it?", "ship", {}) for _ in range(10)]
        return cpu, 1000 * median([await timed(client.approve(each.id, by="ana")) for each in requests])
