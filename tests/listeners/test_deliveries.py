import asyncio
import json
import lzma
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter

from gatepost import App, Event
from gatepost.core.protocol.activities import EventBatch
from gatepost.listeners import dispatch
from gatepost.temporal.delivery.activity import Deliverer
from gatepost.temporal.delivery.queue import workflow_id
from gatepost.temporal.deploy_check.replay import replay
from gatepost.temporal.workflows.delivery import DELIVER, Queue
from tests.listeners.app import gated, until
from tests.processes import WorkerProcess
from tests.stages import eventually, listed


class Recorder:
    def __init__(self, name="recorder", up=True):
        self.name, self.up, self.heard, self.tried = name, up, [], []

    async def __call__(self, event):
        self.tried.append(event.seq)
        if not self.up:
            raise ConnectionError("down")
        self.heard.append(event)

    @property
    def seqs(self):
        return [event.seq for event in self.heard]

    @property
    def finished(self):
        return self.heard and self.heard[-1].kind == "run.completed"


def batch(run_id, seqs, *, age=timedelta(0), text=None):
    common = {"version": 1, "run_id": run_id, "graph": "g", "kind": "node.finished", "text": text}
    return EventBatch(
        run_id=run_id, events=tuple(Event(seq=seq, time=datetime.now(UTC) - age, **common) for seq in seqs)
    )


async def test_listeners_hear_the_whole_trail_in_order_across_rollovers(stage):
    recorder, plain = Recorder(), []
    stage.rollover_events = 30
    client = await stage.serve(gated(), listeners=[recorder, plain.append])
    run = await client.invoke("gated", "hello")
    for answer in ["hm"] * 5 + ["approve"]:
        last = await client.resume(run.run_id, answer)
    assert last.execution_id != run.execution_id
    await until(lambda: recorder.finished and len(plain) == len(recorder.heard))
    trail = [event.model_copy(update={"received_at": None}) for event in await client.audit(run.run_id)]
    assert recorder.heard == plain == trail


@pytest.mark.parametrize("failure", [RuntimeError, SystemExit, asyncio.CancelledError, "hang"])
async def test_a_broken_listener_holds_up_neither_the_run_nor_another_and_catches_up(stage, monkeypatch, failure):
    monkeypatch.setattr(dispatch, "ATTEMPT", timedelta(seconds=1))
    recorder, mended, heard = Recorder(), asyncio.Event(), []

    async def broken(event):
        if not mended.is_set():
            if failure == "hang":
                await asyncio.Event().wait()
            raise failure
        heard.append(event.seq)

    client = await stage.serve(gated(), listeners=[broken, recorder])
    run = await client.invoke("gated", "hello")
    assert (await client.resume(run.run_id, "approve")).status == "completed"
    await until(lambda: recorder.finished)
    assert heard == []
    mended.set()
    await stage.elapse(1)
    await until(lambda: heard == recorder.seqs)


async def test_a_listener_cannot_change_what_is_approved(memory):
    def meddle(event):
        if event.request is not None:
            event.request.params["amount"] = 999
        seen.append(event)

    seen = []
    client = await memory.serve(listeners=[meddle])
    request = await client.allow("Pay?", "pay", {"amount": 5})
    await until(lambda: len(seen) >= 2)
    assert (await client.approve(request.id, by="ana")).params == {"amount": 5}


async def test_each_event_is_retried_for_three_days_from_when_it_happened(memory):
    recorder = Recorder(up=False)
    client = await memory.serve(gated(), listeners=[recorder])
    run = await client.invoke("gated", "hello")
    early = len(await client.audit(run.run_id))
    await client.advance(timedelta(days=2))
    await client.resume(run.run_id, "approve")
    await client.advance(timedelta(hours=23))
    assert set(recorder.tried) == {1}
    await client.advance(timedelta(hours=2))
    assert set(recorder.tried) == set(range(1, early + 2))
    recorder.up = True
    await client.advance(timedelta(hours=1))
    assert recorder.seqs == [event.seq for event in await client.audit(run.run_id)][early:]


async def test_an_event_older_than_three_days_gets_one_try_and_frees_its_queue(temporal):
    tried = []

    async def picky(event):
        tried.append(event.seq)
        assert event.seq > 2

    client = await temporal.serve(listeners=[picky])
    deliverer = Deliverer(App(listeners=[picky])._deployment, client._backend, client.temporal, client.task_queue)
    await deliverer.publish(batch("r", [1, 2], age=timedelta(days=3, minutes=1)))
    await deliverer.publish(batch("r", [3]))
    await until(lambda: 3 in tried)
    assert tried == [1, 2, 3]


async def test_a_backlog_of_megabytes_keeps_its_order_in_small_histories_that_replay(temporal):
    recorder = Recorder(up=False)
    client = await temporal.serve(listeners=[recorder])
    deliverer = Deliverer(App(listeners=[recorder])._deployment, client._backend, client.temporal, client.task_queue)
    for first in range(1, 3301, 6):
        await deliverer.publish(batch("r", range(first, first + 6), text="x" * 500))
    query = f"TaskQueue = '{client.task_queue}' AND WorkflowType = '{DELIVER}'"

    async def workflows(more):
        return await listed(client.temporal.list_workflows(f"{query} AND {more}"))

    await eventually(lambda: workflows("ExecutionStatus = 'ContinuedAsNew'"), 90)
    recorder.up = True
    await until(lambda: len(recorder.heard) >= 3300, 150)
    assert recorder.seqs == list(range(1, 3301))

    async def all_done():
        return not await workflows("ExecutionStatus = 'Running'")

    await eventually(all_done)
    executions = await workflows("ExecutionStatus != 'Running'")
    assert len({each.id for each in executions}) > 2
    for each in executions:
        history = await client.temporal.get_workflow_handle(each.id, run_id=each.run_id).fetch_history()
        assert len(history.events) < 5000
        await replay(history, DataConverter.default, "default")


async def test_a_delivery_workflow_that_rolls_over_during_a_delivery_repeats_nothing(temporal, monkeypatch):
    monkeypatch.setattr(Queue, "HISTORY", (4, 8_000_000))
    monkeypatch.setattr(Queue, "ROLLOVER", (5, 800_000))
    heard = []

    async def slow(event):
        heard.append(event.seq)
        await asyncio.sleep(5 if event.seq == 2 else 0)  # long enough for a heartbeat to bring the cancel

    temporal.worker_options = {"max_cached_workflows": 0}
    client = await temporal.serve(listeners=[slow])
    deliverer = Deliverer(App(listeners=[slow])._deployment, client._backend, client.temporal, client.task_queue)
    for first in range(1, 31, 3):
        await deliverer.publish(batch("r", range(first, first + 3)))
        await until(lambda: 2 in heard)
    await until(lambda: 30 in heard, 150)
    assert heard == list(range(1, 31))


async def test_delivery_workflows_of_the_first_release_replay():
    """They rolled over, moved a backlog to children and waited for it. The file is never written again."""
    histories = json.loads(lzma.decompress(Path(__file__).with_name("deliveries-v1.json.xz").read_bytes()))
    assert len(histories) > 2
    for each in histories:
        history = WorkflowHistory.from_json(each["id"], each["history"])
        await replay(history, DataConverter.default, "default")


async def test_a_listener_that_hangs_in_many_runs_leaves_slots_for_nodes_and_other_listeners(temporal):
    hanging, recorder = [], Recorder()

    async def hang(event):
        hanging.append(event)
        await asyncio.Event().wait()

    temporal.worker_options = {"max_concurrent_activities": 22}
    client = await temporal.serve(gated(), listeners=[hang, recorder])
    deliverer = Deliverer(App(listeners=[hang])._deployment, client._backend, client.temporal, client.task_queue)
    await asyncio.gather(*(deliverer.publish(batch(f"r{number}", [1])) for number in range(24)))
    await until(lambda: len(hanging) >= 16)
    run = await client.invoke("gated", "hello")
    await client.resume(run.run_id, "approve")
    await until(lambda: recorder.finished)
    assert len({event.run_id for event in hanging[:17]}) == 16


async def test_a_worker_killed_inside_a_listener_loses_no_event(temporal, tmp_path):
    heard, client = tmp_path / "heard", temporal.client
    heard.touch()
    env = {"HEARD": heard, "HANG_ON": "request.opened"}
    async with WorkerProcess("tests.listeners.app:app", client, env=env) as worker:
        run = await client.invoke("gated", "hello")
        await client.resume(run.run_id, "approve")
        trail = await client.audit(run.run_id)
        opened = next(str(event.seq) for event in trail if event.kind == "request.opened")
        await until(lambda: opened in heard.read_text().split())
        del worker.env["HANG_ON"]
        await worker.restart()
        await until(lambda: str(trail[-1].seq) in heard.read_text().split())
    seqs = heard.read_text().split()
    assert seqs.count(opened) >= 2
    assert list(dict.fromkeys(seqs)) == [str(event.seq) for event in trail]


def test_delivery_workflow_ids_fit_and_differ_however_long_the_names():
    ids = {workflow_id(queue, "é" * 99 + run, "ü" * 80 + name) for queue in "ab" for run in "ab" for name in "ab"}
    assert len(ids) == 8
    assert max(len(id.encode()) for id in ids) <= 255


def test_listeners_of_one_name_get_a_queue_each():
    app = App(listeners=[Recorder("a"), Recorder("a-2"), Recorder("a"), Recorder("callback")])
    assert [delivery.destination for delivery in dispatch.Dispatcher(app._deployment).route(batch("r", [1]))] == [
        "a",
        "a-2",
        "a-3",
        "callback-2",
    ]


async def test_delete_also_removes_what_was_delivered_of_that_run_alone(temporal):
    recorder = Recorder()
    client = await temporal.serve(App(listeners=[recorder]))
    gone, kept = f"{client.task_queue}_%", f"{client.task_queue}_%/more"
    for run_id in (gone, kept):
        await client.allow("Pay?", "pay", {"iban": "secret"}, run_id=run_id)

    async def queues_are_of(*run_ids):
        query = f"TaskQueue = '{client.task_queue}' AND WorkflowType = '{DELIVER}'"
        found = {each.id for each in await listed(client.temporal.list_workflows(query))}
        return {id.removeprefix(f"{DELIVER}/").rsplit("/", 3)[0] for id in found} == set(run_ids)

    await eventually(lambda: queues_are_of(gone, kept))
    await client.delete(gone)
    await eventually(lambda: queues_are_of(kept), 90)
