"""The server under a prefix, and with its host's sign-in."""

import re
import sys
from html import unescape
from urllib.parse import quote

import pytest
from fastapi import FastAPI, HTTPException
from starlette.middleware.cors import CORSMiddleware

from gatepost import Invalid
from gatepost.server import Caller, create_app
from gatepost.server.app import create_app as with_settings
from gatepost.server.settings import ServerSettings
from gatepost.server.tokens import new_token
from tests.cli.shell import Shell
from tests.server.conftest import PEOPLE, refusal
from tests.server.host import USERS, host_of
from tests.server.shop import app
from tests.server.sites import SECRET, bearer, calling, settings_for

SITE = "https://shop.example"
HTML, OURS = {"Accept": "text/html"}, {"Origin": SITE}
ADDRESS = re.compile(r'(?:href|src|action|data-watch)="([^"#][^"]*)"')


@pytest.fixture
async def client(memory):
    return await memory.serve(app)


async def signed_in(host, user):
    http = calling(host, base_url=SITE)
    await http.get(f"/login/{user}")
    return http


def mounted(api, at):
    host = FastAPI()
    host.mount(at, api)
    return host


def proxied(api, prefix, *, root_path=None):
    """As a proxy that takes its prefix off. With `root_path`, the server behind it has been told of that."""

    async def proxy(scope, receive, send):
        assert scope["path"].startswith(f"{prefix}/")
        paths = {"path": scope["path"].removeprefix(prefix), "raw_path": scope["raw_path"][len(prefix) :]}
        await api(scope | paths | {"root_path": root_path or ""}, receive, send)

    return proxy


# The public prefix, whether GATEPOST_URL has it, and what stands in front of the server.
WAYS = {
    "mounted": ("/approvals", False, lambda api: mounted(api, "/approvals")),
    "mounted twice over": ("/a/runs", False, lambda api: mounted(mounted(api, "/runs"), "/a")),
    "mounted at a path to encode": ("/f%C3%BCr%20alle", False, lambda api: mounted(api, "/für alle")),
    "mounted at its URL": ("/approvals", True, lambda api: mounted(api, "/approvals")),
    "mounted behind a proxy": ("/x/y", True, lambda api: proxied(mounted(api, "/y"), "/x")),
    "a proxy takes it off": ("/gate", True, lambda api: proxied(api, "/gate")),
    "a proxy takes off one like a route": ("/api", True, lambda api: proxied(api, "/api")),
    "a proxy leaves it on": ("/gate", True, lambda api: api),
    "root_path": ("/gate", False, lambda api: proxied(api, "/gate", root_path="/gate")),
}


@pytest.fixture(params=WAYS)
def way(request, client):
    """A server with gatepost's own sign-in, its public prefix, and the tokens."""
    prefix, in_url, front = WAYS[request.param]
    settings, tokens = settings_for(PEOPLE, url=f"{SITE}{prefix}/" if in_url else SITE)
    return front(with_settings(client, settings, app)), prefix, tokens


async def test_programs_are_given_addresses_with_the_prefix(way):
    api, prefix, tokens = way
    sam, base = calling(api, tokens["sam"], base_url=SITE), SITE + prefix
    started = await sam.post(f"{base}/api/runs?wait=60", json={"graph": "refunds", "run_id": "a/audit"})
    id = quote(started.json()["requests"][0]["id"], safe="")
    assert (await sam.get(f"{base}/api/runs/a%2Faudit")).json()["run_id"] == "a/audit"
    assert (await sam.get(f"{base}/api/approvals/{id}")).json()["url"] == f"{base}/requests/{id}"
    card = (await sam.get(f"{base}/a2a/refunds/.well-known/agent-card.json")).json()
    assert {each["url"] for each in card["supportedInterfaces"]} == {f"{base}/a2a/refunds"}
    assert (await sam.get(f"{base}/openapi.json")).json()["servers"] == [{"url": prefix}]
    assert refusal(await sam.get(f"{base}/api/runs/none", headers=HTML)) == (404, "unknown_run")


async def test_signing_in_and_out_stays_under_the_prefix(way):
    api, prefix, tokens = way
    browser = calling(api, base_url=SITE, headers=HTML | OURS)
    sent = await browser.get(f"{prefix}/settled?x=1")
    assert sent.headers["location"] == f"{prefix}/sign-in?next={quote(f'{prefix}/settled?x=1', safe='')}"
    for asked, reached in [(f"{prefix}/settled?x=1",) * 2, ("/elsewhere", f"{prefix}/")]:
        done = await browser.post(f"{prefix}/sign-in", data={"token": tokens["ana"], "next": asked})
        assert done.headers["location"] == reached
    [cookie] = browser.cookies.jar
    assert (cookie.path, cookie.name[:9]) == (prefix, "__Secure-")
    assert "strict-transport-security" not in done.headers
    assert (await browser.get(f"{prefix}/")).status_code == 200
    assert (await browser.post(f"{prefix}/sign-out")).headers["location"] == f"{prefix}/sign-in"
    assert not browser.cookies


async def test_every_address_in_every_page_has_the_prefix_and_answers(client):
    settings, tokens = settings_for({"ana": ("review audit", "finance")})
    browser = calling(mounted(with_settings(client, settings, app), "/approvals"), tokens["ana"], headers=HTML)
    await client.reject((await client.invoke("refunds")).requests[0].id, by="ana", groups=["finance"])
    await client.invoke("refunds", run_id="a/b")
    found = ["/approvals/?q=nothing", "/approvals/sign-in", missing := "/approvals/missing"]
    other_statuses = {missing: 404, "/approvals/sign-out": 405, "/approvals/approve": 303}  # nothing is selected
    for address in found:
        assert address.startswith("/approvals/")
        page = await browser.get(address)
        assert page.status_code == other_statuses.get(address, 200), address
        assert page.headers.get("location", "/approvals/") == "/approvals/"
        if page.headers.get("content-type", "").startswith("text/html"):
            found += {unescape(each).partition("#")[0] for each in ADDRESS.findall(page.text)} - set(found)
    assert {"/approvals/runs/a%2Fb", "/approvals/settled", "/approvals/sign-out"} <= set(found)


async def test_two_servers_on_one_host_name_keep_their_own_sign_ins(client):
    host = mounted(with_settings(client, settings_for()[0]), "/inner")
    host.mount("", with_settings(client, settings_for()[0]))
    browser = calling(host, headers={"Origin": "http://localhost"})
    for prefix, name in [("", "ana"), ("/inner", "ben")]:
        await browser.post(f"{prefix}/sign-in", data={"name": name})
    assert 'data-person="ben"' in (await browser.get("/inner/")).text
    assert 'data-person="ana"' in (await browser.get("/")).text


async def test_the_hosts_users_start_and_approve_under_their_own_names(client):
    host = host_of(client, app)
    sam, ana = await signed_in(host, "sam"), await signed_in(host, "ana")
    call = {"params": {"order": 1, "amount": "40"}}
    run = (await sam.post("/approvals/api/actions/refund", json=call, headers=OURS)).json()
    path = f"/approvals/api/approvals/{run['requests'][0]['id']}/approve"
    assert refusal(await sam.post(path, headers=OURS)) == (403, "forbidden")
    assert (await ana.post(path, headers=OURS)).json()["url"].startswith(f"{SITE}/approvals/requests/")
    ended = await client.result(run["run_id"])
    assert (ended.started_by, ended.outcome.by, ended.outcome.status) == ("sam", "ana", "done")


async def test_no_caller_is_a_401_and_gateposts_own_sign_in_is_off(client, monkeypatch):
    token, entry = new_token("ana", ["review"])
    monkeypatch.setenv("GATEPOST_TOKENS", entry)
    monkeypatch.setenv("GATEPOST_SECRET_KEY", SECRET)
    stranger = calling(host_of(client, app), token)
    assert refusal(await stranger.get("/approvals/api/approvals")) == (401, "unauthenticated")
    page = await stranger.get("/approvals/", headers=HTML)
    assert (page.status_code, "You are not signed in" in page.text) == (401, True)
    form = await stranger.post("/approvals/requests/a~b", data={"comment": "Keep this"}, headers=HTML)
    assert ("Keep this" in form.text, "sign-in" in form.text) == (True, False)
    assert (await stranger.post("/approvals/sign-in", data={"token": token})).status_code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "https://other.example"},
        {"Origin": "https://other.example", "Authorization": "Basic YW5hOnB3"},
        {"Origin": "null", **bearer("one that a proxy added")},
        {},
    ],
)
async def test_the_hosts_cookie_decides_nothing_for_another_site(client, headers):
    ana, id = await signed_in(host_of(client, app), "ana"), (await client.invoke("refunds")).requests[0].id
    assert refusal(await ana.post(f"/approvals/api/approvals/{id}/approve", headers=headers)) == (403, "cross_site")
    form = await ana.post(f"/approvals/requests/{id}", data={"do": "approve"}, headers=headers)
    assert refusal(form) == (403, "cross_site")
    assert (await client.request(id)).status.open


async def test_the_hosts_cors_rules_let_no_other_site_read_but_a_link_from_one_opens(client):
    host = host_of(client, app)
    host.add_middleware(CORSMiddleware, allow_origin_regex=".*", allow_credentials=True)
    ana = await signed_in(host, "ana")
    read = await ana.get("/approvals/api/approvals", headers={"Origin": "https://other.example"})
    assert refusal(read) == (403, "cross_site")
    assert (await ana.get("/approvals/", headers={"Sec-Fetch-Site": "cross-site"})).status_code == 200


async def test_a_program_needs_no_origin(client):
    async def by_key(request):
        return USERS["sam"] if request.headers.get("x-key") == "sam's" else None

    sam = calling(host_of(client, app, caller=by_key), headers={"X-Key": "sam's"})
    assert (await sam.post("/approvals/api/runs", json={"graph": "question"})).json()["started_by"] == "sam"


@pytest.mark.parametrize(("raised", "status"), [(401, 401), (403, 403), (307, 401), (500, 503)])
async def test_the_host_may_refuse_with_an_http_exception(client, raised, status):
    async def refusing(request):
        raise HTTPException(raised, "Ask the help desk")

    answer = await calling(host_of(client, app, caller=refusing)).post("/approvals/api/runs")
    assert (answer.status_code, answer.json()["detail"]) == (status, "Ask the help desk")


@pytest.mark.parametrize("returned", ["ana", True, Caller(name=None, scopes=["review"])])
async def test_anything_but_a_named_caller_lets_nobody_in(client, returned):
    async def wrong(request):
        return returned

    with pytest.raises(TypeError, match="must return a Caller with a name"):
        await calling(host_of(client, app, caller=wrong)).get("/approvals/api/approvals")


async def test_with_no_sign_in_of_either_kind_it_answers_only_its_own_machine(client):
    outsider = calling(host_of(client, app, caller=None), base_url=SITE)
    assert refusal(await outsider.get("/approvals/api/approvals")) == (400, "bad_host")


async def test_wrong_arguments_are_named(client):
    for given, options, cause in [
        (app, {}, "takes a gatepost client"),
        (client, {"app": FastAPI()}, "app= takes a gatepost App"),
        (client, {"caller": USERS["ana"]}, "caller= takes an async function"),
    ]:
        with pytest.raises(Invalid, match=cause):
            create_app(given, **options)


@pytest.mark.parametrize("url", [f"{SITE}/a?b=1", f"{SITE}/a#", f"{SITE}//other.example", "https://ana@shop.example/a"])
def test_a_url_with_more_than_a_path_is_refused(monkeypatch, url):
    monkeypatch.setenv("GATEPOST_URL", url)
    with pytest.raises(Invalid, match="GATEPOST_URL: must be a scheme, a host and perhaps a path"):
        ServerSettings.load()


async def test_tokens_can_be_made_without_the_server_extra(tmp_path):
    program = "import sys, gatepost.server.tokens; print('fastapi' in sys.modules)"
    assert (await Shell(tmp_path).run(sys.executable, "-c", program)).out == "False\n"
