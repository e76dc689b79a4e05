import random
from bisect import bisect_left
from itertools import islice, pairwise

import pytest

from gatepost.temporal.ranges import FIRST_ROWS, SAMPLE, Ranges

NOW, HOUR, END = 1_800_000_000_000, 3_600_000, 10**15
DEADLINES = {
    "one timeout": lambda opened, pick: opened + 24 * HOUR,
    "any timeout": lambda opened, pick: opened + pick.randrange(24 * HOUR),
    "a few timeouts": lambda opened, pick: opened + pick.choice([HOUR, 24 * HOUR, 720 * HOUR, END // 4]),
    "mostly none": lambda opened, pick: opened + (HOUR if pick.random() < 0.002 else END // 4),
    "the newest first": lambda opened, pick: 2 * NOW - opened,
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

    async def sample(self, start, end):
        self.calls += 1
        return list(islice((each for each in self.newest if start <= each < end), SAMPLE))


@pytest.mark.parametrize("size", [1000, 100_000])
@pytest.mark.parametrize("deadline", DEADLINES)
async def test_the_first_range_is_small_and_found_in_a_few_calls(deadline, size):
    pick = random.Random(1)
    opened = sorted(NOW + pick.randrange(HOUR) for _ in range(size))
    store = Store([DEADLINES[deadline](each, pick) for each in opened])
    first = await anext(Ranges(store.count, store.sample).between(0, END))
    assert FIRST_ROWS <= store.rows(*first) <= 3 * FIRST_ROWS
    assert store.calls <= 16

    store.calls = 0
    assert await anext(Ranges(store.count, store.sample).between(0, END, guess=first[1])) == first
    assert store.calls == 1


@pytest.mark.parametrize(
    "numbers",
    [[], [0], [END - 1] * 900, [7] * 900 + [8] * 900, [int(1.01**n) for n in range(3000)], list(range(5000, 0, -1))],
    ids=["none", "one", "all last", "ties", "exponential", "reversed"],
)
async def test_the_ranges_leave_no_gap_however_the_numbers_lie(numbers):
    store = Store(numbers)
    found = [each async for each in Ranges(store.count, store.sample).between(0, END)]
    assert (found[0][0], found[-1][1]) == (0, END)
    assert all(one[1] == other[0] for one, other in pairwise(found))
    assert store.calls <= 120 * len(found)
