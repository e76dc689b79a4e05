"""Events and scheduled calls over REST."""

from urllib.parse import quote
from uuid import uuid4

import pytest

from tests.server.conftest import PEOPLE, Office, refusal
from tests.server.waiting import IN_UTC, LATER, app

WITH_WAREHOUSE = PEOPLE | {"warehouse": ("send",), "agent": ("a2a",)}
GOODS = {"topic": "goods", "data": {"parcels": 2}}


@pytest.fixture
async def office(memory):
    return Office(await memory.serve(app), WITH_WAREHOUSE, app)


async def waiting(office, graph="goods"):
    """The path of a run of sam's."""
    run = await office.client.invoke(graph, run_id=uuid4().hex, by="sam")
    return f"/api/runs/{run.run_id}"


async def test_a_backend_sends_an_event_to_anothers_run_and_is_shown_nothing_of_it(stage):
    office = Office(await stage.serve(app), WITH_WAREHOUSE, app)
    path = await waiting(office)
    assert (await office.sam.get(path)).json()["waiting_for"] == f"the event 'goods', until {IN_UTC}"
    for _ in range(2):
        sent = await office.warehouse.post(f"{path}/messages?wait=60", json=GOODS, headers={"Idempotency-Key": "k"})
        assert (sent.status_code, sent.text) == (204, "")
        assert (await office.sam.get(f"{path}?wait=60")).json()["text"] == "2 from warehouse"


async def test_a_starter_sends_events_to_their_own_run_only(office):
    path = await waiting(office)
    for who, status in {"other": 404, "ana": 403, "ida": 403, "agent": 403, "bot": 404, "stranger": 401}.items():
        assert (await getattr(office, who).post(f"{path}/messages", json=GOODS)).status_code == status, who
    assert (await office.sam.post(f"{path}/messages?wait=60", json=GOODS)).json()["text"] == "2 from sam"


async def test_the_scope_for_events_allows_nothing_else(office):
    path, warehouse = await waiting(office), office.warehouse
    for response in [
        await warehouse.post(f"{path}/messages", json={"text": "Hello"}),
        await warehouse.post(f"{path}/cancel"),
        await warehouse.get(path),
        await warehouse.get("/api/approvals"),
    ]:
        assert refusal(response) == (403, "forbidden")
    assert refusal(await warehouse.post("/api/runs/nowhere/messages", json=GOODS)) == (404, "unknown_run")


async def test_a_late_event_does_not_tell_its_sender_who_decided_what(office):
    run = await office.client.invoke("tonight", by="sam")
    await office.client.reject(run.requests[0].id, by="ana")
    await office.client.result(run.run_id)
    late = await office.warehouse.post(f"/api/runs/{run.run_id}/messages", json=GOODS)
    assert refusal(late) == (409, "nothing_open")
    assert "ana" not in late.text
    assert "rejected" not in late.text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "text, or an event's topic"),
        ({"text": "Here", "data": {"parcels": 2}}, "needs a topic"),
        ({"topic": " "}, "a topic is text of 1 to"),
        ({"topic": "x" * 1000}, "a topic is text of 1 to"),
        ({"topic": "goods", "data": {"parcels": "many"}}, "parcels"),
        ({**GOODS, "by": "warehouse"}, "come from the credential"),
    ],
)
async def test_a_bad_event_is_refused_with_its_cause_and_the_run_waits_on(office, body, cause):
    path = await waiting(office)
    response = await office.sam.post(f"{path}/messages", json=body)
    assert refusal(response) == (422, "invalid")
    assert cause in response.json()["detail"]
    assert (await office.sam.get(path)).json()["status"] == "waiting"


async def test_a_call_is_approved_now_keeps_its_time_through_an_edit_and_runs_then(office):
    body = {"params": {"image": "shop:2"}, "not_before": f"{LATER:%Y}-01-31T02:00+01:00", "run_id": "night"}
    [request] = (await office.sam.post("/api/actions/ship", json=body)).json()["requests"]
    await office.ana.post(f"/api/approvals/{quote(request['id'])}/approve", json={"params": {"image": "shop:3"}})
    run = (await office.sam.post("/api/actions/ship", json=body)).json()
    assert (run["status"], run["waiting_for"]) == ("waiting", f"the time to run ship, at {IN_UTC}")
    [row] = (await office.sam.get("/api/decisions")).json()["items"]
    assert request["not_before"] == row["not_before"] == f"{LATER:%Y}-01-31T01:00:00Z"
    at_once = await office.sam.post("/api/actions/ship", json=body | {"not_before": None})
    assert refusal(at_once) == (409, "run_exists")

    await office.client.advance(LATER - (await office.client.get("night")).started_at)
    assert (await office.sam.post("/api/actions/ship", json=body)).json()["outcome"]["result"] == "shop:3 is live"


@pytest.mark.parametrize(
    ("time", "cause"),
    [("2031-01-31T02:00", "no time zone"), ("tonight", "not a time"), ("", "not a time"), (1e9, "not a time")],
)
async def test_a_bad_time_starts_no_call(office, time, cause):
    response = await office.sam.post("/api/actions/ship", json={"params": {"image": "a"}, "not_before": time})
    assert refusal(response) == (422, "invalid")
    assert cause in response.json()["errors"]["not_before"]
    assert (await office.sam.get("/api/runs")).json()["items"] == []
