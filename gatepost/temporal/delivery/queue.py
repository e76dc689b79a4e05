"""Queues events in the workflows that deliver them."""

from functools import partial
from typing import Annotated

from temporalio.client import Client as TemporalClient

from gatepost.core.model.events import Event
from gatepost.core.model.serialization import RENAMED, Record, Since, digest, dump, stored_as
from gatepost.listeners.dispatch import Delivery
from gatepost.temporal.rpc import patiently
from gatepost.temporal.workflows.delivery import DELIVER, ENQUEUE
from gatepost.temporal.workflows.payloads import raw, wrap

WHOLE_BYTES = 128_000
"""A queue holds each event twice, so one with a larger request would fill it in a few votes."""


class DeliveryByReference(Record):
    """The `delivery` of one event, which lacks its request. That is in the history of this execution, or before it."""

    execution_id: Annotated[str, Since(2)]
    delivery: Delivery


class DeliveryBatch(Record):
    """Deliveries of one event each, to make once the workflow `after` has closed."""

    model_config = RENAMED

    after: str | None = None
    deliveries: tuple[Delivery | DeliveryByReference, ...] = stored_as("letters", ())


async def enqueue(
    temporal: TemporalClient, task_queue: str, run_id: str, delivery: Delivery, execution_id: str | None = None
) -> None:
    """`execution_id` is the execution that published the events."""
    singles = (_single(delivery, event, execution_id) for event in delivery.events)
    send = partial(
        temporal.start_workflow,
        DELIVER,
        wrap(DeliveryBatch()),
        id=workflow_id(task_queue, run_id, delivery.destination),
        task_queue=task_queue,
        start_signal=ENQUEUE,
        start_signal_args=[raw(b"[%b]" % b",".join(singles))],
    )
    await patiently(send)  # failing here would repeat the other destinations' deliveries


def _single(delivery: Delivery, event: Event, execution_id: str | None) -> bytes:
    whole = dump(delivery.model_copy(update={"events": (event,)}))
    if len(whole) <= WHOLE_BYTES or event.request is None or execution_id is None:
        return whole
    lacking = delivery.model_copy(update={"events": (event.model_copy(update={"request": None}),)})
    return dump(DeliveryByReference(execution_id=execution_id, delivery=lacking))


def workflow_id(task_queue: str, run_id: str, destination: str) -> str:
    """Readable, unique, and within the 255 bytes that Temporal's SQL stores take."""
    return f"{workflow_id_prefix(run_id)}{_short(destination, 50)}/{digest(task_queue.encode(), destination.encode())}"


def workflow_id_prefix(run_id: str) -> str:
    """What the ids of this run's delivery workflows start with, and no others."""
    return f"{DELIVER}/{_short(run_id, 130)}/{digest(run_id.encode())}/"


def _short(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
