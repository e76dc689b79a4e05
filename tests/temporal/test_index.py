"""A long inbox, on a real server. The sizes are turned down, so that a few dozen runs make one."""

import asyncio
import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from temporalio.service import RPCError, RPCStatusCode

from gatepost import Client, Graph, Policy, Result, action
from gatepost.core.client.inbox import InboxFilter, head
from gatepost.core.model.urgency import rank, urgency
from gatepost.server import cache
from gatepost.server.app import create_app
from gatepost.temporal import index, metrics, ranges
from tests.server.sites import calling, settings_for
from tests.stages import TemporalStage, eventually, listed
from tests.temporal.test_search_attributes import fresh  # noqa: F401

RUNS = 60
PEOPLE = {"ana": ("review", "finance"), "ben": ("review", "legal")}


async def talk(ctx):
    return Result.interrupted("And then?")


def chat():
    return Graph("chat").add_node("talk", talk)


@action(risk="medium", policy=Policy(timeout=timedelta(minutes=10)))
async def soon() -> None: ...


@action(risk="medium", policy=Policy(timeout=timedelta(days=2)))
async def later() -> None: ...


async def propose_both(ctx):
    return Result.propose(later.call(), soon.call())


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setenv("GATEPOST_INDEX_INBOX", "true")
    for module, values in {
        index: {"LONG": 3, "RECHECK_SECONDS": 0, "SAMPLE": 2, "CLOCKS": timedelta(0), "FIRST_ROWS": 3, "MOST_ROWS": 6},
        ranges: {"SAMPLE": 2},
        cache: {"DEPTHS": (3, 12), "SLOWEST": 0},
    }.items():
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)
    monkeypatch.setattr("gatepost.server.pages.queue.PAGE", 1)
    monkeypatch.setattr("gatepost.server.pages.queue.limits.BATCH", 2)


@pytest.fixture
def cost(temporal, monkeypatch):
    """Counts the calls to the visibility store, and the rows that they return."""
    service, spent = temporal.client.temporal.workflow_service, Counter()

    def counted(call):
        async def counting(request, **options):
            response = await call(request, **options)
            spent.update(calls=1, rows=len(getattr(response, "executions", ())))
            return response

        return counting

    for name in ("list_workflow_executions", "count_workflow_executions"):
        monkeypatch.setattr(service, name, counted(getattr(service, name)))
    return spent


async def approval(client, minutes, group="finance", **policy):
    policy = Policy(reviewers=[f"group:{group}"], timeout=minutes and timedelta(minutes=minutes), **policy)
    return await client.allow(f"Refund {minutes}", "refund", {}, policy=policy)


async def until_listed(client, requests, **who):
    found = []

    async def all_there():
        found[:] = [each.id for each in await listed(client.inbox(**who))]
        return found == ids_of(requests)

    with suppress(TimeoutError):
        await eventually(all_there)
    assert found == ids_of(requests)


def ids_of(requests):
    return [each.id for each in sorted(requests, key=urgency)]


async def test_a_page_reads_a_bounded_part_of_a_long_inbox(temporal, small, cost, monkeypatch):
    with monkeypatch.context() as before:
        before.setenv("GATEPOST_INDEX_INBOX", "false")
        unindexed = await approval(await temporal.serve(chat()), 61)
    client = await temporal.serve(chat())
    finance = [unindexed, *await asyncio.gather(*(approval(client, 60 + 2 * (n * 37 % RUNS)) for n in range(RUNS)))]
    legal = [await approval(client, 900, "Legal"), await approval(client, None, "legal")]
    await until_listed(client, finance + legal)
    await until_listed(client, legal, by="ben", groups=["legal"])
    settings, tokens = settings_for(PEOPLE)
    api = create_app(client, settings)
    ana, ben = calling(api, tokens["ana"]), calling(api, tokens["ben"])

    cost.clear()
    page = (await ana.get("/")).text
    assert ids_of(finance)[0] in page
    assert re.search(r"<title>\(\d+\+\)", page)
    assert cost["rows"] < RUNS / 2
    assert cost["calls"] <= 20

    assert "At least " in page
    assert "None among the most urgent" in (await ana.get("/", params={"q": "nowhere"})).text

    cost.clear()
    assert (await ben.get("/api/approvals")).json()["total"] == 2
    assert cost["rows"] <= 8

    walked, cursor = [], {}
    while cursor != {"cursor": None}:
        page = (await ana.get("/api/approvals", params={"limit": 7, **cursor})).json()
        walked, cursor = [*walked, *(each["id"] for each in page["items"])], {"cursor": page["next"]}
    assert walked == ids_of(finance)

    (await ana.post(f"/api/approvals/{walked[0]}/approve")).raise_for_status()
    assert (await ana.get("/api/approvals", params={"limit": 1})).json()["items"][0]["id"] == walked[1]

    async def refused(*_, **__):
        raise RPCError("down", RPCStatusCode.UNAVAILABLE, b"")

    async def outage():
        return (await ana.get("/")).status_code == 503

    monkeypatch.setattr(client.temporal.workflow_service, "list_workflow_executions", refused)
    await eventually(outage)


async def test_the_index_follows_a_hand_over_and_a_worker_that_stops_writing_it(temporal, small, monkeypatch):
    client = await temporal.serve(chat())
    others = await asyncio.gather(*(approval(client, 60 + n) for n in range(8)))
    handed = await approval(client, 30, "legal", reassign=True)
    await client.reassign(handed.id, to="Zoë", by="ben", groups=["legal"])
    await until_listed(client, [handed], by="zoë")
    run = await client.invoke("chat")
    await until_listed(client, [*others, handed, *run.requests])

    monkeypatch.setenv("GATEPOST_INDEX_INBOX", "false")
    await temporal.serve(chat())
    run = await client.resume(run.run_id, "more")
    await until_listed(client, [*others, handed, *run.requests])
    described = await client.temporal.get_workflow_handle(run.run_id).describe()
    assert not [each for each in described.typed_search_attributes if each.key.name == "GatepostUrgency" and each.value]


async def test_each_request_of_a_run_has_its_own_place_also_after_a_rollover(temporal, small):
    temporal.rollover_events = 20
    client = await temporal.serve(Graph("both").add_node("plan", propose_both, actions=[soon, later]))
    others = await asyncio.gather(*(approval(client, 60 + n) for n in range(12)))
    run = await client.invoke("both")
    await until_listed(client, [*others, *run.requests])
    first, last = sorted(run.requests, key=urgency)
    rest = await head(client, InboxFilter(start=rank(*urgency(others[5]))), 100)
    assert rest.requests[-1].id == last.id

    for number in range(12):
        await client.comment(last.id, f"note {number}", by="ana")
    assert (await client.approve(first.id, by="ana")).approved
    assert (await client.get(run.run_id)).execution_id != run.execution_id
    await until_listed(client, [*others, last])


async def test_a_report_lists_only_the_runs_that_decided_last_and_loses_none_that_goes_on(temporal, small, cost):
    client = await temporal.serve(chat())
    runs = await asyncio.gather(*(client.invoke("chat") for _ in range(RUNS)))
    runs = await asyncio.gather(*(client.resume(run.run_id, "more") for run in runs[:40])) + runs[40:]
    await until_listed(client, [request for run in runs for request in run.requests])
    rows = await listed(client.decisions())
    assert sorted(row.run_id for row in rows) == sorted(run.run_id for run in runs[:40])
    assert [row.decided_at for row in rows] == sorted((row.decided_at for row in rows), reverse=True)

    cost.clear()
    executions = (await client._backend.long_inbox()).open_executions(None, timedelta(0))
    first = await anext(executions)
    assert cost["rows"] < RUNS / 2
    moved, ended = rows[-1].run_id, rows[-2].run_id
    await client.resume(moved, "more")
    await client.cancel(ended)
    assert {first.run_id, *(each.run_id for each in await listed(executions))} >= {row.run_id for row in rows}


async def test_a_graph_with_few_of_the_runs_is_listed_whole(temporal, small):
    client = await temporal.serve(chat(), Graph("chatter").add_node("talk", talk))
    others = await asyncio.gather(*(approval(client, 60 + n) for n in range(30)))
    runs = await asyncio.gather(*(client.invoke(graph) for graph in ["chatter", *["chat"] * 12]))
    requests = [run.requests[0] for run in runs]
    await until_listed(client, others + requests)
    found = await head(client, InboxFilter(graph="chat"), 100)
    assert [each.id for each in found.requests if each.graph == "chat"] == ids_of(requests[1:])
    assert len(found.requests) <= len(requests)


async def test_runs_outside_the_index_are_all_found_however_many_have_closed(temporal, small, monkeypatch):
    """More than one page of them, and closed runs that were started later."""
    with monkeypatch.context() as before:
        before.setenv("GATEPOST_INDEX_INBOX", "false")
        client = await temporal.serve(chat())
        unindexed = await asyncio.gather(*(approval(client, 60 + n) for n in range(25)))
    client = await temporal.serve(chat())
    indexed, decided, terminated = [await approval(client, minutes) for minutes in (70, 1, 2)]
    await client.approve(decided.id, by="ana", groups=["finance"])
    await client.temporal.get_workflow_handle(terminated.run_id).terminate()
    await until_listed(client, [*unindexed, indexed])
    ranges = await listed(client._backend._index.waiting(InboxFilter()))
    assert sorted(run.run_id for runs, _ in ranges for run in runs) == sorted(e.run_id for e in [*unindexed, indexed])
    assert await client._backend.long_inbox() is None


async def test_a_run_that_is_open_is_not_listed_as_closed(temporal):
    client, since = await temporal.serve(chat()), datetime.now(UTC) - timedelta(minutes=1)
    left, decided = await approval(client, 60), await approval(client, 60)
    await client.approve(decided.id, by="ana", groups=["finance"])
    await until_listed(client, [left])
    assert await eventually(lambda: listed(client._backend._listing.closed_since(since))) == [decided.run_id]


async def test_the_gauge_counts_a_long_inbox_without_listing_it(temporal, small, cost):
    client = await temporal.serve(chat())
    approvals = await asyncio.gather(*(approval(client, 60 + n) for n in range(6)))
    await until_listed(client, [*approvals, *(await client.invoke("chat")).requests])
    cost.clear()
    assert +await metrics._open_requests(client, {"chat"}) == {"gatepost.approval": 6, "chat": 1}
    assert cost["rows"] == 0


@pytest.mark.parametrize("indexed", ["true", "false"])
async def test_the_operator_is_told_once_of_a_long_inbox_with_no_index(temporal, small, monkeypatch, caplog, indexed):
    monkeypatch.setenv("GATEPOST_INDEX_INBOX", indexed)
    monkeypatch.setattr(cache, "SLOW_RUNS", 4)
    client = await temporal.serve(chat())
    await until_listed(client, await asyncio.gather(*(approval(client, 60 + n) for n in range(5))))
    inbox = cache.OpenRequests(client)
    for _ in range(3):
        assert await inbox.read()
    await inbox.close()
    assert caplog.text.count("GATEPOST_INDEX_INBOX=true") == (indexed == "false")


async def test_a_namespace_that_refuses_the_index_lists_everything(fresh, small, monkeypatch, caplog):  # noqa: F811
    add = fresh.operator_service.add_search_attributes

    async def no_lists(request, **options):
        if "GatepostAudience" in request.search_attributes:
            raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")
        await add(request, **options)

    monkeypatch.setattr(fresh.operator_service, "add_search_attributes", no_lists)
    stage = TemporalStage(Client(fresh, task_queue=uuid4().hex))
    try:
        client = await stage.serve(chat())
        await until_listed(client, await asyncio.gather(*(approval(client, 60 + n) for n in range(5))))
    finally:
        await stage.stop()
    assert "--name GatepostAudience --type KeywordList" in caplog.text
