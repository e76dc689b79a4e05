import asyncio
import csv
import io
import json
import os
import re
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from gatepost import Event, Graph, Result
from gatepost.audit.chain import ChainWriter
from gatepost.audit.dates import Span
from gatepost.audit.selection import events_in
from gatepost.audit.sheet import SheetWriter
from gatepost.audit.verify import verify
from gatepost.core.client.delegate import DelegateClient
from gatepost.core.model.events import EventKind
from tests.listeners.app import gated
from tests.stages import eventually, listed


def rows(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


@pytest.fixture
def audit(temporal, server, tmp_path):
    async def run(*args, address=server.address):
        env = os.environ | {"TEMPORAL_ADDRESS": address, "GATEPOST_TASK_QUEUE": temporal.client.task_queue}
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        command = [sys.executable, "-m", "gatepost.cli", "audit", *args]
        process = await asyncio.create_subprocess_exec(*command, env=env, cwd=tmp_path, **pipes)
        out, err = await process.communicate()
        return process.returncode, out.decode(), err.decode()

    return run


async def test_trails_are_exported_with_no_worker_and_verified_with_no_server(temporal, audit, tmp_path):
    client = await temporal.serve(gated())
    request = await client.allow("=1+1", "pay", {"id": 12345678901234567890, "amount": "40.10"})
    await client.approve(request.id, by="Zoë")
    run = await client.invoke("gated", "hello")
    await temporal.stop()

    async def both_listed():
        return len(await listed(client.runs())) == 2

    await eventually(both_listed)
    trails = {id: await client.audit(id) for id in sorted([run.run_id, request.run_id])}
    await audit("keygen", "audit.key")
    signed, sheet, unknown = await asyncio.gather(
        audit("--from", "yesterday", "--key", "audit.key", "-o", "all.jsonl"),
        audit(request.run_id, "--format", "CSV"),
        audit("no-such-run", "-o", "none.jsonl"),
    )
    assert (signed[0], sheet[0], unknown[0]) == (0, 0, 2)
    assert "+00:00" in signed[2]
    assert {path.name for path in tmp_path.iterdir()} == {"audit.key", "audit.key.pub", "all.jsonl"}
    assert [row["kind"] for row in rows(sheet[1])] == [event.kind for event in trails[request.run_id]]
    [opened] = [row for row in rows(sheet[1]) if row["kind"] == "request.opened"]
    assert (opened["format_version"], opened["reason"], json.loads(opened["params"])) == ("1", "'=1+1", request.params)
    text = (tmp_path / "all.jsonl").read_text("ascii")
    header, *records, _ = map(json.loads, text.splitlines())
    assert header["header"]["retained_since"] < header["header"]["exported_at"]
    assert [Event(**record["event"]) for record in records] == [event for trail in trails.values() for event in trail]

    (tmp_path / "bad.jsonl").write_text(text.replace("40.10", "4010"))
    good, bad, again = await asyncio.gather(
        audit("verify", "all.jsonl", "--key", "audit.key.pub", "--json", address="no server"),
        audit("verify", "bad.jsonl", address="no server"),
        audit(run.run_id, "-o", "all.jsonl"),
    )
    assert (good[0], json.loads(good[1])["signature"]) == (0, "valid")
    first = next(record["n"] for record in records if "40.10" in json.dumps(record))
    assert (bad[0], bad[1].startswith(f"Record {first},")) == (1, True)
    assert (again[0], (tmp_path / "all.jsonl").read_text()) == (2, text)


async def test_a_range_holds_the_events_of_its_days_whenever_their_runs_began(memory):
    client = await memory.serve(gated())
    await client.resume((await client.invoke("gated", "hello", run_id="over")).run_id, "approve")
    await client.invoke("gated", "hello", run_id="long")
    await client.advance(timedelta(days=1))
    span, before = Span(client.now, client.now + timedelta(days=1)), len(await client.audit("long"))
    await client.resume("long", "hm")
    inside = (await client.audit("long"))[before:]
    await client.advance(timedelta(days=1))
    await client.resume("long", "approve")
    assert await listed(events_in(client, span)) == inside != []


async def test_a_missing_part_of_a_trail_says_so_in_the_export_and_its_verdict(temporal):
    temporal.rollover_events = 30
    client = await temporal.serve(gated())
    run = await client.invoke("gated", "hello")
    for answer in ["hm"] * 4 + ["approve"]:
        await client.resume(run.run_id, answer)
    first = (await client.temporal.get_workflow_handle(run.run_id).describe()).raw_info.first_run_id
    await client._backend.delete(run.run_id, [first])
    events = await eventually(lambda: listed(events_in(client, Span(run.started_at))))
    assert events[0].kind == "trail.missing"
    writer = ChainWriter(out := io.StringIO(), {})
    for event in events:
        writer.add(event)
    writer.end()
    verdict = verify(out.getvalue().splitlines())
    assert (verdict.ok, verdict.missing) == (True, 1)


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *[(text, f"'{text}") for text in ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\uff1d1", "'quoted"]],
        *[(text, f"'{text}") for text in ["007", "12345678901234567890", "1/2", "1e5"]],
        ("\t=1", "\\t=1"),
        ("a\r\n=1", "a\\r\\n=1"),
        ("a;=1", "a;'=1"),
        ("\x1b[2J\u202e", "\\u001b[2J\\u202e"),
        ('Zoë said "a,b" <b>', 'Zoë said "a,b" <b>'),
    ],
)
def test_a_cell_stays_text_in_a_spreadsheet(text, cell):
    event = Event(version=1, run_id=text, graph="g", seq=1, time=datetime.now(UTC), kind="k", by=text, text=text)
    SheetWriter(out := io.StringIO(newline="")).add(event)
    [row] = rows(out.getvalue())
    assert (row["run_id"], row["by"], row["text"], row["seq"]) == (cell, cell, cell, "1")


@pytest.mark.parametrize(
    ("expects", "reply", "cell"),
    [
        (None, {"text": "=red"}, "'=red"),
        (bool, {"data": False}, "false"),
        (int, {"data": 12345678901234567890}, "'12345678901234567890"),
    ],
)
async def test_a_sheet_has_the_answer_beside_its_comment(memory, expects, reply, cell):
    async def ask(ctx):
        return Result.done() if ctx.reply else Result.interrupted("Which?", expects=expects)

    client = await memory.serve(Graph("g").add_node("ask", ask))
    [request] = (await client.invoke("g")).requests
    await DelegateClient(client).signal_request(request.id, {"comment": "Checked twice", **reply}, by=None)
    writer = SheetWriter(out := io.StringIO(newline=""))
    for event in await client.audit(request.run_id):
        writer.add(event)
    assert [(row["text"], row["answer"]) for row in rows(out.getvalue()) if row["answer"]] == [("Checked twice", cell)]


def test_the_docs_list_every_kind_of_event():
    page = (Path(__file__).parents[2] / "docs/audit.md").read_text().partition("## Kinds of event")[2]
    assert dict(re.findall(r"^\| `(\w+\.\w+)` \| (.*) \|$", page, re.MULTILINE)) == {
        kind: kind.meaning for kind in EventKind
    }
