"""The activity that runs an action believes neither its input, nor the workflow that scheduled it."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import temporalio.worker
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

from gatepost import App, Graph, Policy, Result, action
from gatepost.core.engine.action_jobs import ActionJobs
from gatepost.core.engine.signatures import with_signature
from gatepost.core.protocol.snapshot import read_snapshot
from gatepost.core.protocol.version import encode
from gatepost.core.worker import dispatcher
from gatepost.temporal.workflows.payloads import raw, unwrap
from tests.core.engine.parts import raw_histories, reaches, returns, roll_over
from tests.signing.parts import FINANCE, TWO, ask, bank, refunding, withheld
from tests.stages import eventually
from tests.temporal.test_resets import reset, reset_points


async def approve(stage, keys, request, names=("ana", "ben")):
    """The run, once it has done what follows."""
    for name in names:
        await keys.client(stage).approve(request.id, by=name, revision=request.revision, **FINANCE)
    return await stage.client.wait(request.run_id)


@workflow.defn(sandboxed=False)
class Intruder:
    @workflow.run
    async def run(self, task_queue: str, input: dict) -> str:
        given = raw(json.dumps(input | {"execution_id": workflow.info().run_id}).encode())
        options = {"start_to_close_timeout": timedelta(minutes=1), "retry_policy": RetryPolicy(maximum_attempts=1)}
        result = await workflow.execute_activity(
            "refund", given, task_queue=task_queue, result_type=RawValue, **options
        )
        return unwrap(result).decode()


@pytest.mark.parametrize("on_our_queue", [False, True])
async def test_another_workflow_cannot_have_the_action_run(temporal, keys, paid, liar, on_our_queue):
    temporal.worker_options = {"workflows": [Intruder]}
    client = await temporal.serve(bank(paid))
    liar.changes = {"probe": True}  # so that the approval is good, and unspent
    await approve(temporal, keys, await ask(temporal))
    stolen = json.loads(encode(liar.honest[0])) | {"context": {}}

    async with temporalio.worker.Worker(client.temporal, task_queue=f"{client.task_queue}-2", workflows=[Intruder]):
        queue = client.task_queue + ("" if on_our_queue else "-2")
        for input in (stolen, stolen | {"signatures": [], "approvals": 9}, stolen | {"grant": "refund@1"}):
            result = await client.temporal.execute_workflow(
                Intruder.run, args=[client.task_queue, input], id=queue, task_queue=queue
            )
            assert "is not this app's run" in json.loads(result)["reason"]
    assert paid == []


async def test_an_approval_of_another_run_or_of_an_earlier_one_of_the_same_id_runs_nothing(stage, keys, paid, liar):
    await stage.serve(bank(paid))
    first = await ask(stage)
    await approve(stage, keys, first)
    await stage.client.delete(first.run_id)
    liar.present(liar.honest[0])
    for run_id in (None, first.run_id):
        run = await approve(stage, keys, await ask(stage, run_id))
        assert "The signature is for the execution" in await withheld(stage, run.run_id)
    assert paid == [("A-17", 40)]


async def test_an_approval_of_another_call_of_the_same_run_runs_nothing(memory, keys, paid, liar):
    refund = refunding(paid)
    calls = [refund.call(order="A-17", amount=amount) for amount in (40, 40, 900)]
    await memory.serve(Graph("g").add_node("plan", returns(Result.propose(calls)), actions=[refund]))
    first, same, larger = (await memory.client.invoke("g")).requests
    await approve(memory, keys, first)
    liar.present(liar.honest[0])
    assert "has been used already" in await withheld(memory, (await approve(memory, keys, same)).run_id)
    assert "for another call" in await withheld(memory, (await approve(memory, keys, larger)).run_id)
    del liar.changes["request_id"]
    [again, _] = (await memory.client.get(first.run_id)).requests
    assert "for another request" in await withheld(memory, (await approve(memory, keys, again)).run_id)
    assert paid == [("A-17", 40)]


@pytest.mark.parametrize(
    ("lie", "why"),
    [
        (lambda honest: {"params": {"order": "A-17", "amount": 41}}, "another call"),
        (lambda honest: {"signatures": ()}, "It has none"),
        (lambda honest: {"signatures": honest.signatures[:1]}, "lacks the signed approvals"),
        (lambda honest: {"signatures": honest.signatures[:1] * 2}, "lacks the signed approvals"),
        (lambda honest: {"signatures": (), "grant": "refund@1"}, "lacks the signed approvals"),
        (lambda honest: {"not_before": datetime(2020, 1, 1, tzinfo=UTC)}, "another call"),
        (lambda honest: {"idempotent": True}, "no longer idempotent"),
        (lambda honest: {"risk": "low"}, "risk of refund has risen"),
    ],
)
async def test_an_input_that_lies_runs_nothing(memory, keys, paid, monkeypatch, lie, why):
    run_action = dispatcher.run_action
    monkeypatch.setattr(
        dispatcher, "run_action", lambda served, task, host: run_action(served, task.model_copy(update=lie(task)), host)
    )
    await memory.serve(bank(paid))
    run = await approve(memory, keys, await ask(memory))
    assert why in await withheld(memory, run.run_id)
    assert paid == []


@pytest.mark.parametrize(
    ("idempotent", "second", "runs"), [(False, {}, 1), (True, {"key": "another"}, 1), (True, {}, 2)]
)
async def test_an_approval_is_good_for_one_attempt_or_one_idempotency_key(
    stage, keys, paid, monkeypatch, idempotent, second, runs
):
    run_action = dispatcher.run_action

    async def twice(served, task, host):
        result = await run_action(served, task, host)
        await run_action(served, task.model_copy(update=second), host)
        return result

    monkeypatch.setattr(dispatcher, "run_action", twice)
    await stage.serve(bank(paid, idempotent=idempotent))
    assert (await approve(stage, keys, await ask(stage))).status == "completed"
    assert len(paid) == runs


async def test_a_call_for_later_does_not_run_early(memory, keys, paid, monkeypatch):
    client = await memory.serve(bank(paid))
    call = refunding(paid).call(order="A-17", amount=40).not_before(client.now + timedelta(hours=2))
    await approve(memory, keys, (await client.propose(call)).requests[0])
    monkeypatch.setattr(ActionJobs, "_clear", lambda jobs, job, trigger: jobs._run.jobs.advance(job, trigger))
    early = await approve(memory, keys, (await client.propose(call)).requests[0])
    assert "for a later time" in await withheld(memory, early.run_id)
    assert paid == []
    await client.advance("2h")
    assert paid == [("A-17", 40)]


ANYONE = Policy(quorum=2, self_approval=True, reassign=["ana"])


@pytest.mark.parametrize(
    ("deployed", "steps", "runs"),
    [
        (Policy(reviewers=["ana", "cy"], quorum=2), "ana ben", False),
        (Policy(reviewers=["group:board"]), "ana ben", False),
        (Policy(quorum=2), "ana sam", False),
        (Policy(reviewers=["ana", "cy"], quorum=2, escalate_to=["ben"], escalate_after="1d"), "ana ben", False),
        (Policy(reviewers=["ana", "cy"], quorum=2, escalate_to=["ben"], escalate_after="1h"), "ana ben", True),
        (Policy(reviewers=["ana", "ben"], quorum=2), "ben>eve ana eve", False),
        (Policy(reviewers=["ana", "ben"], quorum=2, reassign=True), "ben>eve ana eve", True),
        (Policy(reviewers=["ana", "ben"], quorum=2, reassign=True), "cy>eve ana eve", False),
        (Policy(reviewers=["ana", "ben"], quorum=2, reassign=True), "ana:ben>eve ana eve", False),
        (Policy(reviewers=["ana", "ben"], quorum=2, reassign=["ana"]), "ana:ben>eve ana eve", True),
    ],
)
async def test_the_deployed_policy_says_whose_votes_count(memory, keys, paid, deployed, steps, runs):
    await memory.serve(bank(paid, ANYONE))
    request, client = await ask(memory), keys.client(memory)
    await memory.elapse(2 * 3600)
    await memory.serve(bank(paid, deployed))
    for step in steps.split():
        names, _, to = step.partition(">")
        by, _, instead_of = names.partition(":")
        await (
            client.reassign(request.id, by=by, to=to, instead_of=instead_of or None)
            if to
            else client.approve(request.id, by=by)
        )
    run = await client.wait(request.run_id)
    assert (len(paid), len(run.requests)) == ((1, 0) if runs else (0, 1))


async def test_each_deployed_stage_needs_people_of_its_own(memory, keys, paid):
    await memory.serve(bank(paid, Policy(stages=[Policy(), Policy()])))
    request = await ask(memory)
    await memory.serve(bank(paid, Policy(stages=[Policy(reviewers=["ana"]), Policy(reviewers=["ana", "cy"])])))
    await approve(memory, keys, request)
    assert "stage 2 of its policy" in await withheld(memory, request.run_id)
    assert paid == []


async def test_votes_from_before_an_edit_do_not_count_after_it(memory, keys, paid, liar, monkeypatch):
    kept = []
    monkeypatch.setattr("gatepost.core.engine.open_requests.with_signature", keeping_all(kept))
    await memory.serve(bank(paid))
    request, client = await ask(memory), keys.client(memory)
    await client.approve(request.id, by="ana", **FINANCE)
    edited = await client.approve(request.id, by="ben", params={"amount": 900}, **FINANCE)
    liar.changes = {"signatures": tuple(kept)}
    await approve(memory, keys, edited, ["cy"])
    assert [each.kind for each in liar.changes["signatures"]] == ["vote", "edit"]
    assert "lacks the signed approvals" in await withheld(memory, request.run_id)
    assert paid == []


def keeping_all(kept):
    def keep(*args):
        kept.append((after := with_signature(*args))[-1])
        return after

    return keep


async def test_an_action_that_needs_no_review_needs_no_signature(memory, keys, paid):
    client = await memory.serve(bank(paid, None, "low"))
    assert (await client.call("refund", {"order": "A-17", "amount": 40})).status == "done"


async def test_votes_from_before_the_keys_are_asked_for_again_and_the_edit_is_kept(temporal, keys, paid, monkeypatch):
    with monkeypatch.context() as before:
        before.delenv("GATEPOST_TRUSTED_KEYS")
        client = await temporal.serve(bank(paid))
        plain, signed = await ask(temporal), await ask(temporal, amount=7)
        plain = await client.approve(plain.id, by="ana", params={"amount": 30}, **FINANCE)
        await keys.client(temporal).approve(signed.id, by="ana", **FINANCE)
    await temporal.serve(bank(paid))
    await approve(temporal, keys, signed, ["ben"])
    [again] = (await approve(temporal, keys, plain, ["ben"])).requests
    assert paid == [("A-17", 7)]
    assert [each.signed_with for each in await client.audit(signed.run_id) if each.signature] == [None, "inbox"]
    await approve(temporal, keys, again)
    assert paid == [("A-17", 7), ("A-17", 30)]


@pytest.mark.parametrize("retired", [True, False])
async def test_a_retired_keys_votes_stand_and_a_removed_keys_do_not(temporal, keys, paid, retired):
    await temporal.serve(bank(paid))
    request = await ask(temporal)
    await keys.client(temporal, "ana").approve(request.id, by="ana", **FINANCE)
    keys.trust(ana=datetime.now(UTC)) if retired else keys.trust("inbox")
    await temporal.serve(bank(paid))  # a new worker, which replays the run
    await approve(temporal, keys, request, ["ben"])
    assert len(paid) == retired
    assert ("not that of any key" in await withheld(temporal, request.run_id)) != retired


async def test_signed_votes_edits_and_hand_overs_outlast_rollovers(stage, keys, paid):
    stage.rollover_events = 40
    await stage.serve(bank(paid))
    request, client = await ask(stage), keys.client(stage)
    await client.reassign(request.id, by="ben", to="eve", **FINANCE)
    await client.approve(request.id, by="cy", params={"amount": 35}, **FINANCE)
    await roll_over(stage, request.run_id)
    await client.approve(request.id, by="ana", params={"amount": 30}, revision=2, **FINANCE)
    await roll_over(stage, request.run_id)
    await client.approve(request.id, by="eve", revision=3)
    assert (await client.wait(request.run_id)).status == "completed"
    assert paid == [("A-17", 30)]


async def test_signatures_that_a_rollover_has_no_room_for_are_asked_for_again(memory, keys, paid, monkeypatch):
    monkeypatch.setattr("gatepost.core.model.limits.CARRIED_SIGNATURES_BYTES", 100)
    memory.rollover_events = 40
    await memory.serve(bank(paid))
    await approve(memory, keys, request := await ask(memory), ["ana"])
    await roll_over(memory, request.run_id)
    [again] = (await approve(memory, keys, request, ["ben"])).requests
    assert (paid, again.votes) == ([], [])


async def test_a_copy_of_a_rollovers_snapshot_starts_no_run(temporal, keys, paid):
    temporal.rollover_events = 40
    client = await temporal.serve(bank(paid))
    request = await ask(temporal)
    await roll_over(temporal, request.run_id)
    latest = (await raw_histories(client, request.run_id))[-1]
    [payload] = latest.events[0].workflow_execution_started_event_attributes.input.payloads
    described = await client.temporal.get_workflow_handle(request.run_id).describe()
    assert described.raw_info.first_run_id == (await client._backend.read(request.run_id)).view.first_execution_id

    snapshot = read_snapshot(request.run_id, [payload.data])
    for cause in ("rollover", "retry", "fork"):
        forged = encode(snapshot.model_copy(update={"cause": cause}))
        await client._backend.start(run_id := f"{request.run_id}-{cause}", request.graph, [forged])
        run = await reaches(client, run_id, "failed")
        assert (run.requests, "no execution rolled over into it" in run.error) == ([], True)


async def test_a_reset_a_retry_and_a_fork_each_need_new_signatures(temporal, keys):
    tried = []

    @action(policy=TWO)
    async def refund(amount: int) -> None:
        tried.append(amount)
        raise ValueError("The bank is closed.")

    graph = Graph("g").add_node("plan", returns(Result.propose(refund.call(amount=40))), actions=[refund])
    client = await temporal.serve(App(graph))
    run = await client.invoke("g")

    seen = set()

    async def asked_anew(run_id):
        async def look():
            return [each for each in (await client.get(run_id)).requests if each.id not in seen]

        [request] = await eventually(look)
        seen.add(request.id)
        return request

    await approve(temporal, keys, await asked_anew(run.run_id), ["ana"])
    await reset(client, run.run_id, (await reset_points(client, run.run_id))["before"][-1])
    await approve(temporal, keys, await asked_anew(run.run_id), ["ben"])
    assert tried == []
    await approve(temporal, keys, (await client.get(run.run_id)).requests[0], ["ana"])
    await client.retry(run.run_id)
    await approve(temporal, keys, await asked_anew(run.run_id))
    fork = await client.fork(run.run_id)
    await approve(temporal, keys, await asked_anew(fork.run_id))
    assert tried == [40, 40, 40]
