"""Reads an execution's lineage from the first event of its history."""

from datetime import UTC

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryRequest
from temporalio.client import Client

from gatepost.core.protocol.lineage import Lineage
from gatepost.temporal.rpc import reaching


async def read_lineage(temporal: Client, task_queue: str, workflow_id: str, execution_id: str | None = None) -> Lineage:
    """By default, of the latest execution. Raises `NotFound`."""
    execution = WorkflowExecution(workflow_id=workflow_id, run_id=execution_id or "")
    request = GetWorkflowExecutionHistoryRequest(namespace=temporal.namespace, execution=execution, maximum_page_size=1)
    async with reaching(temporal, workflow_id):
        event = (await temporal.workflow_service.get_workflow_execution_history(request, retry=True)).history.events[0]
    started = event.workflow_execution_started_event_attributes
    return Lineage(
        namespace=temporal.namespace,
        workflow_id=workflow_id,
        workflow_type=started.workflow_type.name,
        first=started.first_execution_run_id,
        started_at=event.event_time.ToDatetime(UTC),
        continues=started.continued_execution_run_id,
        foreign=started.task_queue.name != task_queue,
        repeated=started.HasField("retry_policy") or bool(started.cron_schedule),
    )
