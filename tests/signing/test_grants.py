import json
from datetime import timedelta
from decimal import Decimal

import pytest
from temporalio.common import RetryPolicy

from gatepost import Policy, Refused
from gatepost.core.model.grant import GRANTS, has_terms
from gatepost.core.protocol.grant_records import digest_of
from gatepost.core.worker import grant_use
from gatepost.keys import read_trusted_keys
from tests.signing.parts import FINANCE, bank, withheld
from tests.stages import listed

STANDING = Policy(reviewers=["group:finance"], standing=timedelta(hours=8))
ANA = {"lease": "1h", "by": "ana", **FINANCE}


async def refund(stage, amount=40):
    return await stage.client.propose("refund", {"order": "A-17", "amount": amount}, by="sam")


async def as_sent(keys, client, grant):
    """The signal, which anyone who reads the namespace can put together again."""
    signature = (await client.grant_audit(grant.id))[0].signature
    return read_trusted_keys(keys.trusted).verify(signature, None).claims.signal | {"signature": signature}


async def send(stage, fields):
    store, payload = stage.client._backend.grants, json.dumps(fields).encode()
    digest = digest_of("grant", payload)
    return (await store.judged("refund", await store.send("refund", "grant", payload), digest)).verdicts[digest]


async def test_only_a_signed_grant_approves_and_its_trail_has_the_signature(stage, keys, paid):
    plain = await stage.serve(bank(paid, STANDING))
    for client in (plain, keys.client(stage, "stranger")):
        with pytest.raises(Refused) as refused:
            await client.grant("refund", id="mine", **ANA)
        assert refused.value.code == "unsigned"
    terms = {"where": "params.amount <= 50", "budget": {"amount": 100}, "id": "mine", **ANA}
    grant = await keys.client(stage, "ana").grant("refund", **terms)
    assert (await keys.client(stage).grant("refund", **terms)).id == grant.id
    assert [(await refund(stage, amount)).status for amount in (40, 60)] == ["completed", "waiting"]
    assert paid == [("A-17", 40)]

    made = (await plain.grant_audit(grant.id))[0]
    verified = read_trusted_keys(keys.trusted).verify(made.signature, made.received_at)
    assert (verified.key, has_terms(made.grant, verified.signal), made.receipt.signed) == ("ana", True, True)
    assert (made.signed_with, made.execution) == ("ana", verified.claims.execution)
    assert (await plain.revoke(grant.id, by="ana")).status == "revoked"


async def test_a_grant_that_is_sent_again_gets_no_new_uses(memory, keys, paid, monkeypatch):
    await memory.serve(bank(paid, STANDING))
    client = keys.client(memory)
    grant = await client.grant("refund", uses=1, **ANA)
    sent = await as_sent(keys, client, grant)
    await refund(memory)
    assert (await send(memory, sent)).grant == grant.id

    monkeypatch.setattr("gatepost.core.engine.grant_counter.ENDED_GRANTS", 1)
    for _ in range(2):
        await client.revoke((await client.grant("refund", **ANA)).id, by="ana")
    assert "was used for another signal" in (await send(memory, dict(reversed(sent.items())))).receipt.message
    await memory.elapse(3600)
    assert (await send(memory, sent | {"comment": None})).receipt.code == "expired"
    assert await listed(client.grants()) == []


async def test_a_revoked_grant_does_not_come_back_with_a_new_counter(temporal, keys, paid):
    await temporal.serve(bank(paid, STANDING))
    client = keys.client(temporal)
    grant = await client.grant("refund", **ANA)
    sent = await as_sent(keys, client, grant)
    await client.revoke(grant.id, by="ana")
    counter = f"{GRANTS}/{temporal.client.task_queue}/refund"
    await temporal.client.temporal.get_workflow_handle(counter).terminate()
    assert "The signature is for the execution" in (await send(temporal, sent)).receipt.message


async def test_a_counter_that_temporal_would_start_again_takes_no_grant(temporal, keys, paid):
    client = await temporal.serve(bank(paid, STANDING))
    await client.temporal.start_workflow(
        GRANTS,
        id=f"{GRANTS}/{client.task_queue}/refund",
        task_queue=client.task_queue,
        start_signal="gatepost.wake",
        retry_policy=RetryPolicy(),
    )
    with pytest.raises(Refused, match="was not started by gatepost"):
        await keys.client(temporal).grant("refund", **ANA)


@pytest.mark.parametrize(
    ("amount", "draws", "why"), [(900, 900, "where does not hold"), (40, 0, "was revoked, or has ended")]
)
async def test_a_use_that_was_drawn_for_other_terms_runs_nothing(memory, keys, paid, monkeypatch, amount, draws, why):
    def forged(action, request, grants, call):
        return grant_use.Draw(request_id=request.id, call=call, grants=(grant.id,), amounts={"amount": Decimal(draws)})

    await memory.serve(bank(paid, STANDING))
    grant = await keys.client(memory).grant("refund", where="params.amount <= 50", budget={"amount": 1000}, **ANA)
    monkeypatch.setattr(grant_use, "_draw_for", forged)
    assert why in await withheld(memory, (await refund(memory, amount)).run_id)
    assert paid == []


async def test_the_use_of_one_run_is_no_use_to_another(stage, keys, paid, liar):
    await stage.serve(bank(paid, STANDING))
    await keys.client(stage).grant("refund", **ANA)
    await refund(stage)
    liar.present(liar.honest[0])
    assert (await refund(stage)).status == "waiting"
    assert paid == [("A-17", 40)]


@pytest.mark.parametrize("since", ["before the keys", "its key was removed"])
async def test_a_grant_with_no_trusted_signature_leaves_the_call_to_a_person(temporal, keys, paid, monkeypatch, since):
    with monkeypatch.context() as earlier:
        if since == "before the keys":
            earlier.delenv("GATEPOST_TRUSTED_KEYS")
        plain = await temporal.serve(bank(paid, STANDING))
        await (plain if since == "before the keys" else keys.client(temporal, "ana")).grant("refund", **ANA)
    keys.trust("inbox")
    await temporal.serve(bank(paid, STANDING))
    run = await refund(temporal)
    assert (run.status, paid) == ("waiting", [])
    assert "does not count" in await withheld(temporal, run.run_id)
