import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatepost.core.model.line_diff import LineDiff

LINES = st.lists(st.sampled_from(["a", "b", "c", "d", "", "e ", "f\r"]), max_size=60)


def text(lines):
    return "".join(f"{line}\n" for line in lines)


def shown(before, after):
    diff = LineDiff(before, after)
    return [diff.margin(line) + line.text for line in diff.lines()]


def applied(diff, old):
    """What a reader who trusts the difference takes the new text to be. It checks each line's numbers on the way."""
    new, at = [], 0
    for line in diff.lines():
        if line.sign == "…":
            count = int(line.text.split()[0].replace(",", ""))
            new, at = new + old[at : at + count], at + count
            continue
        if line.sign != "+":
            at += 1
            assert (line.old, line.text) == (at, old[at - 1])
        if line.sign != "-":
            new.append(line.text)
            assert line.new == len(new)
    assert at == len(old)
    return new + old[at:]


@given(LINES, LINES, st.sampled_from([0, 20, 100_000]))
def test_the_difference_is_true_however_short_the_search(old, new, steps):
    old, new = [*old, "end"], ["start", *new]
    assert applied(LineDiff(text(old), text(new), steps), old) == new


def test_unchanged_stretches_are_counted_and_left_out():
    old = [f"line {number}" for number in range(1, 21)]
    assert shown(text(old), text([*old[:9], "ten", *old[10:]])) == [
        "      … 6 unchanged lines",
        *[f" {number}  {number}   line {number}" for number in (7, 8, 9)],
        "10    - line 10",
        "   10 + ten",
        *[f"{number} {number}   line {number}" for number in (11, 12, 13)],
        "      … 7 unchanged lines",
    ]


@pytest.mark.parametrize(
    ("before", "after"), [("a\n", "a"), ("a\r\n", "a\n"), ("", "\n"), ("a", "a "), ("a\fb", "a\nb")]
)
def test_a_change_of_white_space_is_a_difference(before, after):
    assert shown(before, after)
    assert LineDiff(after, after).summary == "No difference"


def test_scattered_changes_among_repeated_lines_are_found():
    chance = random.Random(1)
    old = chance.choices(["{", "}", "a = 1", "b = 2"], k=30_000)
    new = [line for number, line in enumerate(old) if number % 100]
    diff = LineDiff(text(old), text(new))
    assert applied(diff, old) == new
    assert diff.removed + diff.added < 400


def test_each_line_of_a_long_replaced_stretch_is_beside_its_counterpart():
    old, new = ([f"{word} {number}" for number in range(50)] for word in ("old", "new"))
    diff = LineDiff(text(old), text(new))
    assert [line.text for line in diff.lines()][:4] == ["old 0", "new 0", "old 1", "new 1"]
    assert applied(diff, old) == new
