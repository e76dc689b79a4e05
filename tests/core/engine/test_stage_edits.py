"""An edit sends a request back to its first stage, and can add stages but drop none."""

from datetime import timedelta

import pytest

from gatepost import Policy
from gatepost.core.model.policy import stages_of
from tests.core.engine.office import CFO, CHAIN, FINANCE, MANAGER, Desk, desk_for, named
from tests.core.engine.shop import asked, happened, refunding

HOUR = timedelta(hours=1)


def chain_of(request):
    return [(*each.reviewers, each.quorum) for each in stages_of(request.policy)]


async def test_an_edit_by_finance_goes_back_to_the_manager_whose_comment_is_still_shown(stage):
    desk = await desk_for(stage, [MANAGER, named("group:finance")], editable=["amount"])
    await desk.approve("max", comment="Agreed with the customer")
    await desk.edit("fay", 30, comment="Less the postage")
    assert (desk.request.stage, desk.request.revision, desk.votes) == (1, 2, [])
    said = [(each.by, each.text, each.revision) for each in desk.request.comments]
    assert said == [("max", "Agreed with the customer", 1), ("fay", "Less the postage", 2)]
    assert [await desk.approve("fin"), await desk.approve("max", revision=1)] == ["not_eligible", "stale"]
    await desk.approve_in_turn("max", "fay")
    assert await desk.payments() == [30]
    opened = await happened(desk.client, desk.request.run_id, "request.stage_opened")
    assert [event.request.stage for event in opened] == [2, 1, 2]


async def test_an_editor_who_reviews_the_first_stage_counts_there(memory):
    desk = await desk_for(memory, editable=True)
    await desk.approve_in_turn("max", "fay")
    await desk.edit("mia", 30)
    assert (desk.request.stage, desk.votes, await desk.approve("mia")) == (2, [("mia", 1)], "already_voted")


async def test_an_editor_whom_a_later_stage_needs_does_not_count_in_the_first(memory):
    desk = await desk_for(memory, [named("ana", "cfo"), CFO], editable=True)
    await desk.approve_in_turn("ana")
    await desk.edit("cfo", 30)
    assert (desk.request.stage, desk.votes) == (1, [])


async def test_a_starter_who_may_edit_in_a_later_stage_does_not_count_in_the_first(memory):
    desk = await desk_for(memory, [MANAGER, named("group:finance", self_approval=True)], by="mia", editable=True)
    await desk.approve_in_turn("max")
    await desk.edit("mia", 30)
    assert (desk.request.revision, desk.request.stage, desk.votes) == (2, 1, [])


@pytest.mark.parametrize(
    ("first", "above_100", "chain"),
    [
        (Policy(stages=[MANAGER]), Policy(stages=CHAIN), [("group:managers", 1), ("group:finance", 2), ("cfo", 1)]),
        (MANAGER, Policy(stages=[MANAGER, CFO]), [("group:managers", 1), ("cfo", 1)]),
        (Policy(), Policy(stages=[MANAGER, CFO]), [("group:managers", 1), ("cfo", 1)]),
        (Policy(stages=[MANAGER]), CFO, [("group:managers", 1), ("cfo", 1)]),
        (
            Policy(stages=[MANAGER, CFO]),
            Policy(stages=[FINANCE]),
            [("group:managers", 1), ("cfo", 1), ("group:finance", 2)],
        ),
        (Policy(stages=[MANAGER, FINANCE]), Policy(quorum=4), [("group:managers", 1), ("group:finance", 3)]),
        (Policy(stages=[MANAGER]), Policy(stages=[MANAGER, MANAGER]), [("group:managers", 1)] * 2),
    ],
)
async def test_an_edit_appends_the_stages_that_it_calls_for_and_a_later_one_drops_none(memory, first, above_100, chain):
    refund, _ = refunding(policy=Policy(editable=True))
    refund.policy(lambda amount: above_100 if amount > 100 else first)
    desk = Desk(*await asked(memory, refund))
    for amount in (400, 4, 500):
        assert await desk.edit("mia", amount) is None, desk.told
        assert (chain_of(desk.request), desk.request.status) == (chain, "under_review")
        if not desk.request.may_decide("mia", ["managers", "finance"]):
            break


@pytest.mark.parametrize(
    ("stages", "cause"),
    [
        ([named(f"r{number}") for number in range(10)], "would have 11 stages, and the limit is 10"),
        ([named("sam")], "Stage 2 of the policy cannot be met"),
    ],
)
async def test_an_edit_whose_stages_could_not_be_held_is_refused(memory, stages, cause):
    desk = await desk_for(memory, [MANAGER], editable=True, above_100=Policy(stages=stages))
    assert await desk.edit("max", 400) == "invalid"
    assert cause in desk.told
    await desk.approve_in_turn("max")
    assert await desk.payments() == [40]


async def test_the_first_stage_gets_new_clocks_only_if_it_had_closed(memory):
    first = named("group:managers", quorum=2, timeout="5h", escalate_after="1h", escalate_to=["lea"])
    desk = await desk_for(memory, [first, CFO], editable=True)
    start = desk.request.opened_at
    await desk.client.advance(2 * HOUR)
    await desk.edit("max", 30)
    assert desk.request.deadline == start + 5 * HOUR
    await desk.approve_in_turn("lea")
    await desk.edit("cfo", 20)
    assert (desk.request.deadline, await desk.approve("lea")) == (start + 7 * HOUR, "not_eligible")
    await desk.client.advance(HOUR)
    await desk.approve_in_turn("lea")


async def test_an_edit_whose_policy_escalates_later_takes_an_escalation_back_until_then(memory):
    stricter = Policy(escalate_after="3h")
    desk = await desk_for(
        memory, [FINANCE], editable=True, escalate_after="1h", escalate_to=["lea"], above_100=stricter
    )
    await desk.client.advance(2 * HOUR)
    await desk.edit("fay", 400)
    assert await desk.approve("lea") == "not_eligible"
    await desk.client.advance(HOUR)
    await desk.approve_in_turn("lea")
