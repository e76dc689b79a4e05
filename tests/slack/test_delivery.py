"""One message, with the latest state, whatever happens to Slack or to the workers."""

import asyncio
import json
from datetime import timedelta

import pytest
from aiohttp import web

from gatepost import App, Policy
from gatepost.listeners.configured import with_configured
from gatepost.listeners.dispatch import Delivery, Dispatcher
from gatepost.listeners.slack import api
from gatepost.listeners.slack.api import SlackError
from gatepost.listeners.slack.settings import SlackSettings
from gatepost.testing import MemoryClient
from tests.listeners.app import until
from tests.slack.app import app
from tests.slack.block_kit import buttons, words
from tests.slack.conftest import propose
from tests.slack.stand_in import BOT_TOKEN, FINANCE, GENERAL, MANAGERS, Hold, rate_limit


class ByHand:
    """A run with no listener, whose events the test delivers, each time as another worker unless one is given."""

    def __init__(self, client, request):
        self.client, self.request = client, request

    def worker(self):
        return Dispatcher(with_configured(App()._deployment), self.client._backend)

    async def deliver(self, kind="request.opened", worker=None, **options):
        event = next(each for each in await self.client.audit(self.request.run_id) if each.kind == kind)
        await (worker or self.worker()).deliver(Delivery(destination=f"slack-{GENERAL}", events=()), event, **options)

    async def held(self, slack, method, kind="request.opened"):
        """Starts a delivery, and returns what lets it finish, once Slack has its call of that method."""
        slack.faults[method] = [hold := Hold()]
        delivering = asyncio.create_task(self.deliver(kind))
        await hold.reached.wait()
        return hold, delivering


@pytest.fixture
async def run():
    async with MemoryClient(app) as client:
        yield ByHand(client, await propose(client, "refund", amount=40))


async def test_an_approval_reads_the_channel_once(slack, client):
    request = await propose(client, "refund", amount=40)
    await slack.message("Approval needed")
    await client.approve(request.id, by="ana")
    await slack.message("The action is done.")
    assert len(slack.times_of("conversations.history")) == 1


async def test_an_event_that_passes_for_new_a_second_time_leaves_the_first_message(slack, run):
    await run.deliver(first_try=True)
    kept = list(slack.messages())
    await run.deliver(first_try=True)
    assert slack.messages() == kept


async def test_a_worker_does_not_trust_its_memory_of_a_message_that_another_may_have_changed(slack, run):
    await run.deliver(worker=(worker := run.worker()))
    await run.client.claim(run.request.id, by="ana")
    await run.deliver("request.claimed")
    await run.client.release(run.request.id, by="ana")
    await run.deliver("request.released", worker)
    assert "Claimed" not in words(await slack.message())


async def test_a_worker_forgets_the_oldest_messages_and_finds_them_again(slack, run, monkeypatch):
    monkeypatch.setattr("gatepost.listeners.slack.hints.MOST", 1)
    await run.deliver(worker=(worker := run.worker()))
    await ByHand(run.client, await propose(run.client, "refund", amount=50)).deliver(worker=worker)
    await run.client.reject(run.request.id, by="ana")
    slack.calls.clear()
    await run.deliver("request.rejected", worker)
    assert [method for method, _ in slack.calls] == ["conversations.history", "chat.update"]


async def test_a_remembered_message_that_was_deleted_is_posted_again(slack, client):
    request = await propose(client, "refund", amount=40)
    await until(lambda: slack.times_of("conversations.history"))
    slack.channels[GENERAL].clear()
    await client.claim(request.id, by="ana")
    assert "Approve" in buttons(await slack.message("Claimed by: ana"))


@pytest.mark.parametrize(
    ("method", "error"),
    [("chat.postMessage", "restricted_action_thread_locked"), ("chat.update", "edit_window_closed")],
)
async def test_what_slack_forbids_for_one_message_is_not_tried_again(slack, run, method, error):
    await run.deliver()
    await run.client.claim(run.request.id, by="ana")
    await run.client.comment(run.request.id, "Why?", by="ana")
    slack.faults[method] = ["rate_limited", error]
    event, delivery = (
        (await run.client.audit(run.request.run_id))[-1],
        Delivery(destination=f"slack-{GENERAL}", events=()),
    )
    assert await run.worker().attempt(delivery, event, event.time) is not None
    assert await run.worker().attempt(delivery, event, event.time) is None
    assert slack.faults[method] == []


async def test_an_event_that_comes_again_or_late_writes_nothing(slack, run):
    await run.deliver()
    await run.client.comment(run.request.id, "Why?", by="ana")
    await run.client.reject(run.request.id, by="ana")
    for kind in ["request.commented", "request.rejected"]:
        await run.deliver(kind)
    written = len(slack.written)
    for kind in ["request.opened", "request.commented", "request.rejected"]:
        await run.deliver(kind)
    assert len(slack.written) == written == 3
    await slack.message("Rejected")


@pytest.mark.parametrize("kind", ["request.opened", "request.commented"])
async def test_of_two_workers_that_post_at_once_one_message_stays(slack, run, kind):
    await run.client.comment(run.request.id, "Why?", by="ana")
    if kind == "request.commented":
        await run.deliver()
    hold, slower = await run.held(slack, "chat.postMessage", kind)
    await run.deliver(kind)
    kept = list(slack.channels[GENERAL])
    hold.released.set()
    await slower
    assert slack.channels[GENERAL] == kept
    assert len(slack.times_of("chat.delete")) == 1


@pytest.mark.parametrize("given_up", [False, True])
async def test_a_write_that_is_overtaken_does_not_leave_the_older_state(slack, run, given_up):
    await run.deliver()
    await run.client.claim(run.request.id, by="ana")
    hold, slower = await run.held(slack, "chat.update", "request.claimed")
    await run.client.reject(run.request.id, by="ana")
    await run.deliver("request.rejected")
    if given_up:
        slower.cancel()
    hold.released.set()
    await until(lambda: len(slack.written) == 4)
    assert [words(each).partition("\n")[0] for each in slack.written[1:]] == ["Rejected", "Approval needed", "Rejected"]
    await asyncio.wait([slower])


async def test_a_post_whose_answer_is_lost_is_found_and_not_repeated(slack, run, monkeypatch):
    slack.faults["chat.postMessage"] = [hold := Hold(after=True)]
    send = api.Api._send

    async def times_out(self, method, fields):
        sending = asyncio.create_task(send(self, method, fields))
        if method != "chat.postMessage":
            return await sending
        await hold.reached.wait()
        sending.cancel()
        raise SlackError("Slack did not answer.")

    with monkeypatch.context() as patch:
        patch.setattr(api.Api, "_send", times_out)
        with pytest.raises(SlackError):
            await run.deliver()
    await run.deliver()
    assert len(slack.times_of("chat.postMessage")) == len(slack.messages()) == 1


async def test_a_call_that_slack_never_answers_is_tried_again_only_after_a_while(slack, run, monkeypatch):
    monkeypatch.setattr(api, "SECONDS", 0.05)
    slack.faults["auth.test"] = [Hold()]
    with pytest.raises(SlackError, match="did not answer") as raised:
        await run.deliver()
    assert raised.value.retry_after == timedelta(seconds=30)


@pytest.mark.parametrize("kind", ["text/html", "text/plain", "application/json"])
@pytest.mark.parametrize("status", [200, 502])
async def test_an_answer_that_is_not_slacks_is_a_failure_to_try_again(slack, run, kind, status):
    slack.faults["chat.postMessage"] = [web.Response(status=status, text="<h1>Proxy</h1>", content_type=kind)]
    with pytest.raises(SlackError) as raised:
        await run.deliver()
    assert not raised.value.lasting


@pytest.mark.parametrize(("status", "error"), [(429, "ratelimited"), (200, "rate_limited"), (503, None)])
async def test_retry_after_holds_back_every_call_of_that_method(slack, run, status, error):
    body = {"text": json.dumps({"ok": False, "error": error}), "content_type": "application/json"} if error else {}
    slack.faults["chat.postMessage"] = [web.Response(status=status, headers={"Retry-After": "600"}, **body)]
    worker = run.worker()
    other = ByHand(run.client, await propose(run.client, "refund", amount=50))
    for each in (run, other):
        with pytest.raises(SlackError) as raised:
            await each.deliver(worker=worker)
        assert timedelta(seconds=500) < raised.value.retry_after <= timedelta(seconds=600)
    assert len(slack.times_of("chat.postMessage")) == 1


async def test_of_two_pauses_that_slack_asks_for_at_once_the_longer_holds(slack):
    slack.faults["auth.test"] = [rate_limit(600), rate_limit(1)]
    calling = api.Api(SlackSettings.load(), BOT_TOKEN)
    await asyncio.gather(calling.bot(), calling.bot(), return_exceptions=True)
    with pytest.raises(SlackError) as raised:
        await calling.bot()
    assert raised.value.retry_after > timedelta(seconds=500)
    assert len(slack.times_of("auth.test")) == 2


@pytest.mark.parametrize("age", [timedelta(0), timedelta(days=2)])
async def test_the_message_is_found_in_a_busy_channel_and_another_apps_copy_is_left_alone(slack, run, age):
    await run.deliver()
    [message], slack.page_size = slack.messages(), 5
    slack.add_message(GENERAL, run.request.opened_at - timedelta(seconds=1), bot_id="B0OTHER", blocks=message["blocks"])
    for _ in range(12):
        slack.add_message(GENERAL, user="U1", text="Lunch?")
    await run.client.reject(run.request.id, by="ana")
    event = (await run.client.audit(run.request.run_id))[1]
    earlier = event.model_copy(update={"time": event.time - age, "seq": 0})
    await run.worker().deliver(Delivery(destination=f"slack-{GENERAL}", events=()), earlier)
    assert words(message).startswith("Rejected")
    assert len(slack.messages()) == 14


async def test_a_deleted_message_is_posted_again_only_while_votes_are_wanted(slack, run):
    await run.deliver()
    slack.channels[GENERAL].clear()
    await run.client.claim(run.request.id, by="ana")
    await run.deliver("request.claimed")
    assert slack.channels[GENERAL].pop()
    await run.client.reject(run.request.id, by="ana")
    await run.deliver("request.rejected")
    assert slack.messages() == []


async def test_reminders_that_were_held_up_come_as_one(slack, run):
    request = await run.client.allow("Ship it?", "deploy", {}, policy=Policy(remind_every=timedelta(seconds=10)))
    for _ in range(3):
        await run.client.advance(timedelta(seconds=10))
    reminders = [event for event in await run.client.audit(request.run_id) if event.kind == "request.reminded"]
    for event in reminders:
        await run.worker().deliver(Delivery(destination=f"slack-{GENERAL}", events=()), event)
    assert len(reminders) == 3
    assert [each["text"] for each in slack.channels[GENERAL]] == ["Approval needed: deploy", "Reminder"]


async def test_a_reply_is_posted_even_if_the_thread_cannot_be_read(slack, run):
    slack.faults["conversations.replies"] = ["not_allowed_token_type"] * 2
    await run.client.comment(run.request.id, "Why?", by="ana")
    await run.deliver("request.commented")
    assert [each["text"] for each in slack.channels[GENERAL]] == ["Approval needed: refund", "Comment"]


async def test_a_message_that_slack_refuses_becomes_a_link(slack, run):
    slack.faults["chat.postMessage"] = ["msg_blocks_too_long"]
    await run.deliver()
    assert not buttons(await slack.message("Slack would not show this request.\nOpen in the inbox"))


async def test_slack_being_down_delays_no_run_and_no_stale_button_is_posted_afterwards(slack, client):
    slack.down = True
    request = await propose(client, "refund", amount=40)
    await client.approve(request.id, by="ana")
    assert (await client.result(request.run_id)).status == "completed"
    await until(lambda: slack.calls)
    slack.faults["chat.postMessage"], slack.down = [rate_limit(3)], False
    await slack.message("The action is done.")
    refused, again = slack.times_of("chat.postMessage")[-2:]
    assert again - refused >= 3
    assert not any(map(buttons, slack.written))


async def test_a_channel_that_cannot_be_reached_holds_up_no_other(slack, client):
    del slack.channels[MANAGERS]
    request = await client.allow("Ship it?", "deploy", {}, policy=Policy(reviewers=["group:managers", "group:finance"]))
    await slack.message("Approval needed", FINANCE)
    await client.approve(request.id, by="fay", groups=["finance"])
    await slack.message("Approved by: fay", FINANCE)
