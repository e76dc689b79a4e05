import json
from datetime import UTC, datetime, timedelta

from gatepost import App, Policy, action
from tests.listeners.app import until
from tests.slack.app import refund
from tests.slack.block_kit import buttons, words
from tests.slack.conftest import propose
from tests.slack.stand_in import FINANCE, GENERAL, MANAGERS


async def thread_of(slack, message, saying, channel=GENERAL):
    await until(lambda: any(saying in words(each) for each in slack.messages(channel, message["ts"])))
    return slack.messages(channel, message["ts"])


async def test_each_stage_is_asked_in_its_own_channel_and_every_message_follows(slack, client):
    request = await propose(client, "purchase", amount=40)
    managers = await slack.message("Stage: 1 of 2\nReviewers: group:managers\nApprovals: 0 of 1", MANAGERS)
    assert slack.messages(FINANCE) == []

    await client.approve(request.id, by="max", groups=["managers"], comment="Needed")
    finance = await slack.message("Approval needed", FINANCE)
    assert "Approved by: max: “Needed”" in words(finance)
    assert not buttons(await slack.message("With other reviewers", MANAGERS))

    await client.approve(request.id, by="fay", groups=["finance"], params={"amount": 30})
    thread = await thread_of(slack, managers, "This waits for group:managers, in stage 1 of 2", MANAGERS)
    assert [each["text"] for each in thread] == ["Edited", "Next stage"]
    assert not buttons(await slack.message('"amount": 30', FINANCE))

    await client.reject(request.id, by="max", groups=["managers"], revision=2)
    for channel in (MANAGERS, FINANCE):
        await slack.message("Rejected by: max", channel)
    assert slack.messages() == []


async def test_a_request_for_several_groups_is_in_the_channel_of_each(slack, client):
    policy = Policy(reviewers=["Group: Finance", "group:managers", "cfo"])
    request = await client.allow("Ship it?", "deploy", {"version": "4.2"}, policy=policy)
    for channel in (MANAGERS, FINANCE):
        assert "Ship it?" in words(await slack.message("Approval needed", channel))
    await client.approve(request.id, by="cfo")
    for channel in (MANAGERS, FINANCE):
        await slack.message("Approved by: cfo", channel)
    assert slack.messages() == []


async def test_reminders_and_the_escalation_go_in_the_thread_and_the_deputies_get_a_message(slack, client):
    second = timedelta(seconds=1)
    policy = Policy(
        reviewers=["group:managers"], remind_every=second, escalate_after=second, escalate_to=["group:finance"]
    )
    await client.allow("Ship it?", "deploy", {}, policy=policy)
    message = await slack.message("Reviewers: group:managers, group:finance (escalated)", MANAGERS)
    await thread_of(slack, message, "Escalated: This waits for group:managers, group:finance.", MANAGERS)
    thread = await thread_of(slack, message, "Reminder", MANAGERS)
    assert {each["subtype"] for each in thread} == {"thread_broadcast"}
    assert list(buttons(await slack.message("Approval needed", FINANCE))) == ["Approve", "Reject"]


async def test_the_default_channel_keeps_its_buttons_when_deputies_with_a_channel_are_added(slack, client):
    policy = Policy(reviewers=["ana"], escalate_after=timedelta(seconds=1), escalate_to=["group:finance"])
    await client.allow("Ship it?", "deploy", {}, policy=policy)
    for channel in (GENERAL, FINANCE):
        assert list(buttons(await slack.message("(escalated)", channel))) == ["Approve", "Reject"]


async def test_claims_comments_and_hand_overs_show_across_rollovers(slack, temporal):
    temporal.rollover_events = 30
    client = await temporal.serve(App(actions=[refund]))
    request = await propose(client, "refund", amount=40)
    first = (await client.get(request.run_id)).execution_id
    await client.claim(request.id, by="ana")
    message = await slack.message("Claimed by: ana")
    for number in range(4):
        await client.comment(request.id, f"<!here> {number}", by="sam")
    await client.reassign(request.id, to="tom", by="ana", comment="On leave")
    assert [words(each) for each in await thread_of(slack, message, "Handed over")] == [
        *(f"Comment: sam wrote\n[U+003C]!here> {number}" for number in range(4)),
        "Handed over: ana gave the place of ana to tom.\nOn leave",
    ]
    await client.approve(request.id, by="tom")
    await slack.message("The action is done.")
    assert (await client.get(request.run_id)).execution_id != first


async def test_an_expired_request_says_so(slack, client):
    await client.allow("Ship it?", "deploy", {}, policy=Policy(timeout=timedelta(seconds=1)))
    assert not buttons(await slack.message("Expired"))


async def test_a_cancelled_request_says_so(slack, client):
    await client.cancel((await propose(client, "refund", amount=40)).run_id)
    assert not buttons(await slack.message("Cancelled"))


async def test_a_call_for_later_shows_its_time_and_that_it_never_ran(slack, client):
    time = datetime.now(UTC) + timedelta(days=2)
    [request] = (await client.propose(refund.call(40).not_before(time), by="sam")).requests
    await slack.message(f"Not before: {time:%Y-%m-%d %H:%M:%S} UTC")
    await client.approve(request.id, by="ana")
    await slack.message("The action waits for its time.")
    await client.cancel(request.run_id)
    await slack.message("The action has not run.")


async def test_a_failed_action_shows_without_its_error(slack, client):
    await client.approve((await propose(client, "refund", amount=-1)).id, by="ana")
    await slack.message("The action failed.")
    assert "secret" not in json.dumps(slack.written)


async def test_a_call_that_a_grant_approved_is_posted_with_no_buttons(slack, client):
    grant = await client.grant("voucher", lease=timedelta(hours=1), by="ana")
    await client.call("voucher", {"amount": 5}, by="sam")
    assert f"Standing approval: {grant.id}" in words(await slack.message("The action is done."))
    assert not any(map(buttons, slack.written))


async def test_what_needs_no_approval_is_not_posted(slack, temporal):
    @action(risk="low")
    async def look() -> None: ...

    heard = []
    client = await temporal.serve(App(actions=[look, refund], listeners=[heard.append]))
    await client.call("look", {})
    await client.wait_decision((await client.allow("May I?", "read", {}, risk="low")).id)
    await until(lambda: [event.kind for event in heard].count("run.completed") == 2)
    await propose(client, "refund", amount=40)
    await slack.message("Action: refund")


async def test_a_preview_is_shown_whole_or_there_is_no_approve_button(slack, client):
    request = await propose(client, "scale", lines=1)
    message = await slack.message("Preview")
    assert 'It costs **$40**.\n\n["service"]\n["web"]\n\nLines: 1 removed, 1 added\n1   - replicas: 2\n' in words(
        message
    )
    assert "Its load https://metrics.example.com/web" in words(message)
    assert "Approve" in buttons(message)
    await client.reject(request.id, by="ana")
    await slack.message("Rejected")
    slack.channels[GENERAL].clear()
    await propose(client, "scale", lines=1000)
    assert list(buttons(await slack.message("too long"))) == ["Reject"]


async def test_a_form_is_left_for_the_inbox(slack, client):
    run = await client.invoke("form", "hello")
    assert list(buttons(await slack.message("Answer in the inbox"))) == ["Reject"]
    await client.resume(run.run_id, data={"street": "1 High Street"}, by="ana")
    assert "High Street" not in words(await slack.message("Answered by: ana"))
