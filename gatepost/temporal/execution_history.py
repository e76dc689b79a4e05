"""Fetches one execution's history, and gives each event to its parser once."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflow.v1 import WorkflowExecutionInfo
from temporalio.api.workflowservice.v1 import (
    DescribeWorkflowExecutionRequest,
    GetWorkflowExecutionHistoryRequest,
    GetWorkflowExecutionHistoryReverseRequest,
)
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from gatepost.core.client.run_view import RunView
from gatepost.core.model.errors import NotFound, clip
from gatepost.temporal.history import HistoryParser
from gatepost.temporal.rpc import ANSWER_SECONDS, reaching

POLL_SECONDS = 45.0
_MAY_BE_TRANSIENT = (EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED, EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED)
"""Temporal shows these for a retried workflow task before it stores them, and may give their ids to other events."""


class PollRefused(Exception):
    """A long poll failed, most often since the namespace serves as many as it may. A plain read will tell more."""


class ExecutionHistory:
    """Only `long_poll` and `open` use a long poll, of which a namespace serves few. Calls may overlap.

    `changes` rises when the view may have changed. `size` is the bytes that have been read, and `held_bytes` about
    what the view holds. It has `failed` if an event could not be parsed.
    """

    def __init__(
        self, temporal: Client, run_id: str, execution_id: str | None, parser: HistoryParser, task_queue: str
    ) -> None:
        self.run_id, self.failed = run_id, False
        self.changes = self.size = self.held_bytes = 0
        self._temporal, self._parser, self._task_queue = temporal, parser, task_queue
        self._execution = WorkflowExecution(workflow_id=run_id, run_id=execution_id or "")
        self._poll_token = b""
        self._taken = self._length = 0
        self._parsing, self._catching_up = asyncio.Lock(), asyncio.Lock()

    @property
    def view(self) -> RunView:
        return self._parser.view

    async def read(self) -> None:
        """Read it from the start."""
        request = GetWorkflowExecutionHistoryRequest(namespace=self._temporal.namespace, execution=self._execution)
        while True:
            async with reaching(self._temporal, self.run_id):
                response = await self._temporal.workflow_service.get_workflow_execution_history(request, retry=True)
            await self._take(response.history.events)
            if not response.next_page_token:
                break
            request.next_page_token = response.next_page_token
        self._execution.run_id = self.view.execution_id

    async def open(self) -> None:
        """As `read`, but so that the first `long_poll` need not fetch it all again. Raises `PollRefused`."""
        # A long poll does not say where the history ends. A small first page is all of it; else ask.
        page = await self.long_poll(ANSWER_SECONDS)
        if self._poll_token and (len(page) >= 100 or self.size >= 500_000):
            latest = await describe(self._temporal, self.run_id, self._execution.run_id)
            # If another execution has taken this one's place, this one is closed, and is read to its end.
            while self._poll_token and page and (page[-1].event_id < latest.history_length or not self.is_of(latest)):
                page = await self.long_poll(ANSWER_SECONDS)
        self._execution.run_id = self.view.execution_id

    def is_of(self, described: WorkflowExecutionInfo) -> bool:
        return described.execution.run_id in (self._execution.run_id, self.view.execution_id)

    async def catch_up(self, described: WorkflowExecutionInfo | None = None) -> None:
        """Read what has been added since `read` or `open`."""
        length = (described or await describe(self._temporal, self.run_id, self._execution.run_id)).history_length
        async with self._catching_up:
            await self._take(await self._tail(length) if self._length < length else ())
            self._length = max(self._length, length)

    async def _tail(self, length: int) -> list[HistoryEvent]:
        """Only a long poll can go on from where it was, so this reads backward from the end."""
        temporal, events = self._temporal, list[HistoryEvent]()
        batches = max((length - self._taken) // 2, 2)  # what a page counts; most have several events
        request = GetWorkflowExecutionHistoryReverseRequest(
            namespace=temporal.namespace, execution=self._execution, maximum_page_size=batches
        )
        while True:
            async with reaching(temporal, self.run_id):
                response = await temporal.workflow_service.get_workflow_execution_history_reverse(request, retry=True)
            events += response.history.events
            if not response.next_page_token or (events and events[-1].event_id <= self._taken + 1):
                return events[::-1]
            request.next_page_token = response.next_page_token

    async def long_poll(self, seconds: float = POLL_SECONDS) -> Sequence[HistoryEvent]:
        """Wait for a page, and read it. Its events may all be known. Raises `PollRefused`."""
        request = GetWorkflowExecutionHistoryRequest(
            namespace=self._temporal.namespace,
            execution=self._execution,
            next_page_token=self._poll_token,
            wait_new_event=True,
            skip_archival=True,  # what is followed is not past its retention, and the check is a quarter of a poll
        )
        async with reaching(self._temporal, self.run_id, seconds):
            try:
                response = await self._temporal.workflow_service.get_workflow_execution_history(
                    request, timeout=timedelta(seconds=max(seconds - 5, 30))
                )
            except RPCError as error:
                if error.status is not RPCStatusCode.NOT_FOUND:
                    raise PollRefused from error
                raise
        await self._take(response.history.events)
        self._poll_token = response.next_page_token
        return response.history.events

    async def parsed(self) -> None:
        """Wait while a page is being parsed. Halfway through one, a workflow task seems to have done nothing."""
        async with self._parsing:
            pass

    async def _take(self, events: Sequence[HistoryEvent]) -> None:
        """A caller who is cancelled must not leave the others a view with half an event in it."""
        await asyncio.shield(self._parse(events))

    async def _parse(self, events: Sequence[HistoryEvent]) -> None:
        parser = self._parser
        async with self._parsing:
            try:
                for event in (event for event in events if event.event_id > self._taken):
                    await parser.take(event)
                    self.changes, self.size = self.changes + 1, self.size + event.ByteSize()
                    if event.event_type not in _MAY_BE_TRANSIENT:
                        self._taken, self._length = event.event_id, max(self._length, event.event_id)
            except Exception:
                self.failed = True
                raise
        # A payload that is compressed, or in the payload store, is small in its event.
        self.held_bytes = max(self.size, parser.decoded_bytes)
        if parser.foreign(self._task_queue):
            raise NotFound(
                f"{self.run_id!r} is no gatepost run, but a workflow of type {clip(self.view.graph, 200)!r} "
                f"on task queue {clip(parser.task_queue, 200)!r}."
            )


async def describe(temporal: Client, run_id: str, execution_id: str = "") -> WorkflowExecutionInfo:
    execution = WorkflowExecution(workflow_id=run_id, run_id=execution_id)
    request = DescribeWorkflowExecutionRequest(namespace=temporal.namespace, execution=execution)
    async with reaching(temporal, run_id):
        return (
            await temporal.workflow_service.describe_workflow_execution(request, retry=True)
        ).workflow_execution_info
