"""A request that is decided in stages: whose turn it is, each stage's clocks, and where stages can be used."""

import json
from datetime import timedelta

import pytest

from gatepost import App, Graph, Invalid, Policy, Result
from tests.core.engine.office import CFO, CHAIN, FINANCE, GROUPS, MANAGER, Desk, desk_for, named
from tests.core.engine.parts import reaches, roll_over
from tests.core.engine.shop import happened, kinds, proposing, refunding, send_raw
from tests.core.engine.test_unknown import losing
from tests.stages import eventually, listed

HOUR = timedelta(hours=1)


async def inbox_of(client, by):
    return [request.id for request in await listed(client.inbox(by=by, groups=GROUPS.get(by, [])))]


async def test_each_stage_decides_in_its_turn_and_only_then_has_it_in_the_inbox(stage):
    desk = await desk_for(stage)

    async def turn_of(*people):
        async def look():
            return [by for by in ("max", "mia", "fay", "cfo") if await inbox_of(desk.client, by)] == list(people)

        await eventually(look)

    await turn_of("max", "mia")
    for early in ("fay", "fin", "flo", "cfo"):
        assert await desk.approve(early) == "not_eligible"
        assert "It is the turn of group:managers, in stage 1 of 3." in desk.told
    await desk.approve_in_turn("max")
    await turn_of("mia", "fay")
    await desk.approve_in_turn("fay", "fin")
    await turn_of("cfo")
    assert (await desk.approve("flo"), await desk.payments()) == ("not_eligible", [])
    await desk.approve_in_turn("cfo")
    assert (desk.votes, await desk.payments()) == ([("max", 1), ("fay", 2), ("fin", 2), ("cfo", 3)], [40])
    opened = await happened(desk.client, desk.request.run_id, "request.stage_opened")
    assert [event.request.stage for event in opened] == [2, 3]


async def test_a_manager_who_is_also_in_finance_counts_once(memory):
    desk = await desk_for(memory)
    await desk.approve_in_turn("mia")
    assert (await desk.approve("mia"), await inbox_of(desk.client, "mia")) == ("already_voted", [])
    await desk.approve_in_turn("fay")
    assert (await desk.approve("mia"), desk.request.stage) == ("already_voted", 2)


@pytest.mark.parametrize(("before", "by"), [([], "max"), (["max", "fay"], "fin"), (["max", "fay", "fin"], "cfo")])
async def test_a_rejection_in_any_stage_settles_it(memory, before, by):
    desk = await desk_for(memory)
    await desk.approve_in_turn(*before)
    assert await desk.reject("cfo" if by != "cfo" else "max") == "not_eligible"
    await desk.reject(by)
    assert (desk.request.status, await desk.payments()) == ("rejected", [])


async def test_a_vote_that_would_leave_a_later_stage_without_people_is_refused(memory):
    desk = await desk_for(memory, [named("ana", "bob", "cfo"), named("bob", "cfo"), CFO])
    for by in ("cfo", "bob"):
        assert await desk.approve(by) == "not_eligible"
        assert "too few people for stage 3" in desk.told
    await desk.approve_in_turn("ana", "bob", "cfo")


async def test_the_starter_approves_only_in_a_stage_that_allows_it(memory):
    desk = await desk_for(memory, [named("group:managers", self_approval=True), FINANCE], by="mia")
    await desk.approve_in_turn("max")
    assert await desk.approve("mia") == "not_eligible"
    desk = await desk_for(memory, [named("group:managers", self_approval=True), FINANCE], by="mia")
    await desk.approve_in_turn("mia")


async def test_a_claim_ends_with_its_stage(memory):
    desk = await desk_for(memory)
    assert [await desk.claim("fay"), await desk.claim("max")] == ["not_eligible", None]
    assert await desk.approve("mia") == "claimed"
    await desk.approve_in_turn("max", "fay")


async def test_a_stages_clocks_count_from_when_it_opens(memory):
    clocks = {"timeout": "5h", "remind_every": "2h", "escalate_after": "3h"}
    desk = await desk_for(
        memory, [named("ana", escalate_to=["lea"], **clocks), named("bob", escalate_to=["lea"], **clocks)]
    )
    client, start = desk.client, desk.request.opened_at
    await client.advance(4 * HOUR)
    await desk.approve_in_turn("ana")
    assert (desk.request.escalated, desk.request.deadline) == (False, start + 9 * HOUR)
    assert await desk.approve("lea") == "not_eligible"
    await client.advance(9 * HOUR)
    timed = ("request.reminded", "request.escalated", "request.expired")
    events = [event for event in await client.audit(desk.request.run_id) if event.kind in timed]
    assert [(event.kind[8:], (event.time - start) / HOUR) for event in events] == [
        *[("reminded", 2), ("escalated", 3), ("reminded", 4)],
        *[("reminded", 6), ("escalated", 7), ("reminded", 8), ("expired", 9)],
    ]


async def test_the_outer_timeout_bounds_all_stages(memory):
    desk = await desk_for(memory, [MANAGER, named("cfo", timeout="5h")], timeout="3h")
    await desk.client.advance(2 * HOUR)
    await desk.approve_in_turn("max")
    assert desk.request.deadline == desk.request.opened_at + 3 * HOUR
    await desk.client.advance(HOUR)
    assert (await desk.approve("cfo"), await desk.payments()) == ("expired", [])


async def test_a_rollover_keeps_the_stage_its_clocks_the_hand_overs_and_the_comments(stage):
    stage.rollover_events = 40
    desk = await desk_for(stage, [MANAGER, named("fay", "fin", quorum=2, timeout="1h")], reassign=True)
    await desk.approve_in_turn("max", "fay")
    assert [await desk.hand("fin", "tom"), await desk.comment("sam", "Today, please")] == [None, None]
    before = desk.request
    await roll_over(stage, before.run_id)
    assert await desk.look() == before
    assert [await desk.approve(by) for by in ("fin", "fay", "tom")] == ["not_eligible", "already_voted", None]
    assert await desk.payments() == [40]


async def test_a_direct_call_goes_through_the_apps_stages(memory):
    refund, paid = refunding()
    client = await memory.serve(App(actions=[refund], policy=Policy(stages=[MANAGER, CFO])))
    desk = Desk(client, *(await client.propose("refund", {"order": "A"}, by="sam")).requests, paid)
    assert await desk.approve("cfo") == "not_eligible"
    await desk.approve_in_turn("max", "cfo")
    assert (await client.result(desk.request.run_id)).outcome.by == "max, cfo"


async def test_stages_that_need_the_starter_fail_the_call_before_anyone_is_asked(memory):
    client = await memory.serve(App(actions=[refunding(policy=Policy(stages=CHAIN))[0]]))
    run = await client.propose("refund", {"order": "A"}, by="CFO")
    assert "Stage 3 of the policy cannot be met" in run.outcome.error
    assert "request.opened" not in await kinds(client, run.run_id)


async def test_allow_takes_stages_and_edits_across_them(memory):
    client = await memory.serve()
    policy = Policy(stages=[MANAGER, named("cfo", editable=["amount"])])
    desk = Desk(client, await client.allow("Pay?", "pay", {"amount": 40}, policy=policy, by="sam"))
    assert await desk.edit("max", 30) == "invalid"
    await desk.approve_in_turn("max")
    assert (await desk.edit("cfo", 30), desk.request.stage, desk.votes) == (None, 1, [])
    await desk.approve_in_turn("max", "cfo")
    assert (await client.wait_decision(desk.request.id)).params == {"amount": 30}
    with pytest.raises(Invalid, match="Stage 2 of the policy cannot be met"):
        await client.allow("Pay?", "pay", {}, policy=policy, by="cfo")


def asking(**options):
    async def gate(ctx):
        if ctx.reply is None:
            return Result.interrupted("Ship it?", **options)
        return Result.done(json.dumps([ctx.reply.approved, ctx.reply.by, ctx.reply.data]))

    return Graph("gate").add_node("gate", gate, retry=0)


async def test_a_question_with_stages_takes_only_votes(memory):
    client = await memory.serve(asking(policy=Policy(stages=[named("ana"), CFO])))
    desk = Desk(client, *(await client.invoke("gate")).requests)
    for by, text in [("cfo", "yes"), ("ana", "maybe"), (None, "yes"), ("ana", "Yes."), ("cfo", "lgtm")]:
        await send_raw(memory, desk.request, by=by, text=text)
    run = await reaches(client, desk.request.run_id, "completed")
    refused = await happened(client, run.run_id, "signal.refused")
    assert [event.code for event in refused] == ["not_eligible", "invalid", "not_eligible"]
    assert json.loads(run.text) == [True, "ana, cfo", None]


async def test_a_typed_question_has_no_stages_of_its_own_and_under_the_apps_goes_to_any_stage(memory):
    client = await memory.serve(asking(expects=int, policy=Policy(stages=CHAIN)))
    assert "A question with stages takes only approvals and rejections" in (await client.invoke("gate")).error
    client = await memory.serve(asking(expects=int), policy=Policy(stages=CHAIN))
    run = await client.invoke("gate")
    assert await inbox_of(client, "tom") == []
    assert json.loads((await client.resume(run.run_id, request_id=run.requests[0].id, data=3, by="cfo")).text)[2] == 3


async def test_a_deploy_that_adds_stages_asks_again_though_there_were_votes_enough(memory):
    desk = await desk_for(memory, None, quorum=2)
    refund, paid = refunding(policy=Policy(stages=[MANAGER, CFO]))
    await memory.serve(proposing(refund.call(order="A-17")))
    await desk.approve_in_turn("fay", "fin")
    run = await desk.client.wait(desk.request.run_id)
    assert paid == []
    desk = Desk(desk.client, *run.requests, paid)
    await desk.approve_in_turn("max", "cfo")
    assert await desk.payments() == [40]


async def test_a_call_that_is_asked_again_starts_at_the_first_stage_with_no_hand_overs(memory):
    refund, _ = losing(policy=Policy(stages=[named("ana"), CFO], reassign=True))
    client = await memory.serve(proposing(refund.call(40)))
    desk = Desk(client, *(await client.invoke("refunds")).requests)
    await desk.hand("ana", "tom")
    await desk.approve_in_turn("tom", "cfo")
    doubt = Desk(client, *(await client.wait(desk.request.run_id)).requests)
    assert (doubt.request.policy.reviewers, await doubt.hand("ana", "tom")) == (["ana", "cfo"], None)
    run = await client.resume(doubt.request.run_id, request_id=doubt.request.id, data={"happened": False}, by="tom")
    again = Desk(client, *run.requests)
    assert [await again.approve(by) for by in ("cfo", "tom", "ana")] == ["not_eligible", "not_eligible", None]


async def test_a_fork_starts_at_the_first_stage_and_both_starters_are_barred(memory):
    desk = await desk_for(memory, by="mia")
    await desk.approve_in_turn("max", "fay")
    fork = await desk.client.fork(desk.request.run_id, by="fin")
    forked = Desk(desk.client, *(await desk.client.wait(fork.run_id)).requests)
    assert (forked.request.stage, forked.votes, await forked.approve("mia")) == (1, [], "not_eligible")
    await forked.approve_in_turn("max")
    assert await forked.approve("fin") == "not_eligible"


async def test_a_retry_keeps_the_stages_that_an_edit_added_or_left(memory):
    refund, paid = losing(policy=Policy(editable=True, timeout="1h"))
    refund.policy(lambda amount: Policy(stages=[MANAGER, CFO if amount > 100 else named("ana")]))
    client = await memory.serve(proposing(refund.call(40)))
    desk = Desk(client, *(await client.invoke("refunds")).requests)
    await desk.edit("max", 400)
    await desk.approve_in_turn("ana", "cfo")
    await client.advance(HOUR)
    [doubt] = (await client.wait((await client.retry(desk.request.run_id)).run_id)).requests
    run = await client.resume(doubt.run_id, request_id=doubt.id, data={"happened": False}, by="cfo")
    again = Desk(client, *run.requests)
    await again.approve_in_turn("max", "ana")
    assert (again.request.stage, again.request.params, paid) == (3, {"amount": 400}, [400])
