"""Standing approvals over REST."""

import pytest

from tests.core.client.test_grants import passes, serve
from tests.server.conftest import PEOPLE, Office, refusal

BODY = {"action": "refund", "lease": "1h", "where": "params.amount <= 50", "uses": 3, "budget": {"amount": 99.9}}


@pytest.fixture
async def office(memory):
    crowded = ("review", *(f"a group with a long name, which sorts early, number {n}" for n in range(199)), "finance")
    return Office(await serve(memory), PEOPLE | {"cy": crowded})


async def test_a_reviewer_makes_reads_and_revokes_a_grant(office):
    made = [await office.ana.post("/api/grants", json=BODY, headers={"Idempotency-Key": "k"}) for _ in range(2)]
    assert made[0].json() == made[1].json()
    path = f"/api/grants/{made[0].json()['id']}"
    assert await passes(office.client, "0.90")
    (grant,) = (await office.ben.get("/api/grants")).json()["items"]
    assert (grant["by"], grant["uses_left"], grant["budget_left"]) == ("ana", 2, {"amount": "99.00"})
    assert (await office.cy.post(f"{path}/revoke")).json()["revoked_by"] == "cy"
    assert (await office.ida.get(path)).json()["status"] == "revoked"
    assert [each["by"] for each in (await office.ida.get(f"{path}/audit")).json()["items"]] == ["ana", None, "cy"]
    assert (await office.ana.get("/api/grants")).json() == {"items": [], "next": None}


async def test_a_grant_is_for_the_reviewers_of_its_action_and_auditors(office):
    path = f"/api/grants/{(await office.ana.post('/api/grants', json=BODY)).json()['id']}"
    assert refusal(await office.eve.post("/api/grants", json=BODY)) == (403, "not_eligible")
    for response in [
        await office.eve.get(path),
        await office.eve.get(f"{path}/audit"),
        await office.eve.post(f"{path}/revoke"),
    ]:
        assert refusal(response) == (404, "unknown_grant")
    assert (await office.eve.get("/api/grants?ended=true")).json()["items"] == []
    for response in [
        await office.sam.get("/api/grants"),
        await office.ida.post("/api/grants", json=BODY),
        await office.ida.post(f"{path}/revoke"),
    ]:
        assert refusal(response) == (403, "forbidden")
    trail = (await office.ana.get(f"{path}/audit")).json()["items"]
    assert [(each["by"], each["grant"]["status"]) for each in trail] == [("ana", "active"), ("eve", "active")]


@pytest.mark.parametrize(
    "wrong", [{"lease": "9h"}, {"where": "1 +"}, {"budget": {"order": 1}}, {"uses": "3"}, {"by": "cfo"}]
)
async def test_a_bad_grant_is_a_problem_that_names_the_field(office, wrong):
    response = await office.ana.post("/api/grants", json=BODY | wrong)
    assert refusal(response) == (422, "invalid")
    assert "by" in wrong or response.json()["errors"].keys() == wrong.keys()


async def test_paging_misses_no_grant_when_the_last_of_a_page_ends(office):
    made = {(await office.ana.post("/api/grants", json=BODY)).json()["id"] for _ in range(5)}
    seen, query = [], {"limit": 2}
    while query.get("cursor", "") is not None:
        page = (await office.ana.get("/api/grants", params=query)).json()
        seen += [each["id"] for each in page["items"]]
        await office.ana.post(f"/api/grants/{seen[-1]}/revoke")
        query["cursor"] = page["next"]
    assert sorted(seen) == sorted(made)
    assert refusal(await office.ana.get("/api/grants?cursor=x")) == (422, "invalid")
