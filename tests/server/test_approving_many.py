"""Approving many over REST."""

import pytest

from gatepost import Policy
from gatepost.core.model import limits
from tests.server.conftest import refusal

PATH = "/api/approvals/approve"


async def opened(office, reviewer="group:finance", **options):
    policy = Policy(reviewers=[reviewer], editable=True)
    return (await office.client.allow("Pay", "pay", {"secret": 1}, policy=policy, **options)).id


async def test_each_item_is_the_request_or_the_problem_in_order(any_office):
    office = any_office
    plain, edited, theirs = await opened(office), await opened(office, risk="high"), await opened(office, "eve")
    await office.client.approve(edited, by="ben", groups=["finance"], params={"secret": 2})
    ids = [edited, plain, theirs, "no~such", "nonsense"]

    answer = await office.ana.post(PATH, json={"requests": [{"id": id} for id in ids], "comment": "Fine"})

    items = answer.json()["items"]
    assert (answer.status_code, [item["id"] for item in items]) == (200, ids)
    codes = [item["problem"] and item["problem"]["code"] for item in items]
    assert codes == ["stale", None, "not_eligible", "unknown_request", "unknown_request"]
    assert (items[1]["request"]["approved"], items[1]["request"]["votes"][0]["comment"]) == (True, "Fine")
    assert (items[0]["request"], items[0]["problem"]["request"]["revision"]) == (None, 2)
    assert "secret" not in str(items[2])
    again = await office.ana.post(PATH, json={"requests": [{"id": edited, "revision": 2}]})
    assert again.json()["items"][0]["request"]["approved"]


async def test_batch_sent_twice_under_one_key_counts_once(office):
    body = {"requests": [{"id": await opened(office, risk=risk)} for risk in ("medium", "high")]}
    for _ in range(2):
        items = (await office.ana.post(PATH, json=body, headers={"Idempotency-Key": "k"})).json()["items"]
        assert [len(item["request"]["votes"]) for item in items] == [1, 1]
    items = (await office.ana.post(PATH, json=body)).json()["items"]
    assert [item["problem"]["code"] for item in items] == ["already_settled", "already_voted"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ([{"id": "a~b"}] * limits.BATCH, f"at most {limits.BATCH}"),
        (["a~b"], "requests.1"),
        ([{"id": "a~b", "revision": 0}], "revision"),
        ([{"id": "a~b", "params": {}}], "params"),
    ],
)
async def test_bad_batch_is_refused_whole(office, more, cause):
    id = await opened(office)
    answer = await office.ana.post(PATH, json={"requests": [{"id": id}, *more]})
    assert refusal(answer) == (422, "invalid")
    assert cause in answer.json()["detail"]
    assert (await office.client.request(id)).votes == []


async def test_only_a_reviewer_may_send_one(office):
    body = {"requests": [{"id": await opened(office)}]}
    assert refusal(await office.sam.post(PATH, json=body)) == (403, "forbidden")
    assert refusal(await office.stranger.post(PATH, json=body)) == (401, "unauthenticated")
