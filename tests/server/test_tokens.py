"""Tokens that expire, are revoked, or act only for some."""

import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from structlog.testing import capture_logs

from gatepost import Invalid
from gatepost.cli.tokens import read_expiry
from gatepost.server import tokens
from gatepost.server.app import create_app
from gatepost.server.settings import ServerSettings
from gatepost.server.token_file import listed, save, with_entry, without
from gatepost.server.tokens import hashed, new_token, read_entries
from tests.cli.shell import Shell
from tests.server.conftest import refusal
from tests.server.shop import app
from tests.server.sites import bearer, calling, listening

HOUR = timedelta(hours=1)
YEAR = datetime.now(UTC).year + 2
HASH = "a" * 64
MCP = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
A2A = {"jsonrpc": "2.0", "id": 1, "method": "ListTasks", "params": {}}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
async def client(memory):
    return await memory.serve(app)


@pytest.fixture
def an_hour_passes(monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + HOUR

    return lambda: monkeypatch.setattr(tokens, "datetime", Later)


def made(name, scopes="start review", *groups, **limits):
    token, entry = new_token(name, scopes.split(), groups, **limits)
    save(with_entry(entry))
    return token


def revoke(which):
    save(without(which)[1])


def serving(client):
    return create_app(client, ServerSettings.load(), app)


async def signed_in(api, token):
    browser = calling(api)
    assert (await browser.post("/sign-in", data={"token": token})).status_code == 303
    return browser


async def status(caller):
    return (await caller.get("/api/approvals")).status_code


async def test_a_token_that_0_1_0_made_has_no_limit_and_keeps_its_entry(client, an_hour_passes):
    token = "gp_1SWjyDbiOb9zlwNdV8lhTv4Xuc5ixWI2luVQps0MFWs"
    entry = "Chat%20bot%3A%20%C3%A9:delegate,review:fin%20ance:"
    entry += "da7e8f0085ff42654aa5eaf87ce341c51121b181153f433688645d06c560c346"
    Path(".env").write_text(f"GATEPOST_TOKENS='{entry}'\n")
    made("ana", expires=datetime.now(UTC) + HOUR)
    revoke("ana")
    an_hour_passes()
    assert f"GATEPOST_TOKENS='{entry}'" in Path(".env").read_text()
    api, acting = serving(client), {"Gatepost-User": "cfo", "Gatepost-Groups": "board"}
    assert await status(calling(api, token, headers=acting)) == 200
    assert await status(await signed_in(api, token)) == 200


async def test_a_token_and_its_sign_ins_end_when_it_expires(client, an_hour_passes):
    token, lasting = made("ana", expires=datetime.now(UTC) + HOUR), made("ben")
    api = serving(client)
    program, browser = calling(api, token), await signed_in(api, token)
    assert [await status(program), await status(browser)] == [200, 200]
    an_hour_passes()
    for caller in (program, browser):
        assert refusal(await caller.get("/api/approvals")) == (401, "token_expired")
    assert "The token expired at" in (await calling(api).post("/sign-in", data={"token": token})).text
    assert await status(calling(api, lasting)) == 200


async def test_running_servers_follow_the_file_that_their_tokens_came_from(client):
    token, kept = made("ana"), made("ben")
    one, two = serving(client), serving(client)
    browser = await signed_in(one, token)
    revoke(" ANA ")
    new = made("cy")
    assert await status(browser) == 401
    for api in (one, two):
        assert [await status(calling(api, each)) for each in (token, kept, new)] == [401, 200, 200]


async def test_a_server_whose_tokens_come_from_its_environment_ignores_the_file(client, monkeypatch):
    in_file, (in_environment, entry) = made("ana"), new_token("ben", ["review"])
    monkeypatch.setenv("GATEPOST_TOKENS", entry)
    api = serving(client)
    Path(".env").write_text(Path(".env").read_text() + "\n")
    assert [await status(calling(api, each)) for each in (in_file, in_environment)] == [401, 200]
    with pytest.raises(Invalid, match="--print"):
        revoke("ben")


async def test_revoking_the_last_token_leaves_the_server_closed_now_and_after_a_restart(client):
    token = made("ana")
    running = serving(client)
    revoke("ana")
    for api in (running, serving(client)):
        assert [await status(calling(api, token)), await status(calling(api))] == [401, 401]
    assert listed() == []
    assert await status(calling(running, made("ben"))) == 200
    assert "nobody" not in Path(".env").read_text()


@pytest.mark.parametrize("left", [None, b"", b"GATEPOST_TOKENS=ana:review", b"\xff\xfe"])
async def test_a_file_that_is_lost_or_spoilt_lets_nobody_in_until_it_is_corrected(client, left):
    token, file = made("ana"), Path(".env")
    api, good = serving(client), file.read_bytes()
    file.unlink() if left is None else file.write_bytes(left)
    with capture_logs() as logs:
        assert [await status(calling(api, token)), await status(calling(api))] == [401, 401]
    assert [each["log_level"] for each in logs] == ([] if left == b"" else ["error"])
    file.write_bytes(good)
    assert await status(calling(api, token)) == 200


def test_one_of_a_names_tokens_is_revoked_by_its_id_or_by_itself():
    first, second, third = made("ana"), made("ana"), made("ana")
    revoke(hashed(first)[:8].upper())
    revoke(second)
    assert [each.hash for each in listed()] == [hashed(third)]
    with pytest.raises(Invalid, match="Did you mean 'ana'"):
        revoke("anna")
    with pytest.raises(Invalid, match="That token is not in") as caught:
        revoke(second)
    assert second not in str(caught.value)


def test_a_revocation_that_another_line_would_undo_says_so():
    made("ana")
    Path(".env").write_text((text := Path(".env").read_text()) + text.replace("GATEPOST_TOKENS", "gatepost_tokens"))
    with pytest.raises(Invalid, match="another spelling"):
        revoke("ana")


@pytest.mark.parametrize("how", ["revoked", "expired"])
@pytest.mark.parametrize("stream", ["events", "a2a", "mcp"])
async def test_a_quiet_stream_ends_with_its_token(client, an_hour_passes, monkeypatch, stream, how):
    monkeypatch.setenv("GATEPOST_MCP_HOLD", "1h")
    token = made("bot", "start delegate", expires=datetime.now(UTC) + HOUR)
    await client.invoke("refunds", run_id="r", by="sam")
    call = {"name": "refund", "arguments": {"order": 1, "amount": 40}}
    method, path, body = {
        "events": ("GET", "/api/runs/r/events", None),
        "a2a": ("POST", "/a2a/refunds", A2A | {"method": "SubscribeToTask", "params": {"id": "r"}}),
        "mcp": ("POST", "/mcp", MCP | {"method": "tools/call", "params": call}),
    }[stream]
    headers = bearer(token) | {"Gatepost-User": "sam", "A2A-Version": "1.0"}
    async with (
        listening(serving(client)) as url,
        httpx.AsyncClient(base_url=url, headers=headers, timeout=None) as http,
        http.stream(method, path, json=body) as response,
    ):
        assert response.headers["content-type"].startswith("text/event-stream")
        reading = asyncio.create_task(response.aread())
        assert not (await asyncio.wait([reading], timeout=0.2))[0]
        revoke("bot") if how == "revoked" else an_hour_passes()
        await asyncio.wait_for(reading, 60)


@pytest.mark.parametrize(
    ("acts_for", "user", "groups", "allowed"),
    [
        ("ana group:finance", "ana", "", True),
        ("ana group:finance", " ANA", "Finance, group:finance", True),
        ("ana group:finance", "cfo", "finance", False),
        ("ana group:finance", "ana", "finance, board", False),
        ("ana group:finance", "group:finance", "", False),
        ("ana group:finance", "ana", "ana", False),
        ("ana", "*", "", False),
        ("* group:finance", "cfo", "finance", True),
        ("* group:finance", "cfo", "board", False),
        ("*", "cfo", "*", False),
    ],
)
async def test_a_limited_token_acts_only_for_its_names_and_groups_on_every_surface(
    client, acts_for, user, groups, allowed
):
    token = made("bot", "start review delegate", acts_for=acts_for.split())
    api, acting = serving(client), {"Gatepost-User": user, "Gatepost-Groups": groups, "A2A-Version": "1.0"}
    program, browser = calling(api, token, headers=acting), await signed_in(api, token)
    responses = [
        await program.get("/api/approvals"),
        await program.post("/a2a/refunds", json=A2A),
        await program.post("/mcp", json=MCP),
        await browser.get("/", headers=acting),
    ]
    assert [each.status_code for each in responses] == [200 if allowed else 403] * 4


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (f"bot:review::{HASH}:for=ana", "scope delegate"),
        (f"bot:delegate::{HASH}:for=", "act for nobody"),
        (f"bot:delegate::{HASH}:for=group%3Afinance", "act for nobody"),
        (f"bot:delegate::{HASH}:for=ana,group:finance", "only expires= and for="),
        (f"bot:delegate::{HASH}:for=ana:for=ben", "once each"),
        (f"bot:review::{HASH}:uses=1", "only expires= and for="),
        (f"bot:review::{HASH}:", "only expires= and for="),
        (f"bot:review::{HASH}:expires=", "expires=2031"),
        (f"bot:review::{HASH}:expires=2031111T000000Z", "expires=2031"),
        (f"bot:review::{HASH}:expires=20311301T000000Z", "expires=2031"),
    ],
)
def test_a_limit_that_cannot_be_read_is_never_taken_for_none(entry, cause):
    with pytest.raises(Invalid, match=cause):
        read_entries(entry)


@pytest.mark.parametrize(
    ("typed", "utc"),
    [
        (f"{YEAR}-03-31", "04-01 00:00"),
        (f" 31st March, {YEAR} ", "04-01 00:00"),
        (f"31.03.{YEAR}", "04-01 00:00"),
        (f"3/31/{YEAR} 6:00 PM", "03-31 18:00"),
        (f"{YEAR}-03-31T18:00+01:00", "03-31 17:00"),
        (f"31 Jan {YEAR} at 18:00 Europe/Berlin", "01-31 17:00"),
    ],
)
def test_an_expiry_is_a_date_as_people_write_it(typed, utc):
    assert read_expiry(typed) == datetime.fromisoformat(f"{YEAR}-{utc}Z")


@pytest.mark.parametrize("typed", ["90d", "90 Days", "P90D", "12 weeks and 6 days"])
def test_an_expiry_is_a_duration_from_now(typed):
    assert abs(read_expiry(typed) - datetime.now(UTC) - timedelta(days=90)) < HOUR


@pytest.mark.parametrize(
    ("typed", "cause"),
    [(f"01/02/{YEAR}", "could be"), ("2020-01-31", "has passed"), ("0s", "has passed"), ("90", "unit"), ("", "unit")],
)
def test_an_expiry_that_is_unclear_or_past_is_refused(typed, cause):
    with pytest.raises(Invalid, match=cause):
        read_expiry(typed)


@pytest.mark.slow
async def test_the_commands_make_list_and_revoke_a_limited_token(tmp_path):
    gatepost = Shell(tmp_path)
    limits = ("--expires", f"{YEAR}-03-31", "--for", "Zoë Ng, group:finance")
    secret = (await gatepost("token", "bot", "--scope", "review,delegate", *limits)).out.strip()
    [row] = (await gatepost("tokens", "--json")).json
    assert (row["expires"], row["acts_for"]) == (f"{YEAR}-04-01T00:00:00Z", ["Zoë Ng", "group:finance"])
    assert row["id"] == hashed(secret)[:8]
    assert "Nothing is revoked" in (await gatepost("token", "bot", "--revoke", "--print")).err
    assert "Zoë Ng, group:finance" in (await gatepost("tokens")).out
    await gatepost("token", row["id"], "--revoke")
    assert listed() == []
