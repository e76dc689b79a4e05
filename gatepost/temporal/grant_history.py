"""Reads the history of the workflow that counts an action's grants."""

import json
from datetime import UTC, datetime

from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.converter import ActivitySerializationContext, SerializationContext, WorkflowSerializationContext

from gatepost.core.model.grant import GRANTS, GrantStatus, in_force
from gatepost.core.protocol.activities import RECORD
from gatepost.core.protocol.grant_records import CounterPage, CounterState, CounterView
from gatepost.core.protocol.version import decode
from gatepost.temporal.codec import decode_payloads, json_map

_CUT_SHORT = (
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT,
)


class CounterParser:
    """Turns the events of one execution into a view. `previous` is the execution that rolled over into it."""

    def __init__(self, temporal: Client, workflow_id: str) -> None:
        self._temporal, self._id = temporal, workflow_id
        self.view = CounterView()
        self.execution_id = self.previous = self._first = self._task_queue = ""
        self.started_at: datetime | None = None

    async def take(self, event: HistoryEvent) -> None:
        if event.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
            await self._started(event)
        elif event.event_type == EventType.EVENT_TYPE_MARKER_RECORDED:
            await self._marker(event)
        elif event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED:
            self.execution_id = event.workflow_task_failed_event_attributes.new_run_id or self.execution_id  # a reset
        elif event.event_type in _CUT_SHORT:
            self._cut_short(event.event_time.ToDatetime(UTC))

    async def _started(self, event: HistoryEvent) -> None:
        started = event.workflow_execution_started_event_attributes
        self.execution_id, self.previous = started.original_execution_run_id, started.continued_execution_run_id
        self._task_queue, self.started_at = started.task_queue.name, event.event_time.ToDatetime(UTC)
        self._first = started.first_execution_run_id
        if self.previous:
            context = WorkflowSerializationContext(namespace=self._temporal.namespace, workflow_id=self._id)
            state = decode(CounterState, await self._decode(started.input.payloads[0], context), self._id)
            self.view.grants = {each.grant.id: each.grant for each in state.held}

    async def _marker(self, event: HistoryEvent) -> None:
        marker = event.marker_recorded_event_attributes
        if marker.marker_name != "core_local_activity" or "result" not in marker.details:
            return
        if (about := json.loads(marker.details["data"].payloads[0].data))["activity_type"] == RECORD:
            context = ActivitySerializationContext(
                namespace=self._temporal.namespace,
                workflow_id=self._id,
                workflow_type=GRANTS,
                activity_id=about["activity_id"],
                activity_type=RECORD,
                activity_task_queue=self._task_queue,
                is_local=True,
            )
            data = await self._decode(marker.details["result"].payloads[0], context)
            self.view.read(decode(CounterPage, data, self._id), self._first)

    def _cut_short(self, time: datetime) -> None:
        """With nothing left to confirm their uses, the grants are as good as revoked."""
        ended = {"status": GrantStatus.REVOKED, "revoked_at": time}
        grants = self.view.grants
        grants |= {id: each.model_copy(update=ended) for id, each in grants.items() if in_force(each, time)}

    async def _decode(self, payload: Payload, context: SerializationContext) -> bytes:
        [data] = await decode_payloads(self._temporal.data_converter.with_context(context), [payload])
        return json_map(data, self._id)
