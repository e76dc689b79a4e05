"""What a call answers, with the official Python client."""

import asyncio

import httpx
import pytest
from fastapi import FastAPI
from mcp import MCPError

from gatepost import Invalid, Refused
from gatepost.server.app import create_app
from gatepost.server.settings import ServerSettings
from tests.server.mcp.app import app, effects, refund
from tests.server.mcp.conftest import OLD, REFUND, TOKENS, call, connected, link_in, open_requests, text
from tests.server.sites import bearer, calling, listening, settings_for
from tests.stages import eventually, listed

ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture
async def client(memory):
    return await memory.serve(app)


async def test_every_callable_action_is_a_tool(client, serve, protocol):
    async with connected(await serve(client), protocol=protocol) as agent:
        tools = {tool.name: tool for tool in (await agent.list_tools()).tools}
        with pytest.raises(MCPError, match="Did you mean 'refund'"):
            await agent.call_tool("refnd")
    assert list(tools) == ["refund", "tick", "export", "build"]
    assert (tools["refund"].description, tools["refund"].input_schema) == ("Pay a customer back.", refund.schema)


async def test_a_call_approved_within_the_hold_reports_progress_and_returns_the_result(
    client, serve, protocol, monkeypatch
):
    monkeypatch.setattr("gatepost.server.mcp.hold.PROGRESS_SECONDS", 0.02)
    site, progress = await serve(client), asyncio.Queue()

    async def note(step, total, message):
        progress.put_nowait(message)

    async with connected(site, "kim", protocol) as agent:
        held = asyncio.create_task(agent.call_tool("refund", REFUND, progress_callback=note))
        [request] = await open_requests(client)
        while "approval" not in (message := await progress.get()):
            pass
        assert link_in(message) == f"{site}/requests/{request.id}"
        with pytest.raises(Refused) as refused:
            await client.approve(request.id, by="kim")
        assert (refused.value.code, effects()) == ("not_eligible", [])
        await client.approve(request.id, by="ana")
        result = await held
    assert (result.is_error, result.structured_content) == (False, {"paid": 40, "number": 1, "fee": None})
    assert text(result) == '{"paid":40.0,"number":1,"fee":null}'


async def test_a_rejection_says_who_and_why(client, serve):
    held = asyncio.create_task(call(await serve(client), "refund", REFUND))
    [request] = await open_requests(client)
    await client.reject(request.id, by="ana", comment="It was <b>not</b> broken")
    result = await held
    assert (result.is_error, effects()) == (True, [])
    assert text(result) == "ana rejected the call, so it was not run. Their comment: It was <b>not</b> broken"


async def test_an_expiry_is_an_error(client, serve):
    held = asyncio.create_task(call(await serve(client), "refund", REFUND))
    await open_requests(client)
    await client.advance("30 days")
    result = await held
    assert (result.is_error, "The request expired" in text(result), effects()) == (True, True, [])


async def test_an_edit_is_named_after_the_result(client, serve):
    held = asyncio.create_task(call(await serve(client), "refund", REFUND))
    [request] = await open_requests(client)
    await client.approve(request.id, by="ana", params={"amount": 25})
    result = await held
    assert (result.is_error, result.structured_content["paid"]) == (False, 25)
    assert result.content[-1].text == 'ana edited the arguments. It ran with: {"order":"A-17","amount":25.0}'


@pytest.mark.parametrize(
    ("tool", "arguments", "is_error", "said"),
    [
        ("export", {"size": -1}, True, "no such size"),
        ("export", {"size": 600_000}, False, "The action did run, but its result could not be kept"),
        ("refund", {"order": "A-17"}, True, "amount: Field required"),
        ("refund", {**REFUND, "dry_run": True}, True, "dry_run"),
        ("refund", {"order": "x" * 600_000, "amount": 1}, True, "the limit is 500,000"),
    ],
)
async def test_a_call_that_gives_no_result_says_why(client, serve, tool, arguments, is_error, said):
    result = await call(await serve(client), tool, arguments)
    assert (result.is_error, await listed(client.inbox())) == (is_error, [])
    assert said in text(result)


@pytest.mark.parametrize(
    ("amount", "said"),
    [("0.12345678901234567890123", "would lose digits"), ('1, "amount": 9', "appears twice"), ("NaN", "not a number")],
)
async def test_arguments_that_would_be_read_as_others_are_refused(client, serve, amount, said):
    params = f'{{"name": "refund", "arguments": {{"order": "A-17", "amount": {amount}}}}}'
    body = f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}'
    async with httpx.AsyncClient(headers=bearer(TOKENS["sam"]) | ACCEPT) as http:
        answer = await http.post(f"{await serve(client)}/mcp", content=body)
    assert (said in answer.text, await listed(client.runs())) == (True, [])


async def test_past_the_hold_a_call_says_that_it_is_running(client, serve, tmp_path):
    brief, arguments = await serve(client, hold=0.05), {"after": str(tmp_path / "go")}

    async def running():
        result = await call(brief, "build", arguments)
        return result if "The call is running" in text(result) else None

    assert (await eventually(running)).is_error
    (tmp_path / "go").touch()
    assert (text(await call(await serve(client), "build", arguments)), effects()) == ("built", ["build"])


async def test_held_calls_keep_no_other_call_out(client, serve):
    site = await serve(client, max_streams_per_caller=1)
    held = [asyncio.create_task(call(site, "refund", REFUND | {"amount": n}, protocol=OLD)) for n in (1, 2)]
    assert "waiting for a person's approval" in text(await next(asyncio.as_completed(held)))
    assert text(await call(site, "tick", protocol=OLD)) == "1"
    for request in await open_requests(client, 2):
        await client.approve(request.id, by="ana")
    assert sorted(result.is_error for result in await asyncio.gather(*held)) == [False, True]


async def test_a_server_that_stops_asks_its_held_calls_to_repeat(client):
    from_here = create_app(client, settings_for()[0], app)
    async with httpx.AsyncClient(headers=ACCEPT, timeout=60) as http:
        async with listening(from_here) as site:
            body = LIST | {"method": "tools/call", "params": {"name": "refund", "arguments": REFUND}}
            held = asyncio.create_task(http.post(f"{site}/mcp", json=body))
            await open_requests(client)
        assert "Repeat the same call" in (await held).text


async def test_mounted_in_another_app_it_needs_no_lifespan_and_links_under_the_prefix(client):
    host = FastAPI()
    host.mount("/approvals", create_app(client, settings_for(mcp_hold=0.05)[0], app))
    body = LIST | {"method": "tools/call", "params": {"name": "refund", "arguments": REFUND}}

    async def linked():
        answer = await calling(host, headers=ACCEPT).post("/approvals/mcp", json=body)
        return "http://localhost/approvals/requests/mcp-" in answer.text

    await eventually(linked)


async def test_it_takes_a_token_with_the_scope_start(client):
    settings, tokens = settings_for({"sam": ("start",), "ana": ("review audit",)})
    api = create_app(client, settings, app)
    answers = [await calling(api, tokens.get(who), headers=ACCEPT).post("/mcp", json=LIST) for who in ("", *tokens)]
    assert [answer.status_code for answer in answers] == [401, 200, 403]


@pytest.mark.parametrize(
    ("headers", "status"), [({}, 200), ({"Host": "other.example"}, 400), ({"Origin": "http://other.example"}, 403)]
)
async def test_with_no_authentication_it_answers_no_other_site(client, headers, status):
    local = calling(create_app(client, settings_for()[0], app), headers=ACCEPT | headers)
    assert (await local.post("/mcp", json=LIST)).status_code == status


async def test_a_server_with_no_actions_says_what_is_missing(client):
    answer = await calling(create_app(client, settings_for()[0])).post("/mcp", json=LIST)
    assert (answer.status_code, "App(actions=)" in answer.text) == (404, True)


@pytest.mark.parametrize(("typed", "seconds"), [("45", 45), (" 2.5 ", 2.5), ("4s", 4), ("2 min", 120)])
def test_the_hold_is_seconds_or_a_duration(monkeypatch, typed, seconds):
    monkeypatch.setenv("GATEPOST_MCP_HOLD", typed)
    assert ServerSettings.load().mcp_hold == seconds


@pytest.mark.parametrize("typed", ["0", "-1", "soon", "1,5"])
def test_a_hold_that_is_no_duration_stops_the_start(monkeypatch, typed):
    monkeypatch.setenv("GATEPOST_MCP_HOLD", typed)
    with pytest.raises(Invalid, match="GATEPOST_MCP_HOLD"):
        ServerSettings.load()
