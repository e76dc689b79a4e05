"""Runs held in memory, and the app that serves them."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import AsyncExitStack
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from gatepost.core.client.backend import Listed, Waiting
from gatepost.core.client.run_view import OnStep
from gatepost.core.engine.cancel_note import read_cancel_note
from gatepost.core.graph.app import App
from gatepost.core.model import identity, limits
from gatepost.core.model.errors import GraphError, NotFound
from gatepost.core.model.events import Event
from gatepost.core.model.push_config import PushConfig
from gatepost.core.model.run import RunStatus, RunSummary
from gatepost.core.model.signals import WAKE
from gatepost.core.model.trust import TrustedKeys
from gatepost.core.protocol.activities import EventBatch
from gatepost.core.protocol.transitions import Rules
from gatepost.core.worker.served_app import ServedApp
from gatepost.listeners.dispatch import Delivery, Dispatcher, route_to_push_configs
from gatepost.testing.clock import Clock
from gatepost.testing.execution import Execution, MemoryReader
from gatepost.testing.grants import MemoryGrants
from gatepost.testing.markers import MemoryMarkers
from gatepost.testing.streams import MemoryStreams


class MemoryBackend:
    namespace = None
    context_bytes = limits.CONTEXT_BYTES

    def __init__(self, app: App, keys: TrustedKeys | None) -> None:
        self.keys = keys
        self.clock = Clock()
        self.markers = MemoryMarkers(self.clock)
        self.grants = MemoryGrants(self.clock, lambda: self.served)
        self.streams = MemoryStreams()
        self.rules = Rules()
        self.spent: dict[str, str] = {}
        self._serve(app)
        self._runs: dict[str, list[Execution]] = {}
        self._push_configs: dict[str, dict[str, PushConfig]] = {}
        self._queues: dict[tuple[str, str], deque[tuple[Delivery, Event]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._lifespan: AsyncExitStack | None = None
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        async with self._opening:
            if self._lifespan is None:
                stack = AsyncExitStack()
                await stack.enter_async_context(self.served.lifespan())
                self._lifespan = stack

    async def close(self) -> None:
        # pytest may end a fixture in another event loop than its test ran in.
        mine = [task for task in self._tasks if task.get_loop() is asyncio.get_running_loop()]
        for task in self._tasks:
            if not task.get_loop().is_closed():
                task.cancel()
        await asyncio.gather(*mine, return_exceptions=True)
        await self._end_lifespan()

    async def deploy(self, app: App) -> None:
        await self.clock.settle()
        await self._end_lifespan()
        self._serve(app)
        await self.open()
        for run_id, executions in list(self._runs.items()):
            if executions[-1].run.jobs.stall_reason:
                await self.signal(run_id, WAKE, b"null")
        await self.clock.settle()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def launch(self, run_id: str, graph: str, args: Sequence[bytes], continues: Execution | None = None) -> Execution:
        self._runs.setdefault(run_id, []).append(execution := Execution(self, run_id, graph, args, continues))
        return execution

    def post(self, batch: EventBatch) -> None:
        pushes = route_to_push_configs(batch.events, self._push_configs.get(batch.run_id, {}))
        for delivery in self._dispatcher.route(batch) + pushes:
            key = (batch.run_id, delivery.destination)
            if key not in self._queues:
                self._queues[key] = deque()
                self.clock.working(key, True)
                self.spawn(self._drain(key))
            self._queues[key] += ((delivery, event) for event in delivery.events)

    async def start(
        self, run_id: str, graph: str, args: Sequence[bytes], *, after: str | None = None, any_ending: bool = False
    ) -> str | None:
        await self.open()
        if run_id in self._runs and self._runs[run_id][-1].id != after:
            return None
        return self.launch(run_id, graph, args).id

    async def claim_successor(self, execution_id: str, successor: str) -> str:
        """`start` has checked it already."""
        return successor

    async def terminate(self, run_id: str, reason: str) -> None:
        if not (latest := self._find(run_id, None)).closed:
            latest.run.journal.now = self.clock.now  # the time at which it is listed as closed
            latest.stop(reason)

    async def signal(self, run_id: str, name: str, payload: bytes) -> bool:
        latest = self._find(run_id, None)
        if not latest.closed:
            latest.signal(name, payload)
        return not latest.closed

    async def read(
        self, run_id: str, execution_id: str | None = None, on_step: OnStep | None = None, *, skip_context: bool = False
    ) -> MemoryReader:
        await asyncio.sleep(0)
        return MemoryReader(self._find(run_id, execution_id), on_step)

    async def follow(self, run_id: str, execution_id: str | None = None, *, skip_context: bool = False) -> MemoryReader:
        return await self.read(run_id, execution_id)

    async def cancel(self, run_id: str, reason: str) -> None:
        latest = self._find(run_id, None)
        if not latest.closed and not latest.cancelled:
            latest.cancelled = read_cancel_note(reason)
            latest.wake_up()

    async def delete(self, run_id: str, execution_ids: Sequence[str]) -> None:
        self._push_configs.pop(run_id, None)
        self._runs.pop(run_id, None)

    async def executions(self, run_id: str) -> list[str]:
        return [execution.id for execution in self._runs.get(run_id, ())]

    async def push_configs(self, run_id: str) -> dict[str, PushConfig]:
        return dict(self._push_configs.get(run_id, {}))

    async def set_push_config(self, run_id: str, id: str, config: PushConfig | None) -> None:
        latest = {**self._push_configs.get(run_id, {}), id: config}
        self._push_configs[run_id] = {key: each for key, each in latest.items() if each}

    async def announce(self, event: Event) -> None:
        self.post(EventBatch(run_id=event.run_id, events=(event,)))

    async def has_worker(self) -> bool:
        return True

    async def runs(self, graph: str | None, status: RunStatus | None, by: str | None) -> AsyncIterator[RunSummary]:
        found = [MemoryReader(executions[-1], None).view.run() for executions in self._runs.values()]
        found.sort(key=lambda run: (not run.status.ended, run.ended_at or run.started_at))
        for run in reversed(found):
            if (
                graph in (None, run.graph)
                and status in (None, run.status)
                and (by is None or identity.same(by, run.started_by))
            ):
                yield RunSummary(**{key: getattr(run, key) for key in RunSummary.model_fields})

    async def waiting(self) -> AsyncIterator[Waiting]:
        for run_id, executions in list(self._runs.items()):
            if executions[-1].run.requests.reviews:
                yield Waiting(run_id, executions[-1].run.requests.listed)

    async def long_inbox(self) -> None:
        return None

    async def open_executions(self) -> AsyncIterator[Listed]:
        for run_id, executions in list(self._runs.items()):
            if not executions[-1].closed:
                yield Listed(run_id, executions[-1].id, executions[-1].started)

    async def closed_executions(
        self, since: datetime | None, until: datetime | None, margin: timedelta
    ) -> AsyncIterator[Listed]:
        closed = [each for executions in self._runs.values() for each in executions if each.closed]
        for each in sorted(closed, key=lambda each: each.run.journal.now, reverse=True):
            yield Listed(each.run.run_id, each.id, each.started, each.run.journal.now, closed=True)

    async def is_kept(self, run_id: str, execution_id: str) -> bool:
        return execution_id in await self.executions(run_id)

    def _serve(self, app: App) -> None:
        if not isinstance(app, App):
            raise GraphError("MemoryClient takes an App, as in MemoryClient(App(graph)).")
        self._dispatcher = Dispatcher(app._deployment, self)
        self.served = ServedApp(app._deployment, self.rules, self._dispatcher.check_callback, self.keys)

    async def _end_lifespan(self) -> None:
        stack, self._lifespan = self._lifespan, None
        if stack:
            await stack.aclose()

    def _find(self, run_id: str, execution_id: str | None) -> Execution:
        for execution in reversed(self._runs.get(run_id, [])):
            if execution_id in (None, execution.id):
                return execution
        raise NotFound(f"There is no run {run_id!r}.")

    async def _drain(self, key: tuple[str, str]) -> None:
        while self._queues[key]:
            await self._deliver(key, *self._queues[key].popleft())
        del self._queues[key]
        self.clock.working(key, False)

    async def _deliver(self, key: tuple[str, str], delivery: Delivery, event: Event) -> None:
        attempts = count(1)
        while retry := await self._dispatcher.attempt(delivery, event, self.clock.now):
            await self.clock.sleep(key, retry.delay(next(attempts)))
