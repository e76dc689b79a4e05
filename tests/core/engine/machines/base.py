"""What the state machines share: a run in memory, its trail, and signals that no client has checked."""

import asyncio
import json
from collections import Counter
from dataclasses import replace
from datetime import timedelta

from hypothesis.stateful import RuleBasedStateMachine

from gatepost.core.model.events import SETTLING

MINUTE = timedelta(minutes=1)
SEEN = Counter()
"""How often each machine met each case. One that is never met is not tested."""

APPROVING = ["approve", " Approved.", "YES!", "lgtm\n"]
REJECTING = ["no", "Denied.", "do not approve", "not approved"]
UNCLEAR = ["approve if it is small", "approved?", "yes, if legal agrees", "I'll approve tomorrow", "yes...", "ok", ""]


class Machine(RuleBasedStateMachine):
    """The details of a step are rolled with `pick`: Hypothesis favours repeats, and few runs would get far."""

    def __init__(self):
        super().__init__()
        self.runner = asyncio.Runner()
        self.run = self.runner.run
        self.client = None

    def teardown(self):
        if self.client:
            self.run(self.client.aclose())
        self.runner.close()

    def met(self, case):
        SEEN[type(self), case] += 1

    def begin(self, graph, **options):
        self.follow(self.run(self.client.invoke(graph, **options)))

    def follow(self, run):
        self.run_id = run.run_id
        self._trail, self._events = [], self.client.events(self.run_id)

    @property
    def execution(self):
        return self.client._memory._runs[self.run_id][-1]

    @property
    def trail(self):
        """The audit, read as it grows."""

        async def catch_up():
            while len(self._trail) < self.execution.run.journal.seq:
                self._trail.append(await anext(self._events))

        if len(self._trail) < self.execution.run.journal.seq:
            self.run(catch_up())
        return self._trail

    def advance(self, minutes=0):
        self.run(self.client.advance(minutes * MINUTE))

    def send(self, *signals, early=0, outage=0):
        """The receipts that the signals, which arrive together, add to the audit.

        No worker is up for `early` minutes before they arrive and `outage` minutes after, so no timer fires then.
        """
        clock, execution, seq = self.client._memory.clock, self.execution, len(self.trail)
        clock.now += early * MINUTE
        for signal in signals:
            execution.signal("resume", json.dumps(signal).encode())
            execution.inputs[-1] = replace(execution.inputs[-1], seen=clock.now + outage * MINUTE)
        clock.now += outage * MINUTE
        self.advance()
        return [event.receipt for event in self.trail[seq:] if event.receipt]

    def force_rollover(self):
        before = self.execution
        before.history_events = 10**6
        before._put(self.client.now)
        self.advance()
        assert self.execution is not before

    def shown(self, settled):
        """Each request as the audit last shows it, having checked that just those given were settled, once each."""
        trail = self.trail
        assert [event.seq for event in trail] == list(range(1, len(trail) + 1))
        assert sorted(event.request_id for event in trail if event.kind in SETTLING) == sorted(settled)
        return {event.request_id: event.request for event in trail if event.request is not None}
