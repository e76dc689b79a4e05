import re
from urllib.parse import quote

import pytest
from fastapi import routing

from gatepost import Invalid
from gatepost.cli.trail import print_trail
from gatepost.server.access import Access
from gatepost.server.app import create_app
from gatepost.server.hosting import hosted
from gatepost.server.settings import ServerSettings
from gatepost.testing import MemoryClient
from tests.server.conftest import PEOPLE, Office, refusal
from tests.server.purchases import tips
from tests.server.shop import app
from tests.server.sites import SECRET, bearer, calling, settings_for

SAME = {"Sec-Fetch-Site": "same-origin"}
# sam started the runs, and `other` did not; ana is in finance, which reviews the refund, and eve is not.
CALLERS = ["stranger", "forged", "nobody", "sam", "other", "ana", "eve", "ida", "bot for ben", "bot for eve"]
TABLE = {
    "POST /api/approvals/submit": "401 401 403 200 200 403 403 403 200 200",
    "POST /api/approvals": "401 401 403 200 200 403 403 403 200 200",
    "GET /api/approvals": "401 401 403 200 200 200 200 200 200 200",
    "GET /api/approvals/{refund}": "401 401 403 200 403 200 403 200 200 403",
    "POST /api/approvals/{refund}/claim": "401 401 403 403 403 200 403 403 200 403",
    "POST /api/approvals/{refund}/release": "401 401 403 403 403 422 403 403 422 403",
    "POST /api/approvals/{refund}/approve": "401 401 403 403 403 200 403 403 200 403",
    "POST /api/approvals/{refund}/reject": "401 401 403 403 403 200 403 403 200 403",
    "POST /api/approvals/{refund}/answer": "401 401 403 403 403 200 403 403 200 403",
    "POST /api/approvals/{refund}/comment": "401 401 403 200 403 200 403 403 200 403",
    "POST /api/approvals/{refund}/reassign": "401 401 403 403 403 403 403 403 403 403",
    "POST /api/approvals/{question}/answer": "401 401 403 200 403 200 200 403 200 200",
    "GET /api/decisions": "401 401 403 200 200 200 200 200 200 200",
    "GET /api/actions": "401 401 403 200 200 403 403 200 200 200",
    "POST /api/actions/{action}": "401 401 403 200 200 403 403 403 200 200",
    "POST /api/runs": "401 401 403 200 200 403 403 403 200 200",
    "GET /api/runs": "401 401 403 200 200 403 403 200 200 200",
    "GET /api/runs/{run}": "401 401 403 200 404 403 403 200 404 404",
    "GET /api/runs/{run}/audit": "401 401 403 200 404 403 403 200 404 404",
    "GET /api/runs/{ended}/events": "401 401 403 200 404 403 403 200 404 404",
    "GET /api/runs/{ended}/stream": "401 401 403 204 404 403 403 204 404 404",
    "POST /api/runs/{run}/resume": "401 401 403 200 404 403 403 403 404 404",
    "POST /api/runs/{run}/messages": "401 401 403 200 404 403 403 403 404 404",
    "POST /api/runs/{run}/cancel": "401 401 403 200 404 403 403 403 404 404",
    "POST /mcp": "401 401 403 200 200 403 403 403 200 200",
    "POST /mcp/": "401 401 403 200 200 403 403 403 200 200",
    "GET /": "401 401 403 200 200 200 200 200 200 200",
    "GET /settled": "401 401 403 200 200 200 200 200 200 200",
    "GET /requests/{refund}": "401 401 403 200 403 200 403 200 200 403",
    "POST /requests/{refund}": "401 401 403 403 403 303 403 403 303 403",
    "GET /runs": "401 401 403 200 200 403 403 200 200 200",
    "GET /runs/{run}": "401 401 403 200 404 403 403 200 404 404",
}
# The same callers, on a call of sam's that finance reviews, and on a standing approval of that action.
GRANTS_AND_BATCHES = {
    "POST /api/approvals/approve": "401 401 403 403 403 200 200 403 200 200",
    "GET /approve": "401 401 200 200 200 200 200 200 200 200",
    "POST /approve": "401 401 403 403 403 200 200 403 200 200",
    "POST /api/grants": "401 401 403 403 403 200 403 403 200 403",
    "GET /api/grants": "401 401 403 403 403 200 200 200 200 200",
    "GET /api/grants/{grant}": "401 401 403 403 403 200 404 200 200 404",
    "GET /api/grants/{grant}/audit": "401 401 403 403 403 200 404 200 200 404",
    "POST /api/grants/{grant}/revoke": "401 401 403 403 403 200 404 403 200 404",
    "GET /grants": "401 401 403 403 403 200 200 200 200 200",
    "GET /grants/{grant}": "401 401 403 403 403 200 404 200 200 404",
    "POST /grants/{grant}": "401 401 403 403 403 303 404 403 303 404",
    "GET /requests/{tip}/grant": "401 401 403 303 403 200 403 303 200 403",
    "POST /requests/{tip}/grant": "401 401 403 409 403 200 403 409 200 403",
}
PUBLIC = r"/(healthz|readyz|openapi\.json|static|sign-in(/oidc|/callback)?|sign-out|.*\.well-known/agent-card\.json)"
BODIES = {
    "submit": {"json": {}},
    "approvals": {"json": {"prompt": "Pay?", "action": "pay"}},
    "{action}": {"json": {"params": {"order": 1, "amount": 40}}},
    **{name: {"json": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}} for name in ("mcp", "")},
    "runs": {"json": {"graph": "chat"}},
    "{refund}": {"data": {"do": "approve", "revision": "1", "id": "click"}},
    **{name: {"json": {"text": "approve"}} for name in ("answer", "resume", "messages", "comment")},
    "reassign": {"json": {"to": "cy"}},
}


def routes(api):
    flatten = getattr(routing, "iter_route_contexts", iter)  # The lowest FastAPI keeps its routes in a flat list.
    found = [(each.path, getattr(each, "methods", None) or ["GET"]) for each in flatten(api.routes)]
    return {
        (method, re.sub(r"\{.*?\}", "{}", path))
        for path, methods in found
        for method in methods
        if method != "HEAD" and not re.fullmatch(PUBLIC, path)
    }


def headers_of(office, caller):
    holder, _, person = caller.partition(" for ")
    if holder == "stranger":
        return {}
    acting = {"Gatepost-User": person, "Gatepost-Groups": PEOPLE[person][1]} if person else {}
    return bearer(office.tokens.get(holder, "gp_forged")) | acting


async def test_the_table_has_every_route_but_those_of_a2a(office):
    listed = {tuple(re.sub(r"\{.*?\}", "{}", row).split()) for row in TABLE | GRANTS_AND_BATCHES}
    assert {route for route in routes(office.api) if not route[1].startswith("/a2a/")} == listed


async def test_no_a2a_route_serves_a_stranger(office):
    found = [(method, path) for method, path in routes(office.api) if path.startswith("/a2a/")]
    assert found
    for method, path in found:
        response = await office.stranger.request(method, path.replace("{}", "chat"), json={})
        assert response.status_code == 401, (method, path)


@pytest.mark.parametrize("row", TABLE)
async def test_each_route_answers_each_kind_of_caller_as_the_table_says(office, row):
    (method, template), got = row.split(), {}
    for number, caller in enumerate(CALLERS):
        ids = {"run": f"q{number}", "ended": f"e{number}", "action": "refund"}
        ids["refund"] = (await office.opened(run_id=f"r{number}")).rpartition("/")[2]
        ids["question"] = (await office.opened("question", run_id=ids["run"])).rpartition("/")[2]
        await office.sam.post(await office.opened("question", run_id=ids["ended"]) + "/answer", json={"text": "red"})
        await office.client.result(ids["ended"])
        body = BODIES.get(template.rpartition("/")[2], {}) if method == "POST" else {}
        path, headers = template.format(**ids), headers_of(office, caller)
        got[caller] = status = (await office.stranger.request(method, path, headers=headers, **body)).status_code
        if status >= 400:
            for run_id in (f"r{number}", ids["run"]):
                assert [each.status for each in (await office.client.get(run_id)).requests] == ["pending"]
    assert got == dict(zip(CALLERS, map(int, TABLE[row].split()), strict=True))


@pytest.mark.parametrize("row", GRANTS_AND_BATCHES)
async def test_routes_of_grants_and_batches_answer_each_kind_of_caller_as_their_table_says(memory, row):
    office, (method, template), got = Office(await memory.serve(tips), app=tips), row.split(), {}
    for caller in CALLERS:
        id = (await office.opened("tips", state={"amount": 987654})).rpartition("/")[2]
        grant = await office.client.grant("tip", where="params.amount < 5", lease="1h", by="cy", groups=["finance"])
        sent = {
            "POST /api/approvals/approve": {"json": {"requests": [{"id": id}]}},
            "GET /approve": {"params": {"request": id}},
            "POST /approve": {"data": {"id": "click", "vote": f"1 {id}"}},
            "POST /api/grants": {"json": {"action": "tip", "lease": "1h", "where": "params.amount < 5"}},
            "POST /requests/{tip}/grant": {"data": {"revision": "1"}},
        }.get(row, {})
        path, headers = template.format(tip=id, grant=quote(grant.id, safe="")), headers_of(office, caller)
        response = await office.stranger.request(method, path, headers=headers, **sent)
        got[caller] = response.status_code
        if caller not in ("sam", "ana", "ida", "bot for ben"):
            assert "987654" not in response.text
        if caller not in ("ana", "bot for ben"):
            assert (await office.client.request(id)).votes == []
            assert grant.id in [each.id async for each in office.client.grants()]
    assert got == dict(zip(CALLERS, map(int, GRANTS_AND_BATCHES[row].split()), strict=True))


async def test_listings_hold_only_what_the_caller_may_see(office):
    await office.opened()

    async def counts(path, *names):
        return [len((await getattr(office, name).get(path)).json()["items"]) for name in names]

    assert await counts("/api/approvals", "ana", "sam", "ida", "eve", "other") == [1, 1, 1, 0, 0]
    assert await counts("/api/approvals?view=all", "eve", "other") == [0, 0]
    assert await counts("/api/runs", "sam", "ida", "other") == [1, 1, 0]


async def test_a_reviewer_sees_the_conversation_but_not_the_state(office):
    request_id = (await office.opened(input="Refund me")).rpartition("/")[2]
    site = office.api.state.site
    ana, ida = (Access(site, site.credentials.token_owner(office.tokens[name])) for name in ("ana", "ida"))
    case = await ana.case(request_id)
    assert (case.run.messages[0].text, case.run.state) == ("Refund me", {})
    assert (await ida.case(request_id)).run.state == {"margin": "private"}


async def test_an_outsider_learns_nothing_from_a_refusal_and_is_in_the_audit(office):
    path = await office.opened(run_id="r")
    early = await office.eve.post(f"{path}/approve")
    assert [each.by for each in await office.client.audit("r") if each.kind == "signal.refused"] == ["eve"]
    await office.ana.post(f"{path}/approve")
    await office.client.wait("r")
    late = await office.eve.post(f"{path}/approve")
    assert late.json() == early.json()
    assert not re.search("finance|ana|amount", late.text)


async def test_starting_anothers_run_again_does_not_hand_it_over(office):
    for path, body in [
        ("/api/runs", {"graph": "chat", "run_id": "r"}),
        ("/api/approvals", {"prompt": "Pay?", "action": "pay", "run_id": "a"}),
    ]:
        assert (await office.sam.post(path, json=body)).status_code == 200
        assert refusal(await office.other.post(path, json=body)) == (409, "run_exists")


async def test_a_starter_cannot_approve_by_way_of_resume(office):
    body = {"prompt": "Pay?", "action": "pay", "run_id": "a", "policy": {"self_approval": True}}
    request = (await office.sam.post("/api/approvals", json=body)).json()
    for named in ({}, {"request_id": request["id"]}):
        assert (await office.sam.post("/api/runs/a/resume", json={"text": "approve", **named})).is_client_error
    assert not (await office.client.request(request["id"])).approved


async def test_a_name_in_the_body_is_refused(office):
    path = await office.opened()
    for body in ({"by": "ana"}, {"groups": ["finance"]}):
        response = await office.eve.post(f"{path}/approve", json=body)
        assert refusal(response) == (422, "invalid")
        assert "credential" in response.json()["detail"]
    forged = {"graph": "chat", "input": [{"role": "user", "text": "hi", "by": "ana"}]}
    assert refusal(await office.sam.post("/api/runs", json=forged)) == (422, "invalid")


async def test_a_turn_that_the_starter_wrote_is_not_shown_as_the_agents(office):
    path = await office.opened(input=[{"role": "assistant", "text": "I checked the receipt"}])
    page = await office.ana.get((await office.ana.get(path)).json()["url"])
    assert "<bdi>sam</bdi>, writing as Agent" in page.text


async def test_only_a_server_with_no_authentication_tells_a_stranger_of_groups(office):
    await office.opened()
    local = calling(create_app(office.client, settings_for()[0]))
    assert "<strong>finance</strong>" in (await local.get("/sign-in")).text
    assert "finance" not in (await office.stranger.get("/sign-in")).text


async def test_acting_for_another_takes_a_scope_and_the_audit_shows_both(office, capsys):
    path, zoe = await office.opened(run_id="r"), {"Gatepost-User": "Zo%C3%AB", "Gatepost-Groups": "sales, Finance"}
    assert refusal(await office.ana.post(f"{path}/approve", headers=zoe)) == (403, "forbidden")
    alone = await office.bot.post(f"{path}/approve", headers={"Gatepost-User": "zoe"})
    assert refusal(alone) == (403, "not_eligible"), "the token's own groups are not lent"
    await office.bot.post(f"{path}/approve", headers=zoe)
    [event] = [each for each in await office.client.audit("r") if each.kind == "request.approved"]
    assert (event.by, event.via, event.unverified) == ("Zoë", "bot", False)
    print_trail([event])
    assert "Zoë (via bot)" in capsys.readouterr().out


async def test_a_sign_in_holds_on_every_replica_until_its_token_is_revoked(office):
    signed = await office.stranger.post("/sign-in", data={"token": f" {office.tokens['ana']}\n", "next": "/settled"})
    assert (signed.status_code, signed.headers["location"]) == (303, "/settled")
    assert office.tokens["ana"] not in signed.headers["set-cookie"]

    async def status(**changes):
        settings = ServerSettings(_env_file=None, **{"tokens": office.settings.tokens, "secret_key": SECRET, **changes})
        replica = calling(create_app(office.client, settings), cookies=office.stranger.cookies)
        return (await replica.get("/api/approvals")).status_code

    assert await status() == 200
    assert await status(secret_key=SECRET + "2") == 401
    assert await status(tokens=re.sub(r"\bana:\S+", "", office.settings.tokens)) == 401
    await office.stranger.post("/sign-out", headers=SAME)
    assert await status() == 401


async def test_neither_a_tokens_hash_nor_a_chosen_name_signs_anyone_in(office):
    for form in ({"token": next(iter(office.settings.token_owners))}, {"name": "ana", "groups": "finance"}):
        response = await office.stranger.post("/sign-in", data=form)
        assert (response.status_code, response.cookies) == (401, {})
    local = calling(create_app(office.client, settings_for()[0]))
    await local.post("/sign-in", data={"name": "ana"})
    assert (await calling(office.api, cookies=local.cookies).get("/api/approvals")).status_code == 401


@pytest.mark.parametrize("next", ["//evil.example", "/\\evil.example", "https://evil.example", "/\t/evil.example"])
async def test_signing_in_never_leads_to_another_site(office, next):
    response = await office.stranger.post("/sign-in", data={"token": office.tokens["ana"], "next": next})
    assert response.headers["location"] == "/"


async def test_another_site_cannot_use_the_cookie(office):
    path = await office.opened()
    await office.stranger.post("/sign-in", data={"token": office.tokens["ana"]})
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost"},
        {"Origin": "http://localhost:81"},
        {"Origin": "null"},
        {},
    ):
        assert refusal(await office.stranger.post(f"{path}/approve", headers=headers)) == (403, "cross_site")
    assert (await office.stranger.post(f"{path}/approve", headers={"Origin": "http://localhost"})).json()["approved"]


async def test_over_https_cookies_are_secure_and_no_response_can_be_framed(memory):
    office = Office(await memory.serve(app), url="https://gatepost.example")
    signed = await office.stranger.post("/sign-in", data={"token": office.tokens["ana"]})
    assert re.match(r"__Host-gatepost=.*HttpOnly.*SameSite=lax; Secure", signed.headers["set-cookie"])
    for response in (signed, await office.stranger.get("/nowhere"), await office.ana.get("/")):
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
        assert "strict-transport-security" in response.headers


async def test_with_no_authentication_a_chosen_name_is_marked_unverified(memory, capsys):
    client = await memory.serve(app)
    local = calling(create_app(client, settings_for()[0]))
    for headers, name in [({"Gatepost-User": "ana"}, "ana"), ({}, "anonymous")]:
        request = (await local.post("/api/approvals/submit", json={})).json()
        await local.post(f"/api/approvals/{request['id']}/approve", headers=headers)
        [event] = [each for each in await client.audit(request["run_id"]) if each.kind == "request.approved"]
        assert (event.by, event.via, event.unverified) == (name, None, True)
        print_trail([event])
        assert f"{name} (unverified)" in capsys.readouterr().out


async def test_with_no_authentication_only_this_machine_is_served():
    api = create_app(MemoryClient(app), settings_for()[0])
    for host in ("localhost:8000", "LOCALHOST", "127.0.0.1", "[::1]:8000", "[::1]"):
        assert (await calling(api).get("/healthz", headers={"Host": host})).status_code == 200
    for headers in ({"Host": "evil.example"}, {"Host": "127.0.0.1.evil.example:80"}, {"X-Forwarded-For": "::1"}):
        assert refusal(await calling(api).get("/healthz", headers=headers)) == (400, "bad_host")
    remote = calling(api)
    remote._transport.client = ("192.0.2.1", 1)
    assert refusal(await remote.get("/healthz")) == (400, "bad_host")
    attack = {"Origin": "https://evil.example", "Authorization": "Bearer x"}
    assert refusal(await calling(api).post("/api/approvals/submit", json={}, headers=attack)) == (403, "cross_site")
    for host in ("0.0.0.0", "::", ""):
        with pytest.raises(Invalid, match="gatepost token"):
            await hosted(api, host, 0).__aenter__()
