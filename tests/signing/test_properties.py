import json
import random
import shutil
import struct
import subprocess
from base64 import urlsafe_b64decode
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatepost import Graph, Policy, Refused
from gatepost.core.model.canonical_json import canonical_json
from gatepost.core.model.grant import GrantSignal
from gatepost.core.model.signals import CommentSignal, Decision, ReassignSignal
from gatepost.core.model.signing import Claims, action_digest
from tests.core.engine import parts
from tests.signing import test_grants
from tests.signing.parts import FINANCE, ask, b64, bank, refunding, send

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
NAMES = ["ana", "ben", "cy", "di", "sam"]
OTHERS = {
    "by": ["ben", "Ana", None],
    "via": ["slack", None],
    "unverified": [True],
    "id": ["another", None],
    "request_id": ["another~1", None],
    "decision": ["approve", "reject", "claim", "release", None],
    "text": ["yes", "Red ", None],
    "messages": [[{"role": "user", "text": "yes"}], [{"role": "user", "text": "Red", "data": 1}], None],
    "data": [1, True, {"a": [1, 2]}, {"a": [2, 1]}, None],
    "params": [{"amount": 31}, {"amount": "30"}, {"amount": 30, "order": "B"}, {}, None],
    "revision": [2],
    "groups": [["finance", "board"], ["Finance"], None],
    "comment": ["Other words", "", None],
    "lease": [61, None],
    "to": ["mallory"],
    "instead_of": ["ben", None],
    "where": ["true", None],
    "uses": [3, None],
    "budget": [{"amount": "101"}, None],
}
"""Values for each field, of which some leave any signal well formed."""
SIGNALS = [
    (Decision, {"params": {"amount": 30}, "comment": "Less", "via": "inbox"}),
    (Decision, {"decision": "claim", "lease": 60}),
    (Decision, {"decision": None, "text": "Red", "data": {"a": [1, 2]}}),
    (Decision, {"decision": None, "messages": [{"role": "user", "text": "Red"}]}),
    (CommentSignal, {"decision": "comment", "text": "Fine"}),
    (ReassignSignal, {"decision": "reassign", "to": "eve", "instead_of": "ana"}),
]


def changed(model, sent):
    """Each field of the model in turn, and then several at once. A new field fails here until `OTHERS` has it."""
    names, rng = sorted(model.model_fields.keys() - {"signature"}), random.Random(7)
    single = [{name: value} for name in names for value in OTHERS[name] if value != sent.get(name)]
    return [*single, *(rng.choice(single) | rng.choice(single) | rng.choice(single) for _ in range(15))]


async def test_no_change_to_a_field_of_a_signed_decision_still_counts(memory, keys, paid):
    question = Graph("g").add_node("ask", parts.ask("Which?", policy=Policy(reviewers=["ana", "ben"])))
    await memory.serve(question, actions=[refunding(paid)])
    by_signature = set()
    for model, fields in SIGNALS:
        is_answer = fields.get("decision", "approve") is None
        request = (await memory.client.invoke("g")).requests[0] if is_answer else await ask(memory)
        sent = await keys.signed(memory, request, **fields)
        for number, change in enumerate(changed(model, sent)):
            # Spelt anew each time, or a repeat would get no receipt of its own.
            signature = await keys.signed(memory, request, header={"alg": "Ed25519", "n": number}, **sent_only(sent))
            await memory.signal(
                request.run_id, json.dumps(sent | change | {"signature": signature["signature"]}).encode()
            )
            await memory.client.wait(request.run_id)
            receipts = [each.receipt for each in await memory.client.audit(request.run_id) if each.receipt]
            assert not any(each.accepted for each in receipts), change
            by_signature |= change.keys() if len(change) == 1 and receipts[-1].code == "unsigned" else set()
        assert (await send(memory, request.run_id, sent)).accepted
    # Another request_id finds no request here, and is tried on one in test_votes.py.
    assert by_signature == {name for model, _ in SIGNALS for name in model.model_fields} - {"signature", "request_id"}


def sent_only(sent):
    return {"decision": None} | {key: value for key, value in sent.items() if key != "signature"}


async def test_no_change_to_a_field_of_a_signed_grant_still_counts(memory, keys, paid):
    await memory.serve(bank(paid, test_grants.STANDING))
    sent = {"id": "g", "by": "ana", **FINANCE, "lease": 60, "where": "params.amount < 9", "uses": 2, "via": "inbox"}
    sent |= {"budget": {"amount": "100"}, "comment": "For today"}
    claims = {"namespace": "", "execution": "refund", "call": action_digest("refund"), "signal": sent}
    claims["iat"] = int(memory.client.now.timestamp())
    signed, by_signature = sent | {"signature": keys.jws(claims)}, set()
    for change in changed(GrantSignal, sent):
        receipt = (await test_grants.send(memory, signed | change)).receipt
        assert not receipt.accepted, change
        by_signature |= change.keys() if len(change) == 1 and receipt.code == "unsigned" else set()
    assert by_signature == GrantSignal.model_fields.keys() - {"signature"}
    for other in ({"call": action_digest("credit")}, {"iat": claims["iat"] + 3600}):
        assert (
            await test_grants.send(memory, sent | {"signature": keys.jws(claims | other)})
        ).receipt.code == "unsigned"
    assert (await test_grants.send(memory, signed)).receipt.accepted


async def test_no_change_to_the_signature_or_its_payload_still_counts(memory, keys, paid):
    await memory.serve(bank(paid))
    request = await ask(memory)
    sent, rng = await keys.signed(memory, request), random.Random(7)
    header, payload, mark = sent["signature"].split(".")
    claims = json.loads(urlsafe_b64decode(payload + "=="))
    forged = [
        f"{header}.{b64(json.dumps(claims | {name: 1 if name == 'iat' else 'x'}).encode()).decode()}.{mark}"
        for name in Claims.model_fields
    ]
    # The last character has bits to spare, and another spelling of the same bytes is the same signature.
    for at in rng.sample(range(len(sent["signature"]) - 1), 40):
        was = sent["signature"]
        forged.append(was[:at] + rng.choice([each for each in "AQgw.é" if each != was[at]]) + was[at + 1 :])
    for signature in [*forged, "", f"{header}.{payload}.", f"{header}..{mark}"]:
        assert (await send(memory, request.run_id, sent | {"signature": signature})).code == "unsigned"
    assert (await send(memory, request.run_id, sent)).accepted


def random_policy(rng):
    def stage():
        reviewers = rng.choice([None, ["group:finance"], rng.sample(NAMES[:4], 3), ["ana", "group:board"]])
        more = {"escalate_to": ["di", "sam"], "escalate_after": "1h"} if rng.random() < 0.3 else {}
        return {"reviewers": reviewers, "quorum": rng.choice([1, 1, 2]), **more}

    reassign = rng.choice([None, True, True, ["ana"], ["ana"]])
    rules = {"editable": True, "reassign": reassign, "self_approval": rng.random() < 0.3}
    who = stage() if rng.random() < 0.5 else {"stages": [Policy(**stage()), Policy(**stage())]}
    return Policy(**who, **rules)


def if_large(policy):
    return lambda amount: policy if amount > 100 else None


async def test_whatever_the_engine_approves_passes_the_second_verification(memory, keys):
    approved = set()
    for seed in range(60):
        rng, paid = random.Random(seed), []
        refund, above = refunding(paid, random_policy(rng)), random_policy(rng)
        refund.policy(if_large(above))
        await memory.serve(actions=[refund])
        request, client = await ask(memory), keys.client(memory)
        for _ in range(40):
            who = {"by": rng.choice(NAMES), "groups": rng.sample(["finance", "board"], rng.randint(0, 2))}
            with suppress(Refused):
                if (roll := rng.random()) < 0.25:
                    whose = rng.choice([None, *NAMES[:2]])
                    request = await client.reassign(request.id, to=rng.choice(NAMES), instead_of=whose, **who)
                elif roll < 0.3:
                    await memory.elapse(3600)
                else:
                    edit = {"amount": rng.choice([40, 50, 500])} if roll < 0.55 else None
                    request = await client.approve(request.id, revision=request.revision, params=edit, **who)
            if request.approved:
                await client.wait(request.run_id)
                assert paid == [("A-17", request.params["amount"])], seed
                approved.add((request.revision > 1, bool(request.reassignments), bool(request.policy.stages)))
                break
    assert len(approved) >= 7, "too few of the mixes of edits, hand-overs and stages were approved"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([1.0, -0.0, 1e21, 1e20, 1e-7, 0.000001, -1.5e-9], "[1,0,1e+21,100000000000000000000,1e-7,0.000001,-1.5e-9]"),
        (2**53 + 1, "9007199254740993"),
        (
            {"\uff61": 1, "\U0001f600": True, "10": None, "9": "\n\x1f\x7f/é"},
            '{"10":null,"9":"\\n\\u001f\x7f/é","😀":true,"\uff61":1}',
        ),
    ],
)
def test_the_canonical_form(value, text):
    assert canonical_json(value) == text


IN_JAVASCRIPT = """
const write = v => Array.isArray(v) ? `[${v.map(write)}]`
  : v && typeof v == "object" ? `{${Object.keys(v).sort().map(k => JSON.stringify(k) + ":" + write(v[k]))}}`
  : JSON.stringify(v);
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(write)));
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_javascript_arrives_at_the_same_canonical_form():
    rng = random.Random(7)
    doubles = (struct.unpack("d", rng.randbytes(8))[0] for _ in range(2000))
    values = [each for each in doubles if abs(each) < float("inf")]
    values += [round(rng.random(), rng.randint(1, 17)) * 10**power for power in range(-12, 25) for _ in range(20)]
    leaves = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(allow_nan=False, allow_infinity=False)

    @SEEDED
    @given(st.recursive(leaves | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
    def collect(value):
        values.append(value)

    collect()
    theirs = subprocess.run(
        ["node", "-e", IN_JAVASCRIPT], input=json.dumps(values).encode(), capture_output=True, check=True
    )
    assert json.loads(theirs.stdout) == [*map(canonical_json, values)]
