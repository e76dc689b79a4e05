"""A namespace serves only so many long polls at once. Here it is four."""

import asyncio
from collections import Counter
from uuid import uuid4

import pytest

from gatepost import App, Client, Graph, Policy, Result, Risk, action
from gatepost.temporal import waiters
from gatepost.temporal.devserver import server as devserver
from gatepost.temporal.history import HistoryParser
from gatepost.temporal.poll_budget import PollBudget
from tests.stages import TemporalStage, eventually


@action(risk=Risk.MEDIUM)
async def pay(amount: int) -> int:
    return amount


@pytest.fixture
def polls(monkeypatch):
    """The long polls that are open, and the most that ever were."""
    seen, long_poll = Counter(), waiters.ExecutionHistory.long_poll

    async def counted(history, *args):
        seen["open"] += 1
        seen["most"] = max(seen["most"], seen["open"])
        try:
            return await long_poll(history, *args)
        finally:
            seen["open"] -= 1

    monkeypatch.setattr(waiters.ExecutionHistory, "long_poll", counted)
    return seen


async def another_client(client, monkeypatch, most_polls):
    """As if in a process of its own."""
    monkeypatch.setattr("gatepost.temporal.backend.budget_of", lambda *_: PollBudget(most_polls))
    other = Client(client.temporal, task_queue=client.task_queue)
    assert other._backend._readers
    return other


@pytest.mark.slow
async def test_reads_and_decisions_work_and_every_waiter_hears_when_the_namespace_refuses_polls(tmp_path, monkeypatch):
    monkeypatch.setattr(devserver, "_TUNING", (*devserver._TUNING, "--dynamic-config-value=frontend.namespaceCount=4"))
    async with devserver.DevServer(tmp_path, port=devserver.free_port(), ui_port=None) as server:
        serving = await Client.connect(server.address, task_queue=uuid4().hex)
        stage = TemporalStage(serving)
        client = await stage.serve(App(actions=[pay]))
        runs = [await client.propose(pay.call(amount)) for amount in range(12)]
        waiting = await another_client(client, monkeypatch, 100)
        results = [asyncio.create_task(waiting.result(run.run_id)) for run in runs]

        async def refused():
            return not waiting._backend._readers.waiters.budget.has_room(active=True)

        await eventually(refused)
        reviewer = await another_client(client, monkeypatch, 100)
        for run in runs:
            assert (await reviewer.get(run.run_id)).status == "waiting"
            assert (await reviewer.approve(run.requests[0].id, by="ana")).approved
        assert [run.outcome.result for run in await asyncio.gather(*results)] == list(range(12))
        await stage.stop()


async def test_waiters_stay_under_the_set_number_and_hear_of_an_ending_before_their_turn(temporal, monkeypatch, polls):
    client = await temporal.serve(App(actions=[pay]))
    runs = [await client.propose(pay.call(amount)) for amount in range(8)]
    monkeypatch.setattr(PollBudget, "wait_for_check", lambda _: 3600)
    waiting, reviewer = await another_client(client, monkeypatch, 4), await another_client(client, monkeypatch, 0)
    polls.clear()
    results = [asyncio.create_task(waiting.result(run.run_id)) for run in runs]

    async def asleep():
        return len(waiting._backend._readers.waiters._sleeping) >= 5

    await eventually(asleep)
    for run in runs:
        await reviewer.approve(run.requests[0].id, by="ana")
    assert [run.outcome.result for run in await asyncio.gather(*results)] == list(range(8))
    assert polls["most"] == 4


async def test_a_plain_read_opens_no_long_poll_and_waiters_on_one_run_share_theirs(temporal, monkeypatch, polls):
    client = await temporal.serve(App(actions=[pay]))
    run = await client.propose(pay.call(40))
    other, [request] = await another_client(client, monkeypatch, 100), run.requests
    polls.clear()
    assert (await other.get(run.run_id)).requests == [await other.request(request.id)] == [request]
    assert (await other.audit(run.run_id))[-1].request == request
    assert polls["most"] == 0

    results = [asyncio.create_task(other.result(run.run_id)) for _ in range(20)]
    await other.comment(request.id, "Soon", by="ana")
    results.pop().cancel()
    await other.approve(request.id, by="ana")
    assert {run.outcome.result for run in await asyncio.gather(*results)} == {40}
    assert polls["most"] == 2  # decisions read the run without its context


@pytest.mark.parametrize("most_polls", [0, 100])
async def test_many_decisions_on_one_run_parse_each_event_about_once(temporal, monkeypatch, most_polls):
    client = await temporal.serve(App())
    request = await client.allow("Pay?", "pay", {}, policy=Policy(quorum=20))
    reviewer, parsed, take = await another_client(client, monkeypatch, most_polls), Counter(), HistoryParser.take

    async def counted(parser, event):
        parsed[event.event_id] += event.HasField("marker_recorded_event_attributes")
        await take(parser, event)

    monkeypatch.setattr(HistoryParser, "take", counted)
    for number in range(10):
        await reviewer.approve(request.id, by=f"one after another {number}")
    await asyncio.gather(*(reviewer.approve(request.id, by=f"at once {number}") for number in range(10)))
    assert max(parsed.values()) == 1
    assert len((await client.request(request.id)).votes) == 20


async def test_a_run_that_was_deleted_and_started_again_is_not_taken_for_the_one_that_was_followed(temporal):
    client = await temporal.serve(App(actions=[pay]))
    other = Client(client.temporal, task_queue=client.task_queue)
    await client.propose(pay.call(1), run_id=(run_id := uuid4().hex))
    await other.delete(run_id)
    [request] = (await other.propose(pay.call(2), run_id=run_id)).requests
    assert (await client.wait(run_id)).requests == [request]


def test_one_client_serves_one_event_loop_after_another(server):
    client = asyncio.run(Client.connect(server.address, task_queue=uuid4().hex))
    run_id = asyncio.run(client.start("nothing")).run_id
    for _ in range(2):
        with pytest.raises(TimeoutError):
            asyncio.run(client.wait(run_id, timeout=0.05))


async def test_waits_that_were_given_up_do_not_put_off_the_turn_of_later_ones(temporal, monkeypatch):
    client = await temporal.serve(App(actions=[pay]))
    run = await client.propose(pay.call(40))
    other = await another_client(client, monkeypatch, 0)
    sleeper = other._backend._readers.waiters
    for _ in range(1_000):
        given_up = asyncio.create_task(sleeper._sleep(run.run_id))
        await asyncio.sleep(0)
        given_up.cancel()
        await asyncio.wait([given_up])
    assert sleeper.budget.wait_for_check() <= 1


async def test_what_one_caller_changes_in_a_result_no_other_caller_sees(temporal):
    @action(risk=Risk.MEDIUM)
    async def order(items: list[str]) -> list[str]:
        return items

    client = await temporal.serve(App(actions=[order]))
    run = await client.propose(order.call(["tea"]))
    run.requests[0].params["items"].append("gin")
    assert (await client.wait(run.run_id)).requests[0].params == {"items": ["tea"]}
    (await client.approve(run.requests[0].id, by="ana")).params["items"].append("gin")
    assert (await client.wait_decision(run.requests[0].id)).params == {"items": ["tea"]}
    (await client.result(run.run_id)).outcome.result.clear()
    assert (await client.result(run.run_id)).outcome.result == ["tea"]
    async for event in client.events(run.run_id):
        if event.request is not None:
            event.request.params.clear()
    assert (await client.wait_decision(run.requests[0].id)).params == {"items": ["tea"]}


async def test_a_waiter_never_sees_a_workflow_task_half_read(temporal, monkeypatch):
    client = await temporal.serve(App(actions=[pay]))
    run = await client.propose(pay.call(40))
    other = await another_client(client, monkeypatch, 0)
    reader, take = await other._backend.follow(run.run_id), HistoryParser.take
    await client.comment(run.requests[0].id, "Soon", by="ana")

    async def as_with_a_remote_codec(parser, event):
        await take(parser, event)
        await asyncio.sleep(0.01)

    monkeypatch.setattr(HistoryParser, "take", as_with_a_remote_codec)
    catching_up = asyncio.create_task(other._backend.follow(run.run_id))
    while not (reader.view.mid_task or catching_up.done()):
        await asyncio.sleep(0)
    await reader.advance()
    assert reader.view.open[run.requests[0].id].comments
    await catching_up


@pytest.mark.parametrize("local", [False, True])
async def test_polls_pause_between_steps_but_not_before_the_answer_to_a_start_or_a_signal(temporal, monkeypatch, local):
    async def think(ctx):
        await asyncio.sleep(0.05)
        return Result.done("sent") if ctx.reply else Result.interrupted("Send it?")

    async def start_and_answer():
        run = await client.invoke("think")
        return (await client.resume(run.run_id, "approve")).text

    def noted(self, history):
        pauses.append(pause(self, history))
        return pauses[-1]

    client = await temporal.serve(App(Graph("think").add_node("think", think, local=local)))
    pauses, pause = [], waiters.Waiters._pause
    monkeypatch.setattr(waiters.Waiters, "_pause", noted)
    assert await asyncio.gather(*(start_and_answer() for _ in range(12))) == ["sent"] * 12
    assert len(pauses) >= 24
    assert any(pauses) != local  # local nodes are part of the workflow task that answers
