"""The queue and the buttons, over plain HTTP."""

import re

import pytest

from gatepost import Graph, Policy, Request, Result
from gatepost.core.model.ids import request_path
from gatepost.server.app import create_app
from gatepost.server.pages.search import Search
from tests.server.pages.graphs import payments, shipping
from tests.server.sites import calling, settings_for
from tests.stages import eventually, listed

PEOPLE = {"ana": ("review start", "finance"), "ivy": ("audit",)}


def visitor(client, name="ana"):
    settings, tokens = settings_for(PEOPLE)
    return calling(create_app(client, settings), tokens[name], headers={"Accept": "text/html"})


async def shown(http, path):
    return re.findall(r'class="excerpt">([^<]*)', (await http.get(path)).text)


async def buttons(http, request):
    return re.findall(
        r'<button (?!hidden)[^>]*name="do" value="([\w-]+)"', (await http.get(request_path(request.id))).text
    )


async def test_queue_is_paged_filtered_and_searched(memory):
    client, made = await memory.serve(shipping), []
    for number in range(30):
        made.append(
            await client.allow("Pay", "pay", {"order": f"Ö-{number}"}, risk="high" if number == 7 else "medium")
        )
        await memory.elapse(1)
    await client.allow("Pay", "pay", {"order": "theirs"}, policy=Policy(reviewers=["ben"]), by="ana")
    await client.invoke("shipping", "Send it")
    await client.claim(made[3].id, by="Ana")
    http = visitor(client)
    assert await shown(http, "/") == [f"Ö-{number}" for number in range(25)]
    assert (await shown(http, "/?page=2"))[:5] == [f"Ö-{number}" for number in range(25, 30)]
    assert await shown(http, "/?page=99") == await shown(http, "/?page=2")
    assert await shown(http, request_path(made[27].id)) == await shown(http, "/?page=2")
    assert await shown(http, "/?q=+ö-29+PAY") == ["Ö-29"]
    assert await shown(http, "/?risk=high") == ["Ö-7"]
    assert await shown(http, "/?show=claimed") == ["Ö-3"]
    assert await shown(http, "/?show=all&q=theirs") == ["theirs"]
    assert len(await shown(http, "/?kind=question")) == len(await shown(http, "/?graph=shipping")) == 1
    nothing = (await http.get("/?q=theirs")).text
    assert "No request matches" in nothing
    assert "Nothing to review" not in nothing


async def test_row_has_the_values_of_records_without_their_keys(memory):
    client = await memory.serve(shipping)
    lines = [{"item": "Laptop", "quantity": 6}, {"item": "Dock", "quantity": 2}]
    request = await client.allow("Buy", "buy", {"from": "Acme", "lines": lines, "to": {"city": "Oslo"}, "notes": {}})
    row = "Acme · Laptop / 6, Dock / 2 · Oslo · {}"
    assert await shown(visitor(client), "/") == [row]
    await client.approve(request.id, by="ana")
    assert row in (await visitor(client).get("/settled")).text


async def test_people_get_only_the_buttons_that_can_count(memory):
    client = await memory.serve(shipping)
    others, own = [await client.allow("Pay", "pay", {"n": 1}, risk="high", by=by) for by in ("sam", "ana")]
    ana = visitor(client)
    assert await buttons(ana, others) == ["approve", "reject", "comment", "claim"]
    assert await buttons(ana, own) == ["reject", "comment"]
    assert await buttons(visitor(client, "ivy"), others) == []
    await client.approve(others.id, by="ana")
    assert await buttons(ana, others) == ["reject", "comment"]


@pytest.mark.parametrize(
    "form",
    [
        {"do": "approve", "id": "1"},
        {"do": "approve", "revision": "1"},
        {"do": "approve", "id": "1", "revision": "0"},
        {"do": "approve", "id": "1", "revision": "1", "comment": "x" * 5000},
        {"do": "send-edit", "id": "1", "revision": "1", "edit": "{"},
        {"do": "send-edit", "id": "1", "revision": "1", "edit": "null"},
        {"do": "answer", "id": "1", "revision": "1"},
        {"do": "other", "id": "1", "revision": "1"},
    ],
)
async def test_broken_form_and_opened_link_decide_nothing(memory, form):
    client = await memory.serve(shipping)
    request, http = await client.allow("Pay", "pay", {"n": 1}), visitor(client)
    assert (await http.post(request_path(request.id), data=form)).status_code in (200, 422)
    assert (await http.get(request_path(request.id), params={"do": "approve", "id": 1, "revision": 1})).is_success
    assert (await client.request(request.id)).status == "pending"


@pytest.mark.parametrize(("expects", "fields", "data"), [(bool, {"f": "1"}, False), (list[int], {}, [])])
@pytest.mark.parametrize("policy", [None, Policy(quorum=1)])
async def test_answer_that_looks_empty_reaches_the_node(memory, expects, fields, data, policy):
    async def ask(ctx):
        if ctx.reply:
            return Result.done(state={"answer": ctx.reply.data})
        return Result.interrupted("Well?", expects=expects, policy=policy)

    client = await memory.serve(Graph("bare").add_node("ask", ask))
    run = await client.invoke("bare")
    form = {"do": "answer", "id": "1", "revision": "1", **fields}
    assert (await visitor(client).post(request_path(run.requests[0].id), data=form)).status_code == 303
    assert (await client.wait(run.run_id)).state == {"answer": data}


async def test_starter_who_may_not_approve_a_question_may_still_answer_it(memory):
    graph = Graph("ask").add_node("ask", lambda ctx: Result.done() if ctx.reply else Result.interrupted("Well?"))
    client = await memory.serve(graph, policy=Policy(self_approval=False))
    own, others = [(await client.invoke("ask", by=by)).requests[0] for by in ("ana", "sam")]
    assert await buttons(visitor(client), own) == ["answer", "reject", "comment", "claim"]
    assert await buttons(visitor(client), others) == ["answer", "approve", "reject", "comment", "claim"]


@pytest.mark.parametrize(
    ("value", "found", "missed"),
    [
        ("12500.00", ["12,500", "$12500", "$ 12,500.0", "12.500,00€", "12'500", "12 500"], ["12,501", "amount"]),
        (12500, ["12,500.00", "12500.0"], ["125.00"]),
        ("12500.50", ["12500", "12,500", "$12,500", "12.500"], ["12,501", "1,25"]),
        ("$12,500.50", ["12500.5", "12500,50"], ["12500.05"]),
        ("Zoë Łukasz Straße", ["zoe", "ZOË", "Zoe\u0308", "lukasz", "strasse"], ["zoey"]),
        ([{"sku": 'a "b"', "bo@example.com": 1}], ['"b"', "bo@example"], ["sku"]),
    ],
)
def test_search_reads_values_as_people_type_them(value, found, missed):
    request = Request(id="r~x", run_id="r", graph="g", opened_at="2026-01-01T00:00Z", params={"amount": value})
    assert [words for words in found + missed if Search(words).matches(request)] == found


async def test_one_proposals_calls_are_listed_as_proposed_to_programs_too(stage):
    client = await stage.serve(payments)
    proposed = [each.id for each in (await client.invoke("payments")).requests]
    assert [each.id for each in await eventually(lambda: listed(client.inbox()))] == proposed

    http, seen, query = visitor(client), [], {"limit": 3}
    for _ in range(3):
        page = (await http.get("/api/approvals", params=query)).json()
        seen += [each["id"] for each in page["items"]]
        query["cursor"] = page["next"]
        # The request that the cursor names leaves the listing, and the next page still starts after it.
        assert (await http.post(f"/api/approvals/{seen[-1]}/approve", json={})).is_success
    assert seen == proposed
