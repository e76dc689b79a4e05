import asyncio
import json
from copy import deepcopy
from urllib.parse import urlencode

import httpx
import pytest
from aiohttp import web
from starlette.applications import Starlette
from starlette.routing import Mount

from gatepost import Client
from gatepost.core.model.signing import call_digest
from gatepost.keys import read_trusted_keys
from gatepost.listeners.slack.api import Api
from gatepost.listeners.slack.mapping import Mapping
from gatepost.listeners.slack.settings import SlackSettings
from gatepost.server import create_app
from gatepost.server.settings import ServerSettings
from gatepost.server.site import Site
from gatepost.server.slack.clicks import Clicks
from gatepost.temporal.devserver.server import free_port
from tests.listeners.app import until
from tests.signing.parts import Keyring
from tests.slack.app import app
from tests.slack.block_kit import buttons, words
from tests.slack.conftest import GUEST, INBOX, PARTNER, propose
from tests.slack.stand_in import BOT_TOKEN, FINANCE, MANAGERS, SECRET, TEAM, Hold, rate_limit, signed


async def test_a_click_is_the_vote_of_its_verified_email_and_the_trail_says_slack(slack, client, serve, mode):
    await serve(client, mode)
    request, ana = await propose(client, "refund", amount=40, reason="It arrived broken"), slack.add_user("ana")
    message = await slack.message("Approval needed")
    assert 'Action: refund\nParameters: \n{\n  "amount": 40,\n  "note": ""\n}\nWhy: \nIt arrived broken' in words(
        message
    )
    assert f"Deadline: {request.deadline:%Y-%m-%d %H:%M:%S} UTC" in words(message)
    assert f"{INBOX}/requests/{request.id}" in json.dumps(message)

    view = await slack.dialog(ana, message)
    assert '"amount": 40' in words(view)
    assert await slack.submit(ana, view, " Fine by me ") == "Counted: The request is approved."
    [vote] = [event for event in await client.audit(request.run_id) if event.kind == "request.approved"]
    assert (vote.by, vote.via, vote.unverified, vote.text) == ("ana@example.com", "slack", False, "Fine by me")
    message = await slack.message("The action is done.")
    assert "Approved by: ana@example.com: “Fine by me”" in words(message)
    assert not buttons(message)
    assert "secret" not in json.dumps(slack.written)


async def test_a_mounted_server_takes_signed_requests_under_its_prefix(slack, client, monkeypatch):
    async def nobody(_):
        return None

    monkeypatch.setenv("GATEPOST_SLACK_SIGNING_SECRET", SECRET)
    host = Starlette(routes=[Mount("/approvals", create_app(client, caller=nobody))])
    await propose(client, "refund", amount=40)
    message, ana = await slack.message(), slack.add_user("ana")
    async with httpx.AsyncClient(transport=httpx.ASGITransport(host), base_url="http://localhost") as http:

        async def deliver(payload):
            body = urlencode({"payload": json.dumps(payload)}).encode()
            return (await http.post("/approvals/slack/events", content=body, headers=signed(body))).status_code

        slack.deliver = deliver
        assert (await slack.vote(ana, message)).startswith("Counted")


async def test_a_rejection_has_its_comment(slack, client, serve):
    await serve(client)
    request, ana = await propose(client, "refund", amount=40), slack.add_user("ana")
    assert "rejected" in await slack.vote(ana, await slack.message(), "Reject", comment="Too much")
    assert (await client.request(request.id)).votes[0].comment == "Too much"
    assert not buttons(await slack.message("Rejected by: ana@example.com: “Too much”"))


async def test_a_click_and_a_submission_that_come_twice_are_one_vote(slack, client, serve, mode):
    await serve(client, mode)
    request, both = await propose(client, "purchase", amount=40), slack.add_user("both")
    click = slack.click(both, await slack.message(channel=MANAGERS), "Approve", MANAGERS)
    await asyncio.gather(slack.deliver(click), slack.deliver(click))
    view = await slack.views[both].get()
    told = [await slack.submit(both, view), await slack.submit(both, view)]
    assert told == ["Counted: Approvals: stage 2 of 2, 0 of 1."] * 2
    assert [event.kind for event in await client.audit(request.run_id) if event.receipt] == ["request.voted"]
    assert slack.views[both].empty()


async def test_a_late_click_counts_for_nothing_and_the_person_is_told_why(slack, client, serve):
    await serve(client)
    request, ana = await propose(client, "refund", amount=40), slack.add_user("ana")
    message = deepcopy(await slack.message())
    slack.expire(click := slack.click(ana, message, "Approve"))
    await slack.deliver(click)
    assert "came too late" in await slack.heard(ana)

    await client.reject(request.id, by="bob")
    told = await slack.vote(ana, message, comment="I checked the order")
    assert told.startswith("Not counted")
    assert "bob" in told
    assert told.endswith("I checked the order")
    assert [vote.by for vote in (await client.request(request.id)).votes] == ["bob"]


async def test_a_request_without_slacks_signature_is_refused(slack, client, serve):
    await serve(client, "http")
    request, ana = await propose(client, "refund", amount=40), slack.add_user("ana")
    submission = slack.submission(ana, await slack.dialog(ana, await slack.message()))
    assert await slack.deliver(submission, secret="another secret") == 401
    assert await slack.deliver(submission, age=600) == 401
    assert await slack.post(b"payload=%7B", secret="another secret") == 401
    assert await slack.post(b"\xff") == 401
    assert await slack.post(b"", **{"X-Slack-Request-Timestamp": "soon"}) == 401
    assert await slack.post(b"", **{"X-Slack-Signature": "é"}) == 401
    assert (await client.request(request.id)).votes == []


async def test_only_members_with_a_verified_email_and_those_who_are_mapped_count(slack, client, serve):
    await serve(client)
    request, message = await propose(client, "refund", amount=40), await slack.message()
    nobodies = [
        ("a guest's", slack.add_user("gus", is_restricted=True)),
        ("a guest's", slack.add_user("sam", is_ultra_restricted=True)),
        ("a bot's", slack.add_user("bot", is_bot=True)),
        ("deactivated", slack.add_user("gone", id=GUEST, deleted=True)),
        ("another workspace", slack.add_user("ana", team_id="T0ELSEWHERE")),
        ("another workspace", slack.add_user("ana", is_stranger=True)),
        ("another workspace", "U0UNKNOWN"),
        ("no verified email", slack.add_user("new", is_email_confirmed=False)),
        ("no verified email", slack.add_user("shy", profile={})),
        ("sam started this run", slack.add_user("Sam")),
    ]
    for why, user in nobodies:
        told = await slack.vote(user, message)
        assert told.startswith("Not counted")
        assert why in told
    assert (await client.request(request.id)).votes == []
    await slack.vote(PARTNER, message)
    assert (await client.request(request.id)).votes[0].by == "partner"


async def test_groups_come_from_the_mapping_and_from_user_groups_that_it_names(slack, client, serve):
    await serve(client)
    request, message = await propose(client, "payout", amount=40), await slack.message(channel=FINANCE)
    fay = slack.add_user("fay", team_id="T0SIBLING", enterprise_user={"teams": ["T0SIBLING", TEAM]})
    slack.user_groups["finance"] = [fay]
    assert "not among the reviewers" in await slack.vote(fay, message, channel=FINANCE)
    slack.user_groups["finance-team"] = [fay]
    assert await slack.vote(fay, message, channel=FINANCE) == "Counted: Approvals: 1 of 2."
    await slack.vote(slack.add_user("gus", id=GUEST, is_restricted=True), message, channel=FINANCE)
    votes = [event for event in await client.audit(request.run_id) if event.receipt and event.receipt.accepted]
    assert [(vote.by, vote.groups) for vote in votes] == [("fay@example.com", ["finance"]), ("auditor", ["finance"])]
    assert slack.messages() == []


async def test_the_button_of_an_earlier_revision_or_stage_approves_nothing(slack, client, serve):
    await serve(client)
    request, both = await propose(client, "purchase", amount=40), slack.add_user("both")
    first = deepcopy(await slack.message(channel=MANAGERS))
    await client.approve(request.id, by="max", groups=["managers"])
    assert "was for stage 1, and it is now stage 2 of 2" in await slack.vote(both, first, channel=MANAGERS)

    await client.approve(request.id, by="fay", groups=["finance"], params={"amount": 4000})
    assert "has been edited" in await slack.vote(both, first, channel=MANAGERS)
    assert (await client.request(request.id)).votes == []
    edited = await slack.message('"amount": 4000', MANAGERS)
    assert "This is revision 2" in words(edited)
    assert (await slack.vote(both, edited, channel=MANAGERS)).startswith("Counted")


@pytest.mark.parametrize("note", ["x" * 20_000, "<!channel>"], ids=["too long", "markup"])
async def test_what_could_not_be_shown_cannot_be_approved_even_with_a_button(slack, client, serve, note):
    await serve(client)
    request, ana = await propose(client, "refund", amount=40, note=note), slack.add_user("ana")
    message = await slack.message("Read all of it and decide in the inbox")
    assert list(buttons(message)) == ["Reject"]
    assert note[:9] not in json.dumps(slack.written)

    click = slack.click(ana, message, "Reject")
    click["actions"][0]["action_id"] = "approve"
    await slack.deliver(click)
    assert "Decide in the inbox" in await slack.submit(ana, await slack.views[ana].get())
    assert (await client.request(request.id)).votes == []


async def test_where_keys_are_trusted_a_click_counts_only_through_a_server_that_signs(
    slack, temporal, serve, tmp_path, monkeypatch
):
    keys = Keyring(tmp_path)
    monkeypatch.setenv("GATEPOST_TRUSTED_KEYS", str(keys.trusted))
    client = await temporal.serve(app)
    request, ana = await propose(client, "refund", amount=40), slack.add_user("ana")
    await serve(client, "http")
    assert (await slack.vote(ana, await slack.message())).startswith("Not counted: The server signs for you")

    monkeypatch.setenv("GATEPOST_SIGNING_KEY", str(keys["inbox"]))
    await serve(Client(client.temporal, task_queue=client.task_queue), "http")
    assert (await slack.vote(ana, await slack.message())).startswith("Counted")
    refused, vote = [event for event in await client.audit(request.run_id) if event.receipt]
    assert refused.code == "unsigned"
    signed = read_trusted_keys(keys.trusted).verify(vote.signature, vote.time)
    assert (signed.signal.by, signed.signal.via, signed.claims.call) == (
        "ana@example.com",
        "slack",
        call_digest(request),
    )
    await slack.message("The action is done.")


async def test_a_key_signs_clicks_only_for_the_people_whom_it_speaks_for(slack, temporal, serve, tmp_path, monkeypatch):
    keys = Keyring(tmp_path)
    monkeypatch.setenv("GATEPOST_TRUSTED_KEYS", str(keys.trusted))
    client = await temporal.serve(app)
    request = await propose(client, "refund", amount=40)
    monkeypatch.setenv("GATEPOST_SIGNING_KEY", str(keys["ana"]))
    await serve(Client(client.temporal, task_queue=client.task_queue))
    assert "does not speak for ben@example.com" in await slack.vote(slack.add_user("ben"), await slack.message())
    assert (await client.request(request.id)).votes == []


async def test_a_button_that_was_drawn_for_other_parameters_approves_nothing(slack, client, serve):
    await serve(client)
    request, message = await propose(client, "refund", amount=40), deepcopy(await slack.message())
    button, other = buttons(message)["Approve"], request.model_copy(update={"params": {"amount": 4}})
    button["value"] = button["value"].replace(call_digest(request), call_digest(other))
    assert (await slack.vote(slack.add_user("ana"), message)).startswith("Not counted")
    assert (await client.request(request.id)).votes == []


async def test_a_plain_question_takes_a_yes(slack, client, serve):
    await serve(client)
    run = await client.invoke("gated", "hello")
    message = await slack.message("Answer needed\nQuestion: \nGo on?")
    assert (await slack.vote(slack.add_user("ana"), message)).startswith("Counted")
    assert (await client.result(run.run_id)).status == "completed"


async def test_with_no_worker_a_vote_is_acknowledged_and_counts_later(slack, temporal, serve, mode, monkeypatch):
    client = await temporal.serve(app)
    await serve(client, mode)
    await propose(client, "refund", amount=40)
    message, ana = await slack.message(), slack.add_user("ana")
    await temporal.stop()
    monkeypatch.setattr("gatepost.core.client.signaling.WORKER_WAIT_SECONDS", 0.2)
    assert (await slack.vote(ana, message)).startswith("Stored: No worker")
    await temporal.serve(app)
    await slack.message("Approved by: ana@example.com")


async def test_the_dialog_and_the_acknowledgement_wait_for_neither_temporal_nor_slack(slack, client, serve, mode):
    await propose(client, "refund", amount=40)
    message, ana = await slack.message(), slack.add_user("ana")
    await serve(client, mode)
    read, slow = client._backend.read, Hold()

    async def slowly(*args, **options):
        await slow.wait()
        return await read(*args, **options)

    client._backend.read = slowly
    slack.faults["views.open"] = [opening := Hold(after=True)]
    slack.faults["users.info"] = [asking := Hold()]
    assert await slack.deliver(slack.submission(ana, await slack.dialog(ana, message))) == 200
    await slow.reached.wait()
    assert "vote again" in words(slack.left_open[0])
    for hold in (slow, opening, asking):
        hold.released.set()
    assert (await slack.heard(ana)).startswith("Counted")


async def test_a_dialog_closes_only_once_its_vote_is_stored(slack, client, monkeypatch):
    monkeypatch.setattr("gatepost.server.slack.clicks.ACK_SECONDS", 60)
    clicks = Clicks(Site(client, ServerSettings(), None, None), Api(SlackSettings.load(), BOT_TOKEN), Mapping())
    request, ana, acknowledged = await propose(client, "refund", amount=40), slack.add_user("ana"), []

    async def ack(**response):
        acknowledged.append((response, (await client.request(request.id)).status))

    await clicks.open_dialog(ack, slack.click(ana, await slack.message(), "Approve"))
    await clicks.submit(ack, slack.submission(ana, await slack.views[ana].get()))
    assert acknowledged == [({}, "pending"), ({}, "approved")]


async def test_a_dialog_that_is_sent_again_with_another_comment_is_told_of_the_first_vote(slack, client, serve):
    await serve(client)
    await propose(client, "refund", amount=40)
    view = await slack.dialog(ana := slack.add_user("ana"), await slack.message())
    await slack.submit(ana, view, "Fine")
    assert "approved by ana@example.com" in await slack.submit(ana, view, "Fine by me")


async def test_one_who_has_not_joined_the_channel_is_told_directly(slack, client, serve):
    await serve(client)
    await propose(client, "refund", amount=40)
    slack.faults["chat.postEphemeral"] = ["user_not_in_channel"]
    assert "a guest's" in await slack.vote(slack.add_user("gus", is_restricted=True), await slack.message())


async def test_with_temporal_down_the_person_is_told_and_gets_the_comment_back(slack, client, serve, monkeypatch):
    await propose(client, "refund", amount=40)
    message = await slack.message()
    monkeypatch.setattr("gatepost.temporal.rpc.ANSWER_SECONDS", 0.5)
    await serve(await Client.connect(f"127.0.0.1:{free_port()}", lazy=True))
    told = await slack.vote(slack.add_user("ana"), message, comment="Checked twice")
    assert told.startswith("Not confirmed: gatepost cannot reach Temporal")
    assert told.endswith("Checked twice")


async def test_a_failure_of_the_server_is_told_too(slack, client, serve, monkeypatch):
    await serve(client)
    await propose(client, "refund", amount=40)
    monkeypatch.delattr("gatepost.server.voting.Voting.decide")
    told = await slack.vote(slack.add_user("ana"), await slack.message(), comment="Checked twice")
    assert told == "Not confirmed: The server failed, and its log says how.\nYour comment: \nChecked twice"


async def test_a_vote_waits_for_as_long_as_slack_asks(slack, client, serve):
    await serve(client)
    await propose(client, "refund", amount=40)
    slack.faults["users.info"] = [rate_limit(1)]
    assert (await slack.vote(slack.add_user("ana"), await slack.message())).startswith("Counted")
    refused, again = slack.times_of("users.info")[-2:]
    assert again - refused >= 1


async def test_socket_mode_connects_again_after_a_failure_and_when_slack_asks_it_to(slack, client, serve, monkeypatch):
    monkeypatch.setattr("gatepost.server.slack.connection.PING_SECONDS", 1)
    slack.faults["link"] = [web.Response(status=503)]
    await serve(client)
    await propose(client, "refund", amount=40)
    [old] = await until(lambda: list(slack.sockets))
    await old.send_json({"type": "disconnect", "reason": "refresh_requested"})
    await until(lambda: slack.sockets and old not in slack.sockets)
    assert (await slack.vote(slack.add_user("ana"), await slack.message())).startswith("Counted")
