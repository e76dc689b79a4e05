"""Standing approvals in memory."""

from collections.abc import Callable

from gatepost.core.worker.served_app import ServedApp
from gatepost.testing.clock import Clock


class MemoryGrants:
    def __init__(self, clock: Clock, served: Callable[[], ServedApp]) -> None:
        self._clock, self._served = clock, served
