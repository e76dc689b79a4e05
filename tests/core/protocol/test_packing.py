import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatepost.core.model.request import Request, Vote
from gatepost.core.model.serialization import Json, dump
from gatepost.core.protocol.activities import ActionResult
from gatepost.core.protocol.packing import LARGE_BYTES, Packer, is_packed, unpack
from gatepost.core.protocol.request_updates import update_of
from gatepost.core.protocol.values import Values
from gatepost.core.protocol.version import TooNew, decode, encode, encode_result

LARGE = "x" * LARGE_BYTES
NOW = datetime(2026, 1, 1, tzinfo=UTC)
# Few leaves, so that values and their parts repeat, and keys that mean something in a record.
leaves = st.sampled_from([None, True, 1, 1.0, 2**70, "", "a" * 1_200, "é" * 1_200])
keys = st.sampled_from(["params", "preview", "state", "packed", "refs", "0", "k" * 200])
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))
payloads = st.dictionaries(st.sampled_from(["params", "result", "events", "state"]), values, min_size=1)


def packed(payload: Json, known: Values) -> bytes:
    return Packer(dump(payload), known, adds=True).packed("engine")


@settings(deadline=None)
@given(st.lists(payloads, max_size=5))
def test_a_reader_gets_back_every_payload_exactly(history):
    writer, reader = Values(), Values()
    for payload in history:
        data = packed(payload, writer)
        whole = json.loads(unpack(data, reader) if is_packed(data) else data)
        whole.pop("engine", None)
        assert dump(whole) == dump(payload)


def test_a_value_that_shares_parts_with_an_earlier_one_stores_only_the_rest():
    known, lines = Values(), [{"line": number} for number in range(5_000)]
    assert len(packed({"params": {"lines": lines, "env": "prod"}}, known)) > 60_000
    assert len(packed({"params": {"lines": lines, "env": "test"}}, known)) < 400


def test_a_field_that_lacks_something_is_null_for_a_reader_that_skips_the_packing():
    known = Values()
    packed({"params": {"plan": LARGE}}, known)
    assert json.loads(packed({"params": {"plan": LARGE, "env": "test"}}, known))["params"] is None


def test_a_result_is_whole_unless_its_input_was_packed_and_as_it_was_unless_it_is_large():
    small, large = (ActionResult(how="done", result=[each, each]) for each in (LARGE[:7_000], LARGE))
    assert encode_result(small, Values()) == encode(small)
    assert json.loads(encode_result(large, Values()))["result"] == [LARGE, LARGE]


@pytest.mark.parametrize(
    "packing",
    [
        {"refs": [{"value": "unknown", "at": ["result"]}]},
        {"has": {"name": ["result", "nowhere"]}},
        {"has": {"name": ["how"]}, "refs": [{"value": "name", "at": []}]},
        {"unknown": 1},
    ],
)
def test_a_packing_that_cannot_be_followed_is_never_read_in_part(packing):
    with pytest.raises(TooNew, match=r"^It does not fit"):
        decode(ActionResult, dump({"engine": 2, "packed": packing, "how": "done", "result": None}), "It", Values())


@pytest.mark.parametrize(
    "change",
    [
        {"params": {"dry_run": True, "n": 2}},
        {"params": {"n": 2, "dry_run": 1}},
        {"votes": []},
        {"votes": [Vote(by=name, decision="approve", time=NOW) for name in ("ana", "ben")]},
        {"votes": [Vote(by=name, decision="approve", time=NOW) for name in ("ben", "cleo")]},
        {"claimed_by": None},
    ],
)
def test_an_update_gives_back_the_request_exactly(change):
    votes = [Vote(by="ana", decision="approve", time=NOW)]
    before = Request(
        id="r~1", run_id="r", graph="g", opened_at=NOW, params={"dry_run": 1, "n": 2}, votes=votes, claimed_by="ana"
    )
    after = before.model_copy(update=change)
    update, stored = update_of(7, before, after)
    assert dump(update.whole(before, Request.model_validate_json(dump(stored)))) == dump(after)
    assert b"ana" not in dump(stored)
