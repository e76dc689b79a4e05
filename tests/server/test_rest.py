import asyncio
import json
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from gatepost.core.client import signaling
from gatepost.server.problems import STATUSES
from gatepost.server.rest import sse
from tests.server.conftest import Office, refusal
from tests.server.shop import app
from tests.server.sites import bearer, listening
from tests.stages import eventually


async def test_any_object_becomes_an_approval_that_one_person_settles(any_office):
    submitted = await any_office.sam.post("/api/approvals/submit", json={"by": "x", "items": [1, {"a": None}]})
    request = submitted.json()
    assert submitted.status_code == 200
    assert (request["prompt"], request["action"]) == ("High-risk operation requiring approval", "performAction")
    assert (request["params"], request["status"]) == ({"by": "x", "items": [1, {"a": None}]}, "pending")
    assert request["url"] == f"http://localhost/requests/{request['id']}"
    approved = await any_office.eve.post(f"/api/approvals/{request['id']}/approve")
    assert (approved.json()["approved"], approved.json()["votes"][0]["by"]) == (True, "eve")


async def test_numbers_keep_their_value_from_the_body_to_the_action(any_office):
    body = b'{"graph": "refunds", "run_id": "n", "input": {"order": 12345678901234567891, "amount": 40.10}}'
    run = (await any_office.sam.post("/api/runs?wait=60", content=body)).json()
    await any_office.ana.post(f"/api/approvals/{run['requests'][0]['id']}/approve")
    assert (await any_office.sam.get("/api/runs/n?wait=60")).json()["text"] == "refunded 40.10 of 12345678901234567891"
    body = b'{"id": 12345678901234567891, "amount": 40.10}'
    request = (await any_office.sam.post("/api/approvals/submit", content=body)).json()
    settled = await any_office.ana.post(f"/api/approvals/{request['id']}/approve")
    assert settled.json(parse_float=Decimal)["params"] == json.loads(body, parse_float=Decimal)


async def test_each_refusal_has_its_status_and_code(office):
    policy = {"quorum": 2, "editable": True, "timeout": "2h", "reviewers": ["group:finance"]}
    body = {"prompt": "Pay?", "action": "pay", "params": {"amount": 40}, "policy": policy}
    path = "/api/approvals/" + (await office.sam.post("/api/approvals", json=body)).json()["id"]
    assert refusal(await office.eve.post(f"{path}/approve")) == (403, "not_eligible")
    assert refusal(await office.ana.post(f"{path}x/approve")) == (404, "unknown_request")
    assert (await office.ana.post(f"{path}/claim", json={"lease": "5m"})).json()["claimed_by"] == "ana"
    assert refusal(await office.ben.post(f"{path}/approve")) == (409, "claimed")
    assert (await office.ana.post(f"{path}/release")).json()["claimed_by"] is None
    assert (await office.ana.post(f"{path}/approve", json={"params": {"amount": 400}})).json()["revision"] == 2
    assert refusal(await office.ana.post(f"{path}/approve", json={"revision": 2})) == (409, "already_voted")
    stale = await office.ben.post(f"{path}/approve")
    assert (refusal(stale), stale.json()["request"]["params"]) == ((409, "stale"), {"amount": 400})
    assert refusal(await office.ben.post(f"{path}/answer", json={"text": "hm", "revision": 2})) == (422, "invalid")
    await office.client.advance(timedelta(hours=3))
    assert refusal(await office.ben.post(f"{path}/approve", json={"revision": 2})) == (410, "expired")


async def test_a_second_decision_is_refused_while_the_listing_still_shows_the_request(office, monkeypatch):
    path = await office.opened()
    listed = [each async for each in office.client._backend.waiting()]

    async def lagging():
        for each in listed:
            yield each

    monkeypatch.setattr(office.client._backend, "waiting", lagging)
    await office.client.reject(listed[0].requests[0].id, by="chloe", groups=["finance"])
    assert (await office.ana.get("/api/approvals")).json()["total"] == 1
    late = await office.ana.post(f"{path}/approve")
    assert (refusal(late), late.json()["settled_by"]) == ((409, "already_settled"), "chloe")
    assert (await office.ana.get("/api/approvals")).json()["total"] == 0


async def test_a_typed_answer_is_checked_field_by_field(office):
    path = await office.opened("booking", run_id="b")
    wrong = await office.sam.post(f"{path}/answer", json={"data": {"count": "many"}})
    assert (refusal(wrong), list(wrong.json()["errors"])) == ((422, "invalid"), ["count"])
    assert (await office.sam.post("/api/runs/b/resume", json={"data": {"count": 0}})).json()["text"] == "0 seats"


@pytest.mark.parametrize("run_id", ["a/audit", "50% off~x", "a%2Fb", "é ?#&", "submit"])
async def test_any_run_id_can_be_put_in_a_path(office, run_id):
    path = await office.opened("question", run_id=run_id)
    assert (await office.sam.get(path)).json()["run_id"] == run_id
    run = f"/api/runs/{quote(run_id, safe='')}"
    assert (await office.sam.post(f"{run}/resume", json={"text": "red"})).json()["text"] == "heard red"
    assert {event["run_id"] for event in (await office.sam.get(f"{run}/audit")).json()["items"]} == {run_id}


async def test_a_key_makes_a_start_count_once_for_its_caller(any_office):
    key = {"Idempotency-Key": "order-17"}
    for path, body, other in [
        ("/api/approvals/submit", {"a": 1}, {"a": 2}),
        ("/api/runs", {"graph": "chat", "input": "a"}, {"graph": "chat", "input": "b"}),
    ]:
        twins = await asyncio.gather(*(any_office.sam.post(path, json=body, headers=key) for _ in range(3)))
        [run_id] = {each.json()["run_id"] for each in twins}
        assert (await any_office.other.post(path, json=body, headers=key)).json()["run_id"] != run_id
        reused = await any_office.sam.post(path, json=other, headers=key)
        assert refusal(reused) == (409, "run_exists")
        assert "idempotency key" in reused.json()["detail"]


async def test_a_key_makes_a_decision_or_a_message_count_once(any_office):
    path, key = await any_office.opened(run_id="k"), {"Idempotency-Key": "click"}
    assert [(await any_office.ana.post(f"{path}/approve", headers=key)).status_code for _ in range(2)] == [200, 200]
    assert refusal(await any_office.ben.post(f"{path}/approve", headers=key)) == (409, "already_settled")
    await any_office.sam.post("/api/runs", json={"graph": "chat", "run_id": "once"})
    for _ in range(2):
        run = (await any_office.sam.post("/api/runs/once/messages?wait=60", json={"text": "hi"}, headers=key)).json()
    assert [each["text"] for each in run["messages"]].count("hi") == 1


async def test_a_used_key_never_makes_another_decision_pass_for_done(office):
    path, key = await office.opened(), {"Idempotency-Key": "click"}
    await office.ana.post(f"{path}/claim", headers=key)
    other = await office.ana.post(f"{path}/reject", headers=key)
    assert refusal(other) == (422, "invalid")
    assert "idempotency key" in other.json()["detail"]


async def test_a_decision_with_no_worker_is_queued_and_counts_later(temporal, monkeypatch):
    office = Office(await temporal.serve(app))
    path, key = await office.opened(), {"Idempotency-Key": "click"}
    await temporal.stop()
    with monkeypatch.context() as patch:
        patch.setattr(signaling, "WORKER_WAIT_SECONDS", 0.3)
        assert refusal(await office.ana.post(f"{path}/approve", headers=key)) == (202, "queued")
    await temporal.serve(app)

    async def approved():
        return (await office.ana.post(f"{path}/approve", headers=key)).json().get("approved")

    assert await eventually(approved, 60)


async def test_paging_the_inbox_misses_nothing_while_requests_are_settled(office):
    for hours in (5, 1, 4, 2, 3):
        body = {"prompt": f"{hours}", "action": "pay", "policy": {"timeout": f"{hours}h"}}
        await office.sam.post("/api/approvals", json=body)
    seen, query = [], {}
    while query is not None:
        page = (await office.ana.get("/api/approvals", params={"limit": 2, **query})).json()
        seen += [each["prompt"] for each in page["items"]]
        await office.ana.post(f"/api/approvals/{page['items'][-1]['id']}/reject")
        query = page["next"] and {"cursor": page["next"]}
    assert seen == ["1", "2", "3", "4", "5"]


async def test_runs_and_trails_are_paged(office):
    for number in range(5):
        await office.opened("question", run_id=f"q{number}")

    async def pages(path, field):
        found, cursor = [], 0
        while cursor is not None:
            page = (await office.sam.get(path, params={"limit": 2, "cursor": cursor})).json()
            found, cursor = [*found, *(each[field] for each in page["items"])], page["next"]
        return found

    assert sorted(await pages("/api/runs", "run_id")) == ["q0", "q1", "q2", "q3", "q4"]
    assert await pages("/api/runs/q0/audit", "seq") == [each.seq for each in await office.client.audit("q0")]


async def test_a_cancelled_run_leaves_the_inbox(any_office):
    path = await any_office.opened(run_id="c")
    assert (await any_office.sam.post("/api/runs/c/cancel", json={"reason": "oops"})).json()["status"] == "cancelled"
    assert (await any_office.ana.get("/api/approvals")).json()["items"] == []
    assert refusal(await any_office.ana.post(f"{path}/approve")) == (409, "already_settled")


async def test_events_come_live_and_resume_after_the_last_one_seen(any_office, monkeypatch):
    monkeypatch.setattr(sse, "KEEP_ALIVE_SECONDS", 0.05)
    path, seen = await any_office.opened(run_id="e"), []
    async with listening(any_office.api) as url, httpx.AsyncClient(headers=bearer(any_office.tokens["sam"])) as http:
        events = f"{url}/api/runs/e/events"
        async with http.stream("GET", events, headers={"Last-Event-ID": "2"}, timeout=60) as stream:
            async for line in stream.aiter_lines():
                seen += [json.loads(line[6:])["seq"]] if line.startswith("data: ") else []
                if line == ": waiting" and path:
                    path = not await any_office.ana.post(f"{path}/approve")
        assert seen == [event.seq for event in await any_office.client.audit("e")][2:]
        assert (await http.get(events, headers={"Last-Event-ID": str(seen[-1])})).status_code == 204


async def test_opening_every_link_decides_nothing(office):
    path = await office.opened(run_id="s")
    request, before = (await office.ana.get(path)).json(), await office.client.audit("s")
    for link in (path, request["url"]):
        for tail in ("", "/approve", "/reject", "/claim", "/answer", "?do=approve&revision=1&id=x&_method=POST"):
            for method in ("GET", "HEAD", "OPTIONS"):
                assert (await office.ana.request(method, link + tail, follow_redirects=True)).status_code < 500
    assert await office.client.audit("s") == before


def test_the_docs_give_each_code_its_status():
    rows = (Path(__file__).parents[2] / "docs" / "http.md").read_text(encoding="utf-8").splitlines()
    for code, status in STATUSES.items():
        assert any(f"`{code}`" in row and f" {status}" in row[:16] for row in rows), code
