"""One round of both workloads on one engine, in a process of its own. It prints its figures as JSON."""

import asyncio
import json
import os
import sys
from importlib import import_module
from statistics import median
from time import perf_counter
from uuid import uuid4

AT_ONCE = 32
GATE_RUNS = 128
RESUMES = 20


async def timed(work):
    start = perf_counter()
    await work
    return perf_counter() - start


async def in_parallel(job, items, at_once):
    todo = iter(items)

    async def work():
        for item in todo:
            await job(item)

    await asyncio.gather(*(work() for _ in range(at_once)))


async def gates(engine, count):
    async def one(id):
        await engine.pause(id)
        await engine.resume(id)

    await in_parallel(one, [uuid4().hex for _ in range(count)], AT_ONCE)


async def resume_seconds(engine):
    await engine.pause(id := uuid4().hex)
    await asyncio.sleep(0.05)  # the server finishes what the pause set off
    return await timed(engine.resume(id))


async def trial(module, variant, where):
    async with import_module(f"benchmarks.contenders.{module}").serve(where, variant) as engine:
        await gates(engine, 8)
        figures = {"gate_per_s": GATE_RUNS / await timed(gates(engine, GATE_RUNS))}
        await asyncio.sleep(1)
        figures["resume_ms"] = 1000 * median([await resume_seconds(engine) for _ in range(RESUMES)])
        figures["chat_s"] = await timed(engine.chat(id := uuid4().hex))
        figures["chat_mb"] = await engine.stored(id) / 1e6
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    asyncio.run(trial(*sys.argv[1:]))
    os._exit(0)  # some engines leave threads behind
