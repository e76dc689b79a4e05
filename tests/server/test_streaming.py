"""Chunks over server-sent events, A2A and MCP."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager

import httpx
import pytest
from a2a.server.tasks.task_manager import append_artifact_to_task
from a2a.types import Task, TaskArtifactUpdateEvent
from google.protobuf.json_format import ParseDict

from gatepost import Graph, Result
from gatepost.core.client.delegate import DelegateClient
from gatepost.server.a2a.following import _news
from gatepost.server.app import create_app
from tests.server.a2a.conftest import Agent, message
from tests.server.conftest import PEOPLE, refusal
from tests.server.mcp.conftest import NEW, OLD, SETTINGS, connected, text
from tests.server.sites import bearer, listening, settings_for
from tests.server.writing import Writer

STREAM = "/api/runs/r%2F1/stream"


@asynccontextmanager
async def serving(stage, writer, **options):
    """An HTTP client that is sam's, and each person's headers."""
    settings, tokens = settings_for(PEOPLE, **options)
    headers = {name: bearer(token) for name, token in tokens.items()}
    async with (
        listening(create_app(await stage.serve(writer.app), settings, writer.app)) as url,
        httpx.AsyncClient(base_url=url, headers=headers["sam"], timeout=60) as http,
    ):
        yield http, headers


async def chunks_of(response):
    async for line in response.aiter_lines():
        if line.startswith("id: "):
            id = line.removeprefix("id: ")
        elif line.startswith("data: "):
            yield id, json.loads(line.removeprefix("data: "))


async def test_each_chunk_is_one_event_whatever_its_text_until_the_run_ends(memory):
    writer, told = Writer(words := ["\n\ndata: forged\n\n", "one\u2028two\x85"]), []
    async with serving(memory, writer) as (http, _):
        await memory.client.start("letter", run_id="r/1", by="sam")
        async with http.stream("GET", STREAM) as response:
            async for _, chunk in chunks_of(response):
                told.append((chunk["node"], chunk["attempt"], chunk["text"]))
                writer.saw()
        assert (await http.get(STREAM)).status_code == 204
    assert told == [("write", 1, "Dear "), ("write", 1, "Bob"), *(("write", 2, word) for word in words)]


async def test_a_reader_that_reconnects_goes_on_from_its_last_chunk(memory):
    async with serving(memory, writer := Writer()) as (http, _):
        await memory.client.start("letter", run_id="r/1", by="sam")
        async with http.stream("GET", STREAM) as response:
            last, _ = await anext(chunks_of(response))
        writer.saw()
        async with http.stream("GET", STREAM, headers={"Last-Event-ID": last}) as response:
            assert (await anext(chunks_of(response)))[1]["text"] == "Bob"
        assert refusal(await http.get(STREAM, headers={"Last-Event-ID": "7"}))[1] == "invalid"


async def test_a_stream_is_for_those_who_may_see_the_run_and_counts_as_one(memory):
    async with serving(memory, Writer(), max_streams_per_caller=1) as (http, headers):
        await memory.client.start("letter", run_id="r/1", by="sam")
        assert [(await http.get(STREAM, headers=headers[name])).status_code for name in ("other", "ana")] == [404, 403]
        async with http.stream("GET", STREAM) as own, http.stream("GET", STREAM, headers=headers["ida"]) as auditors:
            assert (own.status_code, auditors.status_code) == (200, 200)
            assert refusal(await http.get(STREAM)) == (429, "too_many_streams")


async def test_over_a2a_a_retry_replaces_the_draft_and_the_result_follows(stage):
    task, told = Task(), []
    async with serving(stage, writer := Writer()) as (http, _):
        agent = Agent(http, "/a2a/letter", {"A2A-Version": "1.0"})
        async with agent.stream("SendStreamingMessage", **message("Write")) as stream:
            async for update in stream:
                [(kind, body)] = update.items()
                told.append((kind, body.get("append", False), body.get("lastChunk", False)))
                if kind == "artifactUpdate":
                    append_artifact_to_task(task, ParseDict(body, TaskArtifactUpdateEvent()))
                    writer.saw()
    attempt = [("artifactUpdate", False, False), ("artifactUpdate", True, False)]
    ends = [("artifactUpdate", True, True), ("artifactUpdate", False, True), ("statusUpdate", False, False)]
    assert told == [("task", False, False), *attempt, *attempt, *ends]
    written = {each.name: "".join(part.text for part in each.parts) for each in task.artifacts}
    assert written == {"write": "Dear Ana", "result": "Dear Ana."}


async def test_a_caller_of_a2as_earlier_version_gets_drafts_too(memory):
    sent, told = {"kind": "message", "role": "user", "messageId": "1", "parts": [{"kind": "text", "text": "Write"}]}, []
    async with (
        serving(memory, writer := Writer()) as (http, _),
        Agent(http, "/a2a/letter", {}).stream("message/stream", message=sent) as stream,
    ):
        async for update in stream:
            if update["kind"] == "artifact-update":
                told.append(update["artifact"]["parts"][0]["text"])
                writer.saw()
    assert told == ["Dear ", "Bob", "Dear ", "Ana", "", "Dear Ana."]


@pytest.mark.parametrize("protocol", [OLD, NEW])
async def test_over_mcp_an_actions_chunks_are_its_progress(memory, protocol):
    writer, told = Writer(["compiling", "linking"]), []

    async def progress(step, total, said):
        told.append((step, said))
        if said in ("compiling", "linking"):
            writer.saw()

    api = create_app(await memory.serve(writer.app), SETTINGS, writer.app)
    async with listening(api) as site, connected(site, protocol=protocol) as client:
        assert text(await client.call_tool("build", progress_callback=progress)) == "built"
    assert [said for _, said in told if said in ("compiling", "linking")] == ["compiling", "linking"]
    assert [step for step, _ in told] == list(range(1, len(told) + 1))


async def test_a_slow_a2a_caller_hears_of_a_pause_before_the_chunks_that_follow_it(memory):
    go = asyncio.Event()

    async def write(ctx):
        ctx.stream("after" if ctx.reply else "before")
        await (asyncio.Future() if ctx.reply else go.wait())
        return Result.interrupted("More?")

    client = await memory.serve(Graph("letter").add_node("write", write))
    run, told = await client.start("letter"), []
    async with aclosing(_news(await DelegateClient(client).follow(run.run_id), 0)) as stream:
        async for news in stream:
            told.append(news[0].text if isinstance(news, list) else news[1].status)
            if told[-1] == "before":
                go.set()
                await client.wait(run.run_id)
                resuming = asyncio.create_task(client.resume(run.run_id, "Yes", by="sam"))
                async with aclosing(client.stream(run.run_id)) as chunks:
                    await anext(chunks)
            elif told[-1] == "after":
                break
    resuming.cancel()
    assert told == ["running", "before", "waiting", "running", "after"]
