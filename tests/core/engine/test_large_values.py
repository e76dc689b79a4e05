"""Parameters, previews and results at their limits, and what a history stores of them."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

import pytest
from temporalio.converter import DataConverter

from benchmarks.sizes import history_bytes
from gatepost import App, Client, Graph, Invalid, Policy, Refused, Result, action
from gatepost.listeners import Webhook
from gatepost.listeners.dispatch import Delivery
from gatepost.preview import Diff, Text
from gatepost.temporal.delivery.queue import enqueue
from gatepost.temporal.deploy_check import replay
from tests.core.engine.parts import raw_histories, roll_over, wire
from tests.listeners.conftest import receiver as receiver
from tests.stages import TemporalStage, eventually
from tests.temporal.test_codec import Encrypting

PLAN = "PLAN-MARK" + "p" * 499_000
SHOWN = "SHOWN-MARK" + "s" * 400_000
REPORT = "REPORT-MARK" + "r" * 499_000
STAGES = [Policy(reviewers=[name]) for name in ("ana", "ben", "cleo")]
CHAIN = Policy(stages=STAGES, editable=True, reassign=True)


def deploys(policy=CHAIN, *, plans=(PLAN,), shown=lambda env: SHOWN, then=lambda plan, env: f"{plan == PLAN} {env}"):
    @action(policy=policy)
    async def apply(plan: str, env: str) -> str:
        return then(plan, env)

    @apply.preview
    async def show(env: str):
        return [Text(env[:10]), Diff("", shown(env))]

    async def propose(ctx):
        return Result.propose(*(apply.call(plan, "prod") for plan in plans))

    async def report(ctx):
        return Result.done(ctx.outcomes[0].result[:20], state={"size": len(ctx.outcomes[0].result)})

    return Graph("g").add_node("plan", propose, actions=[apply]).add_node("report", report).add_edge("plan", "report")


def asking(**options):
    async def node(ctx):
        return Result.done(ctx.reply.by) if ctx.reply else Result.interrupted("Go on?", **options)

    return node


def is_whole(request):
    env = "prod" if request.revision == 1 else "staging"
    return request.params == {"plan": PLAN, "env": env} and request.preview == [Text(env), Diff("", SHOWN)]


def requests_in(events):
    return [event.request for event in events if event.request is not None]


async def approve_in_turn(client, request):
    for name in ("ana", "ben", "cleo"):
        await client.approve(request.id, by=name)
    return await client.wait(request.run_id)


async def review_all_but_the_last_stage(client, request):
    await client.comment(request.id, "Why now?", by="ana")
    await client.approve(request.id, by="ana")
    await client.approve(request.id, by="ben", params={"env": "staging"})
    await client.reassign(request.id, to="dan", by="ana")
    await client.approve(request.id, by="dan", revision=2)
    return await client.approve(request.id, by="ben", revision=2)


async def copies(client, run_id, *marks):
    """How often each is in each execution's history, but for the next one's snapshot, with which Temporal ends it."""
    own = (
        [event for event in each.events if not event.HasField("workflow_execution_continued_as_new_event_attributes")]
        for each in await raw_histories(client, run_id)
    )
    stored = [b"".join(event.SerializeToString() for event in events) for events in own]
    return [[history.count(mark[:20].encode()) for mark in marks] for history in stored]


async def test_a_large_call_is_reviewed_and_heard_whole_and_stored_once(stage, receiver):
    heard = []
    client = await stage.serve(deploys(), listeners=[heard.append, Webhook(receiver.url)])
    [request] = (await client.invoke("g")).requests
    reviewed = await review_all_but_the_last_stage(client, request)
    assert ([vote.by for vote in reviewed.votes], len(reviewed.comments)) == (["dan", "ben"], 1)
    await client.approve(request.id, by="cleo", revision=2)
    assert (await client.wait(request.run_id)).text == "True staging"

    trail = await client.audit(request.run_id)
    assert len(requests_in(trail)) > 10
    assert all(map(is_whole, requests_in(trail)))

    async def all_heard():
        return len(heard) == len(trail) and '"run.completed"' in str([post[2][:300] for post in receiver.posts])

    await eventually(all_heard, 60)
    assert heard == [event.model_copy(update={"received_at": None}) for event in trail]
    assert sum(PLAN.encode() in body and SHOWN.encode() in body for _, _, body, _ in receiver.posts) > 10
    if isinstance(stage, TemporalStage):
        assert await copies(client, request.run_id, PLAN, SHOWN) == [[1, 1]]
        [history] = await raw_histories(client, request.run_id)
        view = await replay.read(history, DataConverter.default, "default")
        assert replay.difference(view, await replay.replay(history, DataConverter.default, "default")) is None


async def test_a_large_call_outlasts_a_rollover_a_retry_and_a_fork(stage):
    tries = []

    def fails_once(plan, env):
        tries.append(plan == PLAN)
        if len(tries) == 1:
            raise RuntimeError("locked")
        return env

    stage.rollover_events = 60
    client = await stage.serve(deploys(then=fails_once))
    [request] = (await client.invoke("g")).requests
    await client.approve(request.id, by="ana")
    await roll_over(stage, request.run_id)
    assert is_whole(await client.approve(request.id, by="ben"))
    await client.approve(request.id, by="cleo")
    assert (await client.wait(request.run_id)).status == "failed"
    if isinstance(stage, TemporalStage):
        assert {count for each in await copies(client, request.run_id, PLAN, SHOWN) for count in each} <= {0, 1}

    for run in (await client.retry(request.run_id), await client.fork(request.run_id, step=1)):
        [again] = (await client.wait(run.run_id)).requests
        assert is_whole(again)
        assert (await approve_in_turn(client, again)).text == "prod"
    assert tries == [True] * 3


async def test_a_worker_that_does_not_hold_the_run_reads_its_values_from_the_history(temporal, monkeypatch):
    monkeypatch.setattr("gatepost.temporal.host.shared_values", lambda _: None)
    heard = []
    client = await temporal.serve(deploys(Policy()), listeners=[heard.append])
    [request] = (await client.invoke("g")).requests
    await client.approve(request.id, by="ana")
    assert (await client.wait(request.run_id)).text == "True prod"

    async def settled():
        return [each for each in requests_in(heard) if each.approved]

    assert all(map(is_whole, await eventually(settled)))


@pytest.mark.parametrize("with_store", [False, True])
async def test_a_large_call_passes_through_a_codec_and_a_payload_store(server, monkeypatch, tmp_path, with_store):
    if with_store:
        monkeypatch.setenv("GATEPOST_PAYLOAD_STORE", str(tmp_path))
    converter = replace(DataConverter.default, payload_codec=Encrypting())
    stage = TemporalStage(await Client.connect(server.address, task_queue=tmp_path.name, data_converter=converter))
    stage.rollover_events = 60
    try:
        client = await stage.serve(deploys())
        [request] = (await client.invoke("g")).requests
        await roll_over(stage, request.run_id)
        assert (await approve_in_turn(client, request)).text == "True prod"
        assert all(map(is_whole, requests_in(await client.audit(request.run_id))))
    finally:
        await stage.stop()


async def test_a_large_question_is_stored_once_however_often_people_are_reminded(stage):
    policy = Policy(stages=STAGES, remind_every=timedelta(seconds=1))
    node = asking(params={"plan": PLAN, "env": "prod"}, preview=[Text("prod"), Diff("", SHOWN)], policy=policy)
    client = await stage.serve(wire(nodes={"ask": node}))
    [request] = (await client.invoke("g")).requests

    async def reminded():
        await stage.elapse(0.5)
        return "request.reminded" in [event.kind for event in await client.audit(request.run_id)]

    await eventually(reminded)
    assert (await approve_in_turn(client, request)).text == "ana, ben, cleo"
    assert all(map(is_whole, requests_in(await client.audit(request.run_id))))
    if isinstance(stage, TemporalStage):
        assert await copies(client, request.run_id, PLAN, SHOWN) == [[1, 1]]


async def test_allow_takes_large_parameters(stage):
    client = await stage.serve(App())
    request = await client.allow("Apply?", "apply", {"plan": PLAN}, policy=Policy(stages=STAGES))
    await approve_in_turn(client, request)
    decided = await client.wait_decision(request.id)
    assert (decided.approved, decided.params) == (True, {"plan": PLAN})
    if isinstance(stage, TemporalStage):
        await client.temporal.get_workflow_handle(request.run_id).result()
        assert await copies(client, request.run_id, PLAN) == [[3]]  # as it was sent, checked and returned


async def test_a_large_result_reaches_the_next_node_and_is_stored_once(stage):
    client = await stage.serve(deploys(Policy(), plans=["small"], shown=str, then=lambda plan, env: REPORT))
    [request] = (await client.invoke("g")).requests
    await client.approve(request.id, by="ana")
    run = await client.wait(request.run_id)
    assert run.state == {"size": len(REPORT)}
    assert [event.outcome.result for event in await client.audit(run.run_id) if event.outcome] == [REPORT]
    if isinstance(stage, TemporalStage):
        assert await history_bytes(client.temporal, run.run_id) < 1.1 * len(REPORT)


async def test_what_is_past_a_limit_is_refused_with_the_cause(memory):
    over = "x" * 500_001
    graphs = {
        "limit is 500,000": deploys(plans=[over]),
        "params whose JSON is 500,003 bytes": wire(nodes={"ask": asking(params=over)}),
        "With what it proposes, the context is 1,5": deploys(plans=[f"{n}{PLAN}" for n in range(3)]),
    }
    for cause, graph in graphs.items():
        run = await (await memory.serve(graph)).invoke("g")
        assert cause in run.error
    with pytest.raises(Invalid, match="the limit is 500,000"):
        await memory.client.allow("Apply?", "apply", {"plan": over})


async def test_many_middling_calls_count_once_and_fit_a_snapshot(memory):
    memory.rollover_events = 600
    client = await memory.serve(deploys(Policy(), plans=[f"{n:02}" * 9_000 for n in range(50)], shown=str))
    run = await client.invoke("g")
    await roll_over(memory, run.run_id)
    assert len((await client.get(run.run_id)).requests) == 50
    assert len(client._memory._runs[run.run_id][-1].args[0]) < 1_000_000


async def test_previews_that_together_exceed_the_context_fail_and_their_requests_open(memory):
    client = await memory.serve(deploys(Policy(), plans="abc"))
    requests = (await client.invoke("g")).requests
    assert [bool(each.preview) for each in requests] == [True, True, False]
    assert "the run's context has room for only 1" in requests[2].preview_error


async def test_the_preview_of_a_question_that_does_not_fit_stays_failed_in_a_fork(memory):
    node = asking(preview=[Diff("", SHOWN)])
    client = await memory.serve(wire(("a", "ask", {"each": "items"}), nodes={"ask": node}))
    run = await client.invoke("g", state={"items": [1, 2, 3]})
    for each in (run, await client.fork(run.run_id)):
        requests = (await client.wait(each.run_id)).requests
        assert sorted(bool(request.preview) for request in requests) == [False, True, True]
        assert sum("has room for only" in (request.preview_error or "") for request in requests) == 1


async def test_the_preview_of_a_question_leaves_room_for_what_its_step_wrote(memory):
    node = asking(preview=[Diff("", SHOWN)], state={"kept": "k" * 700_000})
    [request] = (await (await memory.serve(wire(nodes={"ask": node}))).invoke("g")).requests
    assert (request.preview, "has room for only 299," in request.preview_error) == ([], True)


async def test_the_preview_of_an_edit_takes_the_room_of_the_one_before(memory):
    sizes = {"prod": 400_000, "staging": 450_000, "test": 490_000}
    client = await memory.serve(deploys(Policy(quorum=2, editable=True), shown=lambda env: "s" * sizes[env]))
    [request] = (await client.invoke("g")).requests
    edited = await client.approve(request.id, by="ana", params={"env": "staging"})
    assert len(edited.preview[1].after) == 450_000
    edited = await client.approve(request.id, by="ana", params={"env": "test"}, revision=2)
    assert (edited.params["env"], edited.preview, "has room for only" in edited.preview_error) == ("test", [], True)


async def test_an_edit_with_no_room_in_the_context_is_refused(memory):
    plans = [f"{n}{PLAN[:300_000]}" for n in range(3)]
    client = await memory.serve(deploys(Policy(quorum=2, editable=True), plans=plans, shown=lambda env: ""))
    first, second, _ = (await client.invoke("g")).requests
    assert (await client.approve(first.id, by="ana", params={"env": "e" * 60_000})).revision == 2
    with pytest.raises(Refused, match="would take the run's context past 1,000,000 bytes"):
        await client.approve(second.id, by="ana", params={"env": "f" * 60_000})
    assert (await client.send(first.run_id, "Still there?")).status == "waiting"


async def test_a_hundred_votes_store_at_most_twelve_times_what_ten_do(temporal):
    client = await temporal.serve(App())

    async def stored(votes):
        request = await client.allow("Merge?", "merge", {"branch": "main"}, policy=Policy(quorum=votes))
        for number in range(votes):
            vote = b'{"request_id":"%b","decision":"approve","by":"voter-%d"}' % (request.id.encode(), number)
            await temporal.signal(request.run_id, vote)
            await asyncio.sleep(0.03)
        await client.temporal.get_workflow_handle(request.run_id).result()
        counts = [len(each.votes) for each in requests_in(await client.audit(request.run_id))]
        assert counts == list(range(votes + 1))
        return await history_bytes(client.temporal, request.run_id)

    assert await stored(100) <= 12 * await stored(10)


async def test_a_request_is_stored_as_the_first_release_stores_it_until_it_has_many_events(temporal):
    client = await temporal.serve(App())
    request = await client.allow("Merge?", "merge", {"note": "n" * 5_000}, policy=Policy(quorum=20))
    for number in range(14):
        await client.approve(request.id, by=f"voter-{number}")
        [[engines, pages]] = await copies(client, request.run_id, "gatepost-engine-2", '{"journal":2')
        assert (bool(engines), bool(pages)) == (number >= 11,) * 2


async def test_a_delivery_whose_history_is_gone_is_given_up_and_holds_up_no_other(temporal):
    heard = []
    client = await temporal.serve(deploys(), listeners=[heard.append])
    trail = await client.audit((await client.invoke("g")).run_id)
    events = tuple(event.model_copy(update={"run_id": "deleted"}) for event in (trail[-1], trail[0]))
    await enqueue(
        client.temporal, client.task_queue, "deleted", Delivery(destination="append", events=events), str(uuid4())
    )

    async def delivered():
        return [event.kind for event in heard if event.run_id == "deleted"]

    assert (events[0].kind, await eventually(delivered)) == ("request.opened", ["run.started"])


async def test_parameters_and_a_result_at_their_limits_fit_together(stage):
    plan, report = "p" * (500_000 - len('{"plan":"","env":"prod"}')), "r" * (500_000 - len('""'))
    client = await stage.serve(deploys(Policy(), plans=[plan], shown=str, then=lambda plan, env: report))
    [request] = (await client.invoke("g")).requests
    await client.approve(request.id, by="ana")
    run = await client.wait(request.run_id)
    assert (run.status, run.state) == ("completed", {"size": len(report)})


@pytest.mark.parametrize("each", [False, True])
async def test_a_result_with_no_room_in_the_context_is_left_out_and_its_action_is_done(memory, each):
    @action(policy=Policy())
    async def export(number: int) -> str:
        return f"{number}{REPORT}"

    async def propose(ctx):
        return Result.propose(*map(export.call, [ctx.item] if each else range(3)))

    async def nothing(ctx):
        return Result.done()

    graph = Graph("g").add_node("a", nothing).add_node("plan", propose, actions=[export])
    client = await memory.serve(graph.add_edge("a", "plan", each="items" if each else None))
    run = await client.invoke("g", state={"items": [0, 1, 2], "kept": "k" * 50_000})
    await client.approve_all(run.requests, by="ana")
    assert (await client.wait(run.run_id)).status == "completed"
    outcomes = [event.outcome for event in await client.audit(run.run_id) if event.outcome]
    assert [(each.status, bool(each.result)) for each in outcomes] == [("done", True), *[("done", False)] * 2]
    assert "The action did run, but its result could not be kept." in outcomes[-1].error


async def test_votes_count_and_fit_a_snapshot_however_much_comes_with_them(memory):
    words = "\U0001f44d" * 4_000
    memory.rollover_events = 1_500
    client = await memory.serve(deploys(Policy(quorum=40), plans="abcd", shown=str))
    run = await client.invoke("g")
    for number in range(39):
        await client.approve_all(run.requests, by=f"voter-{number}", comment=words)
    await roll_over(memory, run.run_id)
    assert len(client._memory._runs[run.run_id][-1].args[0]) < 500_000
    assert [len(each.votes) for each in (await client.get(run.run_id)).requests] == [39] * 4
    assert [event.text for event in await client.audit(run.run_id) if event.kind == "request.voted"] == [words] * 156
    assert (await client.reject(run.requests[0].id, by="ana", comment=words)).votes[-1].comment == words
