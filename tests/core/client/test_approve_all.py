import asyncio
from itertools import repeat

import pytest

from gatepost import Policy
from gatepost.core.client import signaling
from gatepost.core.model import limits
from gatepost.core.model.errors import Invalid
from tests.server.shop import app

FINANCE = Policy(reviewers=["group:finance"], editable=True)


async def opened(client, count, policy=FINANCE, **options):
    return await asyncio.gather(*(client.allow("Pay", "pay", {"n": n}, policy=policy, **options) for n in range(count)))


async def test_each_request_gets_its_own_vote_or_error_in_order(stage):
    client = await stage.serve(app)
    first, claimed, rejected, last = await opened(client, 4)
    [edited] = await opened(client, 1, risk="high")
    [theirs] = await opened(client, 1, Policy(reviewers=["eve"]))
    ben = {"by": "ben", "groups": ["finance"]}
    await client.approve(edited.id, params={"n": 9}, **ben)
    await client.claim(claimed.id, **ben)
    await client.reject(rejected.id, **ben)

    asked = [last, edited, claimed, rejected, theirs, first]
    results = await client.approve_all(iter(asked), by="ana", groups=iter(["finance"]), comment="Checked")

    assert [each.code for each in results[1:-1]] == ["stale", "claimed", "already_settled", "not_eligible"]
    for request, result in [(last, results[0]), (first, results[-1])]:
        assert (result.id, result.approved) == (request.id, True)
        assert [(vote.by, vote.comment) for vote in result.votes] == [("ana", "Checked")]
    [again] = await client.approve_all([await client.request(edited.id)], by="ana", groups=["finance"])
    assert (again.approved, again.params) == (True, {"n": 9})


async def test_the_limit_is_taken_and_one_more_sends_nothing(memory):
    client = await memory.serve(app)
    requests = await opened(client, limits.BATCH + 1, None)
    for too_many in (requests, repeat(requests[0])):
        with pytest.raises(Invalid, match=f"At most {limits.BATCH}"):
            await client.approve_all(too_many, by="ana")
    assert (await client.request(requests[0].id)).votes == []
    assert [each.approved for each in await client.approve_all(requests[1:], by="ana")] == [True] * limits.BATCH
    assert await client.approve_all([], by="ana") == []


async def test_anything_but_a_list_of_requests_is_refused(memory):
    client = await memory.serve(app)
    [request] = await opened(client, 1, None)
    for wrong in (request, request.id, [request, request.id], None):
        with pytest.raises(Invalid, match="list of Requests"):
            await client.approve_all(wrong, by="ana")
    assert (await client.request(request.id)).votes == []


async def test_votes_sent_with_no_worker_are_queued_and_count_later(temporal, monkeypatch):
    client = await temporal.serve(app)
    requests = await opened(client, 2, None)
    await temporal.stop()
    monkeypatch.setattr(signaling, "WORKER_WAIT_SECONDS", 0.2)
    assert [each.code for each in await client.approve_all(requests, by="ana")] == ["queued", "queued"]
    await temporal.serve(app)
    assert [(await client.wait_decision(each.id)).approved for each in requests] == [True, True]
