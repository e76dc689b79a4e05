"""Limits how often each caller may ask. Each replica counts for itself."""

from collections import OrderedDict
from time import monotonic

from gatepost.server.problems import Denied

REMEMBERED = 10_000


class Rates:
    """A minute's requests may come at once; after that, they are let in evenly."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._left: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def spend(self, key: str) -> None:
        now = monotonic()
        left, then = self._left.pop(key, (self._per_minute, now))
        left = min(self._per_minute, left + (now - then) * self._per_minute / 60)
        self._left[key] = (left - 1 if left >= 1 else left, now)
        if len(self._left) > REMEMBERED:
            self._left.popitem(last=False)
        if left < 1:
            raise Denied("too_many_requests", f"The limit is {self._per_minute:,} requests a minute. Slow down.")
