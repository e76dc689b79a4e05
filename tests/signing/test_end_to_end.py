"""Real programs: Temporal's own command line, gatepost's, and the TypeScript example."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

import pytest

from activities.ledger import Ledger
from gatepost import App, Client, Policy, Refused, action
from gatepost.cli import confirming
from gatepost.temporal.devserver.binary import temporal_binary
from gatepost.temporal.devserver.server import DevServer, free_port
from tests.cli.shell import GATEPOST, ROOT, Shell
from tests.server.pages.conftest import installed
from tests.signing.parts import ask, bank, receipts
from tests.stages import eventually

ANA = ("--by", "ana", "--group", "finance")


async def signal(shell, run_id, text):
    """Send it with Temporal's command line, and return its receipt."""
    before = len(await receipts(shell, run_id))
    await shell.run(await temporal_binary(), "workflow", "signal", "-w", run_id, "--name", "resume", "--input", text)

    async def newer():
        return (await receipts(shell, run_id))[before:]

    return (await eventually(newer, 60))[0]


@pytest.mark.slow
async def test_only_signed_votes_get_a_refund_paid_and_the_export_proves_them_with_no_server(tmp_path):
    (tmp_path / "server").mkdir()
    ledger, keygen = tmp_path / "ledger.db", Shell(tmp_path)
    entries = [(await keygen("keygen", f"{name}.key")).out for name in ("ana", "ben")]
    (tmp_path / "trusted.toml").write_text("".join(entries))

    async with DevServer(tmp_path / "server", port=free_port(), ui_port=None) as server:
        client = await Client.connect(server.address)
        worker = Shell(tmp_path, client, GATEPOST_TRUSTED_KEYS="trusted.toml", GATEPOST_LEDGER=str(ledger))
        writer = Shell(tmp_path, client)
        async with worker.open(*GATEPOST, "worker") as running:
            await running.shows("serving")
            [request] = (await client.invoke("refunds", "Refund $1,200 for order A-17", run_id="r", by="sam")).requests
            for name in ("ana", "ben"):
                vote = {"request_id": request.id, "decision": "approve", "by": name, "groups": ["finance"]}
                assert (await signal(writer, "r", json.dumps(vote))).code == "unsigned"
            assert (await writer("approve", request.id, *ANA, code=3)).err.startswith("unsigned: It has no signature")
            assert ((await client.request(request.id)).votes, Ledger(ledger).entries()) == ([], [])

            for name in ("ana", "ben"):
                reviewer = Shell(tmp_path, client, GATEPOST_SIGNING_KEY=f"{name}.key")
                await reviewer("approve", request.id, "--by", name, "--group", "finance")
            assert (await client.result("r")).text == "Refunded $1,200.00 for order A-17."
            assert len(Ledger(ledger).entries()) == 1
        assert "ben (signed with ben)" in (await writer("audit", "r")).out
        await writer("audit", "r", "-o", "r.jsonl")

    assert "2 are signed, and NOT CHECKED" in (await writer("audit", "verify", "r.jsonl")).out
    verified = await writer("audit", "verify", "r.jsonl", "--trusted-keys", "trusted.toml")
    assert "2 verified: 1 by the key ana, 1 by the key ben" in verified.out
    (tmp_path / "trusted.toml").write_text(entries[0])
    assert "not that of any key in the list of trusted keys" in (await worker("audit", "verify", "r.jsonl", code=1)).out


async def test_a_vote_that_the_typescript_example_signs_counts(keys, temporal, tmp_path, paid):
    @action(policy=Policy(reviewers=["group:finance"]))
    async def pay(details: dict[str, Any]) -> None:
        paid.append(details)

    details = {"9": [0.1, 1e-7, 1e21, 5.0], "10": 2**70 + 1, "😀": None, "\uffee": 'Zoë "\n\u2028\x7f', "": {"a": True}}
    client = await temporal.serve(App(actions=[pay]))
    shell, due = Shell(tmp_path, client), datetime.now(UTC) + timedelta(seconds=1.5)
    [request] = (await client.propose(pay.call(details).not_before(due), by="sam")).requests
    shown = (await shell("show", request.id, "--json")).out
    described = await shell.run(await temporal_binary(), "workflow", "describe", "-w", request.run_id, "-o", "json")
    where = client.temporal.namespace, described.json["workflowExecutionInfo"]["firstRunId"]

    async def vote(shown):
        example = installed("node"), ROOT / "docs/sign-vote.mts", keys["ana"], *where, "ana", "finance"
        return await signal(shell, request.run_id, (await shell.run(*example, stdin=shown.encode())).out)

    assert (await vote(shown.replace(str(2**70 + 1), str(2**70)))).code == "unsigned"
    assert (await vote(shown)).accepted
    await client.result(request.run_id)
    assert paid == [details]


async def test_a_terminal_signs_only_the_call_that_it_showed(keys, memory, paid):
    await memory.serve(bank(paid))
    request, client = await ask(memory), keys.client(memory)
    fields = {"by": "ana", "decision": "approve", "groups": ["finance"]}
    with pytest.raises(Refused, match="not what was shown"):
        await confirming.vote(client, request.id, request.model_copy(update={"params": {"amount": 1}}), None, **fields)
    assert len((await confirming.vote(client, request.id, request, None, **fields)).votes) == 1


@pytest.mark.parametrize("command", ["serve", "dev"])
async def test_a_server_does_not_start_with_a_bad_key_or_with_a_key_and_no_authentication(
    keys, temporal, tmp_path, command
):
    for key, cause in [("inbox.key", "no authentication takes no signing key"), ("inbox.key.pub", "inbox.key.pub is")]:
        shell = Shell(tmp_path, temporal.client, GATEPOST_SIGNING_KEY=key, GATEPOST_LEDGER=str(tmp_path / "ledger.db"))
        assert cause in (await shell(command, "--port", "0", code=2)).err


async def test_check_lists_the_trusted_keys_and_fails_on_a_signing_key_that_is_not_one(keys, temporal, tmp_path):
    def shell(key):
        return Shell(tmp_path, temporal.client, GATEPOST_SIGNING_KEY=key, GATEPOST_LEDGER=str(tmp_path / "ledger.db"))

    assert "ana, for Ana, group:finance" in (await shell("ana.key")("check")).out
    assert "is not trusted" in (await shell("stranger.key")("check", code=1)).out
