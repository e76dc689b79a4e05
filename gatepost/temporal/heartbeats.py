"""An activity's heartbeats. They show that its worker lives and, once it streams, carry its window of chunks."""

import asyncio
from datetime import timedelta
from itertools import count
from math import inf
from time import monotonic

from temporalio import activity
from temporalio.api.common.v1 import Payloads
from temporalio.api.workflowservice.v1 import RecordActivityTaskHeartbeatRequest
from temporalio.converter import ActivitySerializationContext
from temporalio.service import RPCError

from gatepost.core.model.errors import describe
from gatepost.core.model.log import log
from gatepost.core.protocol.stream import Window
from gatepost.temporal.workflows.payloads import wrap

PLAIN_EVERY = 3
"""The SDK keeps the heartbeat timeout too, and cancels an activity that has sent none through it."""


class Heartbeats:
    """Make it inside the activity. It beats at least once in a `period`."""

    def __init__(self, period: timedelta) -> None:
        self._period = period
        self._info, self._client = activity.info(), activity.client()
        self._accepted_at = -inf
        self._warned = False

    async def keep_beating(self) -> None:
        """A plain heartbeat erases the window until it is next published, so there are few while that goes well."""
        for beat in count(1):
            await asyncio.sleep(self._period.total_seconds())
            if beat % PLAIN_EVERY == 0 or monotonic() - self._accepted_at > self._period.total_seconds():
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
            answer = await self._client.workflow_service.record_activity_task_heartbeat(request, timeout=self._period)
        except Exception as error:  # a display must not fail the step
            self._accepted_at = -inf
            if not (self._warned or isinstance(error, RPCError)):
                self._warned = True
                log().warning("chunks could not be published", error=describe(error))
            return False
        # Only the answer to a heartbeat of its own makes the SDK stop the activity.
        stopping = answer.cancel_requested or answer.activity_paused or answer.activity_reset
        self._accepted_at = -inf if stopping else monotonic()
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
