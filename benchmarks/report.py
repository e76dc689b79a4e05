"""The peak memory of `gatepost decisions --format csv`, for a report and for one a tenth as long."""

import asyncio
import os
import sys
import tempfile
from contextlib import suppress
from datetime import timedelta
from time import perf_counter
from uuid import uuid4

import psutil

from benchmarks.served import worker_process
from benchmarks.trial import in_parallel
from gatepost import App, Client, Graph, Policy, Result, action

CALLS = 50


@action(policy=Policy(reviewers=["group:finance"], timeout=timedelta(seconds=1)))
async def refund(order: str, note: str) -> None: ...


async def plan(ctx):
    return Result.propose(*(refund.call(order=f"A-{n}", note="The parcel arrived broken. " * 8) for n in range(CALLS)))


app = App(Graph("refunds").add_node("plan", plan, actions=[refund]))


async def report(server, options):
    """Each run has fifty requests, which expire: that settles them at the least cost to the machine."""
    client = await Client.connect(server.address, task_queue=uuid4().hex)

    async def settle(_):
        await client.result((await client.start("refunds")).run_id)

    filled = 0
    for runs in (options.decisions // CALLS // 10, options.decisions // CALLS):
        with worker_process("benchmarks.report:app", client):
            await in_parallel(settle, range(filled, runs), 10)
        filled = runs
        await asyncio.sleep(2)  # the listing catches up
        rows, seconds, peak = await asyncio.to_thread(_export, server.address, client.task_queue)
        assert rows == runs * CALLS, rows
        print(f"{rows:,} decisions as CSV: at most {peak / 1e6:.0f} MB, in {seconds:.1f} s", flush=True)


def _export(address, task_queue):
    """The rows, the seconds and the peak resident bytes of the command."""
    env = os.environ | {"TEMPORAL_ADDRESS": address, "GATEPOST_TASK_QUEUE": task_queue}
    command = [sys.executable, "-m", "gatepost.cli", "decisions", "--format", "csv"]
    start, peak = perf_counter(), 0
    with tempfile.TemporaryFile() as out:
        with psutil.Popen(command, env=env, stdout=out) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, process.memory_info().rss)
                    process.wait(0.02)
        out.seek(0)
        return sum(1 for _ in out) - 1, perf_counter() - start, peak
