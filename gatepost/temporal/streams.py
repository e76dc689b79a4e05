"""Reads the windows of chunks from the heartbeats of a run's pending activities."""

from collections.abc import Hashable
from contextlib import suppress

from pydantic import ValidationError
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionRequest, DescribeWorkflowExecutionResponse
from temporalio.client import Client
from temporalio.converter import ActivitySerializationContext

from gatepost.core.client.streams import Streams, Windows
from gatepost.core.protocol.stream import Window
from gatepost.core.protocol.version import Unreadable
from gatepost.temporal.codec import decode_payloads
from gatepost.temporal.rpc import reaching


class TemporalStreams(Streams):
    def __init__(self, temporal: Client) -> None:
        super().__init__()
        self._temporal = temporal

    async def windows(self, run_id: str) -> Windows:
        temporal, execution = self._temporal, WorkflowExecution(workflow_id=run_id)
        request = DescribeWorkflowExecutionRequest(namespace=temporal.namespace, execution=execution)
        async with reaching(temporal, run_id):
            run = await temporal.workflow_service.describe_workflow_execution(request)
        found: dict[Hashable, Window] = {}
        # The ids are numbers, written as text.
        for pending in sorted(run.pending_activities, key=lambda each: (len(each.activity_id), each.activity_id)):
            if pending.heartbeat_details.payloads:
                with suppress(ValidationError, Unreadable):  # a node may heartbeat details of its own
                    key = run.workflow_execution_info.execution.run_id, pending.activity_id
                    found[key] = await self._window(run, pending)
        return found

    async def _window(self, run: DescribeWorkflowExecutionResponse, pending: PendingActivityInfo) -> Window:
        context = ActivitySerializationContext(
            namespace=self._temporal.namespace,
            workflow_id=run.workflow_execution_info.execution.workflow_id,
            workflow_type=run.workflow_execution_info.type.name,
            activity_id=pending.activity_id,
            activity_type=pending.activity_type.name,
            activity_task_queue=run.execution_config.task_queue.name,
            is_local=False,
        )
        converter = self._temporal.data_converter.with_context(context)
        [data] = await decode_payloads(converter, pending.heartbeat_details.payloads[:1])
        return Window.model_validate_json(data)
