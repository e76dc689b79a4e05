"""Selecting requests, seeing them on one page, and approving them at once."""

import asyncio
import re

from playwright.async_api import expect

from gatepost import Graph, Policy, Result, action
from gatepost.core.client import signaling
from gatepost.core.model import limits
from gatepost.core.model.ids import request_path
from gatepost.preview import Text
from gatepost.server.app import create_app
from gatepost.server.pages import batch
from tests.server.pages.conftest import button
from tests.server.pages.graphs import payments, shipping
from tests.server.pages.reading import fields, words
from tests.server.pages.test_accessibility import faults
from tests.server.pages.test_queue import visitor
from tests.server.sites import calling, settings_for

BEN = {"by": "ben", "groups": ["finance"]}


async def opened(client, count=1, risk="medium", by="sam", **policy):
    policy = Policy(**policy or {"editable": True})
    calls = (client.allow("Pay", "pay", {"order": f"A-{n}"}, risk=risk, policy=policy, by=by) for n in range(count))
    return await asyncio.gather(*calls)


async def review(http, requests):
    return await http.get("/approve", params={"request": [each.id for each in requests]})


async def voters(client, requests):
    return [[vote.by for vote in (await client.request(each.id)).votes] for each in requests]


async def test_result_says_what_became_of_each_and_a_second_send_counts_once(memory):
    client = await memory.serve(shipping)
    plain, claimed, rejected, unticked = await opened(client, 4)
    edited, half = await opened(client, 2, "high")
    [handed] = await opened(client, reviewers=["ana"], reassign=True)
    http, requests = visitor(client), [plain, half, claimed, rejected, edited, handed, unticked]
    form = fields(await review(http, requests))
    assert await voters(client, requests) == [[]] * 7
    form["vote"].pop()
    await client.claim(claimed.id, **BEN)
    await client.reject(rejected.id, **BEN)
    await client.approve(edited.id, params={"order": "B"}, **BEN)
    await client.reassign(handed.id, to="eve", by="ana")

    for _ in range(2):
        said = words(await http.post("/approve", data=form))
        assert re.search(
            "2 of 6 votes counted .*Claimed pay A-1 ben has claimed.*Already settled pay A-2 .*ben.*Stale pay B .*"
            "Not yours to approve.*Approved pay A-0.*Vote counted pay A-1 It needs more approvals: 1 of 2",
            said,
        ), said
        assert await voters(client, requests) == [["ana"], ["ana"], [], ["ben"], ["ben"], [], []]


async def test_only_what_a_plain_approval_settles_can_be_selected(memory):
    async def ask(ctx):
        return Result.interrupted("Which colour?")

    async def vote(ctx):
        return Result.interrupted("Ship it?", policy=Policy(quorum=1))

    graphs = [shipping, Graph("colour").add_node("ask", ask), Graph("vote").add_node("vote", vote)]
    client = await memory.serve(*graphs)
    typed, worded, voted = [(await client.invoke(graph.name, "Go")).requests[0] for graph in graphs]
    plain, claimed = await opened(client, 2)
    [own], [theirs] = await opened(client, by="ana"), await opened(client, reviewers=["eve"])
    await client.claim(claimed.id, **BEN)
    http = visitor(client)

    queue = (await http.get("/?show=all")).text
    assert set(re.findall(r'name="request" value="([^"]+)"', queue)) == {plain.id, voted.id}
    assert set(fields(await http.get("/approve?all=1&show=all"))["request"]) == {plain.id, voted.id}
    page = await review(http, [typed, worded, voted, plain, plain, claimed, own, theirs])
    assert fields(page)["vote"] == [f"1 {voted.id}", f"1 {plain.id}"]
    assert re.search("(answer of its own.*){2}ben has claimed.*You started this run.*not among", words(page))


async def test_proposal_is_selected_whole_and_alone(memory):
    client = await memory.serve(payments)
    run, _ = await client.invoke("payments", "Pay"), await client.invoke("payments", "Pay")
    [single] = await opened(client)
    http = visitor(client)
    assert "Review all 8 together" in words(await http.get(request_path(run.requests[3].id)))
    assert "together" not in words(await http.get(request_path(single.id)))
    form = fields(await http.get("/approve", params={"proposal": run.requests[3].id}))
    assert form["request"] == [each.id for each in run.requests]
    assert "8 of 8 votes counted" in words(await http.post("/approve", data=form))


async def test_form_that_is_held_back_keeps_the_comment_and_unticks_what_was_edited(memory):
    client = await memory.serve(shipping)
    requests, http = await opened(client, 2, "high"), visitor(client)
    form = fields(await review(http, requests))
    await client.approve(requests[0].id, params={"order": "B"}, **BEN)
    for change, cause in [
        ({"vote": []}, "Tick at least one"),
        ({"comment": "x" * (limits.COMMENT_LENGTH + 1)}, "the limit is 4,000"),
        ({"person": "ben"}, "It counts only for ben"),
        ({"vote": [*form["vote"], "one a~b"]}, "not whole"),
        ({"comment": "Do not approve"}, "reads as a rejection"),
    ]:
        page = await http.post("/approve", data=form | change)
        assert cause in words(page)
    assert await voters(client, requests) == [["ben"], []]
    assert "Do not approve" in words(page)
    assert fields(page)["vote"] == [f"1 {requests[1].id}"]
    await http.post("/approve", data=fields(page) | {"comment": "Do not approve", "confirmed": "on"})
    assert await voters(client, requests) == [["ben"], ["ana"]]


async def test_form_from_another_site_is_refused(memory):
    client = await memory.serve(shipping)
    requests, http = await opened(client), calling(create_app(client, settings_for()[0]))
    await http.post("/sign-in", data={"name": "ana"})
    form = fields(await review(http, requests))
    for site, voted in [("cross-site", []), ("same-origin", ["ana"])]:
        await http.post("/approve", data=form, headers={"Sec-Fetch-Site": site})
        assert await voters(client, requests) == [voted]


async def test_more_than_the_limit_is_offered_in_parts_or_refused(memory):
    client = await memory.serve(shipping)
    requests, http = await opened(client, limits.BATCH + 1), visitor(client)
    assert f"Review the first {limits.BATCH}" in words(await http.get("/"))
    page = await http.get("/approve?all=1")
    assert (len(fields(page)["vote"]), "The rest stay in the queue" in words(page)) == (limits.BATCH, True)
    assert f"at most {limits.BATCH}" in words(await review(http, requests))
    too_many = fields(page) | {"vote": [f"1 {each.id}" for each in requests]}
    assert f"At most {limits.BATCH}" in words(await http.post("/approve", data=too_many))
    assert await voters(client, requests[:1]) == [[]]


async def test_previews_are_shown_as_far_as_the_page_has_room(memory, monkeypatch):
    @action
    async def ship(box: int) -> None: ...

    async def plan(ctx):
        return Result.propose(ship.call(1), ship.call(2))

    ship.preview(lambda box: [Text(f"Box {box} holds " + "x" * 600)])
    client = await memory.serve(Graph("boxes").add_node("plan", plan, actions=[ship]))
    monkeypatch.setattr(batch, "PREVIEWS_BYTES", 1000)
    said = words(await review(visitor(client), (await client.invoke("boxes", "Go")).requests))
    assert ("Box 1 holds" in said, "Box 2 holds" in said, said.count("does not fit")) == (True, False, 1)


async def test_queue_shows_the_open_stage(memory):
    client = await memory.serve(shipping)
    [request] = await opened(client, stages=[Policy(reviewers=["ben"]), Policy(reviewers=["ana", "eve"], quorum=2)])
    await client.approve(request.id, by="ben")
    assert "Stage 2 of 2, 0 of 2 approvals" in words(await visitor(client).get("/")).partition("Keyboard")[0]


async def test_votes_with_no_worker_are_queued_and_can_be_checked_again(temporal, monkeypatch):
    client = await temporal.serve(shipping)
    requests, http = await opened(client, 2), visitor(client)
    form = fields(await review(http, requests))
    await temporal.stop()
    with monkeypatch.context() as patch:
        patch.setattr(signaling, "WORKER_WAIT_SECONDS", 0.2)
        page = await http.post("/approve", data=form)
    assert re.search("0 of 2 votes counted.*Queued pay A-0.*Queued pay A-1.*Check again", words(page))
    await temporal.serve(shipping)
    assert "2 of 2 votes counted" in words(await http.post("/approve", data=fields(page)))
    assert await voters(client, requests) == [["ana"], ["ana"]]


async def test_one_person_approves_thirty_at_once_but_for_the_one_that_was_edited(office):
    client = office.client
    requests = [*await opened(client, 29), *await opened(client, 1, "high")]
    await office.lists(30)
    await office.open()
    page = await office.sign_in("ana", "finance")
    boxes = page.locator(".pick input")
    await expect(boxes.first).to_be_hidden()
    await page.get_by_text("Select", exact=True).press("Enter")
    for box in await boxes.all():
        await box.press("Space")
    [late] = await opened(client)
    await expect(page.locator("#listing h2")).to_contain_text("31 requests")
    await expect(page.locator(".pick :checked")).to_have_count(25)
    await expect(boxes.last).to_be_focused()
    found = await faults(page)
    await page.get_by_role("link", name="Next").click()
    await expect(boxes).to_have_count(6)
    for number in range(5):
        await boxes.nth(number).check()
    await expect(page.locator("#selected")).to_have_text("30 selected")
    await button(page, "Review selected").click()

    await expect(page.locator("article")).to_have_count(30)
    await expect(page.locator("article .value").filter(has_text="A-28")).to_be_visible()
    found += await faults(page)
    await page.get_by_role("checkbox").first.press("Enter")
    await client.approve(requests[-1].id, params={"order": "B"}, **BEN)
    await button(page, "Approve those ticked").dblclick()

    await expect(page.locator("h1")).to_have_text("29 of 30 votes counted")
    await expect(page.locator("#not-counted li")).to_contain_text(["Stale"])
    assert await voters(client, [*requests, late]) == [["ana"]] * 29 + [["ben"], []]
    assert found + await faults(page) == []
    await page.get_by_role("link", name="Go to the inbox").click()
    await expect(page.locator("#selected")).to_have_text("0 selected")


async def test_many_are_approved_with_no_javascript(office):
    requests = await opened(office.client, 3)
    await office.lists(3)
    await office.open()
    page = await office.sign_in("ana", java_script_enabled=False)
    await page.get_by_text("Select", exact=True).click()
    for order in ("A-0", "A-2"):
        await page.get_by_label(f"Select pay {order}").check()
    await button(page, "Review selected").click()
    await button(page, "Approve those ticked").click()
    await expect(page.locator("h1")).to_have_text("2 of 2 votes counted")
    assert await voters(office.client, requests) == [["ana"], [], ["ana"]]
