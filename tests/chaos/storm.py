"""One chaos run. The seed fixes the runs, the reviewers' choices and the order of the blows, but not their timing."""

import asyncio
import sys
from collections import Counter
from contextlib import suppress
from random import Random

from tests.chaos.app import ledger
from tests.chaos.people import Errand, insist
from tests.chaos.verdict import faults
from tests.chaos.world import World

AT_ONCE = 24
STUCK_SECONDS = 300


async def storm(directory, *, seed, runs, blows):
    """`blows` counts each kind of harm. Returns the faults found, and counts of what happened."""
    random = Random(seed)
    plan = list(Counter(blows).elements())
    random.shuffle(plan)
    async with World(directory).running() as world:
        errands = [Errand(world, f"run-{number}", Random(f"{seed}/{number}")) for number in range(runs)]
        await _drive(world, errands, plan, random)
        found, seen = [], Counter({f"blow: {what}": times for what, times in world.done.items()})
        for errand in errands:
            found += [f"{errand.run_id} ({errand.kind}): {fault}" for fault in await _examine(world, errand, seen)]
        return found, seen


async def _drive(world, errands, plan, random):
    """Each blow lets its share of the runs start, so that all of the blows fall on work in progress."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def run(errand):
        with suppress(TimeoutError):  # it is reported as stuck
            await asyncio.wait_for(errand.run(), STUCK_SECONDS)
        slots.release()

    async with asyncio.TaskGroup() as group:
        for number, what in enumerate(plan):
            for errand in errands[len(errands) * number // len(plan) : len(errands) * (number + 1) // len(plan)]:
                await slots.acquire()
                group.create_task(run(errand))
            await asyncio.sleep(random.uniform(0.2, 1))
            print(f"blow {number + 1} of {len(plan)}: {what}", file=sys.stderr)
            await world.hurt(what, random)


async def _examine(world, errand, seen):
    def rows(statement):
        return ledger(statement, errand.run_id, path=world.ledger)

    run = await insist(lambda: world.client.get(errand.run_id))
    audit = await insist(lambda: world.client.audit(errand.run_id))
    told = {(event.seq,) for event in audit}
    with suppress(TimeoutError):
        async with asyncio.timeout(120):
            while not told <= set(rows("SELECT seq FROM heard WHERE run = ?")):
                await asyncio.sleep(0.5)
    payments = rows("SELECT item, amount FROM payments WHERE run = ?")
    heard = [seq for (seq,) in rows("SELECT seq FROM heard WHERE run = ? ORDER BY rowid")]
    seen.update(f"{event.kind} {event.code}" if event.kind == "signal.refused" else event.kind for event in audit)
    seen["ledger entries"] += len(payments)
    return list(faults(run, audit, errand.told, payments, heard))
