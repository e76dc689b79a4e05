"""Stages, comments and hand-overs, over REST and in the forms of the request's page."""

import html
import re
from datetime import timedelta
from urllib.parse import quote

import pytest

from gatepost import App, Graph, Policy, Result
from gatepost.listeners import Notify
from tests.listeners.app import until
from tests.listeners.test_notify import lines, mailbox  # noqa: F401
from tests.server.conftest import Office, refusal
from tests.server.purchases import PEOPLE, PURCHASE, tipping
from tests.server.shop import Seats, app
from tests.stages import eventually

MANY = [f"a{number:03}" for number in range(210)]
OTHERS = {"kim": ("start",), "ida": ("audit",), "zed": ("review", *MANY, "finance"), "oz": ("review", *MANY, "office")}


@pytest.fixture
async def office(memory):
    return Office(await memory.serve(app), PEOPLE | OTHERS)


async def purchase(office, policy=PURCHASE):
    body = {"prompt": "Laptops", "action": "buy", "params": {"amount": 12000}, "policy": policy.model_dump(mode="json")}
    return "/api/approvals/" + (await office.sam.post("/api/approvals", json=body)).json()["id"]


async def page(person, path, **pressed):
    """The request's page, or what its form answers."""
    address = path.replace("/api/approvals", "/requests")
    shown = (await person.get(address)).text
    hidden = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', shown))
    return (await person.post(address, data=hidden | pressed, follow_redirects=True)).text if pressed else shown


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup.partition('id="request"')[2])).split())


def buttons(markup):
    return re.findall(r'<button(?! hidden)[^>]* name="do" value="([\w-]+)"', markup)


async def test_each_stage_is_listed_for_its_reviewers_alone_and_an_early_voter_is_told_whose_turn_it_is(stage):
    office = Office(await stage.serve(app), PEOPLE)
    path, people = await purchase(office), [office.mia, office.fin, office.cfo]
    early = await office.cfo.post(f"{path}/approve")
    assert refusal(early) == (403, "not_eligible")
    assert "turn of group:managers, in stage 1 of 3" in early.json()["detail"]
    for turn, person in enumerate(people):

        async def listed_for_them(turn=turn):
            pages = [await each.get("/api/approvals?view=all") for each in people[turn:]]
            return [each.json()["total"] for each in pages] == [1, 0, 0][: len(pages)]

        await eventually(listed_for_them)
        request = (await person.post(f"{path}/approve")).json()
    assert (request["status"], [vote["stage"] for vote in request["votes"]]) == ("approved", [1, 2, 3])


async def test_everyone_with_a_part_can_open_it_and_gets_the_buttons_for_that_part(office):
    path = await purchase(office)
    await office.cfo.post(f"{path}/reassign", json={"to": "Dee"})
    expected = {
        "mia": ["approve", "reject", "comment", "claim", "reassign"],
        "fin": ["comment", "reassign"],
        "dee": ["comment", "reassign"],
        "cfo": ["comment"],
        "sam": ["comment"],
        "pat": ["reassign"],
        "ida": [],
    }
    for name, offered in expected.items():
        assert (await getattr(office, name).get(path)).status_code == 200
        assert buttons(await page(getattr(office, name), path)) == offered, name
    for outsider in (office.eve, office.kim):
        assert refusal(await outsider.get(path)) == (403, "not_eligible")
        refused = await outsider.post(f"{path}/comment", json={"text": "Hello"})
        assert (refused.status_code, "12000" in refused.text) == (403, False)


async def test_a_plain_request_offers_a_comment_and_nothing_of_stages_or_hand_overs(office):
    shown = await page(office.fin, await office.opened())
    assert buttons(shown) == ["approve", "reject", "edit", "comment", "claim"]
    assert not re.search("stage|hand over|comments", words(shown), re.I)


@pytest.mark.parametrize("policy", [PURCHASE, Policy(reviewers=["mia"])])
async def test_a_starter_who_can_only_review_may_open_it_and_answer_a_comment(office, policy):
    request = await office.client.allow("Laptops", "buy", {}, policy=policy, by="eve")
    assert buttons(await page(office.eve, f"/api/approvals/{request.id}")) == ["comment"]
    answered = await office.eve.post(f"/api/approvals/{request.id}/comment", json={"text": "For Ops"})
    assert [each["by"] for each in answered.json()["comments"]] == ["eve"]


async def test_the_scope_start_gives_no_voice_in_anothers_request_that_names_the_caller(office):
    path = await purchase(office, Policy(reviewers=["kim", "mia"], reassign=True))
    assert (await office.kim.post(f"{path}/comment", json={"text": "Hello"})).status_code == 403
    assert refusal(await office.kim.post(f"{path}/reassign", json={"to": "eve"})) == (403, "forbidden")


@pytest.mark.parametrize(
    ("route", "body", "other", "kept"),
    [
        ("comment", {"text": "Why?"}, {"text": "What?"}, "comments"),
        ("reassign", {"to": "dee"}, {"to": "eve"}, "reassignments"),
    ],
)
async def test_a_key_makes_it_count_once(office, route, body, other, kept):
    path, key = f"{await purchase(office)}/{route}", {"Idempotency-Key": "k"}
    for _ in range(2):
        assert len((await office.mia.post(path, json=body, headers=key)).json()[kept]) == 1
    assert "Send a new key" in (await office.mia.post(path, json=other, headers=key)).json()["detail"]


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("comment", {"text": " \n"}, "1 to 4,000 characters"),
        ("comment", {"text": "x" * 4001}, "at most 4000"),
        ("comment", {"text": "Hi", "by": "cfo"}, "never from the body"),
        ("reassign", {"to": " "}, "must be a name"),
        ("reassign", {"to": "group:sales"}, "not a group"),
        ("reassign", {"to": "MIA"}, "same person"),
    ],
)
async def test_bad_input_names_its_cause(office, route, body, cause):
    refused = await office.mia.post(f"{await purchase(office)}/{route}", json=body)
    assert (refusal(refused), cause in refused.text) == ((422, "invalid"), True), refused.text


async def test_of_too_many_groups_those_of_later_stages_and_of_movers_are_sent(office):
    path = await purchase(office)
    assert (await office.zed.post(f"{path}/comment", json={"text": "Why?"})).status_code == 200
    assert (await office.oz.post(f"{path}/reassign", json={"to": "dee", "instead_of": "cfo"})).status_code == 200


async def test_signing_in_suggests_the_groups_of_every_stage(memory):
    office = Office(await memory.serve(app), {})
    await office.client.allow("Laptops", "buy", {}, policy=PURCHASE)
    assert re.search("finance.*managers.*office", (await office.stranger.get("/sign-in")).text, re.S)


async def test_the_page_gives_both_deadlines_and_says_where_a_rejection_came(office):
    path = await purchase(office)
    assert re.search("This stage is due in .*All stages are due in", words(await page(office.mia, path)))
    await office.mia.post(f"{path}/approve")
    assert "You have approved this. It is the turn of anyone in finance" in words(await page(office.mia, path))
    await office.fin.post(f"{path}/reject")
    assert re.search("1 Approved.*2 Rejected.*fin rejected.*3 Not reached", words(await page(office.cfo, path)))


async def test_a_mover_hands_over_anothers_place_and_the_reason_is_shown_once(office):
    path, typed = await purchase(office), {"do": "reassign", "instead_of": "cfo", "comment": "<b>Ill</b>"}
    nameless = await page(office.pat, path, **typed, to=" ")
    assert "Write the name" in nameless
    assert 'value="cfo"' in nameless
    assert re.search("<textarea[^>]*>\n&lt;b&gt;Ill", nameless)
    moved = words(await page(office.pat, path, **typed, to="dee"))
    assert ("pat handed the place of cfo to dee" in moved, moved.count("<b>Ill</b>")) == (True, 1)


async def test_words_that_did_not_count_stay_in_the_box(office):
    path = await purchase(office)
    for pressed, cause in [("approve", "It is the turn of"), ("comment", "4,000 characters")]:
        text = "y" * (10 if pressed == "approve" else 4001)
        shown = await page(office.fin, path, do=pressed, comment=text)
        assert (cause in shown, f"{text}</textarea>" in shown) == (True, True)


async def test_a_name_typed_for_a_hand_over_outlasts_an_edit(office):
    path = await purchase(office)
    await office.mia.post(f"{path}/approve")
    for pressed in ("edit", "cancel"):
        assert 'name="to" value="dee"' in await page(office.fin, path, do=pressed, to="dee")


async def test_a_comment_on_an_earlier_revision_is_said_to_have_counted(office):
    path = await purchase(office)
    await office.mia.post(f"{path}/approve")
    await office.fin.post(f"{path}/approve", json={"params": {"amount": 9}})
    shown = words(await page(office.cfo, path, do="comment", comment="Why so few?", revision="1"))
    assert ("Your comment was sent" in shown, shown.count("Why so few?")) == (True, 1)


async def test_a_comment_keeps_a_half_filled_answer_and_gives_no_form_to_one_who_had_none(memory):
    async def book(ctx):
        asked = Result.interrupted("How many?", expects=Seats, policy=Policy(reviewers=["mia"]))
        return Result.done() if ctx.reply else asked

    office = Office(await memory.serve(App(Graph("booking").add_node("book", book))), PEOPLE)
    path = await office.opened("booking")
    [field] = re.findall(r'name="(f-[^"]*)"', await page(office.mia, path))
    assert 'value="41"' in await page(office.mia, path, do="comment", comment="Children too?", **{field: "41"})
    assert f'name="{field}"' not in await page(office.sam, path, do="comment", comment="No")


async def test_a_call_that_a_standing_approval_settled_says_so_and_nobody_is_notified(memory, mailbox):  # noqa: F811
    tips = App(tipping, listeners=[Notify(mailbox.url("ops"))])
    office = Office(await memory.serve(tips), PEOPLE)
    client = office.client
    grant = await client.grant("tip", where="params.amount <= 5", lease="1h", by="fin", groups=["finance"])
    small = await client.invoke("tips", state={"amount": 5}, by="sam")
    [request] = [each.request for each in await client.audit(small.run_id) if each.kind == "request.approved"]

    shown = await page(office.sam, f"/api/approvals/{request.id}")
    assert "Approved by a standing approval of fin Nobody was asked" in words(shown)
    assert f'href="/grants/{quote(grant.id, safe="")}"' in shown
    timeline = (await office.sam.get(f"/runs/{small.run_id}")).text
    assert ("Approved ahead by fin" in timeline, "Asked for" in timeline) == (True, False)

    await client.advance(timedelta(minutes=1))
    await client.invoke("tips", state={"amount": 6})
    await until(lambda: mailbox.mails)
    assert [lines(mail)["Parameters"] for mail in mailbox.to("ops")] == ['{"amount": 6}']
