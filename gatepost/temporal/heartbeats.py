"""An activity's heartbeats. Plain ones show that its worker lives, and others carry its window of chunks."""

import asyncio
from datetime import timedelta

from temporalio import activity
from temporalio.api.common.v1 import Payloads
from temporalio.api.workflowservice.v1 import RecordActivityTaskHeartbeatRequest
from temporalio.converter import ActivitySerializationContext
from temporalio.service import RPCError

from gatepost.core.model.errors import describe
from gatepost.core.model.log import log
from gatepost.core.protocol.stream import Window
from gatepost.temporal.workflows.payloads import wrap


class Heartbeats:
    """Make it inside the activity. It beats once in a `period`, whether it streams or not."""

    def __init__(self, period: timedelta) -> None:
        self._period = period
        self._info, self._client = activity.info(), activity.client()
        self._warned = False

    async def keep_beating(self) -> None:
        """Only these keep the SDK's own timer from firing, and tell it of a cancel. Each erases the window."""
        while True:
            await asyncio.sleep(self._period.total_seconds())
            activity.heartbeat()

    async def publish(self, window: Window | None) -> bool:
        """Straight to the server, since the SDK would hold it back for seconds."""
        try:
            request = RecordActivityTaskHeartbeatRequest(
                namespace=self._client.namespace,
                identity=self._client.identity,
                task_token=self._info.task_token,
                details=await self._encoded(window) if window else None,
            )
            await self._client.workflow_service.record_activity_task_heartbeat(request, timeout=self._period)
        except Exception as error:  # a display must not fail the step
            if not (self._warned or isinstance(error, RPCError)):
                self._warned = True
                log().warning("chunks could not be published", error=describe(error))
            return False
        return True

    async def _encoded(self, window: Window) -> Payloads:
        """By the codec alone. The payload store would keep every window for good."""
        info, payloads = self._info, [wrap(window).payload]
        context = ActivitySerializationContext(
            namespace=info.namespace,
            workflow_id=info.workflow_id,
            workflow_type=info.workflow_type,
            activity_id=info.activity_id,
            activity_type=info.activity_type,
            activity_task_queue=info.task_queue,
            is_local=False,
        )
        codec = self._client.data_converter.with_context(context).payload_codec
        return Payloads(payloads=await codec.encode(payloads) if codec else payloads)
