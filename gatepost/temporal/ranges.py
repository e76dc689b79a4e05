"""Divides rows into ranges of a number, lowest first, for a store that can count and filter but cannot sort."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

SAMPLE = 20
GUESSES = 12
"""After so many counts for one range, every other one ignores the spacing, so that no spread of numbers is slow."""


class Probe(NamedTuple):
    """The rows from the range's start to before `end`."""

    end: int
    rows: int


@dataclass
class Ranges:
    """`count` takes a start and an end. `sample` gives the numbers of any `SAMPLE` rows from a start on."""

    count: Callable[[int, int], Awaitable[int]]
    sample: Callable[[int], Awaitable[list[int]]]
    spacing: float | None = None
    """How far apart the rows lay where the last range ended."""

    async def cut(self, start: int, end: int, rows: int, guess: int | None = None) -> Probe:
        """An end past `start` that leaves so many rows, or up to three times that. Rows that tie cannot be parted."""
        search = _Search(rows, low=Probe(start, 0), spacing=self.spacing)
        if guess is None and self.spacing:
            search.last = search.low
            guess = search.by_spacing(search.low)
        while True:
            if guess is None:
                sample = sorted(await self.sample(search.low.end))
                if len(sample) < SAMPLE:
                    return Probe(end, search.low.rows + len(sample))
                guess = search.by_sample(sample)
            guess = min(max(guess, search.low.end + 1), end)
            probe = Probe(guess, await self.count(start, guess))
            guess, self.spacing = search.narrow(probe), search.spacing
            if probe.rows <= 3 * rows and (probe.rows >= rows or probe.end == end):
                return probe
            if search.high and search.high.end - search.low.end <= 1:
                return search.high


@dataclass
class _Search:
    """For an end between `low`, which leaves too few rows, and `high`, which leaves too many.

    `last` is the latest probe that lay among rows, and `stride` how far the latest step down went.
    """

    rows: int
    low: Probe
    spacing: float | None
    high: Probe | None = None
    last: Probe | None = None
    stride: int = 1000
    steps: int = 0

    def by_sample(self, sample: list[int]) -> int:
        # On the short side, so that the count after this one lands among the rows and measures them.
        self.spacing, self.last = min((each - sample[0]) / at for at, each in enumerate(sample) if at) / 2, None
        return sample[0] + 1

    def by_spacing(self, probe: Probe) -> int:
        """From far above it stops short, since a small error would take it past the first row."""
        return probe.end + round((max(3 * self.rows // 2, probe.rows // 16) - probe.rows) * (self.spacing or 0))

    def narrow(self, probe: Probe) -> int | None:
        """The next end to try, or None to take a sample."""
        self.steps += 1
        in_a_gap = probe.rows in (self.low.rows, self.high and self.high.rows)
        if not in_a_gap:
            if self.last and self.last.rows != probe.rows:
                self.spacing = abs((probe.end - self.last.end) / (probe.rows - self.last.rows))
            self.last = probe
        if probe.rows < self.rows:
            self.low = probe
        else:
            self.stride, self.high = self.high.end - probe.end if self.high else self.stride, probe
        guess = None if in_a_gap or not self.spacing else self.by_spacing(probe)
        if self.steps >= GUESSES and self.steps % 2:
            guess = None
        if self.high is None or (guess and self.low.end < guess < self.high.end):
            return guess
        middle = (self.low.end + self.high.end) // 2
        return max(middle, self.high.end - 16 * self.stride)
