"""Divides rows into ranges of a number, lowest first, for a store that can count and filter but cannot sort."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

FIRST_ROWS, MOST_ROWS = 130, 520
"""The fewest rows in the first range, and in any later one once it has doubled. A range has up to three times that."""
SAMPLE = 20
GUESSES = 8
"""After so many counts for one range, every other one halves what is left, so that no spread of numbers is slow."""


class Probe(NamedTuple):
    """The rows from the range's start to before `end`."""

    end: int
    rows: int


@dataclass(frozen=True)
class Ranges:
    """`count` and `sample` take a start and an end. A sample is the numbers of any `SAMPLE` rows in between."""

    count: Callable[[int, int], Awaitable[int]]
    sample: Callable[[int, int], Awaitable[list[int]]]

    async def between(self, start: int, end: int, guess: int | None = None) -> AsyncGenerator[tuple[int, int]]:
        """Ranges that cover it with no gap, whatever the counts say. `guess` is where the first may end."""
        rows = FIRST_ROWS
        while start < end:
            cut = await self._cut(start, end, rows, guess)
            yield start, cut
            rows, start, guess = min(2 * rows, MOST_ROWS), cut, cut + 2 * (cut - start)

    async def _cut(self, start: int, end: int, rows: int, guess: int | None) -> int:
        """An end that leaves enough rows and not too many. Rows that tie cannot be parted."""
        search = _Search(rows, low=Probe(start, 0), high=Probe(end + 1, 0))
        while search.high.end - search.low.end > 1:
            sample = []
            if guess is None or not search.low.end < guess < search.high.end:
                sample = sorted(await self.sample(search.low.end, min(search.high.end, end)))
                if len(sample) < SAMPLE:
                    break
                guess = min(sample[0] + 1, search.high.end - 1)
            probe = Probe(guess, await self.count(start, guess))
            if rows <= probe.rows <= 3 * rows:
                return guess
            guess = search.narrow(probe, sample)
        return min(search.high.end, end)


@dataclass
class _Search:
    """For an end between `low`, which leaves too few rows, and `high`, which leaves too many or is not counted yet.

    The lowest of a sample divides the rows by its size if they come in no order. If they come in order, as under
    one timeout, it cuts off only the sample, but that shows how densely they lie.
    """

    rows: int
    low: Probe
    high: Probe
    last: Probe | None = None
    in_order: bool = False
    steps: int = 0

    def narrow(self, probe: Probe, sample: list[int]) -> int | None:
        """The next end to try, or None to take a sample."""
        self.steps += 1
        in_a_gap = probe.rows in (self.low.rows, self.high.rows)
        if sample:
            self.in_order = 0 < self.high.rows < 2 * probe.rows
        self.low, self.high = (probe, self.high) if probe.rows < self.rows else (self.low, probe)
        if self.high.rows and ((in_a_gap and self.in_order) or (self.steps > GUESSES and self.steps % 2)):
            return (self.low.end + self.high.end) // 2
        if in_a_gap:
            return None
        other, self.last = Probe(sample[-1], probe.rows + SAMPLE) if sample else self.last, probe
        return _secant(probe, other, 3 * self.rows // 2)


def _secant(one: Probe, other: Probe | None, rows: int) -> int | None:
    """Where so many rows end, if they are spread as evenly as between these two."""
    if other is None or other.rows == one.rows:
        return None
    return one.end + (rows - one.rows) * (other.end - one.end) // (other.rows - one.rows)
