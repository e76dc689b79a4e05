"""Keeps a process's waiters from using up the long polls of a namespace: 1,200 at once, by default."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from time import monotonic

from gatepost.temporal.settings import Settings

CHECKS_A_SECOND = 20
"""How often the process looks at quiet runs for which it has no long poll, all of them together."""
LONGEST_BACKOFF = 30.0


class PollBudget:
    """A quarter of the polls is kept for runs in which something is happening, such as a decision."""

    def __init__(self, most: int) -> None:
        self._most, self._open = most, set[object]()
        self._refused_until = self._backoff = self._next_check = 0.0
        self._in_line = 0

    def has_room(self, *, active: bool) -> bool:
        most = self._most if active else self._most * 3 // 4
        return len(self._open) < most and monotonic() >= self._refused_until

    @contextmanager
    def polling(self) -> Iterator[None]:
        self._open.add(poll := object())
        try:
            yield
        finally:
            self._open.discard(poll)

    def refused(self) -> None:
        """Open no long poll for a while, and for longer if the next is refused too."""
        now = monotonic()
        if now >= self._refused_until:
            again = now - self._refused_until < LONGEST_BACKOFF
            self._backoff = min(2 * self._backoff, LONGEST_BACKOFF) if again and self._backoff else 1.0
            self._refused_until = now + random.uniform(self._backoff / 2, self._backoff)

    @contextmanager
    def in_line(self) -> Iterator[None]:
        """Around a wait for a check."""
        self._in_line += 1
        try:
            yield
        finally:
            self._in_line -= 1

    def wait_for_check(self) -> float:
        """The seconds until a quiet run's turn to be looked at. Those who have left the line do not put it off."""
        now = monotonic()
        last = min(max(self._next_check, now), now + self._in_line / CHECKS_A_SECOND)
        self._next_check = last + 1 / CHECKS_A_SECOND
        return max(self._next_check - now, 0.5)


@cache
def budget_of(address: str, namespace: str) -> PollBudget:
    """One for all the clients of a process."""
    return PollBudget(Settings.load().max_polls)
