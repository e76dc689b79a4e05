"""Handing a reviewer's place to another person."""

import pytest

from gatepost import Policy
from gatepost.core.model import limits
from tests.core.engine.office import CFO, FINANCE, MANAGER, desk_for, named
from tests.core.engine.shop import happened, send_raw
from tests.stages import eventually, listed

MOVERS = ["group:managers"]


async def test_a_place_goes_to_the_receiver_and_out_of_the_givers_inbox(stage):
    desk = await desk_for(stage, [MANAGER, CFO], reassign=True)
    await send_raw(stage, desk.request, decision=" Reassign", by="max", groups=["managers"], to="Tom", comment="Away")
    [event] = await happened(desk.client, desk.request.run_id, "request.reassigned")
    [moved] = event.request.reassignments
    assert (event.by, event.text, moved.instead_of, moved.to, moved.stage) == ("max", "Away", "max", "Tom", 1)
    await eventually(lambda: listed(desk.client.inbox(by="tom")))
    assert await listed(desk.client.inbox(by="max", groups=["managers"])) == []
    assert [await desk.approve("max"), await desk.reject("max"), await desk.claim("max")] == ["not_eligible"] * 3
    assert desk.told == "The place of max was handed over to Tom."
    await desk.approve_in_turn("tom", "cfo")
    assert await desk.payments() == [40]


@pytest.mark.parametrize("reassign", [None, False])
async def test_it_is_off_unless_the_policy_says_so(memory, reassign):
    desk = await desk_for(memory, reassign=reassign)
    assert (await desk.hand("max", "tom"), "reassign=True" in desk.told) == ("not_eligible", True)


async def test_it_can_be_on_for_one_stage_alone(memory):
    desk = await desk_for(memory, [MANAGER, named("group:finance", reassign=True)])
    assert (await desk.hand("max", "tom"), "in stage 1" in desk.told) == ("not_eligible", True)
    assert (await desk.hand("mia", "tom"), desk.request.reassignments[0].stage) == (None, 2)


async def test_one_member_of_a_group_cannot_appoint_two_outsiders(memory):
    desk = await desk_for(memory, None, reviewers=["group:finance"], quorum=2, reassign=True)
    assert [await desk.hand("fay", to) for to in ("tom", "tim")] == [None, "not_eligible"]
    assert [await desk.hand("tom", to) for to in ("fay", "tim", "ted")] == ["not_eligible", None, "not_eligible"]
    assert [await desk.approve(by) for by in ("fay", "tom", "tim")] == ["not_eligible", "not_eligible", None]
    assert (await desk.hand("tim", "ted"), desk.request.approved) == ("already_voted", False)


@pytest.mark.parametrize(
    ("by", "to", "instead_of", "code", "cause"),
    [
        ("fin", "fay", None, "already_voted", "fay has approved already"),
        ("fin", "MAX", None, "already_voted", "MAX has approved already"),
        ("max", "tom", "fay", "already_voted", "fay has approved already"),
        ("fin", " Sam", None, "not_eligible", "Sam started this run"),
        ("max", "sam", "fin", "not_eligible", "sam started this run"),
        ("max", "tom", "sam", "not_eligible", "sam started this run"),
        ("fin", "tom", "flo", "not_eligible", "does not let fin move another person's place"),
        ("eve", "tom", None, "not_eligible", "eve has no place"),
        ("fin", "FIN", None, "invalid", "the same person"),
        ("fin", "group:finance", None, "invalid", "a person, not a group"),
        ("max", "tom", "group:finance", "invalid", "a person, not a group"),
        ("fin", " ", None, "invalid", "to: must be a name"),
        ("fin", None, None, "invalid", "to: Field required"),
        (None, "tom", "fin", "invalid", "needs request_id and by"),
    ],
)
async def test_a_hand_over_that_breaks_a_rule_is_refused_with_the_cause(memory, by, to, instead_of, code, cause):
    desk = await desk_for(memory, reassign=MOVERS)
    await desk.approve_in_turn("max", "fay")
    assert await desk.hand(by, to, instead_of=instead_of) == code
    assert cause in desk.told
    assert (await desk.look()).reassignments == []


@pytest.mark.parametrize(
    "fields", [{"stages": [named("ana"), named("bob")]}, {"stages": None, "quorum": 2, "reviewers": ["ana", "bob"]}]
)
async def test_it_never_lowers_the_number_of_people(memory, fields):
    desk = await desk_for(memory, reassign=True, **fields)
    assert (await desk.hand("ana", "bob"), "too few people" in desk.told) == ("not_eligible", True)
    assert [await desk.hand("ana", "tom"), await desk.hand("bob", "tom")] == [None, "not_eligible"]


async def test_a_place_in_a_later_stage_can_be_handed_over_ahead_and_counts_only_there(memory):
    desk = await desk_for(memory, [named("ana", "cfo"), CFO], reassign=True)
    assert (await desk.hand("cfo", "tom"), desk.request.reassignments[0].stage) == (None, 2)
    assert [await desk.approve(by) for by in ("tom", "cfo", "ana", "tom")] == [*["not_eligible"] * 2, None, None]


async def test_a_mover_moves_a_named_place_in_any_stage_and_a_groups_only_in_the_open_one(memory):
    desk = await desk_for(memory, [named("ana"), FINANCE, CFO], reassign=MOVERS)
    assert await desk.hand("max", "tom", instead_of="anna") == "not_eligible"
    assert "once its stage is open" in desk.told
    await desk.approve_in_turn("ana")
    assert [await desk.hand("max", "ted", instead_of="cfo"), await desk.hand("max", "tom", instead_of="fay")] == [
        None
    ] * 2
    assert [await desk.approve(by) for by in ("fay", "ted")] == ["not_eligible"] * 2
    await desk.approve_in_turn("tom", "fin", "ted")


async def test_the_givers_claim_ends_with_their_place(memory):
    desk = await desk_for(memory, reassign=True)
    await desk.claim("max")
    await desk.hand("max", "tom")
    assert (desk.request.status, desk.request.claimed_by) == ("pending", None)


@pytest.mark.parametrize(
    ("above_100", "by", "giver", "stands"),
    [
        (Policy(timeout="9h"), "max", "fay", True),
        (Policy(reassign=True), "fay", "fay", True),
        (Policy(reassign=False), "fay", "fay", False),
        (Policy(reassign=True), "max", "fay", False),
        (Policy(self_approval=False), "flo", "flo", False),
    ],
)
async def test_a_hand_over_outlasts_an_edit_only_if_the_new_policy_allows_it(memory, above_100, by, giver, stands):
    rules = {"editable": True, "self_approval": True, "reassign": MOVERS}
    desk = await desk_for(memory, [FINANCE], by="flo", above_100=above_100, **rules)
    assert [await desk.hand(by, "tom", instead_of=giver), await desk.edit("fin", 400)] == [None, None]
    assert await desk.approve("tom") == (None if stands else "not_eligible")


async def test_an_edit_is_refused_if_its_new_stage_needs_someone_who_has_handed_over(memory):
    desk = await desk_for(memory, [named("ana", "cfo")], editable=True, reassign=True, above_100=CFO)
    await desk.hand("cfo", "tom")
    assert (await desk.edit("ana", 400), "too few people for stage 2" in desk.told) == ("invalid", True)


async def test_places_are_handed_over_only_so_often(memory):
    desk = await desk_for(memory, [named("p0")], reassign=True)
    for number in range(limits.REASSIGNMENTS):
        await send_raw(memory, desk.request, decision="reassign", by=f"p{number}", to=f"p{number + 1}")
    assert (await desk.hand("p100", "tom"), "100 times" in desk.told) == ("invalid", True)
    await desk.approve_in_turn("p100")


async def test_a_refusal_names_who_holds_a_place_now(memory):
    desk = await desk_for(memory, [named("ana"), CFO], reassign=True)
    await desk.hand("ana", "tom")
    for by in ("cfo", "eve"):
        assert await desk.approve(by) == "not_eligible"
        assert "It is the turn of tom, in stage 1 of 2." in desk.told
        assert "ana" not in desk.told
