"""One chaos run. The seed fixes the runs, the reviewers' choices and the order of disruptions, but not their timing."""

import asyncio
import sys
import traceback
from collections import Counter
from contextlib import suppress
from itertools import cycle
from random import Random
from time import monotonic

from gatepost import NotFound
from tests.chaos.app import ledger
from tests.chaos.approvals import grant_faults, granted_calls
from tests.chaos.operators import ERRANDS
from tests.chaos.payments import Payment
from tests.chaos.people import insist
from tests.chaos.verdict import faults
from tests.chaos.world import World

AT_ONCE = 24
STUCK_SECONDS = 300
SETTLE_SECONDS = 90
REPORT_SECONDS = 20
"""A worker that lives this long after a late payment must have reported it."""


async def storm(directory, *, seed, runs, disruptions, signed=False):
    """`disruptions` counts each kind. Returns the faults found, and counts of what happened."""
    random = Random(seed)
    plan = list(Counter(disruptions).elements())
    random.shuffle(plan)
    async with World(directory, signed=signed).running() as world:
        errands = [
            cls(world, f"run-{number}", kind, Random(f"{seed}/{number}"))
            for number, (cls, kind) in zip(range(runs), cycle(ERRANDS))
        ]
        await _drive(world, errands, plan, random)
        found, seen = [], Counter({f"disruption: {what}": times for what, times in world.done.items()})
        patience, granted = monotonic() + SETTLE_SECONDS, []
        for errand in errands:
            broken, audit, payments = await _examine(world, errand, seen, patience)
            granted += granted_calls(audit, payments)
            found += [f"{errand.run_id} ({errand.kind}): {fault}" for fault in broken]
        seen.update({"grants": len(world.grants), "calls that a grant approved": len(granted)})
        return [*found, *grant_faults(dict(await asyncio.gather(*world.grants)), granted)], seen


async def _drive(world, errands, plan, random):
    """Each disruption lets its share of the runs start, so that all of them fall on work in progress."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def run(errand):
        try:
            await asyncio.wait_for(errand.run(), STUCK_SECONDS)
        except Exception:
            errand.error = traceback.format_exc()
        slots.release()

    async with asyncio.TaskGroup() as group:
        for number, what in enumerate(plan):
            for errand in errands[len(errands) * number // len(plan) : len(errands) * (number + 1) // len(plan)]:
                await slots.acquire()
                group.create_task(run(errand))
            await asyncio.sleep(random.uniform(0.2, 1))
            print(f"disruption {number + 1} of {len(plan)}: {what}", file=sys.stderr)
            await world.hurt(what, random)


async def _examine(world, errand, seen, patience):
    """Deliveries and late reports may still be on their way, so a fault counts only if it lasts until `patience`."""
    while True:
        run, audit, payments, heard = await _evidence(world, errand.run_id)
        found = list(faults(errand, run, audit, payments, heard))
        if not found or errand.error or monotonic() > patience:
            break
        await asyncio.sleep(1)
    coded = ("signal.refused", "run.retried", "action.late")
    seen.update(f"{event.kind} {event.code}" if event.kind in coded and event.code else event.kind for event in audit)
    seen.update(f"delete {how}" for how in errand.deletes)
    seen.update({"runs": 1, "ledger entries": len(payments), "outcomes given to callers": len(errand.outcomes)})
    seen["second payments"] += len(payments) - len({payment.item for payment in payments})
    if found:
        (world.directory / f"{errand.run_id}.jsonl").write_text("\n".join(event.model_dump_json() for event in audit))
    return found, audit, payments


async def _evidence(world, run_id):
    def rows(statement):
        return ledger(statement, run_id, path=world.ledger)

    def lived_on(worker, since):
        return not any(name == worker and 0 <= time - since < REPORT_SECONDS for name, time in world.kills)

    run, audit = None, []
    with suppress(NotFound):
        run, audit = await insist(lambda: world.client.get(run_id)), await insist(lambda: world.client.audit(run_id))
    payments = [
        Payment(item, amount, time, lived_on(worker, time))
        for item, amount, time, worker in rows("SELECT item, amount, time, worker FROM payments WHERE run = ?")
    ]
    return run, audit, payments, [seq for (seq,) in rows("SELECT seq FROM heard WHERE run = ? ORDER BY rowid")]
