"""Who is told of stages, comments and hand-overs."""

from datetime import timedelta

import pytest

from gatepost import Policy
from gatepost.listeners import Notify
from tests.listeners.app import until
from tests.listeners.test_notify import lines, mailbox  # noqa: F401

NAMES = ["group:managers", "fin", "cfo", "deputy", "dee", "sam"]
FINANCE = Policy(
    reviewers=["fin"], remind_every=timedelta(hours=2), escalate_after=timedelta(hours=3), escalate_to=["deputy"]
)
PURCHASE = Policy(
    stages=[Policy(reviewers=["group:managers"]), FINANCE, Policy(reviewers=["cfo"])], reassign=["pat"], editable=True
)
MIA = {"by": "mia", "groups": ["managers"]}
ASKED = "Approval needed"


@pytest.fixture
def box(mailbox):  # noqa: F811
    return mailbox


@pytest.fixture
async def client(memory, box):
    urls = {name: box.url(name.removeprefix("group:")) for name in NAMES}
    return await memory.serve(listeners=[Notify(reviewers=urls)])


async def told(box, **expected):
    await until(lambda: len(box.mails) >= sum(map(len, expected.values())))
    heard = {name.removeprefix("group:") for name in NAMES}
    assert {
        name: [each.removesuffix(": buy") for each in box.subjects(name)] for name in heard if box.to(name)
    } == expected


async def test_a_stage_hears_from_its_turn_on_and_one_that_was_never_reached_hears_nothing(client, box):
    request = await client.allow("Why", "buy", {}, policy=PURCHASE, by="sam")
    await client.advance(timedelta(hours=5))
    await client.approve(request.id, **MIA)
    await client.advance(timedelta(hours=3, minutes=1))
    await client.reject(request.id, by="deputy")
    later = ["Escalated, approval needed", "Rejected"]
    await told(box, managers=[ASKED, "Rejected"], fin=[ASKED, "Reminder, approval needed", *later], deputy=later)
    asked = lines(box.to("fin")[0])
    assert (asked["Approvals"], asked["Approved so far by"]) == ("stage 2 of 3, 0 of 1", '["mia"]')


async def test_an_edit_asks_the_first_stage_again(client, box):
    request = await client.allow("Why", "buy", {"n": 2}, policy=PURCHASE)
    await client.approve(request.id, **MIA)
    await client.approve(request.id, by="fin", params={"n": 1})
    await told(box, managers=[ASKED, ASKED], fin=[ASKED])
    assert lines(box.to("managers")[1])["Parameters"] == '{"n": 1}'


async def test_the_receiver_of_a_place_is_told_and_then_asked_instead_of_the_giver(client, box):
    request = await client.allow("Why", "buy", {}, policy=PURCHASE)
    await client.reassign(request.id, to="Dee", instead_of="fin", by="pat", comment="On leave")
    await client.approve(request.id, **MIA)
    await told(box, managers=[ASKED], fin=["Handed over"], dee=["Handed over", ASKED])
    moved = lines(box.to("dee")[0])
    assert [moved[key] for key in ("From", "To", "In stage", "Reason")] == ['"fin"', '"Dee"', "2", '"On leave"']


async def test_a_comment_reaches_the_starter_and_the_answer_reaches_whoever_asked(client, box):
    request = await client.allow("Why", "buy", {}, policy=PURCHASE, by="sam")
    await client.comment(request.id, "For whom?\nBcc: x", by="cfo")
    await client.comment(request.id, "Ops", by="sam")
    await told(box, managers=[ASKED, "Comment", "Comment"], sam=["Comment"], cfo=["Comment"])
    assert [lines(box.to(name)[0])["Comment"] for name in ("sam", "cfo")] == [r'"For whom?\nBcc: x"', '"Ops"']
