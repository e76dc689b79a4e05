"""The client side of the workflows that are not gatepost's."""

from contextlib import asynccontextmanager, nullcontext
from uuid import uuid4

from temporalio import workflow
from temporalio.client import Client, WithStartWorkflowOperation
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import Worker

from benchmarks.contenders import STEPS
from benchmarks.sizes import history_bytes


@asynccontextmanager
async def connected(address, queue, works, **served):
    client, queue = await Client.connect(address), queue or uuid4().hex
    async with Worker(client, task_queue=queue, **served) if works else nullcontext():
        yield client, queue


class Workflows:
    def __init__(self, client, queue, argument):
        self.client, self.queue, self.argument = client, queue, argument

    async def pause(self, id):
        """Update-with-start is the cheapest way to learn that a workflow has paused: one call, and no polling."""
        conflict = WorkflowIDConflictPolicy.FAIL
        start = WithStartWorkflowOperation(
            "Gate", self.argument, id=id, task_queue=self.queue, id_conflict_policy=conflict
        )
        await self.client.execute_update_with_start_workflow("paused", start_workflow_operation=start)

    async def resume(self, id):
        handle = self.client.get_workflow_handle(id)
        await handle.signal("resume", "approve")
        assert await handle.result() == "done"

    async def chat(self, id):
        options = {"id": id, "task_queue": self.queue, "request_eager_start": True}
        assert await self.client.execute_workflow("Chat", self.argument, **options) == STEPS

    async def stored(self, id):
        return await history_bytes(self.client, id)


class Pausing:
    def __init__(self):
        self.asked, self.reply = False, None

    @workflow.signal
    def resume(self, reply: str) -> None:
        self.reply = reply

    @workflow.update
    async def paused(self) -> None:
        await workflow.wait_condition(lambda: self.asked)
