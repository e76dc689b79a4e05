"""Sorts a run's events by receiver. Each has a lane of its own, so one that is down holds up no other."""

from collections import Counter
from collections.abc import Callable
from datetime import timedelta

from gatepost.core.app import App, Listener
from gatepost.core.calling import call
from gatepost.core.data import Record
from gatepost.core.driver import Mail
from gatepost.core.events import SETTLING, Event
from gatepost.listeners.webhook import Webhook

CALLBACK = "callback"
FIRST_RETRY = timedelta(seconds=1)
LONGEST_RETRY = timedelta(hours=1)
GIVE_UP = timedelta(days=3)


class Parcel(Record):
    """Events for one lane, in order."""

    lane: str
    events: tuple[Event, ...]
    url: str | None = None


class Lanes:
    """A listener's lane is its `name` or its function's, so that it is found again after a deploy.

    A listener with a `wants(event)` method gets only those events.
    """

    def __init__(self, app: App) -> None:
        self._listeners: dict[str, Listener] = {}
        seen: Counter[str] = Counter()
        for listener in app.listeners:
            name = str(getattr(listener, "name", None) or getattr(listener, "__name__", type(listener).__name__))
            seen[name] += 1
            self._listeners[name if seen[name] == 1 and name != CALLBACK else f"{name}-{seen[name]}"] = listener

    def check_callback(self, url: str) -> None:
        Webhook(url).check()

    def sort(self, mail: Mail) -> list[Parcel]:
        def parcel(lane: str, wants: Callable[[Event], bool] | None, url: str | None = None) -> Parcel:
            return Parcel(lane=lane, events=tuple(filter(wants, mail.events)), url=url)

        parcels = [parcel(lane, getattr(listener, "wants", None)) for lane, listener in self._listeners.items()]
        if mail.callback_url:
            parcels.append(parcel(CALLBACK, lambda event: event.kind in SETTLING, mail.callback_url))
        return [each for each in parcels if each.events]

    async def deliver(self, parcel: Parcel, event: Event) -> None:
        listener = Webhook(parcel.url) if parcel.url else self._listeners.get(parcel.lane)
        if listener is None:
            raise LookupError(f"The deployed app has no listener {parcel.lane!r}.")
        await call(listener, event)
