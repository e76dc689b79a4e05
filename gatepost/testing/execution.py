"""One execution in memory. It writes and reads the same bytes as on Temporal."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable, Collection, Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from typing import Any, Protocol
from uuid import uuid4

from gatepost.core.client.backend import Backend
from gatepost.core.client.run_view import OnStep, RunView
from gatepost.core.client.succession import send_report
from gatepost.core.engine.driver import Driver, Finished, Input, Published
from gatepost.core.engine.run_state import ExecutionInfo
from gatepost.core.engine.signal_handler import IncomingSignal
from gatepost.core.model.errors import NotFound
from gatepost.core.model.run import RunStatus
from gatepost.core.protocol.activities import (
    ActivityInput,
    ActivityTask,
    Arrival,
    AttemptReport,
    EventBatch,
    Failure,
    ResetResult,
)
from gatepost.core.protocol.context_data import ContextData
from gatepost.core.protocol.grant_store import GrantStore
from gatepost.core.protocol.journal import Page
from gatepost.core.protocol.lineage import Lineage
from gatepost.core.protocol.offload import Part
from gatepost.core.protocol.snapshot import read_snapshot
from gatepost.core.protocol.values import Values
from gatepost.core.protocol.version import decode, encode
from gatepost.core.worker.dispatcher import dispatch
from gatepost.core.worker.failures import failure_of
from gatepost.core.worker.served_app import ServedApp
from gatepost.testing.clock import Clock
from gatepost.testing.streams import MemoryStreams

ENDLESS_ATTEMPTS = 100
"""Stands in for a retry policy with no limit, since retries here do not wait."""


class Runtime(Backend, Protocol):
    """What an execution needs of the backend that holds it."""

    clock: Clock
    served: ServedApp
    spent: dict[str, str]

    @property
    def streams(self) -> MemoryStreams: ...

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...

    def launch(
        self, run_id: str, graph: str, args: Sequence[bytes], continues: Execution | None = None
    ) -> Execution: ...

    def post(self, batch: EventBatch) -> None: ...


class Execution(Driver):
    """`history` holds what happened, each entry as its effect on a view. `first` is the one that a client started."""

    def __init__(
        self, backend: Runtime, run_id: str, graph: str, args: Sequence[bytes], continues: Execution | None
    ) -> None:
        self.id, self.args, self.started = uuid4().hex, args, backend.clock.now
        self.first: Execution = continues.first if continues else self
        info = ExecutionInfo(
            run_id,
            graph,
            self.id,
            self.started,
            lambda: secrets.token_hex(6),
            lambda _: True,
            continues.id if continues else None,
        )
        values = Values()
        super().__init__(info, read_snapshot(run_id, args, values), values)
        self.history: list[Callable[[RunView], None]] = []
        self.grown = asyncio.Event()
        self.closed = self.rolled_over = False
        self.crash: BaseException | None = None
        self._backend = backend
        self._results: dict[str, bytes] = {}
        self._running: dict[ActivityTask, asyncio.Task[None]] = {}
        self.arrivals: list[Arrival] = []
        self._shown = tuple(self.run.requests.reviews)
        self._wake = asyncio.Event()
        self.wake_up()
        self._main = backend.spawn(self._finish())

    def signal(self, name: str, payload: bytes) -> None:
        now = self.now()
        self.arrivals.append(Arrival(time=now, open=self._shown))
        self.write(lambda view: view.signalled(now, name, (payload,)))
        self._put(IncomingSignal(name, (payload,), len(self.arrivals) - 1, now))

    def wake_up(self) -> None:
        self._backend.clock.working(self, True)
        self._wake.set()

    def write(self, entry: Callable[[RunView], None]) -> None:
        self.history.append(entry)
        self.history_events += 2
        self.grown.set()
        self.grown = asyncio.Event()

    def stop(self, reason: str) -> None:
        now = self.now()
        for task in [self._main, *self._running.values()]:
            task.cancel()
        self._close(lambda view: view.close(RunStatus.CANCELLED, reason, now))

    def now(self) -> datetime:
        return self._backend.clock.now

    async def call(self, task: ActivityTask) -> bytes | Failure:
        await asyncio.sleep(0)
        self._backend.clock.working(self, True)
        return await self._attempts(task, self.writer.input(task.input))

    async def start(self, task: ActivityTask, page: Page | None) -> None:
        async def run(input: bytes) -> None:
            try:
                self._put(Finished(task, await self._attempts(task, input)))
            except BaseException as error:
                self._crashed(error)
            finally:
                del self._running[task]
                self._backend.clock.working(task, False)

        if page:
            await self.record(page)
        self._backend.clock.working(task, True)
        self._running[task] = self._backend.spawn(run(self.writer.input(task.input)))

    def abandon(self, task: ActivityTask) -> None:
        if running := self._running.get(task):
            running.cancel()
            self._backend.clock.working(task, False)

    async def record(self, page: Page) -> None:
        data, now = self.writer.page(page), self.now()
        self._shown = tuple(self.run.requests.reviews)
        self.write(lambda view: self._read_page(view, data, now))

    def _read_page(self, view: RunView, data: bytes, time: datetime) -> None:
        for id in view.pages.results_for(data):
            view.pages.take_result(self._results[id])
        view.read(view.pages.read(data), self._results, time)

    async def publish(self, batch: EventBatch) -> None:
        self._backend.post(decode(EventBatch, self.writer.batch(batch), "A batch of events", self.writer.values))
        self._put(Published())

    async def read_reset(self) -> ResetResult:
        raise AssertionError("Only Temporal resets a run.")

    async def idle(self) -> None:
        clock, due = self._backend.clock, self.run.due()
        clock.set_alarm(self, due[0] if due else None, lambda: self._put(clock.now))
        while not self.has_input():
            clock.working(self, False)
            self._wake.clear()
            await self._wake.wait()

    async def _finish(self) -> None:
        try:
            snapshot = await self.drive(self.args)
        except BaseException as error:
            self._crashed(error)
            return
        if snapshot is None:
            (status, why), now = self.run.status, self.now()
            self._close(lambda view: view.close(status, why, now))
            return
        self.rolled_over = True
        for running in self._running.values():
            running.cancel()
        following = self._backend.launch(self.run.run_id, self.run.graph, [encode(snapshot)], self).id
        self._close(lambda view: view.continued(following))

    def _crashed(self, error: BaseException) -> None:
        """Raise it in whoever reads the run. It may be `pytest.fail` in a node, which must not leave a test hanging."""
        if isinstance(error, asyncio.CancelledError | GeneratorExit | KeyboardInterrupt):
            raise error
        self.crash = error
        self._close(lambda view: None)

    def _close(self, entry: Callable[[RunView], None]) -> None:
        self.closed = True
        self.write(entry)
        self._backend.clock.set_alarm(self, None, self.wake_up)
        self._backend.clock.working(self, False)

    def _put(self, input: Input) -> None:
        self.inputs.append(input)
        if not self.closed:
            self.wake_up()

    async def _attempts(self, task: ActivityTask, input: bytes) -> bytes | Failure:
        for attempt in count(1):
            limit = asyncio.timeout(None if task.self_timed else task.timeout.total_seconds())
            try:
                async with limit:
                    # A task of its own, as on a worker: cancelling it loses the attempt, and not the run.
                    return await asyncio.create_task(self._attempt(task, input, attempt))
            except asyncio.CancelledError:
                failure, never = Failure("lost", "its worker was lost (it was cancelled)."), False
            except Exception as error:
                late = Failure("lost", f"it did not finish within its timeout of {task.timeout}.")
                failure = late if limit.expired() else failure_of(error)
                never = (getattr(error, "type", None) or type(error).__name__) in task.retry.never
            if (current := asyncio.current_task()) and current.cancelling():
                raise asyncio.CancelledError
            if never:
                return replace(failure, final=True)
            if failure.final or failure.how == "fatal" or attempt == (task.retry.attempts or ENDLESS_ATTEMPTS):
                break
        return failure

    async def _attempt(self, task: ActivityTask, input: bytes, attempt: int) -> bytes:
        async with self._backend.streams.serving(self.run.run_id, task, input, attempt):
            data = await dispatch(self._backend.served, task.name, input, MemoryHost(self._backend, self, task))
        self._results[task.id] = data
        self.history_events += 1 if task.local else 7
        return data


@dataclass
class MemoryHost:
    """There is no payload store here, nothing resets a run, and no worker freezes."""

    backend: Runtime
    execution: Execution
    task: ActivityTask

    @property
    def execution_id(self) -> str:
        return self.execution.id

    @property
    def now(self) -> datetime:
        return self.backend.clock.now

    @property
    def grants(self) -> GrantStore:
        return self.backend.grants

    async def context(self, digest: str) -> ContextData:
        assert self.task.context
        return self.task.context

    async def values(self, names: Collection[str]) -> Values:
        return self.execution.writer.values

    async def arrival(self, index: int) -> Arrival:
        return self.execution.arrivals[index]

    async def lineage(self) -> Lineage:
        first, run = self.execution.first, self.execution.run
        return Lineage("", run.run_id, run.graph, first.id, first.started)

    async def started_by(self) -> str | None:
        return self.execution.run.origin.sender.by

    async def spend(self, approval: str, attempt: str) -> bool:
        return self.backend.spent.setdefault(approval, attempt) == attempt

    async def may_start(self) -> bool:
        return True

    async def still_awaited(self) -> bool:
        return not self.execution.closed

    async def carried_over(self) -> bool:
        return self.execution.rolled_over

    async def report(self, report: AttemptReport) -> None:
        with suppress(NotFound):
            await send_report(self.backend, self.execution.run.run_id, report)

    def detach(self, work: Coroutine[Any, Any, None]) -> None:
        self.backend.spawn(work)

    async def superseded_by(self, after: str) -> None:
        return None

    async def publish(self, batch: EventBatch) -> None:
        await self.execution.publish(batch)

    async def offload(self, digest: str) -> tuple[Part, ...]:
        return ()

    async def read_reset(self) -> ResetResult:
        return await self.execution.read_reset()

    def timing(self, task: ActivityInput) -> AbstractContextManager[None]:
        return nullcontext()


class MemoryReader:
    def __init__(self, execution: Execution, on_step: OnStep | None) -> None:
        run, self._execution, self._read = execution.run, execution, 0
        self.view = RunView(run.run_id, run.graph, execution.id, execution.started, execution.args, on_step)
        self.view.first_execution_id = execution.first.id
        self._catch_up()

    async def advance(self) -> None:
        if self._read == len(self._execution.history):
            await self._execution.grown.wait()
        self._catch_up()

    def _catch_up(self) -> None:
        if self._execution.crash:
            raise self._execution.crash
        for entry in self._execution.history[self._read :]:
            entry(self.view)
            self._read += 1
