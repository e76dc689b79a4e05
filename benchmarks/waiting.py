"""Many runs that wait: what they cost the worker, a resume among them, and the inbox with no worker up."""

import asyncio
from datetime import timedelta
from statistics import median
from time import perf_counter
from uuid import uuid4

from benchmarks.contenders.on_gatepost import gate_graph
from benchmarks.first_page import first_page
from benchmarks.served import megabytes, worker_process
from benchmarks.trial import in_parallel, timed
from gatepost import App, Client, Policy

app = App(gate_graph())


async def waiting(server, options):
    """Half of the waiting runs are graphs at a question, and half are approvals with deadlines."""
    client = await Client.connect(server.address, task_queue=uuid4().hex)
    half = options.runs // 2
    with worker_process("benchmarks.waiting:app", client) as worker:
        few = await _resume_ms(client, [await _pause(client) for _ in range(10)])
        await in_parallel(lambda number: _ask(client, number), range(half), 16)
    await _inbox(client, half)
    await first_page(server, client, half)
    with worker_process("benchmarks.waiting:app", client) as worker:
        paused = []

        async def pause(_):
            paused.append(await _pause(client))

        await in_parallel(pause, range(half), 16)
        await asyncio.sleep(10)
        worker.cpu_percent()
        await asyncio.sleep(20)
        print(f"{2 * half:,} waiting: the worker has {megabytes(worker):.0f} MB, and {worker.cpu_percent():.1f}% CPU")
        oldest, newest = await _resume_ms(client, paused[:20]), await _resume_ms(client, paused[-20:])
    print(
        f"resume to done: {few:.0f} ms among 10; among {2 * half:,}, {newest:.0f} ms if cached, {oldest:.0f} ms if not"
    )


async def _pause(client):
    return (await client.invoke("gate", "Ship it?")).run_id


async def _ask(client, number):
    policy = Policy(reviewers=["group:finance"], timeout=timedelta(hours=4, seconds=number * 7919 % 86400))
    params = {"order": f"A-{number}", "amount": "40.00"}
    await client.allow(f"Refund order A-{number}", "refund", params, policy=policy, by=f"clerk-{number % 50}")


async def _resume_ms(client, run_ids):
    return 1000 * median([await timed(client.resume(run_id, "approve")) for run_id in run_ids])


async def _inbox(client, count):
    while len([each async for each in client.inbox()]) < count:
        await asyncio.sleep(1)
    times = []
    for _ in range(5):
        start = perf_counter()
        deadlines = [request.deadline async for request in client.inbox()]
        times.append(perf_counter() - start)
        assert len(deadlines) == count
        assert deadlines == sorted(deadlines)
    print(f"inbox of {count:,}, no worker: {median(times):.2f} s (the slowest of five: {max(times):.2f} s)", flush=True)
