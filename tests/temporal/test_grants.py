"""The workflow that counts standing approvals, on a real server."""

import asyncio
import json
from dataclasses import replace
from uuid import uuid4

import pytest
from temporalio.client import WorkflowExecutionStatus
from temporalio.converter import DataConverter

from gatepost import App, Client, Queued, Refused
from gatepost.core.model import ids
from gatepost.temporal.deploy_check.replay import replay
from tests.core.client.test_grants import ANA, HOUR, passes, refunds, serve
from tests.processes import WorkerProcess
from tests.stages import TemporalStage, eventually, listed
from tests.temporal import granted, ledger
from tests.temporal.test_codec import Encrypting
from tests.temporal.test_resets import reset


def counter(client, execution_id=None):
    return client.temporal.get_workflow_handle(f"gatepost.grants/{client.task_queue}/refund", run_id=execution_id)


async def race(client, action, runs):
    """Start calls of 40 each, all at once, and return their run ids."""
    calls = ({"action": action, "params": {"item": f"{action} {number}", "amount": 40}} for number in range(runs))
    started = [
        client.temporal.start_workflow(ids.CALL, call, id=uuid4().hex, task_queue=client.task_queue) for call in calls
    ]
    return [handle.id for handle in await asyncio.gather(*started)]


async def approved_by(client, grant, run_ids):
    """The requests that the grant approved, once each run has ended or waits for a person."""
    runs = await asyncio.gather(*map(client.wait, run_ids))
    assert {run.status for run in runs} == {"completed", "waiting"}
    events = [event for trail in await asyncio.gather(*map(client.audit, run_ids)) for event in trail]
    approved = [event.request for event in events if event.kind == "request.approved"]
    assert {request.grant for request in approved} == {grant.id}
    return {request.id for request in approved}


async def uses_of(client, grant):
    return [event.request_id for event in await client.grant_audit(grant.id) if event.kind == "grant.used"]


async def test_fifty_runs_that_race_for_ten_uses_get_exactly_ten(temporal, tmp_path, monkeypatch):
    monkeypatch.setattr("gatepost.temporal.workflows.grants.ROLLOVER_EVENTS", 40)
    monkeypatch.setenv("LEDGER", str(path := tmp_path / "ledger.db"))
    ledger.create(path)
    client = await temporal.serve(granted.app)
    grant, first = await client.grant("refund", lease=HOUR, uses=10, by="ana"), await counter(client).describe()
    approved = await approved_by(client, grant, await race(client, "refund", 50))
    assert ledger.query(path, "SELECT count(*) FROM ledger") == [(10,)]
    assert sorted(await uses_of(client, grant)) == sorted(approved)
    assert [event.seq for event in await client.grant_audit(grant.id)] == [*range(1, 12)]
    assert (await counter(client, first.run_id).describe()).status is WorkflowExecutionStatus.CONTINUED_AS_NEW
    await replay(await counter(client, first.run_id).fetch_history(), DataConverter.default, "default")


async def test_a_budget_is_not_overspent_while_workers_are_killed(temporal, tmp_path):
    ledger.create(path := tmp_path / "ledger.db")
    client = temporal.client

    async def used(count):
        return len(await uses_of(client, grant)) >= count

    async with WorkerProcess("tests.temporal.granted:app", client, env={"LEDGER": path}) as worker:
        grant = await client.grant("credit", lease=HOUR, budget={"amount": 439}, by="ana")
        racing = asyncio.create_task(race(client, "credit", 50))
        for count in (1, 10):
            await eventually(lambda count=count: used(count), 90)
            await worker.restart()
        approved = await approved_by(client, grant, await racing)
    uses, paid = await uses_of(client, grant), ledger.query(path, "SELECT item FROM ledger")
    assert len(set(paid)) == len(paid) <= len(approved)
    assert approved <= set(uses)
    assert len(set(uses)) == len(uses) == 10
    assert [each.budget_left for each in await listed(client.grants())] == [{"amount": 39}]


async def test_with_no_worker_grants_are_read_and_what_is_sent_counts_from_when_it_arrived(temporal, monkeypatch):
    client = await serve(temporal)
    grant = await client.grant("refund", lease=HOUR, **ANA)
    await temporal.stop()
    other = Client(client.temporal, task_queue=client.task_queue)
    assert await eventually(lambda: listed(other.grants())) == [grant]
    assert await listed(Client(client.temporal, task_queue="another").grants(action="refund")) == []
    assert await listed(client.runs()) == []
    with monkeypatch.context() as patch:
        patch.setattr("gatepost.core.client.signaling.WORKER_WAIT_SECONDS", 1)
        with pytest.raises(Queued):
            await client.grant("refund", lease="1s", id="brief", **ANA)
        with pytest.raises(Queued):
            await client.revoke(grant.id, **ANA)
    call = asyncio.create_task(client.propose("refund", {"order": "A-1", "amount": 1}, timeout=HOUR))
    await serve(temporal)
    assert (await call).status == "waiting"
    with pytest.raises(Refused, match="ended before it was made"):
        await client.grant("refund", lease="1s", id="brief", **ANA)
    assert [(each.status, each.used) for each in await listed(other.grants(ended=True))] == [("revoked", 0)]


async def test_the_counter_ends_with_the_last_lease_and_its_trail_stays_even_if_encrypted(server):
    converter = replace(DataConverter.default, payload_codec=Encrypting())
    stage = TemporalStage(await Client.connect(server.address, task_queue=uuid4().hex, data_converter=converter))
    stage.worker_options = {"max_cached_workflows": 0}
    try:
        client = await stage.serve(App(actions=[refunds()]))
        brief = await client.grant("refund", lease="3s", id="k", **ANA)
        await counter(client).result()
        assert (await client.grant("refund", lease="3s", id="k", **ANA)).status == "expired"
        later = await client.grant("refund", lease=HOUR, comment="for the outage", **ANA)
        assert await passes(client, 1)
    finally:
        await stage.stop()
    assert [each.id for each in await listed(client.grants(ended=True))] == [later.id, brief.id]
    assert [each.kind for each in await client.grant_audit(brief.id)] == ["grant.made", "grant.expired"]
    assert b"outage" not in b"".join(
        each.SerializeToString() for each in (await counter(client).fetch_history()).events
    )


async def test_any_temporal_client_can_grant_and_revoke_and_cannot_jam_the_counter(temporal):
    client = await serve(temporal)
    where = {"id": counter(client).id, "task_queue": client.task_queue}
    fields = {"lease": "PT1H", "budget": {"amount": 0.3}, "where": None, **ANA}
    await client.temporal.start_workflow("gatepost.grants", **where, start_signal="grant", start_signal_args=[fields])
    for name, args in [("grant", []), ("grant", [1, 2]), ("grant", [b"\xff"]), ("grnt", [fields]), ("revoke", ["x"])]:
        await counter(client).signal(name, args=args)
    (grant,) = await eventually(lambda: listed(client.grants(action="refund")))
    assert await passes(client, "0.1")
    await counter(client).signal("revoke", {"grant": grant.id, "by": "ana"})
    assert not await passes(client, "0.1")
    view = await anext(client._backend.grants.views("refund"))
    assert [each.code for each in view.events if each.kind == "signal.refused"] == ["invalid"] * 5
    sent = (await counter(client).fetch_history()).events[1].workflow_execution_signaled_event_attributes
    assert json.loads(sent.input.payloads[0].data) == fields


@pytest.mark.parametrize("how", ["reset to its start", "reset", "terminate"])
async def test_a_counter_that_is_reset_or_terminated_approves_nothing_more(temporal, how):
    client = await serve(temporal)
    await client.grant("refund", lease=HOUR, uses=1, **ANA)
    assert await passes(client, 1)
    await client.grant("refund", lease=HOUR, **ANA)
    if how != "terminate":
        events, described = (await counter(client).fetch_history()).events, await counter(client).describe()
        ends = [each.event_id for each in events if each.HasField("workflow_task_completed_event_attributes")]
        await reset(client, described.id, (described.run_id, ends[1 if how == "reset" else 0]))
    else:
        await counter(client).terminate()
    assert not await passes(client, 1)
    assert {each.status for each in await listed(client.grants(ended=True))} == {"revoked"}


async def test_a_run_that_is_reset_to_before_its_call_asks_a_person(temporal):
    client = await serve(temporal)
    await client.grant("refund", lease=HOUR, **ANA)
    run = await client.propose("refund", {"order": "A-1", "amount": 1})
    events = (await client.temporal.get_workflow_handle(run.run_id).fetch_history()).events
    ends = [each.event_id for each in events if each.HasField("workflow_task_completed_event_attributes")]
    for end in ends[:2]:
        await reset(client, run.run_id, (run.execution_id, end))
        (asked,) = (await client.wait(run.run_id)).requests
        assert (asked.action, asked.status) == ("refund", "pending")
    assert [each.used for each in await listed(client.grants())] == [1]


async def test_a_client_whose_clock_is_fast_revokes_all_the_same(temporal, monkeypatch):
    client = await serve(temporal)
    grant = await client.grant("refund", lease=HOUR, **ANA)
    with monkeypatch.context() as patch:
        patch.setattr(type(client._backend.grants), "now", grant.until)
        await client.revoke(grant.id, **ANA)
    assert not await passes(client, 1)
