import random
from bisect import bisect_left
from itertools import islice

import pytest

from gatepost.temporal.ranges import SAMPLE, Ranges

NOW, HOUR, END, ROWS = 1_800_000_000_000, 3_600_000, 10**15, 130
DEADLINES = {
    "one timeout": lambda opened, pick: opened + 24 * HOUR,
    "any timeout": lambda opened, pick: opened + pick.randrange(24 * HOUR),
    "a few timeouts": lambda opened, pick: opened + pick.choice([HOUR, 24 * HOUR, 720 * HOUR, END // 4]),
    "mostly none": lambda opened, pick: opened + (HOUR if pick.random() < 0.002 else END // 4),
    "the newest first": lambda opened, pick: 2 * NOW - opened,
    "a batch a day": lambda opened, pick: opened + (opened - NOW) * 5 // HOUR * 24 * HOUR,
}


class Store:
    """Like Temporal's, it gives the rows that were added last."""

    def __init__(self, numbers):
        self.newest, self.sorted, self.calls = numbers[::-1], sorted(numbers), 0

    def rows(self, start, end):
        return bisect_left(self.sorted, end) - bisect_left(self.sorted, start)

    async def count(self, start, end):
        self.calls += 1
        return self.rows(start, end)

    async def sample(self, start):
        self.calls += 1
        return list(islice((each for each in self.newest if start <= each), SAMPLE))


def store_of(deadline, size, seed=1):
    pick = random.Random(seed)
    opened = sorted(NOW + pick.randrange(HOUR) for _ in range(size))
    return Store([DEADLINES[deadline](each, pick) for each in opened])


@pytest.mark.parametrize("size", [1000, 100_000])
@pytest.mark.parametrize("deadline", DEADLINES)
async def test_the_first_range_is_small_and_found_in_a_few_calls(deadline, size):
    store = store_of(deadline, size)
    first = await Ranges(store.count, store.sample).cut(0, END, ROWS)
    assert ROWS <= store.rows(0, first.end) == first.rows <= 3 * ROWS
    assert store.calls <= (24 if deadline == "a batch a day" else 12)

    store.calls = 0
    assert await Ranges(store.count, store.sample).cut(0, END, ROWS, guess=first.end) == first
    assert store.calls == 1


@pytest.mark.parametrize("deadline", ["one timeout", "a few timeouts"])
async def test_with_steady_arrivals_the_next_range_takes_one_count(deadline):
    store = store_of(deadline, 100_000)
    ranges = Ranges(store.count, store.sample)
    first = await ranges.cut(0, END, ROWS)
    store.calls = 0
    await ranges.cut(first.end, END, 4 * ROWS)
    assert store.calls == 1


@pytest.mark.parametrize(
    "numbers",
    [[], [0], [END - 1] * 900, [7] * 900 + [8] * 900, [int(1.01**n) for n in range(3000)], list(range(5000, 0, -1))],
    ids=["none", "one", "all last", "ties", "exponential", "reversed"],
)
async def test_the_ranges_reach_the_end_however_the_numbers_lie(numbers):
    store, start = Store(numbers), 0
    ranges = Ranges(store.count, store.sample)
    while start < END:
        store.calls = 0
        cut = await ranges.cut(start, END, ROWS)
        assert store.calls <= 120
        assert start < cut.end <= END
        assert store.rows(start, cut.end) <= max(3 * ROWS + SAMPLE, 900)
        start = cut.end
