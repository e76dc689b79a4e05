"""Standing approvals in memory. They write and read the same bytes as on Temporal."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from datetime import datetime

from gatepost.core.engine.grant_counter import GrantCounter
from gatepost.core.model.grant import GRANTS, Grant
from gatepost.core.protocol.grant_records import Answer, Confirm, CounterPage, CounterState, CounterView, Draw
from gatepost.core.protocol.lineage import Lineage
from gatepost.core.protocol.version import decode, encode
from gatepost.core.worker.grant_signature import Trust
from gatepost.core.worker.grant_terms import check_signal
from gatepost.core.worker.served_app import ServedApp
from gatepost.testing.clock import Clock


class MemoryGrants:
    """Each action's counter has one execution, which never ends."""

    def __init__(self, clock: Clock, served: Callable[[], ServedApp]) -> None:
        self._clock, self._served = clock, served
        self._counters: dict[str, GrantCounter] = {}
        self._views: dict[str, CounterView] = {}

    @property
    def now(self) -> datetime:
        return self._clock.now

    async def send(self, action: str, name: str, payload: bytes) -> str:
        served = self._served()
        trust = Trust(served.keys, await self.lineage(action)) if served.keys else None
        check = check_signal(served.app, action, name, payload, self.now, trust)
        self._counter(action).take(name, payload, check, self.now)
        self._record(action)
        return action

    async def open(self, action: str) -> str:
        return action

    async def lineage(self, action: str) -> Lineage:
        return Lineage("", action, GRANTS, action, self.now)

    async def judged(self, action: str, execution_id: str, digest: str) -> CounterView:
        return self._views[action]

    async def in_force(self, action: str) -> list[Grant]:
        return self._counters[action].in_force() if action in self._counters else []

    async def ask(self, action: str, question: Draw | Confirm, first: str | None = None) -> Answer:
        await asyncio.sleep(0)
        answer = self._counter(action).answer(question, self.now)
        self._record(action)
        return answer

    async def actions(self, *, ended: bool) -> list[str]:
        return sorted(self._views)

    async def views(self, action: str, since: datetime | None = None) -> AsyncIterator[CounterView]:
        if view := self._views.get(action):
            yield CounterView({**view.grants}, [*view.events], {**view.verdicts})

    def _counter(self, action: str) -> GrantCounter:
        if action not in self._counters:
            self._counters[action] = GrantCounter(action, CounterState(), lambda: secrets.token_hex(6))
            self._views[action] = CounterView()
        return self._counters[action]

    def _record(self, action: str) -> None:
        counter = self._counters[action]
        if page := counter.page():
            self._views[action].read(decode(CounterPage, encode(page), f"A page of the grants of {action}"), action)

        def ring() -> None:
            counter.tick(self.now)
            self._record(action)

        self._clock.set_alarm(counter, counter.due(), ring)
