"""The activity that delivers events to listeners, for `workflows/delivery.py`."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from temporalio import activity
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from gatepost.core.client import history
from gatepost.core.client.backend import Backend
from gatepost.core.graph.app import Deployment
from gatepost.core.model.errors import NotFound
from gatepost.core.model.events import Event
from gatepost.core.model.log import log
from gatepost.core.model.push_config import STATUS_CHANGED
from gatepost.core.model.request import Request
from gatepost.core.protocol.activities import EventBatch
from gatepost.core.protocol.version import decode
from gatepost.listeners.dispatch import Delivery, Dispatcher, route_to_push_configs
from gatepost.listeners.outbound import address
from gatepost.temporal.delivery.queue import DeliveryBatch, DeliveryByReference, enqueue
from gatepost.temporal.rpc import reaching
from gatepost.temporal.workflows.delivery import DELIVER
from gatepost.temporal.workflows.payloads import unwrap, wrap

BATCH_SECONDS = 10
"""After this long an activity reports how far it got, which bounds what a lost worker makes others repeat."""
DESTINATION_SLOTS, ALL_SLOTS = 16, 48
"""Deliveries at once in one worker. Temporal gives it 100 activity slots, and nodes need theirs."""


class Progress:
    """How many deliveries of a batch are done. Heartbeats pass it to the activity's next attempt."""

    def __init__(self) -> None:
        self.done: int = next(iter(activity.info().heartbeat_details), 0)

    def report(self) -> None:
        activity.heartbeat(self.done)


class RecordedEvents:
    """Makes events whole from their run's history, which it reads once for a batch."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._requests: dict[tuple[str, int], Request | None] = {}

    async def whole(self, queued: DeliveryByReference) -> Event | None:
        """None if Temporal no longer holds the history."""
        event = queued.delivery.events[0]
        key = queued.execution_id, event.seq
        if key not in self._requests:
            with suppress(NotFound):
                view = (await self._backend.read(event.run_id, queued.execution_id, skip_context=True)).view
                for each in await history.events(self._backend, view, event.seq - 1):
                    self._requests[queued.execution_id, each.seq] = each.request
        request = self._requests.get(key)
        return None if request is None else event.model_copy(update={"request": request})


class Deliverer:
    """The worker's side: queues a run's events, and calls the listeners for the delivery workflows."""

    def __init__(self, app: Deployment, backend: Backend, temporal: Client, task_queue: str) -> None:
        self._dispatcher, self._backend = Dispatcher(app, backend), backend
        self._temporal, self._task_queue = temporal, task_queue
        self._busy: Counter[str] = Counter()
        self.check_callback = self._dispatcher.check_callback

    async def publish(self, batch: EventBatch, execution_id: str | None = None) -> None:
        """With the execution that wrote the events, a large one is queued by reference."""
        deliveries = self._dispatcher.route(batch)
        if any(event.kind == STATUS_CHANGED for event in batch.events):
            deliveries += route_to_push_configs(batch.events, await self._backend.push_configs(batch.run_id))
        queue = partial(enqueue, self._temporal, self._task_queue, batch.run_id)
        await asyncio.gather(*(queue(each, execution_id) for each in deliveries))

    @activity.defn(name=DELIVER)
    async def deliver(self, arg: RawValue) -> RawValue:
        """How many of the deliveries are done. It fails, and so is retried, if none is or a receiver asks for time."""
        batch = decode(DeliveryBatch, unwrap(arg), "A batch of deliveries")
        if batch.after:
            await self._require_closed(batch.after)
            return wrap(0)
        progress = Progress()
        with self._slot(_delivery(batch.deliveries[0])):
            await _with_heartbeats(asyncio.create_task(self._deliver_in_order(batch.deliveries, progress)), progress)
        return wrap(progress.done)

    async def _deliver_in_order(self, deliveries: Sequence[Delivery | DeliveryByReference], progress: Progress) -> None:
        until, recorded = time.monotonic() + BATCH_SECONDS, RecordedEvents(self._backend)
        first_try = activity.info().attempt == 1
        for queued in deliveries[progress.done :]:
            delivery = _delivery(queued)
            event = await recorded.whole(queued) if isinstance(queued, DeliveryByReference) else delivery.events[0]
            if event is None:
                _log_lost(delivery)
            elif retry := await self._dispatcher.attempt(delivery, event, datetime.now(UTC), first_try=first_try):
                if progress.done and not retry.after:
                    return
                # The workflow tries what is left at once, so only a failure can make it wait.
                progress.report()
                why = f"Listener {delivery.destination!r} failed on event {event.seq}. {retry.why}"
                raise _retry_error(why, retry.delay(activity.info().attempt) if retry.after else None)
            progress.done += 1
            if time.monotonic() > until or activity.is_cancelled() or activity.is_worker_shutdown():
                return

    @contextmanager
    def _slot(self, delivery: Delivery) -> Iterator[None]:
        target = address(delivery.url) if delivery.url else delivery.destination
        if self._busy[target] >= (DESTINATION_SLOTS if self._busy.total() < ALL_SLOTS else 1):
            raise _retry_error(f"{target!r} is busy with the events of other runs.")
        self._busy += Counter([target])
        try:
            yield
        finally:
            self._busy -= Counter([target])

    async def _require_closed(self, workflow_id: str) -> None:
        open = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
        with suppress(NotFound):
            async with reaching(self._temporal, workflow_id):
                described = await self._temporal.get_workflow_handle(workflow_id).describe()
            if described.status in open:
                raise _retry_error(f"Earlier events are still with {workflow_id}.")


def _delivery(queued: Delivery | DeliveryByReference) -> Delivery:
    return queued.delivery if isinstance(queued, DeliveryByReference) else queued


def _log_lost(delivery: Delivery) -> None:
    event, why = delivery.events[0], "Temporal no longer holds the history that has its request."
    log().error("gave up on a delivery", listener=delivery.destination, run_id=event.run_id, seq=event.seq, error=why)


async def _with_heartbeats(task: asyncio.Task[None], progress: Progress) -> None:
    """Heartbeat until it ends. A rollover's cancel waits for the current delivery, which would otherwise repeat."""
    while True:
        try:
            if (await asyncio.wait([task], timeout=2))[0]:
                return task.result()
        except asyncio.CancelledError:
            if activity.is_worker_shutdown() or not activity.is_cancelled():
                task.cancel()
                raise
        progress.report()


def _retry_error(why: str, delay: timedelta | None = None) -> ApplicationError:
    """Benign, so that Temporal does not log a second time what the dispatcher has."""
    return ApplicationError(why, type="Undelivered", category=ApplicationErrorCategory.BENIGN, next_retry_delay=delay)
