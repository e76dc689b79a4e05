"""Reads an execution's lineage from the first event of its history."""

from contextlib import suppress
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
    first = await _start_of_chain(temporal, workflow_id, event)
    starts = [each.workflow_execution_started_event_attributes for each in (event, first) if each]
    return Lineage(
        namespace=temporal.namespace,
        workflow_id=workflow_id,
        workflow_type=starts[0].workflow_type.name,
        first=starts[0].first_execution_run_id,
        started_at=first.event_time.ToDatetime(UTC) if first else datetime.min.replace(tzinfo=UTC),
        foreign=any(each.task_queue.name != task_queue for each in starts),
        repeated=any(each.HasField("retry_policy") or each.cron_schedule for each in starts),
    )


async def _start_of_chain(temporal: Client, workflow_id: str, event: HistoryEvent) -> HistoryEvent | None:
    """The first event of the execution that a client started. None if that is past the retention."""
    if not (started := event.workflow_execution_started_event_attributes).continued_execution_run_id:
        return event
    with suppress(NotFound):
        return await _first_event(temporal, workflow_id, started.first_execution_run_id)
    return None


async def _first_event(temporal: Client, workflow_id: str, execution_id: str) -> HistoryEvent:
    execution = WorkflowExecution(workflow_id=workflow_id, run_id=execution_id)
    request = GetWorkflowExecutionHistoryRequest(namespace=temporal.namespace, execution=execution, maximum_page_size=1)
    async with reaching(temporal, workflow_id):
        return (await temporal.workflow_service.get_workflow_execution_history(request, retry=True)).history.events[0]
