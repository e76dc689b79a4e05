"""The one workflow that carries every run. Its type is the graph's name, and no user code runs in it."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError, FailureError

from gatepost.core.engine.cancel_note import read_cancel_note
from gatepost.core.engine.direct_call import outcome_of
from gatepost.core.engine.driver import Driver, Finished, Published
from gatepost.core.engine.run_state import ExecutionInfo
from gatepost.core.engine.signal_handler import IncomingSignal
from gatepost.core.model import ids, limits
from gatepost.core.model.errors import clip
from gatepost.core.model.events import EventKind
from gatepost.core.model.request import subject
from gatepost.core.model.run import RunStatus
from gatepost.core.model.serialization import Json, dump
from gatepost.core.protocol.activities import (
    OFFLOAD,
    PUBLISH,
    READ_RESET,
    RECORD,
    ActivityTask,
    EventBatch,
    Failure,
    OffloadInput,
    OffloadResult,
    ResetInput,
    ResetResult,
)
from gatepost.core.protocol.context_data import ContextData
from gatepost.core.protocol.journal import Page
from gatepost.core.protocol.offload import Part
from gatepost.core.protocol.snapshot import Snapshot, read_snapshot
from gatepost.core.protocol.transitions import Retry
from gatepost.core.protocol.values import Values
from gatepost.core.protocol.version import decode
from gatepost.temporal.workflows.attributes import AFTER, MARK
from gatepost.temporal.workflows.display import Display, literal
from gatepost.temporal.workflows.failures import failure_from
from gatepost.temporal.workflows.metrics import count_events
from gatepost.temporal.workflows.payloads import raw, unwrap, wrap
from gatepost.temporal.workflows.shared_context import share, share_values

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
QUICK = timedelta(seconds=30)
TASK_BYTES = 1_500_000
"""What a workflow task may write before it is ended on purpose. At 4 MB, Temporal would terminate the run."""
RESULT_BYTES = 500_000


@workflow.defn(dynamic=True, sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, args: Sequence[RawValue]) -> None:
        self._args = [unwrap(arg) for arg in args]
        values = Values()
        self._driver = WorkflowDriver(read_snapshot(workflow.info().workflow_id, self._args, values), values)

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> RawValue:
        driver = self._driver
        driving = asyncio.create_task(driver.finish(self._args))
        while True:
            try:
                return await asyncio.shield(driving)
            except asyncio.CancelledError:
                reason = workflow.cancellation_reason()
                if reason is None or driver.cancelled or driving.done():
                    raise
                driver.cancelled = read_cancel_note(reason)

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        self._driver.receive(name, tuple(map(unwrap, args)))

    @workflow.query
    def receipt(self, id: str) -> RawValue:
        """The receipt of the signal with this id, or null if none has been judged."""
        receipt = self._driver.run.receipts.get(id)
        return raw(receipt.model_dump_json().encode() if receipt else b"null")


class WorkflowDriver(Driver):
    def __init__(self, snapshot: Snapshot | None, values: Values) -> None:
        info = workflow.info()
        execution = ExecutionInfo(
            info.workflow_id,
            info.workflow_type,
            info.run_id,
            info.workflow_start_time,
            _random,
            workflow.patched,
            info.continued_run_id,
        )
        super().__init__(execution, snapshot, values)
        self._snapshot_follows = snapshot.previous if snapshot and snapshot.cause == "retry" else None
        self._display = Display(self.run, resumed=bool(snapshot and snapshot.cause == "rollover"))
        self._running: dict[ActivityTask, asyncio.Future[Any]] = {}
        self._unsent: set[ActivityTask] = set()
        self._timer: tuple[datetime, asyncio.Task[None]] | None = None
        self._signals = 0
        self._task_bytes = 0
        workflow.register_random_seed_callback(self._on_reset)

    async def finish(self, args: list[bytes]) -> RawValue:
        snapshot = await self.drive(args)
        self._display.update()
        if snapshot:
            workflow.continue_as_new(args=[wrap(snapshot)], memo=self._display.memo())
        status, error = self.run.status
        if self.run.graph == ids.CALL and (outcome := outcome_of(self.run.position, self.run.run_id, error)):
            return raw(outcome.model_dump_json().encode())
        if status is RunStatus.FAILED:
            raise ApplicationError(error or "", type=self.run.code, non_retryable=True)
        if status is RunStatus.CANCELLED and self.cancelled:
            raise CancelledError(error or "")
        return raw(self._result())

    def receive(self, name: str, args: tuple[bytes, ...]) -> None:
        self.inputs.append(IncomingSignal(name, args, self._signals, workflow.now()))
        self._signals += 1
        self._grew(1, sum(map(len, args)))

    def now(self) -> datetime:
        return workflow.now()

    def restarted(self) -> bool:
        return workflow.info().original_execution_run_id != workflow.info().run_id

    def predecessor(self) -> str | None:
        if workflow.info().continued_run_id:
            return None
        after = workflow.memo_value(AFTER, None, type_hint=RawValue)
        return str(json.loads(unwrap(after))) if after and MARK in workflow.info().raw_memo else self._snapshot_follows

    async def call(self, task: ActivityTask) -> bytes | Failure:
        self._share(task.context)
        arg = raw(self.writer.input(task.input))
        result = await self._local(workflow.start_local_activity(task.name, arg, **_options(task)), task)
        if isinstance(result, Failure) and result.code == "unknown_graph" and _may_be_anothers():
            raise RuntimeError(f"{result.message} The workflow is left for a worker that knows it.")
        return result

    async def start(self, task: ActivityTask, page: Page | None) -> None:
        self._share(task.context)
        count_events(page.events if page else ())
        pages = [raw(self.writer.page(page))] if page else []  # first, so that the input can refer to what it has
        args = [raw(self.writer.input(task.input)), *pages]
        self._grew(9, *(len(arg.payload.data) for arg in args), written=True)
        handle = workflow.start_activity(task.name, args=args, heartbeat_timeout=HEARTBEAT_TIMEOUT, **_options(task))
        self._running[task] = handle
        self._unsent.add(task)
        handle.add_done_callback(lambda _: self._finished(task))

    def abandon(self, task: ActivityTask) -> None:
        # The SDK never sends an activity that is cancelled in the task that started it, and its page would be lost.
        if (handle := self._running.get(task)) and task not in self._unsent:
            handle.cancel()

    async def record(self, page: Page) -> None:
        count_events(page.events)
        await self._must(RECORD, raw(self.writer.page(page)), _headline(page))
        if page.status is RunStatus.RUNNING and self.run.jobs.ready and len(page.moves) > 20:
            self._display.update()  # a long chain of local nodes is never idle

    async def publish(self, batch: EventBatch) -> None:
        self._share()
        arg = raw(self.writer.batch(batch))
        self._grew(9, len(arg.payload.data), written=True)
        workflow.start_activity(
            PUBLISH,
            arg,
            activity_id=self.run.task_id(),
            start_to_close_timeout=timedelta(seconds=15),
            retry_policy=RetryPolicy(maximum_interval=QUICK),
            result_type=RawValue,
            summary=f"Hand events {batch.events[0].seq} to {batch.events[-1].seq} to the listeners",
        ).add_done_callback(lambda _: self.inputs.append(Published()))

    async def read_reset(self) -> ResetResult:
        data = await self._must(READ_RESET, wrap(ResetInput(task="reset")), "Read what the reset cut off")
        return decode(ResetResult, data, f"The result of activity {READ_RESET!r}")

    async def offload(self, context: ContextData) -> tuple[Part, ...]:
        self._share(context)
        arg = wrap(OffloadInput(task="offload", context=context.digest))
        data = await self._own(OFFLOAD, arg, "Put the context in the payload store", attempts=1)
        # A signal that came meanwhile would fail a task that also rolls over, and all would be stored again.
        await workflow.sleep(0.001, summary="End the workflow task before the rollover")
        if isinstance(data, Failure):
            return ()
        return decode(OffloadResult, data, f"The result of activity {OFFLOAD!r}").parts

    async def make_room(self) -> None:
        if self._task_bytes > TASK_BYTES:
            await workflow.sleep(0.001, summary="End a large workflow task")
            self._task_bytes = 0
            self._grew(5)

    async def idle(self) -> None:
        self._display.update()
        due = self.run.due()
        if self._timer and (due is None or due[0] != self._timer[0]):
            self._timer[1].cancel()
            self._timer = None
        if due and not self._timer:
            self._timer = due[0], asyncio.create_task(self._sleep(*due))
            self._grew(2)
        await workflow.wait_condition(self.has_input)
        self._unsent.clear()
        self._task_bytes = 0
        self._grew(3 if isinstance(self.inputs[0] if self.inputs else None, IncomingSignal | datetime) else 0)

    def _share(self, context: ContextData | None = None) -> None:
        origin = self.run.origin  # until the start input has been read it has no token, and its sender is a blank
        share(self.run.execution_id, context, origin.sender if origin.token else None)
        share_values(self.run.execution_id, self.writer.values)

    async def _sleep(self, until: datetime, why: str) -> None:
        await workflow.sleep(max(until - workflow.now(), timedelta(milliseconds=1)), summary=literal(why))
        self._timer = None
        self.inputs.append(max(until, workflow.now()))

    def _finished(self, task: ActivityTask) -> None:
        """A callback, whose errors nobody would see. So the driver reads the result."""
        handle = self._running.pop(task)
        if handle.cancelled():
            return
        if isinstance(error := handle.exception(), ActivityError):
            self.inputs.append(Finished(task, failure_from(error.cause, task)))
        elif error is None:
            data = unwrap(handle.result())
            self._grew(0, len(data))
            self.inputs.append(Finished(task, data))

    async def _local(self, handle: asyncio.Future[RawValue], task: ActivityTask | None = None) -> bytes | Failure:
        # A condition is looked at after all else that came with the result, on a replay as the first time.
        await workflow.wait_condition(handle.done)
        try:
            data = unwrap(handle.result())
        except FailureError as error:
            self._grew(1, 5000, written=True)
            return failure_from(error.cause if isinstance(error, ActivityError) else error, task)
        self._grew(1, len(data), written=True)
        return data

    async def _own(self, name: str, arg: RawValue, summary: str, *, attempts: int) -> bytes | Failure:
        handle = workflow.start_local_activity(
            name,
            arg,
            activity_id=self.run.task_id(),
            start_to_close_timeout=QUICK,
            retry_policy=RetryPolicy(maximum_interval=QUICK, maximum_attempts=attempts),
            result_type=RawValue,
            summary=literal(summary),
        )
        return await self._local(handle)

    async def _must(self, name: str, arg: RawValue, summary: str) -> bytes:
        """A local activity of our own, without which the run cannot go on."""
        data = await self._own(name, arg, summary, attempts=0)
        if isinstance(data, Failure):
            raise RuntimeError(f"{name} failed: {data.message}")  # fails the workflow task, which is retried
        return data

    def _grew(self, events: int, *sizes: int, written: bool = False) -> None:
        """Our own count of the history. The server's does not move during a chain of local activities."""
        offload = self.run.position.rules.offload_bytes
        size = 300 * events + sum(300 if offload and each >= offload else each for each in sizes)
        self.history_events += events
        self.history_bytes += size
        self._task_bytes += size if written else 0

    def _on_reset(self, _: int) -> None:
        self.was_reset = True

    def _result(self) -> bytes:
        run = self.run
        if run.decided is not None:
            return run.decided.model_dump_json().encode()
        text, context = run.position.text, run.position.merged_context()
        result: dict[str, Json] = {
            "status": run.status[0],
            "text": text and clip(text, 20_000),
            "error": run.status[1],
        }
        whole = dump(result | {"state": context.state})
        offloaded = any(part.key is not None for part in context.offloaded)
        return dump(result) if offloaded or len(whole) > RESULT_BYTES else whole


def _may_be_anothers() -> bool:
    """A dynamic workflow is offered every type on its task queue. Only what our client started is surely ours.

    A type of gatepost's own that this worker lacks is a later release's. An earlier release failed both kinds.
    """
    ours = MARK in workflow.info().raw_memo and not workflow.info().workflow_type.startswith(ids.RESERVED)
    return not ours and not workflow.unsafe.is_replaying()


def _random() -> str:
    return f"{workflow.random().getrandbits(48):012x}"


def _options(task: ActivityTask) -> dict[str, Any]:
    return {
        "activity_id": task.id,
        "start_to_close_timeout": limits.LONGEST_DURATION if task.self_timed else task.timeout,
        "retry_policy": _retry_policy(task.retry),
        "result_type": RawValue,
        "summary": task.summary and literal(task.summary),
    }


def _retry_policy(retry: Retry) -> RetryPolicy:
    return RetryPolicy(retry.delay, retry.backoff, retry.max_delay, retry.attempts, retry.never)


def _headline(page: Page) -> str:
    """What a page is about, for the Temporal UI."""
    routine = (EventKind.RUN_STARTED, EventKind.NODE_FINISHED)
    told = [event for event in page.events if event.kind not in routine] or page.events
    if not told:
        return f"The run is {page.status}"
    event = told[-1]
    about = event.text or (event.request is not None and subject(event.request))
    return event.kind + (f" by {event.by}" if event.by else "") + (f": {about}" if about else "")
