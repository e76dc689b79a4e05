"""Whether an action happened is for a reviewer to say, even under a policy that names nobody."""

import asyncio

import pytest

from gatepost import App, Graph, Result, Risk, action
from gatepost.server.app import create_app
from tests.server.conftest import PEOPLE, refusal
from tests.server.sites import calling, settings_for

YES = {"data": {"happened": True}}


@action(risk=Risk.LOW)
async def ship() -> str:
    asyncio.current_task().cancel()  # as when its worker stops
    await asyncio.sleep(0)


async def plan(ctx):
    return Result.propose(ship.call()) if ctx.reply else Result.interrupted("Ready?")


app = App(Graph("shipping").add_node("plan", plan, actions=[ship]))


@pytest.fixture
async def lost(memory):
    """sam's and ana's HTTP clients, and the question, in sam's run `r`."""
    settings, tokens = settings_for(PEOPLE)
    api = create_app(await memory.serve(app), settings, app)
    sam, ana = calling(api, tokens["sam"]), calling(api, tokens["ana"])
    await sam.post("/api/runs?wait=60", json={"graph": "shipping", "run_id": "r"})
    run = await sam.post("/api/runs/r/resume?wait=60", json={"text": "go"}, headers={"Idempotency-Key": "k"})
    [question] = run.json()["requests"]
    assert question["reason"].startswith("Outcome unknown")
    return sam, ana, question["id"]


async def test_one_who_only_starts_runs_cannot_say_that_their_action_happened(lost):
    sam, ana, id = lost
    attempts = [
        (f"/api/approvals/{id}/answer", YES),
        (f"/api/approvals/{id}/reject", {}),
        (f"/api/approvals/{id}/claim", {}),
        ("/api/runs/r/resume", {**YES, "request_id": id}),
        ("/api/runs/r/resume", YES),
    ]
    for path, body in attempts:
        assert refusal(await sam.post(path, json=body)) == (403, "forbidden"), path
    assert (await sam.get("/api/approvals?view=todo")).json()["items"] == []
    assert 'value="answer"' not in (await sam.get(f"/requests/{id}")).text
    assert 'value="answer"' in (await ana.get(f"/requests/{id}")).text
    assert (await ana.post(f"/api/approvals/{id}/answer", json=YES)).json()["status"] == "answered"


async def test_the_key_of_an_earlier_answer_gives_its_verdict_and_answers_nothing_else(lost):
    sam, ana, id = lost
    key = {"Idempotency-Key": "k"}
    assert (await sam.post("/api/runs/r/resume", json={"text": "go"}, headers=key)).status_code == 200
    assert refusal(await sam.post("/api/runs/r/resume", json=YES, headers=key)) == (422, "invalid")
    assert (await ana.get(f"/api/approvals/{id}")).json()["status"] == "pending"


async def test_the_timeline_does_not_call_an_unknown_outcome_a_failure(lost):
    sam, ana, id = lost
    await ana.post(f"/api/approvals/{id}/reject")
    await sam.get("/api/runs/r?wait=60")
    page = (await sam.get("/runs/r")).text
    assert ("ship was given up, and may have happened" in page, "ship failed" in page) == (True, False)
