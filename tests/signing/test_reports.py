"""Anyone can send a worker's report of a late attempt, so with trusted keys it takes no reviewer's place."""

import asyncio
from datetime import timedelta

import pytest

from gatepost import Policy, action
from gatepost.core.client.succession import send_report
from gatepost.core.protocol.activities import AttemptReport
from tests.signing.parts import ask, bank
from tests.stages import eventually


async def report(stage, request, how="done", request_id=None):
    """The run, once it has dealt with the report."""
    backend = stage.client._backend
    view = (await backend.read(request.run_id)).view
    key = f"{view.origin.token}-{view.position.root.cursor.entry}-0-any"
    late = AttemptReport(key=key, node="", action="refund", params={}, request_id=request_id, how=how)
    await send_report(backend, request.run_id, late)
    return await stage.client.wait(request.run_id)


async def in_doubt(stage, keys, run_id=None):
    """The approval of a call that then timed out, and the question that follows."""

    @action(policy=Policy(reviewers=["ana"]), timeout=timedelta(milliseconds=10))
    async def refund(order: str, amount: int) -> None:
        await asyncio.Event().wait()

    await stage.serve(actions=[refund])
    approval = await keys.client(stage).approve((await ask(stage, run_id)).id, by="ana")

    async def asked():
        return (await stage.client.get(approval.run_id)).requests

    return approval, (await eventually(asked))[0]


async def answer(stage, keys, question, happened):
    return await keys.client(stage).resume(
        question.run_id, request_id=question.id, data={"happened": happened}, by="ana"
    )


@pytest.mark.parametrize("how", ["done", "failed"])
async def test_a_report_does_not_say_whether_an_action_happened(stage, keys, how):
    approval, _ = await in_doubt(stage, keys)
    [question] = (await report(stage, approval, how, approval.id)).requests
    assert ("reports that refund took effect" in question.reason) == (how == "done")
    assert [each.code for each in await stage.client.audit(approval.run_id) if each.kind == "action.late"] == [how]
    outcome = (await answer(stage, keys, question, True)).outcome
    assert (outcome.status, outcome.params) == ("done", approval.params)


async def test_a_report_after_a_no_puts_the_question_in_place_of_the_new_request(stage, keys):
    approval, question = await in_doubt(stage, keys)
    [again] = (await answer(stage, keys, question, False)).requests
    [question] = (await report(stage, approval, "done", approval.id)).requests
    assert (question.action, (await stage.client.request(again.id)).status) == (None, "cancelled")
    assert (await stage.client.cancel(approval.run_id)).outcome.unknown


async def test_a_report_does_not_make_a_call_done_that_nobody_approved(memory, keys, paid):
    await memory.serve(bank(paid))
    run = await report(memory, await ask(memory))
    assert (run.status, run.outcome, paid) == ("waiting", None, [])


async def test_a_report_leaves_an_approval_outside_a_graph_as_it_is(memory, keys, paid):
    client = await memory.serve(bank(paid))
    request = await client.allow("May I?", "wire", {}, risk="high")
    assert (await report(memory, request)).requests == [request]


async def test_a_report_settles_nothing_in_a_run_from_before_the_keys(temporal, keys, paid, monkeypatch):
    with monkeypatch.context() as before:
        before.delenv("GATEPOST_TRUSTED_KEYS")
        approval, _ = await in_doubt(temporal, keys)
    await temporal.serve(bank(paid))
    assert (await report(temporal, approval, "done", approval.id)).status == "waiting"


async def test_a_retry_asks_about_a_call_that_was_reported_after_its_run_had_failed(stage, keys):
    approval, question = await in_doubt(stage, keys)
    await keys.client(stage).reject(question.id, by="ana")
    assert (await stage.client.wait(approval.run_id)).status == "failed"
    await report(stage, approval, "done", approval.id)

    async def recorded():
        return [each for each in await stage.client.audit(approval.run_id) if each.kind == "action.late"]

    await eventually(recorded)
    await stage.client.retry(approval.run_id)
    [question] = (await stage.client.wait(approval.run_id)).requests
    assert question.params == {"action": "refund", "params": approval.params}
    assert (await answer(stage, keys, question, True)).outcome.status == "done"
