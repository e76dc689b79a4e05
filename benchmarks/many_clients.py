"""Many answers to one run, and a decision beside more waiters than a namespace has long polls for."""

import asyncio
from contextlib import asynccontextmanager
from statistics import median
from time import perf_counter
from uuid import uuid4

from benchmarks.served import worker_process
from benchmarks.stored_bytes import votes
from benchmarks.trial import in_parallel, timed
from gatepost import App, Client, Graph, Result

DECISIONS = 10
"""In each round."""

fan_out = Graph("fan-out").add_node("spread", lambda ctx: Result.done())
fan_out.add_node("ask", lambda ctx: Result.done() if ctx.reply else Result.interrupted(f"Keep item {ctx.item}?"))
app = App(fan_out.add_edge("spread", "ask", each="items", limit=300))


async def many_clients(server, options):
    for name, value in (await figures(server, options.waiters, options.rounds)).items():
        print(f"{name}: {value:,.1f}")


async def figures(server, waiters, rounds):
    client = await Client.connect(server.address, task_queue=uuid4().hex)
    with worker_process("benchmarks.many_clients:app", client, GATEPOST_LOG_LEVEL="warning"):
        await _answers(client, 5)
        answers = [(await _answers(client, 30), await _answers(client, 300)) for _ in range(rounds)]
        few, many = map(median, zip(*answers, strict=True))
        found = {"30 answers, s": few, "300 answers, s": many}
        found |= {f"{count} votes, KB": await votes(client, count) / 1e3 for count in (10, 100)}
        return found | await _beside_waiters(client, waiters, rounds * DECISIONS)


async def _answers(client, count):
    run, start = await client.invoke(fan_out.name, state={"items": list(range(count))}), perf_counter()
    assert len(run.requests) == count
    for request in run.requests:
        await client.approve(request.id, by="ana")
    assert (await client.result(run.run_id)).status == "completed"
    return perf_counter() - start


async def _beside_waiters(client, count, decisions):
    """Each waiter has a request of its own, and they are in the process that decides."""
    awaited = await _requests(client, count)
    alone = await _decision_ms(client, decisions)
    async with _waiting(client, awaited) as waits:
        beside = await _decision_ms(client, decisions)
        assert not any(wait.done() for wait in waits), "a waiter failed"
        await Client(client.temporal, task_queue=client.task_queue).approve(awaited[-1].id, by="ana")
        heard = await timed(waits[-1])
    return {"decision alone, ms": alone, "decision beside waiters, ms": beside, "the last waiter hears, s": heard}


async def _requests(client, count):
    requests = []

    async def ask(number):
        requests.append(await client.allow(f"Refund order {number}?", "refund", {"order": number}))

    await in_parallel(ask, range(count), 16)
    return requests


@asynccontextmanager
async def _waiting(client, requests):
    waits = []
    try:
        for request in requests:
            waits.append(asyncio.create_task(client.wait_decision(request.id)))
            await asyncio.sleep(0.004)
        yield waits
    finally:
        for wait in waits:
            wait.cancel()
        await asyncio.gather(*waits, return_exceptions=True)


async def _decision_ms(client, count):
    requests = await _requests(client, count)
    await asyncio.sleep(6)  # until the client takes the runs for quiet
    return 1000 * median([await timed(client.approve(request.id, by="ana")) for request in requests])
