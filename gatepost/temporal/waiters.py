"""Decides when, and how, a client looks for more of a run's history."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from time import monotonic
from weakref import WeakKeyDictionary

from gatepost.core.model.errors import GatepostError
from gatepost.temporal.execution_history import ExecutionHistory, PollRefused
from gatepost.temporal.poll_budget import PollBudget

ACTIVE_SECONDS = 5.0
"""For so long after an event or a signal, more is expected of a run."""
PAUSE_PER_RUN = 0.02
LONGEST_PAUSE = 0.5
SWEEP_SECONDS = 1.0
LISTING_LAG = timedelta(seconds=3)


class Waiters:
    """A run gets a long poll if there is room. If not, an active one is looked at often, and a quiet one in its turn.

    `closed_since` lists the runs that have ended or rolled over, which need not wait for their turn.
    """

    def __init__(self, budget: PollBudget, closed_since: Callable[[datetime], AsyncIterator[str]]) -> None:
        self.budget, self._closed_since = budget, closed_since
        self._active: OrderedDict[str, float] = OrderedDict()
        self._busy: set[ExecutionHistory] = set()
        self._busy_since: WeakKeyDictionary[ExecutionHistory, float] = WeakKeyDictionary()
        self._sleeping: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._sweep: asyncio.Task[None] | None = None

    def expect_change(self, run_id: str) -> None:
        now = self._active[run_id] = monotonic()
        self._active.move_to_end(run_id)
        while now - next(iter(self._active.values())) > ACTIVE_SECONDS:
            self._active.popitem(last=False)
        for wake in self._sleeping.get(run_id, ()):
            wake.set()

    async def poll(self, history: ExecutionHistory) -> None:
        """Wait for more of the history, and read it. It may return with nothing new."""
        before = history.changes
        try:
            if pause := self._pause(history):
                await asyncio.sleep(pause)
            if not await self._long_poll(history):
                await self._sleep(history.run_id)
                await history.catch_up()
        finally:
            self._busy.discard(history)
        if not history.view.busy:
            self._busy_since.pop(history, None)
        if history.changes != before:
            self.expect_change(history.run_id)

    def _quiet_for(self, run_id: str) -> float:
        return monotonic() - self._active.get(run_id, -ACTIVE_SECONDS)

    def _pause(self, history: ExecutionHistory) -> float:
        """A poll for every step costs Temporal about as much as the step. After a pause, one takes several.

        The pause is a small part of how long the run has been executing. It grows when many execute at once, and
        is then never longer than they take to get their turn. There is none while the history shows a start or a
        signal with no answer, since that may be all that the caller waits for.
        """
        if not history.view.busy or self._quiet_for(history.run_id) > 1:
            self._busy_since.pop(history, None)
            return 0
        busy_for = monotonic() - self._busy_since.setdefault(history, monotonic())
        self._busy.add(history)
        if not history.view.stepping:
            return 0
        self._busy = {each for each in self._busy if self._quiet_for(each.run_id) <= 1}
        crowded = min(PAUSE_PER_RUN * max(len(self._busy) - 2, 0), 2 * busy_for, LONGEST_PAUSE)
        return max(crowded, min(busy_for / 20, 0.05) if busy_for > 0.2 else 0)

    async def _long_poll(self, history: ExecutionHistory) -> bool:
        if not self.budget.has_room(active=self._quiet_for(history.run_id) < ACTIVE_SECONDS):
            return False
        try:
            with self.budget.polling():
                await history.long_poll()
        except PollRefused:
            self.budget.refused()
            return False
        return True

    async def _sleep(self, run_id: str) -> None:
        quiet = self._quiet_for(run_id)
        seconds = max(quiet / 4, 0.005) if quiet < ACTIVE_SECONDS else self.budget.wait_for_check()
        self._sleeping[run_id].add(wake := asyncio.Event())
        if seconds > 2 * SWEEP_SECONDS and (self._sweep is None or self._sweep.done()):
            self._sweep = asyncio.create_task(self._wake_closed())
        try:
            with self.budget.in_line(), suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), seconds)
        finally:
            self._sleeping[run_id].discard(wake)
            if not self._sleeping[run_id]:
                del self._sleeping[run_id]

    async def _wake_closed(self) -> None:
        """One listing stands in for thousands of looks. It only hurries a look, so a miss costs nothing but time."""
        since = datetime.now(UTC)
        while self._sleeping:
            await asyncio.sleep(SWEEP_SECONDS)
            asked = datetime.now(UTC)
            with suppress(GatepostError):
                async for run_id in self._closed_since(since - LISTING_LAG):
                    if run_id in self._sleeping:
                        self.expect_change(run_id)
                since = asked
