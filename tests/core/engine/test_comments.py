"""Comments, which decide nothing."""

import pytest

from gatepost.core.model import limits
from tests.core.engine.office import Desk, desk_for
from tests.core.engine.shop import happened, proposing, refunding, send_raw


async def test_a_reviewer_asks_and_the_starter_answers_and_nothing_is_decided(stage):
    desk = await desk_for(stage)
    await desk.comment("cfo", " Why so much?\n")
    for _ in range(2):
        await send_raw(stage, desk.request, decision="COMMENT", by="Sam", text="approve", id="reply")
    assert await desk.comment("eve", "Hello") == "not_eligible"
    request = await desk.look()
    assert [(each.by, each.text) for each in request.comments] == [("cfo", "Why so much?"), ("Sam", "approve")]
    assert (request.status, request.votes, request.revision) == ("pending", [], 1)
    events = await happened(desk.client, request.run_id, "request.commented")
    assert [event.by for event in events] == ["cfo", "Sam"]


async def test_a_claim_or_a_place_given_up_stops_no_comment_but_a_settlement_does(memory):
    desk = await desk_for(memory, reassign=True)
    assert [await desk.claim("max"), await desk.hand("cfo", "tom")] == [None, None]
    assert [await desk.comment(by, "Hm") for by in ("mia", "cfo", "tom")] == [None] * 3
    assert desk.request.claimed_by == "max"
    await desk.reject("max")
    assert await desk.comment("mia", "Hm") == "already_settled"


async def test_whoever_started_the_run_that_was_forked_may_comment(memory):
    desk = await desk_for(memory)
    fork = await desk.client.fork(desk.request.run_id, by="olga")
    forked = Desk(desk.client, *(await desk.client.wait(fork.run_id)).requests)
    assert [await forked.comment(by, "Hm") for by in ("sam", "olga")] == [None, None]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"text": " \n"}, "a comment has 1 to 4,000 characters"),
        ({"text": "x" * 4001}, "a comment has 1 to 4,000 characters"),
        ({}, "give the words as text or as comment"),
        ({"text": "a", "comment": "b"}, "not both"),
        ({"text": "a", "by": None}, "needs request_id and by"),
        ({"text": "a", "request_id": None}, "needs request_id and by"),
        ({"text": "a", "data": 1}, "takes no messages or data"),
        ({"text": "a", "params": {"amount": 1}}, "params go with"),
        ({"text": "a", "to": "tom"}, "to: Extra inputs"),
    ],
)
async def test_a_malformed_comment_is_refused_with_the_cause(memory, fields, cause):
    desk = await desk_for(memory)
    await send_raw(memory, desk.request, **{"decision": "comment", "by": "cfo", **fields})
    [refused] = await happened(desk.client, desk.request.run_id, "signal.refused")
    assert (refused.code, (await desk.look()).comments) == ("invalid", [])
    assert cause in refused.text


@pytest.mark.parametrize(
    ("text", "fit"), [("a", limits.COMMENTS), ("é" * 3990, 12), ("\x01" * 4000, 4)], ids=["many", "long", "escaped"]
)
async def test_a_request_that_is_full_of_comments_can_still_be_decided(memory, text, fit):
    desk = await desk_for(memory, editable=True)
    for _ in range(fit):
        await send_raw(memory, desk.request, decision="comment", by="sam", comment=text)
    assert (await desk.comment("sam", text), "at most 100 comments" in desk.told) == ("invalid", True)
    assert [await desk.approve("max", comment=text), await desk.edit("fay", 30)] == [None, None]
    assert len(desk.request.comments) == fit


async def test_the_open_requests_of_a_run_share_a_limit_so_that_it_can_roll_over(memory):
    refund, _ = refunding()
    client = await memory.serve(proposing(*(refund.call(order) for order in "ABCD")))
    desks = [Desk(client, request) for request in (await client.invoke("refunds")).requests]
    for desk in desks[:3]:
        assert [await desk.comment("ana", "\x01" * 4000) for _ in range(4)] == [None] * 4
    assert await desks[3].comment("ana", "\x01" * 4000) == "invalid"
    assert "The open requests of a run hold at most 300,000 bytes" in desks[3].told
    await desks[0].reject("ana")
    assert await desks[3].comment("ana", "\x01" * 4000) is None
