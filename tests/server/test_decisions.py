"""The report of decisions over REST, and as the inbox's settled list."""

import html
import re

import pytest

from gatepost import Policy, Unavailable
from tests.core.client.test_decisions import make_too_new
from tests.server.conftest import refusal

FINANCE = Policy(reviewers=["group:finance"])


async def settle(office, memory, count, **params):
    """The ids, the latest first."""
    settled = []
    for number in range(count):
        request = await office.client.allow("Pay?", "pay", {"n": number, **params}, policy=FINANCE, by="sam")
        await office.client.approve(request.id, by="ana", groups=["finance"])
        await memory.elapse(number % 3 * 5)
        settled.insert(0, request.id)
    await memory.elapse(5)
    return settled


async def pages(http, **params):
    while True:
        page = (await http.get("/api/decisions", params=params)).raise_for_status().json()
        yield [row["id"] for row in page["items"]]
        if page["next"] is None:
            return
        params["cursor"] = page["next"]


async def test_pages_neither_repeat_nor_lose_a_row_while_decisions_arrive(office, memory):
    await settle(office, memory, 35)
    whole, found = [row.id async for row in office.client.decisions()], []
    async for page in pages(office.ana, limit=7):
        found.append(page)
        await settle(office, memory, 2)
    assert found == [whole[at : at + 7] for at in range(0, 35, 7)]


async def test_a_search_that_runs_out_of_time_goes_on_from_where_it_was(office, memory, monkeypatch):
    monkeypatch.setattr("gatepost.server.decisions.SEARCH_SECONDS", 0)
    rare = await office.client.allow("Rotate?", "rotate", {})
    await office.client.reject(rare.id, by="ben")
    await memory.elapse(5)
    await settle(office, memory, 30)
    found = [page async for page in pages(office.ida, action="rotate")]
    assert found[0] == []
    assert [id for page in found for id in page] == [rare.id]
    text = (await office.ida.get("/settled?q=rotate")).text
    assert "Nothing found so far" in text
    assert "Look further back" in text


async def test_each_caller_gets_only_what_they_may_see(office):
    path = await office.opened(run_id="r1")
    await office.ana.post(f"{path}/approve")
    await office.client.result("r1")

    async def results(name):
        rows = (await getattr(office, name).get("/api/decisions")).json()["items"]
        return [(row["outcome"]["status"], row["outcome"]["result"]) for row in rows]

    assert await results("sam") == await results("ida") == [("done", "refunded 40.00 of 1")]
    assert await results("ben") == [("done", None)]
    assert await results("eve") == await results("other") == []
    assert refusal(await office.nobody.get("/api/decisions")) == (403, "forbidden")
    assert 'href="/runs/r1"' in (await office.sam.get("/settled")).text
    assert 'href="/runs/r1"' not in (await office.ben.get("/settled")).text
    assert "Nothing has been settled" in (await office.eve.get("/settled")).text


async def test_a_decision_made_here_is_listed_before_the_listing_knows_of_it(office, monkeypatch):
    async def lagging(*_):
        for each in ():
            yield each

    path = await office.opened(run_id="r1")
    monkeypatch.setattr(office.client._backend, "open_executions", lagging)
    monkeypatch.setattr(office.client._backend, "closed_executions", lagging)
    await office.ana.post(f"{path}/reject")
    assert [row["run_id"] for row in (await office.ana.get("/api/decisions")).json()["items"]] == ["r1"]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("since=01/02/2026", "could be"),
        ("since=2026-03-02&until=2026-02-01", "range is empty"),
        ("status=pending", "No settled request"),
        ("cursor=nonsense", "cursor is not one"),
        ("cursor=WyIyMDI2LTAxLTAxVDAwOjAwOjAwIiwiIiwwXQ", "cursor is not one"),
    ],
)
async def test_a_bad_query_is_refused_with_its_cause(office, query, words):
    for path in ("/api/decisions", "/settled"):
        response = await office.ana.get(f"{path}?{query}")
        assert (response.status_code, words in response.text) == (422, True)


async def test_the_settled_list_has_no_cut_off_and_is_searched_whole(office, memory):
    run = await office.client.invoke("question", by="sam")
    await office.client.resume(run.run_id, "<b>Türkis</b>", by="ben")
    await memory.elapse(5)
    await settle(office, memory, 130)
    link, rows = "/settled", 0
    while link:
        text = (await office.ida.get(html.unescape(link))).text
        rows += text.count('href="/requests/')
        link = next(iter(re.findall(r'rel="next" href="(.*?)"', text)), None)
    assert rows == 131
    for query in ("q=turkis", "by=Ben", "status=answered", f"q={run.run_id}&since=2020-01-01&tz=No/Where"):
        text = (await office.ida.get(f"/settled?{query}")).text
        assert (text.count('href="/requests/'), "&lt;b&gt;Türkis" in text) == (1, True)
    assert "No settled request matches" in (await office.ida.get("/settled?until=2020-01-01")).text


async def test_what_could_not_be_read_never_looks_like_nothing_settled(office, memory, monkeypatch):
    (request_id,) = await settle(office, memory, 1)
    make_too_new(office.client, run_id := request_id.partition("~")[0])
    for http, named in [(office.ida, run_id), (office.eve, None)]:
        (gap,) = (await http.get("/api/decisions")).json()["gaps"]
        text = (await http.get("/settled")).text
        assert (gap["code"], gap["run_id"], run_id in text) == ("unreadable", named, bool(named))
        assert "may be absent" in text
        assert "Nothing has been settled" not in text

    async def down(*_, **__):
        raise Unavailable("Temporal cannot be reached.")

    monkeypatch.setattr(office.client._backend, "read", down)
    assert [(await office.ida.get(path)).status_code for path in ("/api/decisions", "/settled")] == [503, 503]


async def test_large_parameters_are_whole_and_make_pages_shorter(office, memory, monkeypatch):
    monkeypatch.setattr("gatepost.server.decisions.PAGE_BYTES", 500_000)
    settled = await settle(office, memory, 3, plan="x" * 300_000)
    found = [page async for page in pages(office.ana)]
    assert ([len(page) for page in found], {*found[0], *found[1]}) == ([2, 1], set(settled))
    assert {len(row.params["plan"]) async for row in office.client.decisions()} == {300_000}
    assert len((await office.ana.get("/settled")).text) < 20_000
