"""Fills a development server with runs that wait, in batches, so that a fill which was stopped goes on where it was."""

import asyncio
import json
from contextlib import asynccontextmanager, nullcontext, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from random import Random

from temporalio.service import RPCError

from benchmarks.served import megabytes, worker_process
from benchmarks.trial import in_parallel
from gatepost import App, Client, Graph, Policy, Queued, Refused, Result, Unavailable
from gatepost.core.model import ids
from gatepost.temporal.devserver.server import DevServer, free_port

BATCH, AT_ONCE, DECIDED = 100, 16, 60
DAY = 86_400
INDEXED = {"GATEPOST_INDEX_INBOX": "true", "GATEPOST_LOG_LEVEL": "warning"}


async def talk(ctx):
    return Result.interrupted("And then?")


app = App(Graph("chat").add_node("talk", talk))


@asynccontextmanager
async def serving(directory):
    async with DevServer(directory, port=free_port(), ui_port=None) as server:
        yield await Client.connect(server.address, task_queue="waiting")


async def fill(directory, runs, around_batch=nullcontext):
    """Returns the runs that wait, and the memory of the last worker once it had opened `opened` of them."""
    path = Path(directory, "filled.json")
    filled = json.loads(path.read_text()) if path.exists() else {"runs": 0}
    if (first := filled["runs"]) >= runs:
        return filled
    async with serving(directory) as client:
        with worker_process("benchmarks.fill:app", client, **INDEXED) as worker:
            for start in range(first, runs, BATCH):
                end = min(start + BATCH, runs)
                with around_batch():
                    await _persist(partial(_open, client, range(start, end)))
                    if end == runs:
                        await _persist(partial(in_parallel, partial(_decide, client), range(DECIDED), 4))
                filled = {"runs": end, "opened": end - first, "worker_mb": megabytes(worker)}
                path.with_suffix(".new").write_text(json.dumps(filled))
                path.with_suffix(".new").replace(path)
                if end % 1000 == 0:
                    print(f"{end:,} of {runs:,} wait, and the worker has {filled['worker_mb']:.0f} MB", flush=True)
    return filled


def group_of(number):
    """Finance has half of the approvals, ten teams share the rest, and legal has 20 however many there are."""
    if number < 1000 and number % 50 == 1:
        return "legal"
    return "finance" if number % 2 else f"team-{number // 2 % 10}"


def _timeout(number):
    """One of three that many share, or one of its own, or none. A directory stays full for 30 days."""
    random = Random(number)
    seconds = random.choice([30 * DAY, 45 * DAY, 60 * DAY, random.randrange(30 * DAY, 90 * DAY), None])
    return seconds and timedelta(seconds=seconds)


async def _persist(work):
    """An hour's work should not end because the machine was busy for a moment."""
    for _ in range(5):
        try:
            return await work()
        except (Queued, Unavailable, RPCError) as error:
            print(f"Trying again: {error}", flush=True)
    return await work()


async def _open(client, numbers):
    await in_parallel(lambda number: _start(client, number), numbers, AT_ONCE)
    # Only the ids can use an index here, and naming the division keeps Temporal from adding a term that could.
    names = ", ".join(f"'run-{number}'" for number in numbers)
    query = (
        f"WorkflowId IN ({names}) AND GatepostInbox != '' AND (TemporalNamespaceDivision IS NULL OR WorkflowId = '')"
    )
    while (await client.temporal.count_workflows(query)).count < len(numbers):
        await asyncio.sleep(0.2)


async def _start(client, number):
    """One in 50 is a conversation, and half of those have had an answer. Approvals start as from another language."""
    run_id, by = f"run-{number}", f"clerk-{number % 47}"
    if number % 50 == 0:
        run = await client.invoke("chat", run_id=run_id, by=by, timeout=timedelta(minutes=10))
        if number % 100 == 0:
            with suppress(Queued, Refused):  # a busy worker takes it later, and a repeated batch has sent it
                await client.resume(run.run_id, "Go on.", by=by)
        return
    policy = Policy(reviewers=[f"group:{group_of(number)}"], timeout=_timeout(number))
    asked = {
        "prompt": f"Refund order A-{number}",
        "action": "refund",
        "params": {"order": f"A-{number}", "amount": "40.00"},
        "policy": policy.model_dump(mode="json", exclude_none=True),
        "by": by,
    }
    await client._backend.start(run_id, ids.APPROVAL, [json.dumps(asked).encode()])


async def _decide(client, number):
    request = await client.allow(f"Refund order B-{number}", "refund", {}, policy=Policy(reviewers=["group:finance"]))
    await client.approve(request.id, by="ana", groups=["finance"])
