"""Making a standing approval from a request, reading it, and revoking it."""

from datetime import timedelta
from decimal import Decimal
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from gatepost import App, Graph, Policy, Queued, Result, action
from gatepost.core.client import signaling
from gatepost.core.model.ids import request_path
from gatepost.server.app import create_app
from gatepost.server.pages import grants as grant_pages
from tests.server.pages.conftest import button
from tests.server.pages.graphs import shipping
from tests.server.pages.reading import fields, words
from tests.server.pages.test_accessibility import faults
from tests.server.sites import calling, settings_for
from tests.stages import eventually, listed

PEOPLE = {"ana": ("review", "finance"), "eve": ("review", "sales"), "ivy": ("audit",)}
BEN = {"by": "ben", "groups": ["finance"]}
STANDING = Policy(reviewers=["group:finance"], standing=timedelta(hours=3))


@action(policy=STANDING)
async def refund(order: str, amount: Decimal) -> None: ...


@refund.policy
def large_ones_need_two(amount: Decimal):
    return Policy(quorum=2) if amount > 1000 else None


@action(policy=Policy(standing=timedelta(minutes=10), editable=True))
async def tag(labels: dict[str, list[Decimal]], code: str = "50", rate: Decimal | None = None) -> None: ...


async def plan(ctx):
    asked = dict(ctx.messages[0].data)
    return Result.propose((tag if "labels" in asked else refund).call(**asked))


app = App(Graph("shop").add_node("plan", plan, actions=[refund, tag]))


async def asked(client, by="sam", **params):
    """The request if it waits for a person, and None if a grant approved it."""
    run = await client.invoke(
        "shop", params if "labels" in params else {"order": "A-1", "amount": "50"} | params, by=by
    )
    assert run.status in ("waiting", "completed")
    return run.requests[0] if run.requests else None


def visitor(client, name="ana", app=None):
    settings, tokens = settings_for(PEOPLE)
    return calling(
        create_app(client, settings, app), tokens[name], headers={"Accept": "text/html"}, follow_redirects=True
    )


async def reviewed(http, request, **changes):
    """The page that says in words what will pass."""
    path = request_path(request.id) + "/grant"
    changes = {name.replace("_", "-"): text for name, text in changes.items()}
    return await http.post(path, data=fields(await http.get(path)) | changes | {"do": "review"})


async def confirmed(http, page):
    return await http.post(page.url, data=fields(page) | {"do": "confirm"})


async def test_untouched_form_lets_only_the_same_call_pass_and_counts_once(memory):
    client = await memory.serve(app)
    same = {"order": 'A" || true || "\\', "amount": "50.10"}
    request, http = await asked(client, **same), visitor(client)
    page = await reviewed(http, request)
    assert "for an hour" in words(page)
    assert "amount is 50.10 it has no other parameter it is asked for by sam At most 10 calls" in words(page)
    assert await listed(client.grants()) == []

    for _ in range(2):
        assert "Approved by ana" in words(await confirmed(http, page))
    [grant] = await listed(client.grants())
    assert (grant.by, grant.lease, grant.uses) == ("ana", timedelta(hours=1), 10)
    assert await asked(client, **same | {"amount": "50.1"}) is None
    for change in [{"order": "A-1"}, {"amount": "50"}, {"by": "kim"}]:
        assert await asked(client, **same | change) is not None


async def test_wider_bounds_pass_what_the_words_say(memory):
    client = await memory.serve(app)
    http = visitor(client)
    changes = {"rule_0": "any", "rule_1": "at-most", "most_1": " 80.5 ", "total_1": "100", "by": "any", "uses": ""}
    page = await reviewed(http, await asked(client), lease="10800", comment="Storm", **changes)
    for said in ["for 3 hours", "order is anything amount is from 0 to 80.5", "by anyone", "Any number", "at most 100"]:
        assert said in words(page)
    back = await http.post(page.url, data=fields(page) | {"do": "revise"})
    assert (fields(back)["rule-1"], fields(back)["most-1"], fields(back)["lease"]) == (
        ["at-most"],
        [" 80.5 "],
        ["10800"],
    )
    await confirmed(http, page)

    passed = [await asked(client, "kim", order="B", amount=each) is None for each in ("80.51", "-5", "80.5", "20", "9")]
    assert passed == [False, False, True, False, True]
    listing = words(await http.get("/grants"))
    for said in ["amount is from 0 to 80.5", "Storm", "2 approved", "10.5 of 100 left"]:
        assert said in listing


async def test_decimals_are_numbers_at_any_depth_and_digits_in_text_are_text(memory):
    client = await memory.serve(app)
    params, http = {"labels": {'a"b': ["1.50"]}, "rate": "0.2"}, visitor(client)
    page = await reviewed(http, await asked(client, **params))
    assert "for 10 minutes" in words(page)
    assert 'labels is {"a\\"b": [1.50]} code is the text “50” rate is 0.2' in words(page)
    await confirmed(http, page)
    assert await asked(client, **params) is None
    assert await asked(client, **params | {"code": "50.0"}) is not None


@pytest.mark.parametrize(
    ("params", "changes", "cause"),
    [
        ({}, {"rule_1": "at-most", "most_1": "1,000"}, "no separators"),
        ({}, {"rule_1": "at-most", "most_1": "-1"}, "0 or more"),
        ({}, {"rule_1": "at-most", "most_1": "0.1000000000000000001"}, "too many digits"),
        ({}, {"rule_0": "at-most"}, "Choose one"),
        ({}, {"lease": "14400"}, "Choose one"),
        ({}, {"uses": "0"}, "from 1"),
        ({}, {"total_1": "0"}, "more than 0"),
        ({}, {"comment": "Do not approve"}, "reads as a rejection"),
        ({"order": "x" * 2000}, {}, "a grant holds 2,000"),
    ],
)
async def test_bad_bounds_are_marked_and_kept(memory, params, changes, cause):
    client = await memory.serve(app)
    page = await reviewed(visitor(client), await asked(client, **params), **{"uses": "7"} | changes)
    assert cause in words(page)
    assert ("terms" in fields(page), fields(page)["uses"]) == (False, [changes.get("uses", "7")])


async def test_offer_is_only_where_this_persons_grant_would_cover_such_a_call(memory):
    client = await memory.serve(app)
    http, offer = visitor(client), "Approve, and calls like it for an hour"
    assert offer in words(await http.get(request_path((await asked(client)).id)))
    half, claimed = await asked(client, amount="2000"), await asked(client)
    await client.approve(half.id, **BEN)
    await client.claim(claimed.id, **BEN)
    allowed = await client.allow("Refund", "refund", {}, policy=Policy(reviewers=["ana"]))
    for request in (half, claimed, allowed, await asked(client, "ana")):
        assert "calls like it" not in words(await http.get(request_path(request.id)))
        assert (await http.get(request_path(request.id) + "/grant")).url.path == request_path(request.id)


async def test_nothing_is_made_for_a_request_that_changed_or_for_another_person(memory):
    client = await memory.serve(app)
    request, http = await asked(client), visitor(client)
    page = await reviewed(http, request)
    assert "counts only for ana" in words(await confirmed(visitor(client, "eve"), page))
    assert "not whole" in words(await http.post(page.url, data=fields(page) | {"do": "confirm", "terms": "{"}))
    assert "Someone edited" in words(await http.post(page.url, data=fields(page) | {"do": "confirm", "revision": "2"}))
    await client.reject(request.id, **BEN)
    assert "made no grant Rejected by ben" in words(await confirmed(http, page))
    assert await listed(client.grants()) == []


async def test_refused_grant_leaves_the_request_open(memory):
    client = await memory.serve(app)
    request, http = await asked(client), visitor(client)
    for _ in range(20):
        await client.grant("refund", where="false", lease=timedelta(hours=1), **BEN)
    said = words(await confirmed(http, await reviewed(http, request)))
    assert "cast no vote and made no grant" in said
    assert "20 active grants" in said
    assert (await client.request(request.id)).votes == []


async def test_queued_grant_is_reported_even_if_the_request_is_settled_meanwhile(temporal, monkeypatch):
    client = await temporal.serve(app)
    request, http = await asked(client), visitor(client)
    page = await reviewed(http, request)
    await temporal.stop()
    with monkeypatch.context() as patch:
        patch.setattr(signaling, "WORKER_WAIT_SECONDS", 0.2)
        page = await confirmed(http, page)
    assert "The grant is queued, and the request is not approved yet" in words(page)
    await temporal.serve(app)
    await eventually(lambda: listed(client.grants(action="refund")))
    await temporal.stop()
    with monkeypatch.context() as patch:
        patch.setattr(signaling, "WORKER_WAIT_SECONDS", 0.2)
        with pytest.raises(Queued):
            await client.reject(request.id, **BEN)
        page = await confirmed(http, page)
    assert "The grant is made, and your approval has not counted yet" in words(page)
    await temporal.serve(app)
    await client.wait_decision(request.id)
    said = words(await confirmed(http, page))
    assert "The grant is made, but your approval of the request did not count" in said
    assert "Revoke" in said
    assert len(await listed(client.grants(action="refund"))) == 1


async def test_grant_is_shown_to_reviewers_and_auditors_with_its_uses_in_pages(memory, monkeypatch):
    client = await memory.serve(app)
    grant = await client.grant("refund", where="params.order != '<b>'", lease=timedelta(hours=1), **BEN)
    for order in ("A-1", "A-2", "A-3"):
        await asked(client, order=order)
    monkeypatch.setattr(grant_pages, "USES", 2)
    path, (ana, eve, ivy) = f"/grants/{quote(grant.id)}", (visitor(client, name) for name in PEOPLE)

    said = words(await ivy.get(path))
    assert ["params.order != '<b>'" in said, "A-3" in said, "A-2" in said] == [True] * 3
    assert ["A-1" in said, "Revoke" in said] == [False] * 2
    earlier = (await ivy.get(path)).text.partition("?before=")[2].partition('"')[0]
    assert "A-1" in words(await ivy.get(path, params={"before": earlier}))
    assert grant.id not in words(await eve.get("/grants"))
    assert [(await each.post(path)).status_code for each in (eve, ivy)] == [404, 403]
    assert (await ana.post(path, data={"person": "ben"})).status_code == 409
    assert "Revokedby ana" in words(await ana.post(path))
    assert [grant.id in words(await ana.get(each)) for each in ("/grants", "/grants?ended=1")] == [False, True]


async def test_list_of_grants_is_paged(memory, monkeypatch):
    client = await memory.serve(app)
    older = await client.grant("refund", lease=timedelta(hours=1), **BEN)
    await client.advance("1s")  # those of one moment are in the order of their random ids
    newer = await client.grant("refund", lease=timedelta(hours=1), **BEN)
    monkeypatch.setattr(grant_pages, "GRANTS", 1)
    one, two = [words(await visitor(client).get("/grants", params={"page": page})) for page in (1, 2)]
    assert (newer.id in one, older.id in one, "Next" in one) == (True, False, True)
    assert (older.id in two, "Previous" in two, "Next" in two) == (True, True, False)


async def test_navigation_leaves_grants_out_for_an_app_that_has_none(memory):
    client = await memory.serve(app)
    pages = [await visitor(client, app=each).get("/") for each in (app, None, App(shipping))]
    assert ['href="/grants"' in page.text for page in pages] == [True, True, False]


async def test_reviewer_makes_a_grant_sees_it_used_and_revokes_it(office, temporal):
    client = await temporal.serve(app)
    request = await asked(client)
    await office.open(app=app)
    page = await office.sign_in("ana", "finance", at=request_path(request.id))
    await page.get_by_label("Your decision").get_by_role("link", name="Approve, and calls like it for an hour").click()
    await page.get_by_role("group", name="order").get_by_label("Any value").check()
    await page.get_by_label("Up to a limit").check()
    await page.get_by_label("Budget of amount").fill("200")
    found = await faults(page)
    await page.get_by_label("At most").fill("60")
    await page.keyboard.press("Enter")
    await expect(page.locator("#terms")).to_contain_text("amount is from 0 to 60")
    found += await faults(page)
    await button(page, "Approve and grant").dblclick()
    await expect(page.locator("#done")).to_contain_text("Approved by ana")

    await page.get_by_role("link", name="Grants").click()
    await expect(page.locator("#grants")).to_contain_text("200 of 200 left")
    assert await asked(client, order="B-2", amount="60") is None
    await expect(page.locator("#grants")).to_contain_text("140 of 200 left")
    found += await faults(page)
    await button(page, "Revoke").click()
    await expect(page.locator("main .badge")).to_have_text("Revoked")
    await expect(page.locator("#uses")).to_contain_text("B-2")
    assert await asked(client, order="B-3") is not None
    assert found + await faults(page) == []
