"""How soon a chunk reaches a reader in another process than the worker, and what streaming adds to a step."""

import asyncio
from statistics import median, quantiles
from time import perf_counter, time
from uuid import uuid4

from benchmarks.served import worker_process
from benchmarks.sizes import executions
from gatepost import App, Client, Graph, Result

CHUNKS = 5000
BRANCHES = 100


async def write(ctx):
    """Each chunk is the time at which it was written. What to do is in the run's id, so that inputs are alike."""
    _, streams, count, per_second = ctx.run_id.split("-")
    began = perf_counter()
    for number in range(int(count)):
        if int(per_second):
            await asyncio.sleep(began + number / int(per_second) - perf_counter())
        if int(streams):
            ctx.stream(f"{time():.4f}")
    return Result.done()


async def spread(ctx):
    return Result.done(state={"branches": list(range(BRANCHES))})


wide = Graph("wide").add_node("spread", spread).add_node("write", write).add_edge("spread", "write", each="branches")
app = App(Graph("write").add_node("write", write), wide)


async def streaming(server, options):
    client = await Client.connect(server.address, task_queue=uuid4().hex)
    print("| chunks | received | median ms | 95th percentile ms | seconds | events | history bytes |")
    print("|---|---|---|---|---|---|---|")
    with worker_process("benchmarks.streaming:app", client):
        await _measure(client, 1, 1, 0)
        for streams, count, per_second in [(1, 500, 50), (1, CHUNKS, 500), (0, CHUNKS, 500), (1, CHUNKS, 0), (0, 1, 0)]:
            pace = f"{per_second} a second" if per_second else "at once"
            label = f"{count:,}, {pace}" if streams else f"none, in {count // per_second if per_second else 0} seconds"
            print(f"| {label} | {await _measure(client, streams, count, per_second)} |", flush=True)
        lost = [await _read(client, 1, 20, 100) for _ in range(options.short)]
        whole = sum(len(delays) == 20 for _, delays, _ in lost)
        print(f"\nOf {options.short} steps that end with the last of 20 chunks, {whole} arrived whole.")
        print(f"Such a run took {median(seconds for _, _, seconds in lost):.2f} seconds, of which it wrote for 0.19.")
        await _measure_branches(client)


async def _measure_branches(client):
    silent, streamed = [await _read(client, streams, 100, 20, "wide") for streams in (0, 1)]
    _, delays, seconds = streamed
    print(
        f"{BRANCHES} branches that each write 100 chunks in 5 seconds took {seconds:.1f} seconds, against "
        f"{silent[2]:.1f} in silence. {len(delays):,} chunks arrived, after a median of {median(delays):.0f} ms."
    )


async def _read(client, streams, count, per_second, graph="write"):
    began = perf_counter()
    run = await client.start(graph, run_id=f"{uuid4().hex}-{streams}-{count:04}-{per_second:03}")
    delays = [1000 * (time() - float(chunk.text)) async for chunk in client.stream(run.run_id)]
    return run, delays, perf_counter() - began


async def _measure(client, streams, count, per_second):
    run, delays, seconds = await _read(client, streams, count, per_second)
    [execution] = await executions(client.temporal, run.run_id)
    spread = f"{median(delays):.0f} | {quantiles(delays, n=20)[-1]:.0f}" if len(delays) > 1 else " | "
    stored = f"{execution.history_length} | {execution.raw_info.history_size_bytes:,}"
    return f"{len(delays):,} | {spread} | {seconds:.2f} | {stored}"
