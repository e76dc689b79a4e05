"""One side of `against`. It times the work that each line of its input names, with the code on PYTHONPATH."""

import asyncio
import sys
from uuid import uuid4

import structlog

from benchmarks.contenders import on_gatepost
from benchmarks.trial import GATE_RUNS, gates, resume_seconds, timed


async def take_turns(address, variant):
    async with on_gatepost.serve(address, variant) as engine:
        await gates(engine, 8)
        print("ready", flush=True)
        while work := (await asyncio.to_thread(sys.stdin.readline)).strip():
            if work == "resume":
                seconds = await resume_seconds(engine)
            else:
                seconds = await timed(gates(engine, GATE_RUNS) if work == "gate" else engine.chat(uuid4().hex))
            await asyncio.sleep(min(seconds, 0.5))  # the server finishes what the work set off
            print(seconds, flush=True)


if __name__ == "__main__":
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(30))
    asyncio.run(take_turns(*sys.argv[1:]))
