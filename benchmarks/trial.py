"""One round on one engine, in a process of its own. It prints its figures as JSON."""

import argparse
import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager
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


async def trial(options):
    async with (_with_workers_apart if options.workers else _serve)(options) as engine:
        await gates(engine, 8)
        figures = {"gate_per_s": GATE_RUNS / await timed(gates(engine, GATE_RUNS))}
        await asyncio.sleep(1)
        figures["resume_ms"] = 1000 * median([await resume_seconds(engine) for _ in range(RESUMES)])
        if options.chat:
            figures["chat_s"] = await timed(engine.chat(id := uuid4().hex))
            figures["chat_mb"] = await engine.stored(id) / 1e6
        print(json.dumps(figures), flush=True)


def _serve(options, *args, **keywords):
    contender = import_module(f"benchmarks.contenders.{options.module}")
    return contender.serve(options.where, options.variant, *args, **keywords)


@asynccontextmanager
async def _with_workers_apart(options):
    queue = uuid4().hex
    command = [sys.executable, "-m", "benchmarks.trial", options.module, options.variant, options.where]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        for _ in range(options.workers):
            stack.enter_context(subprocess.Popen([*command, "--work-on", queue], **pipes)).stdout.readline()
        async with _serve(options, queue, works=False) as engine:
            yield engine


async def _work(options):
    """Until the trial closes this process's input."""
    async with _serve(options, options.work_on):
        print("serving", flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("module", "variant", "where", "--work-on"):
        parser.add_argument(name)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--chat", action="store_true")
    options = parser.parse_args()
    asyncio.run((_work if options.work_on else trial)(options))
    os._exit(0)  # some engines leave threads behind
