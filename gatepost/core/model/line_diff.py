"""The lines that differ between two texts, in time that grows with their length.

difflib is quadratic or worse on repeated lines. Here the search has a budget. Once that is spent, lines that could
have been matched are shown as removed and added: the difference is then longer than it need be, but still true.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

CONTEXT = 3
LONG_STRETCH = 10
SEARCH_STEPS = 50_000
EDITS_PER_SEARCH = 40

Pair = tuple[int, int]
_Path = tuple[int, int, "_Path"] | None
"""Matched places, last first."""


class Line(NamedTuple):
    """`old` and `new` count from 1, and are 0 on the side that lacks the line. "…" stands for unchanged lines.

    `counterpart` is the line that it replaces or is replaced by, where as many lines went as came.
    """

    sign: Literal[" ", "-", "+", "…"]
    old: int
    new: int
    text: str
    counterpart: str | None = None


class LineDiff:
    def __init__(self, before: str, after: str, steps: int = SEARCH_STEPS) -> None:
        self._old, self._new = _split(before, after)
        self._pairs = matches(self._old, self._new, steps)
        self._digits = len(str(max(len(self._old), len(self._new))))
        self.removed, self.added = len(self._old) - len(self._pairs), len(self._new) - len(self._pairs)

    @property
    def summary(self) -> str:
        changed = self.removed or self.added
        return f"Lines: {self.removed:,} removed, {self.added:,} added" if changed else "No difference"

    def margin(self, line: Line) -> str:
        """Its two numbers and its sign, as wide as those of every other line."""
        return f"{str(line.old or '').rjust(self._digits)} {str(line.new or '').rjust(self._digits)} {line.sign} "

    def lines(self) -> Iterator[Line]:
        """Those that changed, and a few around them."""
        done = first = 0
        for removed, added in gaps(self._pairs, len(self._old), len(self._new)):
            yield from self._unchanged(range(done, removed.start), added.start - removed.start, first, CONTEXT)
            yield from self._changed(removed, added)
            done, first = removed.stop, CONTEXT
        if first:
            yield from self._unchanged(range(done, len(self._old)), self.added - self.removed, first, 0)

    def _unchanged(self, places: range, shift: int, first: int, last: int) -> Iterator[Line]:
        left_out = len(places) - first - last
        for at in places[:first] if left_out > 1 else places:
            yield Line(" ", at + 1, at + 1 + shift, self._old[at])
        if left_out > 1:
            yield Line("…", 0, 0, f"{left_out:,} unchanged lines")
            yield from self._unchanged(places[first + left_out :], shift, last, 0)

    def _changed(self, removed: range, added: range) -> Iterator[Line]:
        """In a long stretch of replaced lines, each is followed by its counterpart, so that both are in view."""
        old, new, shift, paired = self._old, self._new, added.start - removed.start, len(removed) == len(added)
        went = (Line("-", at + 1, 0, old[at], new[at + shift] if paired else None) for at in removed)
        came = (Line("+", 0, at + 1, new[at], old[at - shift] if paired else None) for at in added)
        return chain.from_iterable(
            zip(went, came, strict=True) if paired and len(removed) > LONG_STRETCH else (went, came)
        )


def _split(*texts: str) -> list[list[str]]:
    """A line end on which the texts disagree stays, so that it shows as a difference."""
    end = "\r\n" if all(text.count("\n") == text.count("\r\n") for text in texts) else "\n"
    all_ended = all(text.endswith(end) for text in texts if text)
    return [(text.removesuffix(end) if all_ended else text).split(end) if text else [] for text in texts]


def gaps(pairs: list[Pair], old_length: int, new_length: int) -> Iterator[tuple[range, range]]:
    """The places that were removed and added between each two matches, where there are any."""
    x = y = 0
    for to_x, to_y in [*pairs, (old_length, new_length)]:
        if to_x > x or to_y > y:
            yield range(x, to_x), range(y, to_y)
        x, y = to_x + 1, to_y + 1


def matches(old: Sequence[Hashable], new: Sequence[Hashable], steps: int = SEARCH_STEPS) -> list[Pair]:
    """The places of equal lines, rising on both sides. A line that one side lacks cannot match, and is set aside."""
    shared = set(old) & set(new)
    xs, ys = ([at for at, line in enumerate(lines) if line in shared] for lines in (old, new))
    search = _Search([old[x] for x in xs], [new[y] for y in ys], steps)
    return [(xs[x], ys[y]) for x, y in search.matches()]


class _Search:
    """Patience diff: lines that each side has once are anchors. Myers' algorithm matches what lies between them."""

    def __init__(self, old: list[Hashable], new: list[Hashable], steps: int) -> None:
        self._old, self._new = old, new
        self._steps = steps + len(old)

    def matches(self) -> list[Pair]:
        found: list[Pair] = []
        x = y = 0
        for end_x, end_y in [*self._anchors(), (len(self._old), len(self._new))]:
            while x < end_x and y < end_y and self._steps > 0:
                x, y, path = self._furthest(x, y, end_x, end_y)
                found += _in_order(path)
            found.append((end_x, end_y))
            x, y = end_x + 1, end_y + 1
        return found[:-1]

    def _anchors(self) -> list[Pair]:
        """The longest run of them that is in the same order on both sides."""
        in_old, in_new = Counter(self._old), Counter(self._new)
        places = {line: y for y, line in enumerate(self._new) if in_old[line] == in_new[line] == 1}
        ends: list[int] = []
        paths: list[_Path] = [None]
        for x, line in enumerate(self._old):
            if (y := places.get(line)) is not None:
                length = bisect_left(ends, y)
                ends[length : length + 1] = [y]
                paths[length + 1 : length + 2] = [(x, y, paths[length])]
        return _in_order(paths[-1])

    def _furthest(self, x: int, y: int, end_x: int, end_y: int) -> tuple[int, int, _Path]:
        """How far a few edits get, and what matches on the way."""
        old, new = self._old, self._new
        starts: dict[int, tuple[int, _Path]] = {x - y: (x, None)}
        best: tuple[int, int, _Path] = (x, y, None)
        for _ in range(EDITS_PER_SEARCH):
            reached, starts = starts, {}
            for diagonal, (start, path) in reached.items():
                x, y = start, start - diagonal
                while x < end_x and y < end_y and old[x] == new[y]:
                    x, y, path = x + 1, y + 1, (x, y, path)
                self._steps -= 1 + x - start
                if x + y > best[0] + best[1]:
                    best = (x, y, path)
                if (x, y) == (end_x, end_y) or self._steps <= 0:
                    return best
                for beside, to, possible in ((diagonal - 1, x, y < end_y), (diagonal + 1, x + 1, x < end_x)):
                    if possible and (beside not in starts or starts[beside][0] < to):
                        starts[beside] = (to, path)
        return best


def _in_order(path: _Path) -> list[Pair]:
    pairs = []
    while path:
        x, y, path = path
        pairs.append((x, y))
    return pairs[::-1]
