"""A workflow that began on another task queue could bring any state with it."""

import pytest
import temporalio.worker
from temporalio import workflow

from gatepost import Refused
from gatepost.core.model.grant import GRANTS
from tests.signing.parts import bank
from tests.signing.test_grants import ANA, STANDING
from tests.stages import eventually


@workflow.defn(name=GRANTS, sandboxed=False)
class Mover:
    @workflow.run
    async def run(self, task_queue: str) -> None:
        state = {"signed_ids": {}, "held": [HELD]}
        workflow.continue_as_new(state, task_queue=task_queue)


HELD = {
    "grant": {"id": "refund@1", "action": "refund", "by": "ana", "made_at": "2020-01-01T00:00:00Z"}
    | {"until": "2999-01-01T00:00:00Z", "lease": 3600},
    "message": "",
    "receipt": {"version": 1, "accepted": True},
    "seq": 1,
}


async def test_a_counter_that_came_from_another_task_queue_takes_no_grant(temporal, keys, paid):
    client = await temporal.serve(bank(paid, STANDING))
    counter, elsewhere = f"{GRANTS}/{client.task_queue}/refund", f"{client.task_queue}-2"

    async def has_moved():
        return (await client.temporal.get_workflow_handle(counter).describe()).task_queue == client.task_queue

    async with temporalio.worker.Worker(client.temporal, task_queue=elsewhere, workflows=[Mover]):
        await client.temporal.start_workflow(Mover.run, client.task_queue, id=counter, task_queue=elsewhere)
        await eventually(has_moved)
    with pytest.raises(Refused, match="was not started by gatepost"):
        await keys.client(temporal).grant("refund", **ANA)
