"""One request's part of its run's audit trail, as Temporal has it now."""

from contextlib import suppress
from dataclasses import dataclass

from gatepost.core.client import history
from gatepost.core.client.backend import Backend
from gatepost.core.model.errors import NotFound
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.request import Request


@dataclass(frozen=True)
class Trail:
    """`changes` are the request's own events, each with the request after it. `action` is the last of its action."""

    changes: list[tuple[Event, Request]]
    action: Event | None

    @property
    def request(self) -> Request:
        return self.changes[-1][1]

    @property
    def seq(self) -> int:
        """That of its last event."""
        return max(self.changes[-1][0].seq, self.action.seq if self.action else 0)


async def read_trail(backend: Backend, event: Event) -> Trail | None:
    """For the request that the event is about. If the run's history is gone, the event is all that there is."""
    events = {event.seq: event}
    with suppress(NotFound):
        view = (await backend.read(event.run_id, skip_context=True)).view
        opened = any(each.kind == EventKind.REQUEST_OPENED and _same(each, event) for each in view.events)
        recorded = view.events if opened else await history.events(backend, view)
        events |= {each.seq: each for each in recorded if _same(each, event)}
    ordered = [events[seq] for seq in sorted(events)]
    changes = [(each, each.request) for each in ordered if each.request is not None]
    return Trail(changes, next(filter(is_of_action, reversed(ordered)), None)) if changes else None


def is_of_action(event: Event) -> bool:
    return event.kind.startswith("action.")


def _same(one: Event, other: Event) -> bool:
    return one.request_id == other.request_id
