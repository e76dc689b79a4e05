"""What a policy with stages may hold, what it inherits, and whether people can meet it."""

from itertools import permutations, product

import pytest

from gatepost import App, GraphError, Invalid, Policy, Risk
from gatepost.core.model.feasibility import check_feasible, first_unmet
from gatepost.core.model.policy import any_one_of, for_action, inherit, stages_of
from tests.core.engine.office import CFO, CHAIN, FINANCE, MANAGER, named
from tests.core.engine.shop import refunding


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"stages": []}, "stages: there must be 1 to 10, not 0"),
        ({"stages": iter([])}, "stages: there must be 1 to 10, not 0"),
        ({"stages": [MANAGER] * 11}, "stages: there must be 1 to 10, not 11"),
        ({"stages": (MANAGER for _ in range(11))}, "stages: there must be 1 to 10, not 11"),
        ({"stages": [MANAGER, Policy(stages=[CFO])]}, "stage 2 has stages of its own"),
        ({"stages": [Policy(standing="1h")]}, "stage 1 has standing"),
        ({"stages": CHAIN, "reviewers": ["ana"]}, "reviewers and quorum go in each stage"),
        ({"stages": CHAIN, "quorum": 2}, "reviewers and quorum go in each stage"),
        ({"stages": [MANAGER, {"reviewers": []}]}, "in stage 2, reviewers"),
        ({"stages": [{"reviewer": ["ana"]}]}, "in stage 1, reviewer"),
        ({"stages": ["ana"]}, "in stage 1"),
        ({"stages": "ana"}, "stages: .*list"),
        ({"reassign": "yes"}, "reassign must be True, False or a list"),
        ({"reassign": []}, "reassign must be True, False or a list"),
        ({"reassign": ["group:"]}, "group's name"),
    ],
)
def test_malformed_stages_are_refused_with_the_cause(fields, cause):
    with pytest.raises(Invalid, match=cause):
        Policy(**fields)


@pytest.mark.parametrize(
    ("stages", "cause"),
    [
        ([named("ana"), named(" ANA")], "Stage 2 .* nobody counts in two stages.* ana"),
        ([named("ana", "bob"), named("ana", "bob"), named("bob", "ana")], "Stage 3 .* nobody counts in two stages"),
        ([MANAGER, named("ana", quorum=2)], "Stage 2 .* needs 2 approval.* only ana"),
        ([named("ana"), named("ana", escalate_to=["bob"], escalate_after="2h", timeout="1h")], "Stage 2"),
        ([MANAGER, Policy(escalate_to=["bob"])], "Stage 2 .* no escalate_after"),
    ],
)
def test_stages_that_different_people_cannot_meet_fail_when_the_app_is_built(stages, cause):
    with pytest.raises(GraphError, match=cause):
        App(actions=[refunding(policy=Policy(stages=stages))[0]])


def test_the_starter_is_not_counted_on_unless_the_stage_allows_it():
    check_feasible(Policy(stages=[named("sam", self_approval=True), CFO]), ["Sam"])
    with pytest.raises(Invalid, match=r"Stage 1 .* Sam started the run"):
        check_feasible(Policy(stages=[named("sam"), CFO]), ["Sam"])


def test_stages_can_be_met_just_when_some_order_of_the_people_meets_them():
    lists = [{"a"}, {"a", "b"}, {"b", "c"}, {"a", "c", "d"}, {"a", "b", "c", "d"}]
    for needs in product([(count, people) for count in (1, 2) for people in lists], repeat=3):
        seats = [people for count, people in needs for _ in range(count)]
        met = any(all(map(set.__contains__, seats, order)) for order in permutations("abcd", len(seats)))
        assert (first_unmet(list(needs)) is None) == met, needs


@pytest.mark.parametrize(
    ("own", "app", "merged"),
    [
        (Policy(stages=CHAIN), named("ana", quorum=3, timeout="1h"), Policy(stages=CHAIN, timeout="1h")),
        (named("ana"), Policy(stages=CHAIN, timeout="1h"), named("ana", timeout="1h")),
        (Policy(quorum=2), Policy(stages=CHAIN), Policy(quorum=2)),
        (Policy(timeout="1h"), Policy(stages=CHAIN), Policy(stages=CHAIN, timeout="1h")),
        (Policy(stages=[CFO]), Policy(stages=CHAIN), Policy(stages=[CFO])),
        (Policy(quorum=2), named("ana", "bob"), named("ana", "bob", quorum=2)),
    ],
)
def test_the_nearest_policy_that_says_who_decides_says_all_of_it(own, app, merged):
    assert inherit(own, app) == merged


def test_a_stage_takes_from_the_whole_what_it_leaves_unset_but_not_the_timeout():
    whole = {"remind_every": "1h", "editable": True, "self_approval": True, "reassign": True}
    own = {"remind_every": "2h", "editable": False, "self_approval": False, "reassign": False}
    policy = Policy(stages=[MANAGER, named("cfo", **own)], timeout="9h", **whole)
    assert stages_of(policy) == [named("group:managers", quorum=1, **whole), named("cfo", quorum=1, **own)]


@pytest.mark.parametrize(("stages", "quorums"), [([MANAGER], [2]), ([MANAGER, CFO], [1, 1]), ([FINANCE], [2])])
def test_all_stages_together_meet_the_risks_minimum(stages, quorums):
    assert [each.quorum for each in stages_of(for_action(Risk.HIGH, Policy(stages=stages), None))] == quorums


def test_a_question_for_one_person_goes_to_all_who_could_have_approved():
    stages = [named("ana", escalate_to=["lea"], escalate_after="1h", reassign=True), named("cfo", reassign=True)]
    expected = named("ana", "cfo", escalate_to=["lea"], escalate_after="1h", reassign=True, timeout="9h")
    assert any_one_of(Policy(stages=stages, timeout="9h", editable=True)) == expected
    assert any_one_of(Policy(stages=[CFO, Policy()])).reviewers is None
