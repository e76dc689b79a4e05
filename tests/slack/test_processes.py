import asyncio
import re
import shlex
from pathlib import Path

from gatepost import App, action
from gatepost.temporal.devserver.server import free_port
from tests.cli.shell import GATEPOST, ROOT, Shell
from tests.listeners.app import until
from tests.processes import WorkerProcess, http_process
from tests.signing.parts import Keyring
from tests.slack.app import app as shop
from tests.slack.block_kit import buttons, words
from tests.slack.conftest import access_settings, propose, settings_of
from tests.slack.stand_in import APP_TOKEN, BOT_TOKEN, FINANCE, GENERAL, Hold


@action(risk="medium")
async def wire(started: str) -> None:
    Path(started).touch()
    await asyncio.Event().wait()


app = App(actions=[wire])


async def test_a_worker_that_is_killed_as_it_posts_leaves_one_message_and_an_open_question(slack, temporal, tmp_path):
    client, started = temporal.client, tmp_path / "started"
    async with WorkerProcess("tests.slack.test_processes:app", client, env=slack.settings) as worker:
        first = await propose(client, "wire", started=str(started))
        approved = await slack.message()
        await client.approve(first.id, by="ana")
        await until(started.exists)

        slack.faults["chat.postMessage"] = [posted := Hold(after=True)]
        second = await propose(client, "wire", started="never")
        await posted.reached.wait()
        await worker.restart()
        await client.reject(second.id, by="ana")
        await until(lambda: len(slack.messages()) == 3 and words(slack.messages()[1]).startswith("Rejected"))
        question = slack.messages()[2]
        assert "Did it happen?" in words(question)
        assert "Answer in the inbox" in words(question)
        assert not buttons(question)
        await until(lambda: "It may have taken effect." in words(approved))

        [asked] = (await client.get(first.run_id)).requests
        await client.resume(first.run_id, request_id=asked.id, data={"happened": True}, by="ana")
        await until(lambda: "The action is done." in words(approved) and "Answered by: ana" in words(question))
        assert len(slack.times_of("chat.postMessage")) == 3


async def test_a_dialog_outlives_the_server_that_opened_it(slack, client, server, tmp_path, mode):
    port, ana = free_port(), slack.add_user("ana")
    slack.request_url = f"http://127.0.0.1:{port}/slack/events" if mode == "http" else None
    settings = slack.settings | settings_of(mode) | access_settings() | {"GATEPOST_LOG_LEVEL": "debug"}

    def serving():
        return http_process(tmp_path, server.address, client.task_queue, "", port=port, **settings)

    await propose(client, "refund", amount=40)
    async with serving():
        view = await slack.dialog(ana, await slack.message())
    await until(lambda: not slack.sockets)
    async with serving() as process:
        slack.faults["users.info"] = [hold := Hold()]
        await slack.deliver(slack.submission(ana, view))
        await hold.reached.wait()
        process.terminate()
        await until(lambda: not slack.sockets)
        hold.released.set()
        assert await slack.heard(ana) == "Counted: The request is approved."
        assert await process.wait() == 0
    log = (tmp_path / "serve.log").read_text()
    assert [secret for secret in ("xoxb-", "xapp-", "Traceback", "Unclosed", '"amount') if secret in log] == []


async def test_two_clicks_are_signed_by_the_server_and_the_export_proves_them(
    slack, temporal, server, tmp_path, monkeypatch, mode
):
    keys, port = Keyring(tmp_path), free_port()
    with monkeypatch.context() as only_the_worker:
        only_the_worker.setenv("GATEPOST_TRUSTED_KEYS", str(keys.trusted))
        client = await temporal.serve(shop)
    slack.request_url = f"http://127.0.0.1:{port}/slack/events" if mode == "http" else None
    slack.user_groups["finance-team"] = voters = [slack.add_user("fay"), slack.add_user("flo")]
    settings = slack.settings | settings_of(mode) | access_settings() | {"GATEPOST_SIGNING_KEY": str(keys["inbox"])}
    request = await propose(client, "payout", amount=40)
    async with http_process(tmp_path, server.address, client.task_queue, "", port=port, **settings):
        told = [await slack.vote(each, await slack.message(channel=FINANCE), channel=FINANCE) for each in voters]
    assert told == ["Counted: Approvals: 1 of 2.", "Counted: The request is approved."]
    await slack.message("The action is done.", FINANCE)
    await Shell(tmp_path, client)("audit", request.run_id, "-o", "run.jsonl")
    verified = await Shell(tmp_path)("audit", "verify", "run.jsonl", "--trusted-keys", str(keys.trusted))
    assert "2 verified: 2 by the key inbox" in verified.out


async def test_the_how_to_ends_in_an_approved_action(slack, temporal, tmp_path):
    page, shell = (ROOT / "docs/slack.md").read_text(encoding="utf-8"), Shell(tmp_path, temporal.client)
    for name in ("URL", "SLACK_BOT_TOKEN", "SLACK_CHANNEL", "SLACK_MAPPING"):
        del shell.env[f"GATEPOST_{name}"]
    assert shell.env["GATEPOST_SLACK_API_URL"] == slack.url
    init, dev, start = (shlex.split(each, comments=True) for each in re.findall(r"(?m)^ +gatepost (.*)", page))
    await shell(*init)
    shell.cwd = tmp_path / init[-1]
    pasted = zip(re.findall(r"(?m)^ +(GATEPOST_\w+)=", page), (BOT_TOKEN, APP_TOKEN, GENERAL), strict=True)
    with (shell.cwd / ".env").open("a") as file:
        file.writelines(f"\n{name}={value}" for name, value in pasted)
    async with shell.open(*GATEPOST, *dev, "--port", str(port := free_port())) as running:
        await running.shows("serving")
        await shell(*start)
        message = await slack.message("We are closed on Friday.")
        assert f":{port}/requests/" in str(message)
        assert await slack.vote(slack.add_user("ana"), message) == "Counted: The request is approved."
        await slack.message("The action is done.")
