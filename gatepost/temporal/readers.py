"""Opens readers of runs' histories. Those who follow one run share one reading of it, and one poll."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from time import monotonic
from weakref import WeakValueDictionary

from temporalio.client import Client

from gatepost.core.client.run_view import OnStep, RunView
from gatepost.core.model.errors import Unavailable
from gatepost.core.protocol.version import Unreadable
from gatepost.temporal.execution_history import ExecutionHistory, PollRefused, describe
from gatepost.temporal.history import HistoryParser
from gatepost.temporal.payload_store.parts import PartStore
from gatepost.temporal.waiters import Waiters

OUTAGE_SECONDS = 60.0
"""How long a wait that has begun outlasts a server that is down."""
KEPT_HISTORIES = 64
KEPT_BYTES = 16_000_000
"""What is kept of the runs followed last, so that the next decision on one reads only what is new."""

Key = tuple[str, bool]
"""A run's id, and whether its context is skipped."""


class SharedPoll:
    """One poll of a history, for all who wait on it, and only for as long as somebody does."""

    def __init__(self, history: ExecutionHistory, waiters: Waiters) -> None:
        self.history, self._waiters = history, waiters
        self._poll: asyncio.Task[None] | None = None
        self._waiting = 0

    async def wait(self) -> None:
        if self._poll is None or self._poll.done():
            self._poll = asyncio.create_task(self._waiters.poll(self.history))
        poll, self._waiting = self._poll, self._waiting + 1
        try:
            await asyncio.shield(poll)
        finally:
            self._waiting -= 1
            if not self._waiting and self._poll:
                self._poll.cancel()
                self._poll = None


class HistoryReader:
    """One caller's place in a history."""

    def __init__(self, shared: SharedPoll) -> None:
        self._shared, self._seen = shared, shared.history.changes

    @property
    def view(self) -> RunView:
        return self._shared.history.view

    async def advance(self) -> None:
        down_since = None
        while self._seen == self._shared.history.changes:
            try:
                await self._shared.wait()
                break
            except Unreadable:
                raise
            except Unavailable:
                down_since = down_since or monotonic()
                if monotonic() - down_since > OUTAGE_SECONDS:
                    raise
                await asyncio.sleep(0.25)
        await self._shared.history.parsed()
        self._seen = self._shared.history.changes


class Readers:
    """It belongs to one event loop."""

    def __init__(self, temporal: Client, task_queue: str, part_store: PartStore, waiters: Waiters) -> None:
        self._temporal, self._task_queue, self._part_store, self.waiters = temporal, task_queue, part_store, waiters
        self._followed: WeakValueDictionary[Key, SharedPoll] = WeakValueDictionary()
        self._kept: OrderedDict[Key, SharedPoll] = OrderedDict()
        self._opening: dict[Key, asyncio.Event] = {}

    async def read(
        self, run_id: str, execution_id: str | None, on_step: OnStep | None, skip_context: bool
    ) -> HistoryReader:
        history = self._new(run_id, execution_id, on_step, skip_context)
        await history.read()
        return HistoryReader(SharedPoll(history, self.waiters))

    async def follow(self, run_id: str, execution_id: str | None, skip_context: bool) -> HistoryReader:
        key = run_id, skip_context
        if opening := self._opening.get(key):
            await opening.wait()
        shared = self._followed.get(key)
        if shared is None or shared.history.failed or execution_id not in (None, shared.history.view.execution_id):
            shared = await self._open(key, execution_id)
        elif shared.history.is_of(latest := await describe(self._temporal, run_id, execution_id or "")):
            await shared.history.catch_up(latest)
        else:
            return await self.follow(run_id, latest.execution.run_id, skip_context)
        self._keep(key, shared)
        await shared.history.parsed()
        return HistoryReader(shared)

    async def _open(self, key: Key, execution_id: str | None) -> SharedPoll:
        run_id, skip_context = key
        opened = self._opening.setdefault(key, asyncio.Event())
        try:
            history = await self._by_long_poll(self._new(run_id, execution_id, None, skip_context))
            if history is None:
                history = self._new(run_id, execution_id, None, skip_context)
                await history.read()
        finally:
            self._opening.pop(key, None)
            opened.set()
        if history.view.busy:
            self.waiters.expect_change(run_id)
        return SharedPoll(history, self.waiters)

    async def _by_long_poll(self, history: ExecutionHistory) -> ExecutionHistory | None:
        budget = self.waiters.budget
        if not budget.has_room(active=True):
            return None
        try:
            with budget.polling():
                await history.open()
        except PollRefused:
            budget.refused()
            return None
        return history

    def _new(self, run_id: str, execution_id: str | None, on_step: OnStep | None, skip: bool) -> ExecutionHistory:
        temporal, store = self._temporal, None if skip else self._part_store
        parser = HistoryParser(temporal.data_converter, temporal.namespace, run_id, execution_id, on_step, store)
        return ExecutionHistory(temporal, run_id, execution_id, parser, self._task_queue)

    def _keep(self, key: Key, shared: SharedPoll) -> None:
        self._followed[key] = shared
        self._kept.pop(key, None)
        if not shared.history.view.fetched.items:  # parts of a context from the payload store may be 40 MB
            self._kept[key] = shared
        # Nothing is decided on a run that has ended, and its view would only burden the garbage collector.
        while self._kept and next(iter(self._kept.values())).history.view.closed:
            self._kept.popitem(last=False)
        size = sum(each.history.held_bytes for each in self._kept.values())
        while len(self._kept) > KEPT_HISTORIES or size > KEPT_BYTES:
            size -= self._kept.popitem(last=False)[1].history.held_bytes
