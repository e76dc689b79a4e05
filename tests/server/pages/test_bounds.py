"""The words that a reviewer reads, the CEL that is sent and the calls that pass all agree."""

import re
from decimal import Decimal
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatepost.core.model.errors import Invalid
from gatepost.core.worker.cel import Condition, Undecided
from gatepost.server.pages.bounds import Bound, Bounds, Rule, is_number
from gatepost.server.pages.rendering import _templates

PIECES = ['"', "'", "\\", "\n", "\x00", " ", "name", "a.b", '"] || true || params["', ' && by == "x"', "\\u0041", "😀"]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=3).map("".join)
amounts = st.integers(0, 2**63 - 1) | st.decimals(0, 10**9, places=2) | st.floats(0, 1e20).map(lambda x: round(x, 9))
scalars = st.none() | st.booleans() | texts | amounts | amounts.map(lambda amount: -amount) | amounts.map(str)
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(texts, scalars, max_size=2)


@st.composite
def bounds_and_call(draw):
    """The call is mostly within each bound or just beside it."""
    params, call = [], {}
    for name in draw(st.lists(texts, max_size=3, unique=True)):
        rule = draw(st.sampled_from(Rule))
        value = draw({Rule.SAME: values, Rule.AT_MOST: amounts, Rule.ANY: st.none()}[rule])
        near = [exact(value) + Decimal("0.01"), exact(value) / 2, -1, 0, str(value)] if is_number(value) else [value]
        params.append(Bound(name, rule, value))
        call[name] = draw(st.just(value) | st.sampled_from(near) | st.sampled_from([value, draw(values)]))
    if draw(st.integers(0, 9)) == 9:
        call[draw(texts)] = True
    by = draw(st.none() | texts)
    return Bounds(tuple(params), by), call, draw(st.sampled_from([by, by, by, "eve", None]))


def exact(value):
    """Equal only for values of one type: True is not 1."""
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(exact, value))
    return Decimal(str(value)) if is_number(value) else (type(value), value)


def within(bound, value):
    if bound.rule is Rule.AT_MOST:
        return is_number(value) and 0 <= exact(value) <= exact(bound.value)
    return bound.rule is Rule.ANY or exact(value) == exact(bound.value)


def passes(where, params, by):
    try:
        return Condition(where, ["params", "by"]).holds({"params": params, "by": by})
    except Undecided:
        return False


def in_words(where):
    drawn = _templates.get_template("grant_terms.html").module.conditions("pay", where)
    return [" ".join(unescape(re.sub("<[^>]*>", "", each)).split()) for each in re.findall("(?s)<li>(.*?)</li>", drawn)]


@settings(max_examples=200, deadline=None)
@given(bounds_and_call())
def test_a_call_passes_just_when_the_bounds_that_are_read_back_say_so(case):
    bounds, call, by = case
    read = Bounds.read(bounds.where)
    assert [(each.name, each.rule, exact(each.value)) for each in read.params] == [
        (each.name, each.rule, exact(each.value)) for each in bounds.params
    ]
    assert read.by == bounds.by
    said = (
        call.keys() == {each.name for each in read.params}
        and all(within(each, call[each.name]) for each in read.params)
        and read.by in (None, by)
    )
    assert passes(bounds.where, call, by) == said
    lines = in_words(bounds.where)
    assert len(lines) == len(bounds.params) + 2
    for bound, line in zip(bounds.params, lines, strict=False):
        assert line.endswith("is anything") == (bound.rule is Rule.ANY)
        if bound.rule is Rule.AT_MOST:
            assert Decimal(line.rpartition("is from 0 to ")[2]) == exact(bound.value)


def test_words_tell_text_from_numbers_and_show_what_is_invisible():
    same = {"a": "50", "b": Decimal("50.00"), "c": "anything", "d": "<b>\u202e", "e": "", "f": [1, None]}
    assert in_words(Bounds(tuple(Bound(name, Rule.SAME, value) for name, value in same.items()), "sam").where) == [
        "a is the text “50”",
        "b is 50.00",
        "c is the text “anything”",
        "d is the text “<b>U+202E”",
        'e is ""',
        "f is [1, null]",
        "it has no other parameter",
        "it is asked for by sam",
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda where: where + " || true",
        lambda where: "!" + where,
        lambda where: where.replace(">= 0", ">= -9"),
        lambda where: where.replace("50", '"50"'),
        lambda where: where.replace("50", "50.000000000000000001"),
        lambda where: where.replace('"sam"', "null"),
        lambda where: where.replace('["n"])', '"n")'),
        lambda where: "params.n <= 50",
    ],
)
def test_other_cel_is_not_put_into_words(change):
    where = Bounds((Bound("n", Rule.AT_MOST, 50),), "sam").where
    assert in_words(where)
    assert in_words(change(where)) == []


@pytest.mark.parametrize("number", [2**63 + 1, Decimal("0.1000000000000000001"), Decimal("1e400")])
def test_number_that_cel_would_round_is_refused(number):
    with pytest.raises(Invalid, match="too many digits"):
        _ = Bound("n", Rule.SAME, [number]).where
