"""demo.py, starter.py, worker.py and `gatepost dev`, with the embedded server."""

import asyncio
import re
import signal
import sys

import httpx
import pytest

from gatepost import Client
from gatepost.temporal.devserver.server import free_port
from tests.cli.shell import GATEPOST, ROOT, Shell
from tests.stages import eventually, listed
from workflows import demo

pytestmark = [pytest.mark.xdist_group("default_port"), pytest.mark.usefixtures("no_server")]

DEMO, STARTER, WORKER = ((sys.executable, ROOT / f"{name}.py") for name in ("demo", "starter", "worker"))
QUESTION = "Please approve or reject this plan"


async def test_the_demo_goes_on_with_the_run_that_it_was_stopped_at(tmp_path):
    shell = Shell(tmp_path)
    async with shell.open(*DEMO, terminal=True) as first:
        await first.shows(QUESTION)
        first.process.send_signal(signal.SIGINT)
        assert await first.exited() == 130
        assert "Traceback" not in first.screen

    async with shell.open(*DEMO, terminal=True) as second:
        await second.shows(QUESTION)
        assert "Going on with run demo-release-1" in second.screen
        second.type("approve")
        await second.shows("Press Enter")
        assert "Result: completed (done)" in second.screen
        assert second.screen.count("request.opened") == 1
        async with httpx.AsyncClient(trust_env=False) as browser:
            link = re.search(r"http://\S+/workflows/demo-release-1/\S+", second.screen)[0]
            assert (await browser.get(link)).status_code == 200
        second.type("")
        assert await second.exited() == 0

    piped = await shell.run(*DEMO, stdin=b"maybe\r\nReject\r\n")
    assert "Started run demo-release-2" in piped.out
    assert piped.out.count(f"{QUESTION} [approve/reject]") == 2
    assert "Result: rejected" in piped.out


async def test_the_demo_takes_no_reply_for_a_yes(gatepost):
    assert "still waiting" in (await gatepost.run(*DEMO, code=1)).out
    assert (await gatepost.client.get("demo-release-1")).status == "waiting"


async def test_the_starter_works_alone_and_beside_a_worker(tmp_path):
    shell = Shell(tmp_path)
    alone = await shell.run(*STARTER, "start", "release", "Ship the changes?", "--id", "run-1")
    assert "Started a Temporal development server" in alone.err
    assert alone.json["requests"][0]["reason"] == QUESTION
    async with shell.open(*WORKER) as worker:
        await worker.shows("serving")
        beside = await shell.run(*STARTER, "resume", "run-1", "approve")
        assert (beside.json["text"], beside.err) == ("done", "")
        worker.process.terminate()
        assert await worker.exited() == 0


async def test_dev_fills_the_inbox_and_serves_it(tmp_path):
    port = free_port()
    async with Shell(tmp_path).open(*GATEPOST, "dev", "--demo", "--port", str(port)) as dev:
        await dev.shows(f"http://127.0.0.1:{port}")
        client = await Client.connect()

        async def full():
            asking = {request.run_id for request in await listed(client.inbox())}
            return len(asking) == len(demo) - 1 and (await client.get("demo-deliveries-1")).waiting_for

        await dev.shows("Sign in as ana with the group finance")
        await dev.shows('"serving"')
        await eventually(full, 90)
        async with httpx.AsyncClient(trust_env=False, follow_redirects=True, timeout=60) as browser:
            page = await browser.get(re.search(r"Inbox: (\S+)", dev.screen)[1], headers={"Accept": "text/html"})
            assert page.status_code == 200
        dev.process.send_signal(signal.SIGINT)
        assert await dev.exited() == 0
        assert "Traceback" not in dev.screen
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", 7233)
