"""The worker container's health check: has Temporal lately been asked for work from this host?"""

import asyncio
import os
import socket
import sys
import time

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig

# An idle worker renews its poll once a minute.
SILENCE_SECONDS = 150


async def is_polling(queue: str) -> bool:
    client = await Client.connect(**ClientConfig.load_client_connect_config())
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    described = await client.workflow_service.describe_task_queue(request)
    return any(
        poller.identity.endswith(f"@{socket.gethostname()}")
        and time.time() - poller.last_access_time.seconds < SILENCE_SECONDS
        for poller in described.pollers
    )


if __name__ == "__main__":
    queue = os.environ.get("GATEPOST_TASK_QUEUE", "gatepost")
    if not asyncio.run(is_polling(queue)):
        sys.exit(f"No worker on this host polls the task queue {queue}.")
