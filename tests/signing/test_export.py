"""`audit verify` with trusted keys. Each forgery gets a whole new chain, as anyone can give it."""

import io
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

from gatepost import App, Graph, Policy, Result, action
from gatepost.audit.chain import ChainWriter
from gatepost.audit.dates import Span
from gatepost.audit.selection import events_in
from gatepost.audit.verify import Trust, verify, verify_file
from gatepost.core.model.events import Event
from gatepost.core.model.signing import SigningKey
from gatepost.keys import read_trusted_keys
from tests.signing.parts import FINANCE, ask, bank
from tests.stages import listed

RELEASED = Path(__file__).parents[1] / "audit/signed-v1.jsonl"


def verdict_of(keys, events, **header):
    writer = ChainWriter(out := io.StringIO(), header)
    for event in events:
        writer.add(event if isinstance(event, Event) else Event(**event))
    writer.end()
    return verify(out.getvalue().splitlines(), trust=Trust(read_trusted_keys(keys.trusted)))


def findings(verdict):
    assert (verdict.ok, verdict.fault) == (False, "decision")
    return " ".join(each.text for each in verdict.decisions.findings)


def as_json(events):
    return [event.model_dump(mode="json") for event in events]


def replaced(events, old, new):
    text = json.dumps(events)
    assert old in text
    return json.loads(text.replace(old, new))


def last(events, kind):
    return [event for event in events if event["kind"] == kind][-1]


async def approved(keys, stage, run_id="r", amount=40):
    request = await ask(stage, run_id, amount)
    await keys.client(stage, "ana").approve(request.id, by="ana", comment="Fine", **FINANCE)
    await keys.client(stage).approve(request.id, by="ben", **FINANCE)
    await stage.client.result(run_id)
    return as_json(await stage.client.audit(run_id))


@pytest.fixture
async def trail(keys, memory, paid):
    await memory.serve(bank(paid))
    return await approved(keys, memory)


@pytest.fixture
async def long_trail(keys, stage, paid):
    """Everything that a reviewer can send, across rollovers."""
    stage.rollover_events = 20
    await stage.serve(bank(paid))
    id, client = (await ask(stage)).id, keys.client(stage)
    await client.claim(id, by="ana", **FINANCE)
    await client.release(id, by="ana", **FINANCE)
    await client.comment(id, "Why?", by="ana", **FINANCE)
    await client.approve(id, by="ana", **FINANCE)
    await client.approve(id, by="ben", params={"amount": "35"}, **FINANCE)
    await client.reassign(id, by="cy", to="dee", **FINANCE)
    request = await client.approve(id, by="dee", revision=2)
    await client.result(request.run_id)
    return as_json(await client.audit(request.run_id)), {"namespace": client._backend.namespace}


async def test_every_kind_of_decision_verifies_and_no_change_to_one_does(keys, long_trail):
    trail, header = long_trail
    verdict = verdict_of(keys, trail, **header)
    assert (verdict.ok, verdict.signed, verdict.decisions.verified) == (True, 7, {"inbox": 7}), verdict
    assert verdict.decisions.unchecked == []
    for old, new, cause in [
        ('"amount": 35', '"amount": 3500', 'params.amount was signed as "35", and is recorded as 3500'),
        ('"amount": 40', '"amount": 4', "other parameters"),
        ('"order": "A-17", "amount": 35', '"order": "B-1", "amount": 35', "params.order"),
        ('"to": "dee"', '"to": "eve"', "hand-over from cy to dee"),
        ("Why?", "Yes!", "text was signed as"),
    ]:
        assert cause in findings(verdict_of(keys, replaced(trail, old, new), **header))
    last(trail, "request.edited")["by"] = "eve"
    assert "edit was signed by ben" in findings(verdict_of(keys, trail, **header))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"ben"', '"cfo"', 'by was signed as "ben", and is recorded as "cfo"'),
        ('["finance"]', '["board"]', "groups was signed"),
        ('"amount": 40', '"amount": 4000', "other parameters"),
        ('"refund"', '"deploy"', "another action"),
        ('"not_before": null', '"not_before": "2031-01-01T00:00:00Z"', "another time"),
        ('"request.approved"', '"request.rejected"', "signed as 'approve'"),
        ('"decision": "approve"', '"decision": "reject"', "vote by ana with no good signature"),
        ('"run_id": "r"', '"run_id": "other"', "run was signed"),
        ('"r~', '"r~0', "request was signed"),
    ],
)
async def test_a_trail_that_differs_from_what_was_signed_fails(keys, trail, old, new, cause):
    assert verdict_of(keys, trail).decisions.verified == {"ana": 1, "inbox": 1}
    assert cause in findings(verdict_of(keys, replaced(trail, old, new)))


async def test_a_signature_from_another_run_execution_or_namespace_fails(keys, memory, trail):
    other = await approved(keys, memory, "other")
    assert "namespace was signed" in findings(verdict_of(keys, trail, namespace="elsewhere"))
    assert "execution was signed" in findings(verdict_of(keys, [each | {"execution": "later"} for each in trail]))
    last(trail, "request.approved").update(
        {key: last(other, "request.approved")[key] for key in ("signature", "execution")}
    )
    assert "request was signed" in findings(verdict_of(keys, trail))


@pytest.mark.parametrize(
    ("forge", "cause"),
    [
        (lambda trail: last(trail, "request.voted").pop("signature"), "what ana sent has no signature"),
        (lambda trail: last(trail, "request.approved").update(signature=None, receipt=None), "what ben sent has no"),
        (lambda trail: trail.remove(last(trail, "request.voted")), "vote by ana with no good signature"),
        (lambda trail: trail.remove(last(trail, "request.approved")), "its request was not approved"),
        (lambda trail: last(trail, "request.approved")["request"]["votes"][0].update(by="cfo"), "vote by cfo"),
        (lambda trail: last(trail, "request.approved")["request"]["votes"][0].update(by="Ben"), "twice"),
        (lambda trail: last(trail, "action.done")["outcome"]["params"].update(amount=41), "another call ran"),
    ],
)
async def test_a_vote_or_a_payment_that_no_signature_backs_fails(keys, trail, forge, cause):
    forge(trail)
    assert cause in findings(verdict_of(keys, trail))


async def test_a_retired_key_verifies_only_what_came_before(keys, memory, trail):
    keys.trust(ana=memory.client.now + timedelta(seconds=1))
    assert verdict_of(keys, trail).decisions.verified == {"ana": 1, "inbox": 1}
    keys.trust(ana=datetime(2020, 1, 1, tzinfo=UTC))
    assert "The key 'ana' was retired" in findings(verdict_of(keys, trail))


@pytest.mark.parametrize("seconds", [-302, 302])
async def test_a_vote_that_was_not_fresh_when_it_was_received_fails(keys, trail, seconds):
    vote = last(trail, "request.voted")
    vote["received_at"] = (datetime.fromisoformat(vote["received_at"]) + timedelta(seconds=seconds)).isoformat()
    assert "good for five minutes" in findings(verdict_of(keys, trail))
    vote["time"] = vote.pop("received_at")
    assert "good for five minutes" in findings(verdict_of(keys, trail))


async def test_a_vote_that_waited_a_day_for_a_worker_verifies(keys, trail):
    vote = last(trail, "request.voted")
    vote["time"] = (datetime.fromisoformat(vote["time"]) + timedelta(days=1)).isoformat()
    assert verdict_of(keys, trail).decisions.verified == {"ana": 1, "inbox": 1}


async def test_a_grants_lease_counts_from_its_signing(keys, memory, paid, monkeypatch):
    client = await memory.serve(bank(paid, Policy(reviewers=["group:finance"], standing="1h")))
    sign, ahead = SigningKey.sign, timedelta(seconds=30)
    monkeypatch.setattr(SigningKey, "sign", lambda *args: sign(*args[:-1], args[-1] + ahead))
    await keys.client(memory).grant("refund", lease="1h", by="ana", **FINANCE)
    trail = as_json(await listed(events_in(client, Span())))
    assert verdict_of(keys, trail).ok
    grant = last(trail, "grant.made")["grant"]
    for name in ("made_at", "until"):
        grant[name] = (datetime.fromisoformat(grant[name]) + timedelta(days=1)).isoformat()
    assert "past its lease" in findings(verdict_of(keys, trail))


async def test_a_range_that_begins_inside_a_review_says_what_it_could_not_check(keys, trail):
    rest = trail[trail.index(last(trail, "request.approved")) :]
    verdict = verdict_of(keys, rest, since=rest[0]["time"])
    assert (verdict.ok, verdict.decisions.verified) == (True, {"inbox": 1})
    assert verdict.decisions.unchecked == ["1 request(s) whose earlier votes or parameters are not in this export"]
    assert "vote by ana" in findings(verdict_of(keys, rest))


async def test_a_typed_answer_is_held_against_what_was_signed(keys, memory):
    class Limit(BaseModel):
        cents: int
        note: str = ""

    async def node(ctx):
        asked = Result.interrupted("How much?", expects=Limit, policy=Policy(reviewers=["ana"]))
        return Result.done("ok") if ctx.reply else asked

    await memory.serve(Graph("limit").add_node("ask", node))
    [request] = (await memory.client.invoke("limit", run_id="r")).requests
    await keys.client(memory).resume("r", request_id=request.id, data={"cents": 77}, by="ana")
    trail = as_json(await memory.client.audit("r"))
    assert verdict_of(keys, trail).decisions.verified == {"inbox": 1}
    assert "answer was signed" in findings(verdict_of(keys, replaced(trail, '"cents": 77', '"cents": 78')))


async def test_a_decimal_that_an_edit_only_retyped_verifies(keys, memory):
    @action(policy=Policy(editable=["note"]))
    async def pay(amount: Decimal, note: str) -> None: ...

    client = await memory.serve(App(actions=[pay]))
    [request] = (await client.propose("pay", {"amount": "40", "note": "1"}, run_id="r")).requests
    await keys.client(memory).approve(request.id, by="ana", params={"amount": "40.00", "note": "1.10"})
    trail = as_json(await client.audit("r"))
    assert verdict_of(keys, trail).ok
    assert "params.note" in findings(verdict_of(keys, replaced(trail, '"1.10"', '"1.1"')))


async def test_an_approval_by_a_grant_rests_on_the_grants_signature(keys, memory, paid):
    client = await memory.serve(bank(paid, Policy(reviewers=["group:finance"], standing="1h")))
    await keys.client(memory).grant("refund", lease="1h", where="params.amount < 50", by="ana", **FINANCE)
    await client.call("refund", {"order": "A-17", "amount": 40}, run_id="r", by="sam")
    whole = as_json(await listed(events_in(client, Span())))
    report = verdict_of(keys, whole).decisions
    assert (report.verified, report.failed, report.unchecked) == ({"inbox": 1}, 0, [])
    assert "other terms" in findings(verdict_of(keys, replaced(whole, "< 50", "< 5000")))
    assert "another action" in findings(verdict_of(keys, replaced(whole, '"action": "refund"', '"action": "deploy"')))
    last(whole, "request.approved")["request"]["votes"][0]["by"] = "cfo"
    assert "its grant was signed by ana" in findings(verdict_of(keys, whole))
    [alone] = verdict_of(keys, await client.audit("r")).decisions.unchecked
    assert alone.startswith("1 approval(s) by a grant")


def test_a_released_export_verifies_where_keys_are_set_unless_signatures_are_asked_for(keys):
    trusted = read_trusted_keys(keys.trusted)
    assert verify_file(RELEASED, trust=Trust(trusted, required=False)) == verify_file(RELEASED)
    assert "has no signature" in findings(verify_file(RELEASED, trust=Trust(trusted)))
