"""The inbox, REST and A2A, on a server that has a key."""

from urllib.parse import quote

import pytest

from gatepost import App, Graph, Invalid, Policy, Result
from gatepost.server import Caller, create_app
from gatepost.server.access import Access
from tests.server.conftest import Office, refusal
from tests.server.pages.reading import fields, words
from tests.server.sites import calling
from tests.signing.parts import FINANCE, ask, bank, refunding
from tests.stages import listed

STANDING = Policy(reviewers=["group:finance"], standing="1h")
OTHER_CALL = "0" * 64


@pytest.fixture
def serve(keys, memory, paid):
    async def serve(*policy, key="inbox"):
        client = await memory.serve(app := bank(paid, *policy))
        return Office(keys.client(memory, key) if key else client, app=app)

    return serve


def api(request):
    return f"/api/approvals/{quote(request.id, safe='')}"


def page(request):
    return f"/requests/{quote(request.id, safe='')}"


async def over_a2a(caller, graph, text, **about):
    message = {"role": "ROLE_USER", "messageId": text, "parts": [{"text": text}], **about}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    return (await caller.post(f"/a2a/{graph}", json=call, headers={"A2A-Version": "1.0"})).json()


async def signed(memory, request):
    return [
        (each.by, each.via, each.signed_with) for each in await memory.client.audit(request.run_id) if each.signature
    ]


async def test_all_that_is_sent_over_rest_is_signed_for_the_credentials_name(serve, memory, paid):
    office, request = await serve(), await ask(memory)
    for_cy = {"Gatepost-User": "cy", "Gatepost-Groups": "finance"}
    responses = [
        await office.sam.post(f"{api(request)}/comment", json={"text": "Please"}),
        await office.ana.post(f"{api(request)}/claim"),
        await office.ana.post(f"{api(request)}/approve", json={"params": {"amount": 30}}),
        await office.bot.post(f"{api(request)}/reassign", json={"to": "eve"}, headers=for_cy),
        await office.eve.post("/api/approvals/approve", json={"requests": [{"id": request.id, "revision": 2}]}),
    ]
    assert [each.status_code for each in responses] == [200] * 5
    await memory.client.result(request.run_id)
    assert paid == [("A-17", 30)]
    senders = [("sam", None), ("ana", None), ("ana", None), ("cy", "bot"), ("eve", None)]
    assert await signed(memory, request) == [(*each, "inbox") for each in senders]


async def test_rest_signs_only_the_call_whose_digest_comes_with_the_vote(serve, memory):
    office, request = await serve(), await ask(memory)
    for path, body in [("approve", {}), ("answer", {"text": "approve"})]:
        response = await office.ana.post(f"{api(request)}/{path}", json={**body, "call_digest": OTHER_CALL})
        assert refusal(response) == (409, "stale")
    many = {"requests": [{"id": request.id, "call_digest": OTHER_CALL}]}
    assert (await office.ana.post("/api/approvals/approve", json=many)).json()["items"][0]["problem"]["code"] == "stale"
    assert await signed(memory, request) == []
    [shown] = (await office.ana.get("/api/approvals")).json()["items"]
    assert (await office.ana.post(f"{api(request)}/approve", json={"call_digest": shown["call_digest"]})).is_success


@pytest.mark.parametrize("form", ["one", "many", "grant"])
async def test_a_page_signs_only_the_call_that_it_showed(serve, memory, paid, form):
    office, request = await serve(STANDING), await ask(memory)
    path = {"one": page(request), "many": f"/approve?request={quote(request.id)}", "grant": f"{page(request)}/grant"}[
        form
    ]
    sent = fields(await office.ana.get(path)) | {"do": ["approve"]}
    if form == "grant":
        sent = fields(await office.ana.post(path, data=sent | {"do": "review"})) | {"do": ["confirm"]}
    digest = (await office.ana.get(api(request))).json()["call_digest"]
    other = {name: [each.replace(digest, OTHER_CALL) for each in texts] for name, texts in sent.items()}
    assert "cast no vote" in words(await office.ana.post(path, data=other))
    assert (await signed(memory, request), await listed(memory.client.grants())) == ([], [])

    await office.ana.post(path, data=sent)
    await memory.client.result(request.run_id)
    assert (paid, len(await listed(memory.client.grants()))) == ([("A-17", 40)], int(form == "grant"))
    assert "signed with the key inbox" in words(await office.ana.get(page(request)))
    assert "Approved by ana (signed with the key inbox)" in words(await office.ida.get(f"/runs/{request.run_id}"))


@pytest.mark.parametrize(
    ("key", "cause"), [(None, "has no signature"), ("stranger", "not that of any key"), ("ana", "not speak for ben")]
)
async def test_a_server_whose_signature_does_not_count_says_why(serve, memory, key, cause):
    office, request = await serve(STANDING, key=key), await ask(memory)
    for path, body in [(f"{api(request)}/approve", {}), ("/api/grants", {"action": "refund", "lease": "1h"})]:
        response = await office.ben.post(path, json=body)
        assert (refusal(response), cause in response.json()["detail"]) == ((403, "unsigned"), True)
    for path in (page(request), f"/approve?request={quote(request.id)}"):
        sent = fields(await office.ben.get(path)) | {"do": "approve"}
        told = words(await office.ben.post(path, data=sent))
        assert ("Tell whoever runs it" in told, cause in told) == (True, True)


async def test_a_page_shows_which_key_signed_each_vote_and_an_edits_too(serve, keys, memory):
    office, request = await serve(), await ask(memory)
    await keys.client(memory, "ana").approve(request.id, by="ana", params={"amount": 30}, **FINANCE)
    await office.ben.post(f"{api(request)}/comment", json={"text": "Why?"})
    shown = words(await office.ben.get(page(request)))
    assert ("signed with the key ana" in shown, "key inbox" in shown, "Not signed" in shown) == (True, False, False)


async def test_a_page_marks_the_votes_that_no_worker_verified_only_where_keys_are_used(keys, memory, paid, monkeypatch):
    monkeypatch.delenv("GATEPOST_TRUSTED_KEYS")
    client = await memory.serve(bank(paid))
    plain, signing, request = Office(client), Office(keys.client(memory)), await ask(memory)
    await plain.ana.post(f"{api(request)}/approve")
    assert "Not signed" not in words(await plain.ben.get(page(request)))
    assert "Not signed" in words(await signing.ben.get(page(request)))
    await signing.ben.post(f"{api(request)}/approve")
    shown = words(await plain.ben.get(page(request)))
    assert (shown.count("Not signed"), shown.count("Signature not checked")) == (1, 1)


async def test_a_vote_that_was_refused_counts_under_the_same_key_once_the_server_signs(serve, keys, memory):
    office, request = await serve(key=None), await ask(memory)
    once = {"headers": {"Idempotency-Key": "click"}}
    assert refusal(await office.ana.post(f"{api(request)}/approve", **once)) == (403, "unsigned")
    mended = Office(keys.client(memory))
    for _ in range(2):
        assert len((await mended.ana.post(f"{api(request)}/approve", **once)).json()["votes"]) == 1


async def test_nothing_that_decides_is_signed_for_a_caller_who_may_not_review(serve, memory, monkeypatch):
    """The run says what a request is, and could show a plain question to the check and an approval to the signer."""
    office, request = await serve(Policy(self_approval=True)), await ask(memory)
    monkeypatch.setattr(Access, "may_decide", lambda self, request: True)
    response = await office.sam.post(f"{api(request)}/answer", json={"text": "approve"})
    assert refusal(response) == (403, "unsigned")


async def test_an_agent_answers_plain_questions_over_a2a_and_a_reviewer_the_rest(keys, memory):
    async def colour(ctx):
        return Result.done("ok") if ctx.reply else Result.interrupted("Colour?")

    async def gate(ctx):
        return Result.done("painted") if ctx.reply else Result.interrupted("Go?", policy=Policy(reviewers=["ana"]))

    app = App(Graph("paint").add_node("colour", colour).add_node("gate", gate).add_edge("colour", "gate"))
    await memory.serve(app)
    office = Office(keys.client(memory), app=app)

    async def say(text, **about):
        return (await over_a2a(office.sam, "paint", text, **about))["result"]["task"]

    task = await say("red", taskId=(await say("Paint it"))["id"])
    [request] = (await memory.client.get(task["id"])).requests
    await office.ana.post(f"{api(request)}/answer", json={"text": "Go on"})
    assert (await memory.client.result(task["id"])).text == "painted"
    assert await signed(memory, request) == [("ana", None, "inbox")]


@pytest.mark.parametrize("asks", ["approval", "question"])
async def test_no_vote_or_reviewers_answer_arrives_over_a2a_even_with_a_reviewers_token(keys, memory, paid, asks):
    policy = Policy(reviewers=["group:finance"], self_approval=True)
    refund = refunding(paid, policy)

    async def gate(ctx):
        if asks == "approval":
            return Result.done("ok") if ctx.outcomes else Result.propose(refund.call("A-17", 40))
        return Result.done("ok") if ctx.reply else Result.interrupted("Go?", policy=policy)

    await memory.serve(app := App(Graph("pay").add_node("gate", gate, actions=[refund])))
    office = Office(keys.client(memory), {"ana": ("a2a start review", "finance")}, app)
    run_id = (await over_a2a(office.ana, "pay", "Pay it"))["result"]["task"]["id"]
    [request] = (await memory.client.get(run_id)).requests

    named = await over_a2a(office.ana, "pay", "approve", taskId=run_id, metadata={"requestId": request.id})
    assert "no open question that a caller may answer" in named["error"]["message"]
    unnamed = await over_a2a(office.ana, "pay", "approve", taskId=run_id)
    assert unnamed["result"]["task"]["status"]["state"] == "TASK_STATE_AUTH_REQUIRED"
    assert ((await memory.client.request(request.id)).votes, await signed(memory, request)) == ([], [])

    assert (await office.ana.post(f"{api(request)}/answer", json={"text": "approve"})).is_success
    assert await signed(memory, request) == [("ana", None, "inbox")]


async def test_a_mounted_server_takes_a_key_only_with_a_sign_in_and_signs_no_unverified_name(keys, memory, paid):
    await memory.serve(bank(paid))
    request, client = await ask(memory), keys.client(memory)
    with pytest.raises(Invalid, match="no authentication takes no signing key"):
        create_app(client)

    async def caller(http):
        return Caller(name="ana", groups=["finance"], scopes=["review"], unverified="guest" in http.headers)

    host = calling(create_app(client, caller=caller))
    assert refusal(await host.post(f"{api(request)}/approve", headers={"guest": "1"})) == (403, "unsigned")
    assert (await host.post(f"{api(request)}/approve")).is_success
