"""Routes a run's events to destinations. Each has a queue of its own, so one that is down holds up no other."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import chain, count
from typing import NamedTuple

from gatepost.core.client.backend import Backend
from gatepost.core.graph.app import Deployment, Listener
from gatepost.core.graph.invoke import invoke
from gatepost.core.model.errors import GatepostError, describe
from gatepost.core.model.events import SETTLING, Event
from gatepost.core.model.log import log
from gatepost.core.model.push_config import STATUS_CHANGED, PushConfig
from gatepost.core.model.serialization import RENAMED, Record, stored_as
from gatepost.core.protocol.activities import EventBatch
from gatepost.core.protocol.delivery import FIRST_RETRY, LONGEST_RETRY
from gatepost.listeners.destination import BuiltinListener, Destination
from gatepost.listeners.outbound import Gone, Undelivered, address
from gatepost.listeners.push import Push
from gatepost.listeners.webhook import Endpoint

CALLBACK = "callback"
ATTEMPT = timedelta(seconds=30)
GIVE_UP = timedelta(days=3)


class Delivery(Record):
    """Events for one destination, in order. `url` is a run's own callback: a listener's URL is never stored."""

    model_config = RENAMED

    destination: str = stored_as("lane", ...)
    events: tuple[Event, ...]
    url: str | None = None
    push_config_id: str | None = stored_as("hook", None)


class Retry(NamedTuple):
    """Why a delivery is to be tried again, and the least wait that its receiver asked for."""

    why: str
    after: timedelta | None = None

    def delay(self, attempt: int) -> timedelta:
        """The wait after that attempt, counted from 1. A receiver can lengthen the backoff, and never shorten it."""
        backoff = min(FIRST_RETRY * (1 << min(attempt - 1, 30)), LONGEST_RETRY)
        return max(backoff, self.after or backoff)


class Dispatcher:
    """Knows a listener by its `name` or its function's, so that queued events find it again after a deploy.

    A webhook or a notification that is not set up to work raises `Invalid` here, before anything is served.
    """

    def __init__(self, app: Deployment, backend: Backend | None = None) -> None:
        self._backend = backend
        self._gone: set[str] = set()
        self._listeners: dict[str, Listener | Destination] = {}
        for listener in _destinations(app, backend):
            name = str(getattr(listener, "name", None) or getattr(listener, "__name__", type(listener).__name__))
            names = chain([name], (f"{name}-{number}" for number in count(2)))
            self._listeners[next(each for each in names if each not in (*self._listeners, CALLBACK))] = listener

    def check_callback(self, url: str) -> None:
        Endpoint(url).check()

    def route(self, batch: EventBatch) -> list[Delivery]:
        """For the listeners and the callback. `route_to_push_configs` does the rest."""
        events = tuple(event for event in batch.events if event.kind != STATUS_CHANGED)
        deliveries = [
            Delivery(
                destination=name, events=tuple(filter(to.wants, events)) if isinstance(to, Destination) else events
            )
            for name, to in self._listeners.items()
        ]
        if batch.callback_url:
            settling = tuple(event for event in batch.events if event.kind in SETTLING)
            deliveries.append(Delivery(destination=CALLBACK, events=settling, url=batch.callback_url))
        return [each for each in deliveries if each.events]

    async def attempt(
        self, delivery: Delivery, event: Event, now: datetime, *, first_try: bool = False
    ) -> Retry | None:
        """Try once. None means that the queue may move on."""
        try:
            await self.deliver(delivery, event, first_try=first_try)
        except Exception as error:
            why, left = describe(error), event.time + GIVE_UP - now
            about = {"listener": delivery.destination, "run_id": event.run_id, "seq": event.seq, "error": why}
            if isinstance(error, Gone) and isinstance(self._listeners.get(delivery.destination), Endpoint):
                self._gone.add(delivery.destination)
            if isinstance(error, Gone) or left <= timedelta(0):
                log().error("gave up on a delivery", **about)
                return None
            # A traceback may be rendered with its variables, and ours hold secrets.
            log().warning("delivery failed", **about, exc_info=not isinstance(error, GatepostError))
            asked = error.retry_after if isinstance(error, Undelivered) else None
            return Retry(why, asked and min(asked, left))
        return None

    async def deliver(self, delivery: Delivery, event: Event, *, first_try: bool = False) -> None:
        send = self._find(delivery)
        if isinstance(send, Destination):
            send = send.send_first if first_try else send.send
        # In a task of its own, so that not even a listener that ignores its cancellation can block the queue.
        calling = asyncio.create_task(invoke(send, event.model_copy(deep=True)))
        try:
            if not (await asyncio.wait([calling], timeout=ATTEMPT.total_seconds()))[0]:
                raise Undelivered(f"It did not return within {ATTEMPT.total_seconds():g} seconds.")
            if calling.cancelled():
                raise Undelivered("It raised CancelledError.")
            calling.result()
        finally:
            calling.cancel()

    def _find(self, delivery: Delivery) -> Listener | Destination:
        if delivery.push_config_id and self._backend:
            return Push(self._backend, delivery.push_config_id)
        if delivery.url:
            return Endpoint(delivery.url)
        if delivery.destination in self._gone:
            raise Gone("It has answered 410 Gone, and gets nothing more until the worker restarts.")
        if delivery.destination not in self._listeners:
            raise Undelivered(f"The deployed app has no listener {delivery.destination!r}.")
        return self._listeners[delivery.destination]


def route_to_push_configs(events: Sequence[Event], configs: Mapping[str, PushConfig]) -> list[Delivery]:
    """Configs at one host share a destination, by which a worker bounds its calls to that host."""
    changes = tuple(event for event in events if event.kind == STATUS_CHANGED)
    return [
        Delivery(destination=f"push-{address(config.url)}", events=changes, push_config_id=id)
        for id, config in configs.items()
        if changes
    ]


def _destinations(app: Deployment, backend: Backend | None) -> Iterator[Listener | Destination]:
    for listener in app.listeners:
        if isinstance(listener, BuiltinListener):
            for destination in listener._destinations():
                destination.check()
                destination.backend = backend
                yield destination
        else:
            yield listener
