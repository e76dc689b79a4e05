"""Runs as Temporal workflows."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from time import monotonic

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import PollerInfo, TaskQueue
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest, DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from gatepost.core.client.backend import Listed, Waiting
from gatepost.core.client.run_view import OnStep
from gatepost.core.model import limits
from gatepost.core.model.errors import NotFound, Unavailable
from gatepost.core.model.events import Event
from gatepost.core.model.push_config import PushConfig
from gatepost.core.model.run import RunStatus, RunSummary
from gatepost.listeners.dispatch import route_to_push_configs
from gatepost.temporal.delivery.queue import enqueue, workflow_id_prefix
from gatepost.temporal.grants import TemporalGrants
from gatepost.temporal.index import Index
from gatepost.temporal.listing import Listing
from gatepost.temporal.markers import TemporalMarkers
from gatepost.temporal.payload_store.parts import PartStore
from gatepost.temporal.poll_budget import budget_of
from gatepost.temporal.push_configs import PushConfigs
from gatepost.temporal.readers import HistoryReader, Readers
from gatepost.temporal.rpc import ANSWER_SECONDS, patiently, reaching
from gatepost.temporal.streams import TemporalStreams
from gatepost.temporal.waiters import Waiters
from gatepost.temporal.workflows.attributes import AFTER, MARK
from gatepost.temporal.workflows.payloads import raw, unwrap, wrap

SUCCESSOR = "gatepost.successor"
POLL_GAP = timedelta(seconds=70)
"""An idle worker polls once a minute."""
DELETE_SECONDS = 60.0


class TemporalBackend:
    def __init__(self, temporal: Client, task_queue: str) -> None:
        self.temporal, self.task_queue = temporal, task_queue
        self.namespace = temporal.namespace
        self._listing = Listing(temporal, task_queue)
        self._index = Index(self._listing, task_queue)
        self.markers = TemporalMarkers(temporal, task_queue)
        self.grants = TemporalGrants(temporal, task_queue)
        self.streams = TemporalStreams(temporal)
        self.part_store = PartStore(temporal.data_converter, temporal.namespace)
        self._by_loop: dict[asyncio.AbstractEventLoop, Readers] = {}

    @property
    def _readers(self) -> Readers:
        """A client may be used from several event loops, one after another or each in its thread."""
        if (readers := self._by_loop.get(loop := asyncio.get_running_loop())) is None:
            budget = budget_of(self.temporal.service_client.config.target_host, self.temporal.namespace)
            waiters = Waiters(budget, self._listing.closed_since)
            readers = Readers(self.temporal, self.task_queue, self.part_store, waiters)
            self._by_loop = {each: kept for each, kept in self._by_loop.items() if not each.is_closed()} | {
                loop: readers
            }
        return readers

    @property
    def context_bytes(self) -> int:
        stored = self.temporal.data_converter.external_storage is not None
        return limits.STORED_CONTEXT_BYTES if stored else limits.CONTEXT_BYTES

    async def start(
        self, run_id: str, graph: str, args: Sequence[bytes], *, after: str | None = None, any_ending: bool = False
    ) -> str | None:
        policy = WorkflowIDReusePolicy
        reuse = policy.ALLOW_DUPLICATE if any_ending else policy.ALLOW_DUPLICATE_FAILED_ONLY
        async with reaching(self.temporal, run_id):
            with suppress(WorkflowAlreadyStartedError):
                handle = await self.temporal.start_workflow(
                    graph,
                    args=[raw(arg) for arg in args],
                    id=run_id,
                    task_queue=self.task_queue,
                    id_reuse_policy=reuse if after else policy.REJECT_DUPLICATE,
                    request_eager_start=True,
                    memo={MARK: raw(b"true")} | ({AFTER: wrap(after)} if after else {}),
                )
                return handle.first_execution_run_id
        return None

    async def claim_successor(self, execution_id: str, successor: str) -> str:
        """A workflow id can be taken only once. No worker runs this one: it times out, and its memo stays."""
        async with reaching(self.temporal, id := f"{SUCCESSOR}/{execution_id}"):
            with suppress(WorkflowAlreadyStartedError):
                await self.temporal.start_workflow(
                    SUCCESSOR,
                    id=id,
                    task_queue=SUCCESSOR,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    execution_timeout=timedelta(seconds=1),
                    memo={SUCCESSOR: wrap(successor)},
                )
                return successor
            claim = await self.temporal.get_workflow_handle(id).describe()
            return str(json.loads(unwrap(await claim.memo_value(SUCCESSOR, type_hint=RawValue))))

    async def terminate(self, run_id: str, reason: str) -> None:
        with suppress(NotFound):
            async with reaching(self.temporal, run_id):
                await self.temporal.get_workflow_handle(run_id).terminate(reason=reason)

    async def signal(self, run_id: str, name: str, payload: bytes) -> bool:
        with suppress(NotFound):
            async with reaching(self.temporal, run_id, 2 * ANSWER_SECONDS):
                await patiently(lambda: self.temporal.get_workflow_handle(run_id).signal(name, raw(payload)))
                self._readers.waiters.expect_change(run_id)
                return True
        return False

    async def read(
        self, run_id: str, execution_id: str | None = None, on_step: OnStep | None = None, *, skip_context: bool = False
    ) -> HistoryReader:
        reader = await self._readers.read(run_id, execution_id, on_step, skip_context)
        # A run that rolled over while it was being read must not pass for closed. Steps are told of one execution.
        while not (execution_id or on_step) and (following := reader.view.following):
            reader = await self.read(run_id, following, skip_context=skip_context)
        return reader

    async def follow(
        self, run_id: str, execution_id: str | None = None, *, skip_context: bool = False
    ) -> HistoryReader:
        reader = await self._readers.follow(run_id, execution_id, skip_context)
        while not execution_id and (following := reader.view.following):
            reader = await self._readers.follow(run_id, following, skip_context)
        return reader

    async def cancel(self, run_id: str, reason: str) -> None:
        with suppress(NotFound):
            async with reaching(self.temporal, run_id):
                await self.temporal.get_workflow_handle(run_id).cancel(reason=reason)
                self._readers.waiters.expect_change(run_id)

    async def delete(self, run_id: str, execution_ids: Sequence[str]) -> None:
        temporal, configs = self.temporal, self._push_configs(run_id).id
        # No execution id names the latest, which a listing may not have yet.
        doomed = [(configs, each) for each in ["", *await self.executions(configs)]]
        doomed += await self._listing.starting_with(workflow_id_prefix(run_id))
        for workflow_id, execution_id in [*doomed, *((run_id, each) for each in execution_ids)]:
            execution = WorkflowExecution(workflow_id=workflow_id, run_id=execution_id)
            request = DeleteWorkflowExecutionRequest(namespace=temporal.namespace, workflow_execution=execution)
            with suppress(NotFound):
                async with reaching(temporal, run_id):
                    await temporal.workflow_service.delete_workflow_execution(request, retry=True)
        # The server deletes in the background.
        until = monotonic() + DELETE_SECONDS
        with suppress(NotFound):
            while monotonic() < until:
                async with reaching(temporal, run_id):
                    await temporal.get_workflow_handle(run_id, run_id=execution_ids[-1]).describe()
                await asyncio.sleep(0.1)
            raise Unavailable(f"Temporal has accepted the delete of run {run_id}, but has not carried it out yet.")

    async def executions(self, run_id: str) -> list[str]:
        return await self._listing.executions(run_id)

    async def push_configs(self, run_id: str) -> dict[str, PushConfig]:
        return await self._push_configs(run_id).read()

    async def set_push_config(self, run_id: str, id: str, config: PushConfig | None) -> None:
        await self._push_configs(run_id).set(id, config)

    async def announce(self, event: Event) -> None:
        for delivery in route_to_push_configs([event], await self.push_configs(event.run_id)):
            async with reaching(self.temporal, event.run_id):
                await enqueue(self.temporal, self.task_queue, event.run_id, delivery)

    def _push_configs(self, run_id: str) -> PushConfigs:
        return PushConfigs(self.temporal, self.task_queue, run_id)

    async def pollers(self) -> list[PollerInfo]:
        request = DescribeTaskQueueRequest(
            namespace=self.temporal.namespace,
            task_queue=TaskQueue(name=self.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        async with reaching(self.temporal):
            pollers = (await self.temporal.workflow_service.describe_task_queue(request, retry=True)).pollers
        return [each for each in pollers if datetime.now(UTC) - each.last_access_time.ToDatetime(UTC) < POLL_GAP]

    async def has_worker(self) -> bool:
        return bool(await self.pollers())

    def runs(self, graph: str | None, status: RunStatus | None, by: str | None) -> AsyncIterator[RunSummary]:
        return self._listing.runs(graph, status, by)

    def waiting(self) -> AsyncIterator[Waiting]:
        return self._listing.waiting()

    async def long_inbox(self) -> Index | None:
        return self._index if await self._index.is_long() else None

    def open_executions(self) -> AsyncIterator[Listed]:
        return self._listing.settling()

    def closed_executions(
        self, since: datetime | None, until: datetime | None, margin: timedelta
    ) -> AsyncIterator[Listed]:
        return self._listing.closed_executions(since, until, margin)

    async def is_kept(self, run_id: str, execution_id: str) -> bool:
        with suppress(NotFound):
            async with reaching(self.temporal, run_id):
                await self.temporal.get_workflow_handle(run_id, run_id=execution_id).describe()
                return True
        return False
