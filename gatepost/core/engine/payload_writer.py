"""Encodes what an execution stores, so that its history holds a large value once and a vote once."""

from collections import Counter
from collections.abc import Callable, Iterable

from gatepost.core.model.events import Event
from gatepost.core.model.request import Request
from gatepost.core.protocol.activities import ActivityInput, EventBatch, StepInput
from gatepost.core.protocol.journal import Page
from gatepost.core.protocol.packing import LARGE_BYTES, SINCE, Packer
from gatepost.core.protocol.request_updates import RequestUpdate, update_of
from gatepost.core.protocol.values import Path, Values, request_name
from gatepost.core.protocol.version import encode

WHOLE_EVENTS = 12
"""A request with more events than this in one execution makes packing pay."""


class PayloadWriter:
    """It writes what the first release wrote until packing pays, and packs from then on.

    `values` are those that a reader knows, once a page has named the tasks in `unnamed_results`.
    """

    def __init__(self, values: Values, open: Iterable[Request], upgrade: Callable[[int], bool]) -> None:
        self.values, self._upgrade = values, upgrade
        self.unnamed_results: list[str] = []
        self._packing = False
        self._written = {request.id: request for request in open}
        self._events: Counter[str] = Counter()

    def page(self, page: Page) -> bytes:
        requests = [event.request for event in page.events if event.request is not None]
        self._events.update(request.id for request in requests)
        data = None if self._packing or self.values else encode(page)
        self._packing = data is None or (self._pays(page, requests, data) and self._upgrade(SINCE))
        if data is None or self._packing:
            return self._packed(page)
        for request in requests:
            self._note(request)
        return data

    def input(self, input: ActivityInput) -> bytes:
        """A node's is left whole: the first release would run the node without its reply."""
        data = encode(input)
        if not self.values or isinstance(input, StepInput):
            return data
        return Packer(data, self.values, adds=False).packed(input.VERSION_FIELD)

    def batch(self, batch: EventBatch) -> bytes:
        if not self._packing:
            return encode(batch)
        names = {at: request_name(event) for at, event in enumerate(batch.events) if event.request is not None}
        named: dict[Path, str] = {("events", at, "request"): name for at, name in names.items() if name in self.values}
        return Packer(encode(batch), self.values, adds=False).packed(batch.VERSION_FIELD, named=named)

    def _pays(self, page: Page, requests: list[Request], data: bytes) -> bool:
        if any(self._events[request.id] > WHOLE_EVENTS for request in requests):
            return True
        may = len(data) >= LARGE_BYTES and (bool(requests) or any(event.action for event in page.events))
        return may and Packer(data, self.values, adds=False).pays

    def _packed(self, page: Page) -> bytes:
        stored = [self._stored(event) for event in page.events]
        events, updates = tuple(event for event, _ in stored), tuple(update for _, update in stored if update)
        data = encode(page.model_copy(update={"events": events, "updates": updates}))
        results, self.unnamed_results = self.unnamed_results, []
        return Packer(data, self.values, adds=True).packed(page.VERSION_FIELD, results=results)

    def _stored(self, event: Event) -> tuple[Event, RequestUpdate | None]:
        if (request := event.request) is None:
            return event, None
        self.values.add_request(event)
        before = self._written.get(request.id)
        self._note(request)
        if before is None:
            return event, None
        update, changes = update_of(event.seq, before, request)
        return event.model_copy(update={"request": changes}), update

    def _note(self, request: Request) -> None:
        self._written[request.id] = request
        if not request.status.open:
            del self._written[request.id], self._events[request.id]
