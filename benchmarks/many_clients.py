"""Many answers to one run, and a decision beside more waiters than a namespace has long polls for."""

import asyncio
from statistics import median
from time import perf_counter
from uuid import uuid4

from benchmarks.served import worker_process
from benchmarks.trial import in_parallel, timed
from gatepost import App, Client, Graph, Result

DECISIONS = 30

fan_out = Graph("fan-out").add_node("spread", lambda ctx: Result.done())
fan_out.add_node("ask", lambda ctx: Result.done() if ctx.reply else Result.interrupted(f"Keep item {ctx.item}?"))
app = App(fan_out.add_edge("spread", "ask", each="items", limit=300))


async def many_clients(server, options):
    client = await Client.connect(server.address, task_queue=uuid4().hex)
    with worker_process("benchmarks.many_clients:app", client, GATEPOST_LOG_LEVEL="warning"):
        await _answers(client, 5)
        few, many = await _answers(client, 30), await _answers(client, 300)
        print(f"30 answers in one run: {few:.1f} s; 300: {many:.1f} s ({many / few:.1f} times)", flush=True)
        await _beside_waiters(client, options.waiters)


async def _answers(client, count):
    run, start = await client.invoke(fan_out.name, state={"items": list(range(count))}), perf_counter()
    assert len(run.requests) == count
    for request in run.requests:
        await client.approve(request.id, by="ana")
    assert (await client.result(run.run_id)).status == "completed"
    return perf_counter() - start


async def _beside_waiters(client, count):
    """Each waiter has a request of its own, and they are in the process that decides."""
    requests = []

    async def ask(number):
        requests.append(await client.allow(f"Refund order {number}?", "refund", {"order": number}))

    await in_parallel(ask, range(count + 2 * DECISIONS), 16)
    alone, waits = await _decision_ms(client, requests[:DECISIONS]), []
    for request in requests[2 * DECISIONS :]:
        waits.append(asyncio.create_task(client.wait_decision(request.id)))
        await asyncio.sleep(0.004)
    await asyncio.sleep(5)
    beside = await _decision_ms(client, requests[DECISIONS : 2 * DECISIONS])
    assert not any(wait.done() for wait in waits), "a waiter failed"
    elsewhere = Client(client.temporal, task_queue=client.task_queue)
    await elsewhere.approve(requests[-1].id, by="ana")
    heard = await timed(waits[-1])
    print(f"a decision: {alone:.0f} ms alone, {beside:.0f} ms beside {count:,} waiters ({beside / alone:.1f} times)")
    print(f"a waiter with no long poll heard of another client's decision after {heard:.1f} s")
    for wait in waits:
        wait.cancel()


async def _decision_ms(client, requests):
    return 1000 * median([await timed(client.approve(request.id, by="ana")) for request in requests])
