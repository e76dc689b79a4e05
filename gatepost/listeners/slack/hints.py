"""Where this process has seen requests' messages. Reading a channel is rationed, and a lost hint costs one search."""

from collections import OrderedDict

from gatepost.listeners.slack.channel import Posted
from gatepost.listeners.slack.trail import Trail

MOST = 10_000


class Hints:
    def __init__(self) -> None:
        self._seen: OrderedDict[str, tuple[Posted, int | None]] = OrderedDict()

    def recall(self, trail: Trail) -> Posted | None:
        """It has no mark if the request has moved on, since another worker may have written anything meanwhile."""
        if trail.request.id not in self._seen:
            return None
        posted, seq = self._seen[trail.request.id]
        return posted if seq == trail.seq else posted._replace(mark="")

    def note(self, trail: Trail, posted: Posted, *, current: bool) -> None:
        """`current` says that the message is known to show this trail."""
        self._seen[trail.request.id] = posted, trail.seq if current else None
        self._seen.move_to_end(trail.request.id)
        if len(self._seen) > MOST:
            self._seen.popitem(last=False)

    def forget(self, trail: Trail) -> None:
        self._seen.pop(trail.request.id, None)
