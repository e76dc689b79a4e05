"""Runs that take events and sleep, and the check that no event was lost or doubled and no sleep ended early."""

import asyncio

from tests.chaos.app import NAP_SECONDS, PARCELS
from tests.chaos.people import Errand


class Delivered(Errand):
    """Its parcels come while the run listens, sleeps or is in a node, and around its timeouts."""

    async def run(self):
        await self._twice(self._start)
        for n in range(PARCELS):
            await asyncio.sleep(self.random.choice([0, 0, 1, 4]))
            await self._send(lambda id, n=n: self.client.send(self.run_id, topic="goods", data=n, id=id))
        await self._follow()


def wait_faults(state, audit):
    """The state has the nodes' own record, with times by the machine's clock."""
    if state.get("taken") != list(range(PARCELS)):
        yield f"its node was given the parcels {state.get('taken')}"
    kinds = [event.kind for event in audit]
    if not kinds.count("message.received") == kinds.count("message.taken") == PARCELS:
        yield f"its trail has {kinds.count('message.received')} events, and {kinds.count('message.taken')} taken"
    naps = zip(state.get("slept", ()), state.get("woke", ()), strict=False)
    if short := [woke - slept for slept, woke in naps if woke - slept < NAP_SECONDS]:
        yield f"it slept for only {short} seconds"
    until = None
    for event in audit:
        if event.kind in ("run.sleeping", "run.listening"):
            until = event.until
        elif event.kind == "run.woke" and event.time < until:
            yield f"event {event.seq} ended a wait before {until}"
