import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from gatepost import Client, Graph, Policy, Queued, Refused, Result, SyncClient, action
from gatepost.core.client.delegate import DelegateClient
from gatepost.core.model.signing import call_digest
from gatepost.keys import read_trusted_keys
from gatepost.testing import MemoryClient
from tests.signing.parts import FINANCE, ask, bank, send


async def refusal(call):
    with pytest.raises(Refused) as refused:
        await call
    return refused.value


async def test_plain_votes_pay_nothing_and_two_signed_ones_do(stage, keys, paid):
    client = await stage.serve(bank(paid))
    request = await ask(stage)
    for name in ("ana", "ben"):
        receipt = await send(stage, request.run_id, {"request_id": request.id, "decision": "approve", "by": name})
        assert (receipt.code, receipt.signed) == ("unsigned", False)
        assert "GATEPOST_SIGNING_KEY" in receipt.message
    assert (await client.request(request.id)).votes == []

    await keys.client(stage, "ana").approve(request.id, by="ANA", **FINANCE)
    assert (await send(stage, request.run_id, await keys.signed(stage, request, by="ben"))).signed
    await client.result(request.run_id)
    assert paid == [("A-17", 40)]

    trail, trusted = await client.audit(request.run_id), read_trusted_keys(keys.trusted)
    assert [(each.by, each.code) for each in trail if each.kind == "signal.refused"] == [
        ("ana", "unsigned"),
        ("ben", "unsigned"),
    ]
    signed = [(each.kind, trusted.verify(each.signature, each.received_at)) for each in trail if each.signature]
    assert [(kind, each.key, each.signal.by, each.claims.call) for kind, each in signed] == [
        ("request.voted", "ana", "ANA", call_digest(request)),
        ("request.approved", "inbox", "ben", call_digest(request)),
    ]
    assert [(each.signed_with, each.execution) for each in trail if each.signature] == [
        (each.key, each.claims.execution) for _, each in signed
    ]


async def test_a_good_signature_counts_for_no_other_request_revision_name_group_or_decision(stage, keys, paid):
    await stage.serve(bank(paid))
    request, other = await ask(stage), await ask(stage)
    good = await keys.signed(stage, request)
    changes = [{"revision": 2}, {"by": "ben"}, {"groups": ["finance", "board"]}, {"decision": "reject"}]
    for _ in ("before the real one", "after it, under its id"):
        for change in changes:
            receipt = await send(stage, request.run_id, good | change)
            assert (receipt.code, receipt.message[-1 - len(*change) : -1]) == ("unsigned", *change)
        assert (await send(stage, other.run_id, good | {"request_id": other.id, "id": _})).code == "unsigned"
        if not (await stage.client.request(request.id)).votes:
            assert (await send(stage, request.run_id, good)).accepted
    assert [vote.by for vote in (await stage.client.request(request.id)).votes] == ["ana"]


@pytest.mark.parametrize(
    ("how", "why"),
    [
        ({"name": "stranger"}, "not that of any key"),
        ({"name": "ana", "by": "ben"}, "'ana' does not speak for ben"),
        ({"name": "ana", "by": "group:finance"}, "does not speak for group:finance"),
        ({"name": "ana", "by": None}, "gives no name"),
        ({"name": "ana", "groups": ["finance", "board"]}, "does not speak for the group board"),
        ({"name": "ana", "groups": ["ana"]}, "does not speak for the group ana"),
        ({"unverified": True}, "nobody verified"),
        ({"id": None}, "needs an id"),
        ({"claims": {"namespace": "staging"}}, "namespace 'staging'"),
        ({"claims": {"execution": "an-earlier-one"}}, "execution an-earlier-one"),
        ({"claims": {"call": "0" * 64}}, "another call"),
        ({"claims": {"call": None}}, "another call"),
        ({"claims": {"call": "0" * 64}, "decision": "reassign", "to": "eve"}, "another call"),
        ({"claims": {"exp": 1}}, "exp: Extra inputs"),
        ({"claims": {"iat": 10**15}}, "iat"),
        ({"claims": {"iat": 2**36}}, "check the signer's clock"),
        ({"claims": {"signal": []}}, "payload must hold"),
        ({"header": {"alg": "none"}}, "no compact JWS"),
        ({"header": {"alg": "HS256"}}, "no compact JWS"),
        ({"header": ["alg"]}, "no compact JWS"),
    ],
)
async def test_a_refusal_says_what_is_wrong_with_the_signature(memory, keys, paid, how, why):
    await memory.serve(bank(paid))
    request = await ask(memory)
    receipt = await send(memory, request.run_id, await keys.signed(memory, request, **how))
    assert receipt.code == "unsigned"
    assert why in receipt.message


@pytest.mark.filterwarnings("error")
async def test_the_older_name_of_the_algorithm_and_other_header_fields_are_taken(memory, keys, paid):
    await memory.serve(bank(paid))
    request = await ask(memory)
    header = {"alg": "EdDSA", "typ": "JWT", "kid": "whatever", "made-by": "a tool"}
    assert (await send(memory, request.run_id, await keys.signed(memory, request, header=header))).accepted


async def test_all_that_is_sent_to_an_approval_must_be_signed(memory, keys, paid):
    plain = await memory.serve(bank(paid))
    request, ana = await ask(memory), {"by": "ana", **FINANCE}
    for call in (
        lambda client: client.claim(request.id, **ana),
        lambda client: client.release(request.id, **ana),
        lambda client: client.approve(request.id, params={"amount": 30}, **ana),
        lambda client: client.comment(request.id, "Fine by me", **ana),
        lambda client: client.reassign(request.id, to="eve", by="ben", **FINANCE),
        lambda client: client.reject(request.id, by="eve"),
    ):
        assert (await refusal(call(plain))).code == "unsigned"
        await call(keys.client(memory))
    assert (await plain.request(request.id)).status == "rejected"


async def test_an_approval_outside_a_graph_must_be_signed(memory, keys, paid):
    plain = await memory.serve(bank(paid))
    request = await plain.allow("Pay?", "pay", "40 euros", by="sam")
    assert (await refusal(plain.approve(request.id, by="ana"))).code == "unsigned"
    assert (await keys.client(memory).approve(request.id, by="ana")).approved


def asking(policy):
    return Graph("g").add_node(
        "ask", lambda ctx: Result.done() if ctx.reply else Result.interrupted("Which?", policy=policy)
    )


@pytest.mark.parametrize("policy", [Policy(reviewers=["ana"]), Policy(self_approval=False)])
async def test_an_answer_must_be_signed_if_not_anyone_may_give_it(memory, keys, policy):
    plain = await memory.serve(asking(policy))
    [request] = (await plain.invoke("g", by="sam")).requests
    assert not (await send(memory, request.run_id, "The red one")).accepted
    answer = {"request_id": request.id, "by": "ana"}
    assert (await refusal(plain.resume(request.run_id, "The red one", **answer))).code == "unsigned"
    assert (await keys.client(memory).resume(request.run_id, "The red one", **answer)).status == "completed"


async def test_a_plain_question_needs_no_signature_and_keeps_no_bad_one(memory, keys):
    plain = await memory.serve(asking(None))
    [request] = (await plain.invoke("g")).requests
    assert (await send(memory, request.run_id, {"text": "Red", "signature": "a.b.c"})).code == "unsigned"
    assert (await keys.client(memory, "stranger").resume(request.run_id, "Red")).status == "completed"


async def test_whether_an_action_happened_must_be_signed_even_with_no_reviewers(memory, keys):
    @action(risk="low", timeout=timedelta(milliseconds=10))
    async def ping() -> None:
        await asyncio.Event().wait()

    plain = await memory.serve(actions=[ping])
    run = await plain.propose("ping")
    assert (await send(memory, run.run_id, "yes")).code == "unsigned"
    assert (await keys.client(memory).resume(run.run_id, "yes", by="ana")).outcome.status == "done"


async def test_a_forger_cannot_use_up_the_id_of_a_real_vote(stage, keys, paid):
    await stage.serve(bank(paid))
    request = await ask(stage)
    real = await keys.signed(stage, request, id="click-1")
    for forged in (real | {"signature": None}, real | {"signature": real["signature"][:-4] + "AAAA"}):
        assert (await send(stage, request.run_id, forged)).code == "unsigned"
    assert (await send(stage, request.run_id, {"text": "Hello", "id": "click-1"}, "message")).accepted
    for _ in range(2):
        voted = await keys.client(stage).approve(request.id, by="ana", id="click-1", **FINANCE)
        assert [vote.by for vote in voted.votes] == ["ana"]
    refused = await refusal(keys.client(stage).approve(request.id, by="ben", id="click-1", **FINANCE))
    assert "was used for another signal" in str(refused)


async def test_a_vote_that_was_refused_cannot_be_kept_for_a_later_stage(memory, keys, paid):
    await memory.serve(bank(paid, Policy(stages=[Policy(reviewers=["ben"]), Policy(reviewers=["ana"])])))
    request = await ask(memory)
    early = await keys.signed(memory, request)
    assert (await send(memory, request.run_id, early)).code == "not_eligible"
    await memory.elapse(301)
    await keys.client(memory).approve(request.id, by="ben")
    await send(memory, request.run_id, {"text": "This takes the place of its receipt", "id": early["id"]}, "message")
    assert "good for five minutes" in (await send(memory, request.run_id, early)).message


async def test_a_signer_signs_only_the_call_that_was_seen(memory, keys, paid):
    await memory.serve(bank(paid))
    request, client = await ask(memory), keys.client(memory)
    shown = request.model_copy(update={"params": {"order": "A-17", "amount": 4}})
    [refused] = await client.approve_all([shown], by="ana", **FINANCE)
    assert refused.code == "stale"
    vote = {"decision": "approve", **FINANCE}
    sending = DelegateClient(client).signal_request(request.id, vote, by="ana", seen=call_digest(shown))
    assert (await refusal(sending)).code == "stale"
    assert [each for each in await client.audit(request.run_id) if each.receipt] == []

    await client.approve(request.id, by="ben", params={"amount": 400}, **FINANCE)
    assert (await refusal(client.approve(request.id, by="ana", **FINANCE))).code == "stale"
    [voted] = await client.approve_all([await client.request(request.id)], by="ana", **FINANCE)
    assert voted.approved
    await client.result(request.run_id)
    assert paid == [("A-17", 400)]


async def test_a_name_that_nobody_verified_is_never_signed(memory, keys, paid):
    await memory.serve(bank(paid))
    request, client = await ask(memory), keys.client(memory)
    assert DelegateClient(client).signs
    refused = await refusal(DelegateClient(client, unverified=True).approve(request.id, by="ana", **FINANCE))
    assert "has no signature" in str(refused)


async def test_a_vote_signed_with_no_worker_up_counts_even_if_its_key_is_retired_meanwhile(
    temporal, keys, paid, monkeypatch
):
    await temporal.serve(bank(paid))
    request = await ask(temporal)
    await temporal.stop()
    with monkeypatch.context() as patch, pytest.raises(Queued):  # noqa: PT012
        patch.setattr("gatepost.core.client.signaling.WORKER_WAIT_SECONDS", 0.01)
        await keys.client(temporal, "ana").approve(request.id, by="ana", **FINANCE)
    keys.trust(ana=datetime.now(UTC))
    await temporal.serve(bank(paid))

    backdated = {"iat": int((datetime.now(UTC) - timedelta(days=1)).timestamp())}
    stolen = await keys.signed(temporal, request, "ana", claims=backdated, decision="reject")
    await temporal.client.wait(request.run_id)
    assert "'ana' was retired at" in (await send(temporal, request.run_id, stolen)).message
    await keys.client(temporal).approve(request.id, by="ben", **FINANCE)
    await temporal.client.result(request.run_id)
    assert paid == [("A-17", 40)]


async def test_every_client_takes_its_key_by_argument_or_by_setting(server, temporal, keys, paid, monkeypatch):
    await temporal.serve(bank(paid, Policy(quorum=4)))
    request, where = await ask(temporal), {"task_queue": temporal.client.task_queue}

    def vote_blocking(by, **options):
        SyncClient.connect(server.address, **where, **options).approve(request.id, by=by)

    monkeypatch.setenv("GATEPOST_SIGNING_KEY", str(keys["stranger"]))
    await (await Client.connect(server.address, signing_key=keys["inbox"], **where)).approve(request.id, by="ana")
    await asyncio.to_thread(vote_blocking, "ben", signing_key=str(keys["inbox"]))
    monkeypatch.setenv("GATEPOST_SIGNING_KEY", str(keys["inbox"]))
    await Client(temporal.client.temporal, **where).approve(request.id, by="cy")
    await asyncio.to_thread(vote_blocking, "di")
    await temporal.client.result(request.run_id)
    assert paid == [("A-17", 40)]


async def test_the_memory_client_takes_both_files(keys, paid, monkeypatch):
    monkeypatch.delenv("GATEPOST_TRUSTED_KEYS")
    async with MemoryClient(bank(paid), signing_key=keys["ana"], trusted_keys=keys.trusted) as client:
        [request] = (await client.propose("refund", {"order": "A-17", "amount": 40})).requests
        await client.approve(request.id, by="ana", **FINANCE)
        assert (await refusal(client.approve(request.id, by="ben", **FINANCE))).code == "unsigned"
