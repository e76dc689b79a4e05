"""Reads an execution's lineage from the first event of its history."""

from datetime import UTC, datetime

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryRequest
from temporalio.client import Client

from gatepost.core.model.errors import NotFound
from gatepost.core.protocol.lineage import Lineage
from gatepost.temporal.rpc import reaching


async def read_lineage(temporal: Client, task_queue: str, workflow_id: str, execution_id: str | None = None) -> Lineage:
    """By default, of the latest execution. Raises `NotFound`."""
    event = await _first_event(temporal, workflow_id, execution_id or "")
    started = event.workflow_execution_started_event_attributes
    return Lineage(
        namespace=temporal.namespace,
        workflow_id=workflow_id,
        workflow_type=started.workflow_type.name,
        first=started.first_execution_run_id,
        started_at=await _first_started_at(temporal, workflow_id, event),
        foreign=started.task_queue.name != task_queue,
        repeated=started.HasField("retry_policy") or bool(started.cron_schedule),
    )


async def _first_started_at(temporal: Client, workflow_id: str, event: HistoryEvent) -> datetime:
    if (started := event.workflow_execution_started_event_attributes).continued_execution_run_id:
        try:
            event = await _first_event(temporal, workflow_id, started.first_execution_run_id)
        except NotFound:  # it is past the retention
            return datetime.min.replace(tzinfo=UTC)
    return event.event_time.ToDatetime(UTC)


async def _first_event(temporal: Client, workflow_id: str, execution_id: str) -> HistoryEvent:
    execution = WorkflowExecution(workflow_id=workflow_id, run_id=execution_id)
    request = GetWorkflowExecutionHistoryRequest(namespace=temporal.namespace, execution=execution, maximum_page_size=1)
    async with reaching(temporal, workflow_id):
        return (await temporal.workflow_service.get_workflow_execution_history(request, retry=True)).history.events[0]
