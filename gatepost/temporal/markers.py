"""Markers as workflows that never run: each waits out a start delay, on a task queue that no worker polls."""

from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client, WorkflowHandle
from temporalio.exceptions import WorkflowAlreadyStartedError

from gatepost.core.client.markers import Marker
from gatepost.core.model.errors import NotFound
from gatepost.core.model.serialization import digest
from gatepost.temporal.listing import Listing
from gatepost.temporal.rpc import reaching

MARKER = "gatepost.marker"
LOCK, UNLOCK = "lock", "unlock"
_CLOSINGS = (EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED, EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT)


class TemporalMarkers:
    """A marker's id is that of its execution. Each call is one round trip."""

    def __init__(self, temporal: Client, task_queue: str) -> None:
        self._temporal = temporal
        self._queue = f"{MARKER}/{digest(task_queue.encode())}"

    @property
    def now(self) -> datetime:
        return datetime.now(UTC)

    async def open(self, key: str, lifetime: timedelta) -> Marker | None:
        async with reaching(self._temporal, key):
            with suppress(WorkflowAlreadyStartedError):
                handle = await self._temporal.start_workflow(
                    MARKER,
                    id=f"{self._queue}/{key}",
                    task_queue=self._queue,
                    start_delay=lifetime,
                    execution_timeout=lifetime,
                )
                assert handle.first_execution_run_id
                return Marker(key, handle.first_execution_run_id, now := self.now, now)
        return None

    async def read(self, key: str) -> Marker | None:
        try:
            async with reaching(self._temporal, key):
                events = [event async for event in self._handle(key).fetch_history_events()]
        except NotFound:
            return None
        first, last = events[0], events[-1]
        if last.event_type in _CLOSINGS:
            return None
        unlocked = last.workflow_execution_signaled_event_attributes.signal_name == UNLOCK
        return Marker(
            key,
            first.workflow_execution_started_event_attributes.original_execution_run_id,
            first.event_time.ToDatetime(UTC),
            None if unlocked else last.event_time.ToDatetime(UTC),
        )

    async def set_locked(self, marker: Marker, locked: bool) -> None:
        with suppress(NotFound):
            async with reaching(self._temporal, marker.key):
                await self._handle(marker.key, marker.id).signal(LOCK if locked else UNLOCK)

    async def close(self, marker: Marker) -> None:
        with suppress(NotFound):
            async with reaching(self._temporal, marker.key):
                await self._handle(marker.key, marker.id).terminate(reason="The marker is no longer needed.")

    async def opened_before(self, time: datetime) -> AsyncIterator[str]:
        async for id in Listing(self._temporal, self._queue).open_since_before(time):
            yield id.removeprefix(f"{self._queue}/")

    def _handle(self, key: str, id: str | None = None) -> WorkflowHandle[object, object]:
        return self._temporal.get_workflow_handle(f"{self._queue}/{key}", run_id=id)
