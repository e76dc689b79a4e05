"""Gives activities what they need of Temporal: contexts and arrivals from the history, and whether to start."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timedelta
from time import monotonic
from typing import Any, TypeVar

from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1.workflow_pb2 import WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionRequest, DescribeWorkflowExecutionResponse
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode

from gatepost.core.client import history, succession
from gatepost.core.client.run_view import RunView
from gatepost.core.model.errors import Invalid, NotFound, Unavailable
from gatepost.core.model.log import log
from gatepost.core.protocol.activities import (
    ActivityInput,
    Arrival,
    AttemptReport,
    EventBatch,
    ResetResult,
)
from gatepost.core.protocol.context_data import ContextData
from gatepost.core.protocol.lineage import Lineage
from gatepost.core.protocol.offload import Part
from gatepost.core.protocol.snapshot import Snapshot
from gatepost.core.protocol.values import Values
from gatepost.core.protocol.version import Unreadable
from gatepost.core.worker.failures import Fatal
from gatepost.temporal.backend import TemporalBackend
from gatepost.temporal.lineage import read_lineage
from gatepost.temporal.metrics import timing
from gatepost.temporal.workflows.attributes import STOPPING
from gatepost.temporal.workflows.shared_context import shared, shared_sender, shared_values

FRESH = timedelta(seconds=4)
RETRY_SECONDS = 0.2
FETCH_SECONDS = 20

T = TypeVar("T")


class TemporalHost:
    """One serves all of a worker's activities, and knows which by `activity.info()`."""

    def __init__(self, backend: TemporalBackend, publish: Callable[[EventBatch, str], Awaitable[None]]) -> None:
        self._backend, self._publish, self.grants = backend, publish, backend.grants
        self._detached: set[asyncio.Task[None]] = set()

    @property
    def execution_id(self) -> str:
        return activity.info().workflow_run_id or ""

    @property
    def now(self) -> datetime:
        return activity.info().started_time

    def timing(self, task: ActivityInput) -> AbstractContextManager[None]:
        return timing(task)

    async def publish(self, batch: EventBatch) -> None:
        try:
            await self._publish(batch, self.execution_id)
        except Invalid as error:  # that would end the retries, and lose the events
            raise Unavailable(str(error)) from error

    async def arrival(self, index: int) -> Arrival:
        return await self._look_up(lambda view: view.arrival(index))

    async def lineage(self) -> Lineage:
        info = activity.info()
        return await read_lineage(self._backend.temporal, info.task_queue, info.workflow_id or "", info.workflow_run_id)

    async def started_by(self) -> str | None:
        sender = shared_sender(self.execution_id)
        return (sender or await self._look_up(lambda view: view.origin.sender if view.begun else None)).by

    async def context(self, digest: str) -> ContextData:
        """It gives up well within the task's timeout. What was fetched by then is there for the next try."""
        info = activity.info()
        seconds = min(FETCH_SECONDS, (info.start_to_close_timeout or timedelta.max).total_seconds() / 2)
        until = asyncio.get_running_loop().time() + seconds
        context = await self._load_context(digest)
        if not context.parts:
            return context
        try:
            async with asyncio.timeout_at(until):
                return context.whole(
                    await self._backend.part_store.fetch(info.workflow_id or "", context.parts, keep=True)
                )
        except TimeoutError:
            raise Unavailable(f"The payload store did not give its context within {seconds:g} seconds.") from None

    async def values(self, names: Collection[str]) -> Values:
        def holding(values: Values | None) -> Values | None:
            return values if values is not None and all(name in values for name in names) else None

        if (values := holding(shared_values(self.execution_id))) is not None:
            return values
        try:
            return await self._look_up(lambda view: holding(view.values))
        except TimeoutError:
            raise Unavailable("The run's history did not give its large values in time.") from None

    async def offload(self, digest: str) -> tuple[Part, ...]:
        info, context = activity.info(), await self._load_context(digest)
        return await self._backend.part_store.put(info.workflow_id or "", info.workflow_type or "", context)

    async def read_reset(self) -> ResetResult:
        info = activity.info()
        view = (await self._backend.read(info.workflow_id or "", info.workflow_run_id, skip_context=True)).view
        seqs = [other.seq async for other in history.cut_off(self._backend, view)]
        replaced = view.reset_from[-1] if view.reset_from else "an earlier one"
        if view.reset_from:
            await self._backend.claim_successor(replaced, self.execution_id)
        return ResetResult(
            seq=max(seqs, default=0), note=f"The workflow was reset in Temporal, from execution {replaced}."
        )

    async def spend(self, approval: str, attempt: str) -> bool:
        return await self._backend.claim_successor(f"approval-{approval}", attempt) == attempt

    async def may_start(self) -> bool:
        """A task can reach a worker long after its run was cancelled, or after the server gave it up and a person
        said that it had not happened.

        So an action starts only just after the server has shown its run going on, and accepted a heartbeat for it.
        """
        if activity.info().attempt > 1:
            return True
        while True:
            asked = monotonic()
            try:
                run = await _describe()
                await _heartbeat()
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:
                    raise RuntimeError("Temporal has given this attempt up, so the action was not run.") from None
                await asyncio.sleep(RETRY_SECONDS)
            else:
                if monotonic() - asked < FRESH.total_seconds():
                    memo = run.workflow_execution_info.memo.fields
                    return not (run.workflow_extended_info.cancel_requested or STOPPING in memo)

    async def still_awaited(self) -> bool:
        while True:
            try:
                await _heartbeat()
                return True
            except AsyncActivityCancelledError:  # an operator paused or reset it, and Temporal still takes its result
                return True
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:
                    return False
            await asyncio.sleep(RETRY_SECONDS)

    async def carried_over(self) -> bool:
        with suppress(RPCError):
            run = await _describe()
            rolled_over = run.workflow_execution_info.status == WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
            return rolled_over and activity.info().activity_id in (each.activity_id for each in run.pending_activities)
        return False

    async def report(self, report: AttemptReport) -> None:
        while True:
            try:
                await succession.send_report(self._backend, activity.info().workflow_id or "", report)
                return
            except (NotFound, Invalid, Unreadable) as error:
                log().error("the end of an action could not be recorded", how=report.how, error=str(error))
                return
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)

    def detach(self, work: Coroutine[Any, Any, None]) -> None:
        self._detached.add(task := asyncio.create_task(work))
        task.add_done_callback(self._detached.discard)

    async def drain(self, grace: timedelta) -> None:
        """Before the worker stops: give late attempts their time to finish and report."""
        if self._detached:
            await asyncio.wait(self._detached, timeout=grace.total_seconds())

    async def superseded_by(self, after: str) -> Snapshot | None:
        run_id = activity.info().workflow_id or ""
        try:
            view = await succession.superseded_by(self._backend, run_id, after, self.execution_id)
        except NotFound:
            raise Fatal(f"Run {run_id} was deleted meanwhile, so this ran nothing.", "unknown_run") from None
        return succession.ending_of(view) if view else None

    async def _load_context(self, digest: str) -> ContextData:
        return shared(self.execution_id, digest) or await self._look_up(lambda view: view.find_context(digest))

    async def _look_up(self, find: Callable[[RunView], T | None]) -> T:
        """Find something in this execution's history, reading only what has been added since the last time."""
        info = activity.info()
        async with asyncio.timeout(25):
            reader = await self._backend.follow(info.workflow_id or "", info.workflow_run_id, skip_context=True)
            while (found := find(reader.view)) is None:
                if reader.view.closed:
                    raise RuntimeError("The run has ended.")
                await reader.advance()
            return found


async def _describe() -> DescribeWorkflowExecutionResponse:
    info, client = activity.info(), activity.client()
    execution = WorkflowExecution(workflow_id=info.workflow_id or "", run_id=info.workflow_run_id or "")
    request = DescribeWorkflowExecutionRequest(namespace=client.namespace, execution=execution)
    return await client.workflow_service.describe_workflow_execution(request, timeout=FRESH)


async def _heartbeat() -> None:
    """Unlike `activity.heartbeat`, it returns only once the server has accepted it."""
    handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
    await handle.heartbeat(rpc_timeout=FRESH)
