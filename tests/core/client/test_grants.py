"""Standing approvals, as a program that makes and uses them sees them."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel
from structlog.testing import capture_logs

from gatepost import App, Invalid, NotFound, Policy, Refused, Unavailable, action
from gatepost.core.model.grant import ACTIVE_GRANTS
from gatepost.mcp.config import RuleEntry
from gatepost.mcp.rules import Rule, ToolRules
from tests.core.engine.shop import proposing
from tests.stages import listed

HOUR = timedelta(hours=1)
FINANCE = Policy(reviewers=["group:finance"], standing=8 * HOUR)
ANA = {"by": "ana", "groups": ["finance"]}


class Line(BaseModel):
    price: Decimal


def refunds(policy=FINANCE, computed=None, effect=None, **options):
    @action(policy=policy, **options)
    async def refund(order: str, amount: Decimal | None, fee: float = 0, lines: tuple[Line, ...] = ()) -> str:
        if effect:
            await effect(order)
        return order

    if computed:
        refund.policy(computed)
    return refund


async def serve(stage, *args, **options):
    return await stage.serve(App(actions=[refunds(*args, **options)]))


async def passes(client, amount, by="sam", **params):
    """Whether such a call runs with nobody asked."""
    run = await client.propose("refund", {"order": "A-1", "amount": amount, **params}, by=by)
    assert run.status in ("completed", "waiting"), run
    return run.status == "completed"


async def test_a_grant_approves_calls_within_its_bounds_until_it_is_revoked(stage):
    client = await serve(stage)
    earlier = await client.propose("refund", {"order": "A-0", "amount": 1})
    grant = await client.grant("refund", where="params.amount <= 50", lease=HOUR, uses=9, budget={"amount": 99}, **ANA)
    outcome = await client.call("refund", {"order": "A-1", "amount": "49.90"}, by="sam")
    request = await client.request(outcome.request_id)
    assert (outcome.result, outcome.by, request.approved, request.grant) == ("A-1", "ana", True, grant.id)
    assert not await passes(client, "50.01")
    assert not await passes(client, "49.11")
    (now,) = await listed(client.grants())
    assert (now.id, now.used, now.uses_left, now.budget_left) == (grant.id, 1, 8, {"amount": Decimal("49.10")})

    with pytest.raises(Refused, match="eve may not revoke") as refused:
        await client.revoke(grant.id, by="eve")
    assert refused.value.code == "not_eligible"
    revoked = await client.revoke(f" {grant.id}\n", by="ben", groups=["Finance"])
    assert (revoked.status, revoked.revoked_by) == ("revoked", "ben")
    assert await client.revoke(grant.id, **ANA) == revoked
    assert not await passes(client, 1)
    assert (await client.get(earlier.run_id)).status == "waiting"
    assert (await listed(client.grants()), await listed(client.grants(ended=True))) == ([], [revoked])
    assert [(each.seq, each.kind, each.by, each.request_id) for each in await client.grant_audit(grant.id)] == [
        (1, "grant.made", "ana", None),
        (2, "grant.used", None, request.id),
        (3, "signal.refused", "eve", None),
        (4, "grant.revoked", "ben", None),
    ]


async def test_a_grant_counts_only_where_its_makers_one_vote_would(memory):
    def computed(amount):
        return {100: Policy(quorum=2), 200: Policy(reviewers=["cfo"]), 300: Policy(standing=HOUR / 2)}.get(amount)

    client = await serve(memory, computed=computed)
    grant = await client.grant("refund", lease=HOUR, budget={"amount": 5000}, **ANA)
    assert not await passes(client, 5, by=" ANA")
    assert [await passes(client, amount) for amount in (100, 200, 300, -500, None, 5001)] == [False] * 6
    assert await listed(client.grants()) == [grant]
    assert await passes(client, 5000)


async def test_a_computed_policy_cannot_lengthen_a_lease_or_turn_grants_on(memory):
    client = await serve(memory, computed=lambda: Policy(standing=99 * HOUR))
    assert (await client.propose("refund", {"order": "A", "amount": 1})).requests[0].policy.standing == 8 * HOUR
    await client.grant("refund", lease=HOUR, **ANA)
    await serve(memory, None, computed=lambda: FINANCE)
    with capture_logs() as logs:
        assert not await passes(client, 1)
    assert [each["field"] for each in logs if each["log_level"] == "warning"] == ["standing"]


@pytest.mark.parametrize(
    ("where", "covered"),
    [
        ("params.amount == 0.1 && params.fee + params.amount == 0.3", True),
        ("params.lines.all(line, line.price < 10)", True),
        ('params["amount"] < 1 && by == "sam" && run_id.startsWith("call-")', True),
        ("params.amount > 0.1", False),
        ("params.order < 5", False),
        ("params.lines[3].price < 10", False),
        ("params.amount", False),
    ],
)
async def test_numbers_in_a_condition_are_exact_and_an_error_is_no_match(memory, where, covered):
    client = await serve(memory)
    await client.grant("refund", where=where, lease=HOUR, **ANA)
    assert await passes(client, "0.10", fee=0.2, lines=[{"price": "9.99"}]) is covered


async def test_a_budget_is_spent_to_the_last_digit(memory):
    client = await serve(memory)
    await client.grant("refund", lease=HOUR, budget={"fee": 0.3, "amount": "1" + "0" * 30}, **ANA)
    assert not await passes(client, "1E-200", fee=0.1)
    assert [await passes(client, "0.01", fee=0.1) for _ in range(4)] == [True, True, True, False]
    (grant,) = await listed(client.grants(ended=True))
    assert (grant.status, grant.budget_left) == ("used_up", {"fee": 0, "amount": Decimal("9" * 30 + ".97")})


async def test_a_grant_ends_with_its_lease(memory):
    client = await serve(memory)
    grant = await client.grant("refund", lease="1 hour", **ANA)
    await client.advance("59m 59s")
    assert await passes(client, 1)
    await client.advance("1s")
    assert not await passes(client, 1)
    assert (await client.revoke(grant.id, **ANA)).status == "expired"
    assert (await client.grant_audit(grant.id))[-1].kind == "grant.expired"


@pytest.mark.parametrize("change", ["revoked", "lapsed", "other reviewers", "no standing", "unreachable"])
async def test_a_call_that_was_approved_but_has_not_started_goes_to_a_person_in_any_doubt(memory, monkeypatch, change):
    client = await serve(memory)
    grant, store = await client.grant("refund", lease=HOUR, uses=1, **ANA), client._memory.grants
    ask = store.ask

    async def unreachable(*_):
        raise Unavailable("Temporal is down.")

    async def draw_and_change(*args):
        answer = await ask(*args)
        monkeypatch.setattr(store, "ask", unreachable if change == "unreachable" else ask)
        if change == "revoked":
            await client.revoke(grant.id, **ANA)
        elif change == "lapsed":
            monkeypatch.setattr(type(store), "now", grant.until)
        elif change != "unreachable":
            policy = Policy(reviewers=["cfo"], standing=HOUR) if change == "other reviewers" else Policy()
            client._memory._serve(App(actions=[refunds(policy)]))
        return answer

    monkeypatch.setattr(store, "ask", draw_and_change)
    run = await client.propose("refund", {"order": "A-1", "amount": 1})
    (withheld,) = [each for each in await client.audit(run.run_id) if each.kind == "action.withheld"]
    assert grant.id in withheld.text
    assert (run.status, run.requests[0].grant) == ("waiting", None)
    await client.approve(run.requests[0].id, by="cfo", groups=["finance"])
    assert (await client.result(run.run_id)).status == "completed"


async def test_a_draw_whose_answer_was_lost_counts_once(memory, monkeypatch):
    client = await serve(memory)
    await client.grant("refund", lease=HOUR, uses=1, **ANA)
    await client.grant("refund", lease=2 * HOUR, uses=1, **ANA)
    store = client._memory.grants
    ask = store.ask

    async def lose_answer(*args):
        monkeypatch.setattr(store, "ask", ask)
        await ask(*args)
        raise ConnectionError

    monkeypatch.setattr(store, "ask", lose_answer)
    assert await passes(client, 1)
    assert {each.lease: each.used for each in await listed(client.grants(ended=True))} == {HOUR: 1, 2 * HOUR: 0}


def desk(refund):
    return proposing(refund.call("A-1", Decimal(5)), name="desk")


async def test_a_person_is_asked_after_an_unknown_outcome_a_fork_or_a_retry(memory):
    endings = ["lost", "done", "done", "failed"]

    async def effect(_):
        if (ending := endings.pop(0)) == "failed":
            raise RuntimeError("The bank said no.")
        if ending == "lost":
            asyncio.current_task().cancel()  # as when its worker stops
            await asyncio.sleep(0)

    client = await memory.serve(desk(refunds(effect=effect)))
    grant = await client.grant("refund", lease=HOUR, **ANA)
    lost = await client.invoke("desk")
    assert "Outcome unknown" in lost.requests[0].reason
    (again,) = (
        await client.resume(lost.run_id, request_id=lost.requests[0].id, data={"happened": False}, **ANA)
    ).requests
    assert (again.action, again.status) == ("refund", "pending")
    await client.approve(again.id, **ANA)
    await client.result(lost.run_id)

    done, failed = await client.invoke("desk"), await client.invoke("desk")
    assert (done.status, failed.status) == ("completed", "failed")
    followers = [await client.fork(done.run_id, step=step) for step in (0, 1)] + [await client.retry(failed.run_id)]
    assert [(await client.wait(each.run_id)).status for each in followers] == ["waiting"] * 3
    assert (await client.grant_audit(grant.id))[-1].grant.used == 3


async def test_a_grant_never_answers_allow(memory):
    client = await serve(memory)
    await client.grant("refund", lease=HOUR, **ANA)
    assert (await client.allow("Pay?", "refund", {"amount": 1})).status == "pending"


async def test_a_grant_that_is_sent_again_is_made_once_and_stays_revoked(stage):
    client = await serve(stage)
    first, second = await asyncio.gather(*(client.grant("refund", lease=HOUR, id="k", **ANA) for _ in range(2)))
    assert first == second
    revoked = await client.revoke(first.id, by="ana")
    assert await client.grant("refund", lease=HOUR, id="k", **ANA) == revoked
    with pytest.raises(Refused, match="was used for another"):
        await client.grant("refund", lease=2 * HOUR, id="k", **ANA)


@pytest.mark.parametrize(
    ("given", "field", "words"),
    [
        ({"lease": "9h"}, "lease", "allows 8 hour"),
        ({"lease": "soon"}, "lease", "not a duration"),
        ({"lease": None}, "lease", "required"),
        ({"where": "params.amount <="}, "where", "is not CEL"),
        ({"where": "params.amout < 5"}, "where", "Did you mean 'amount'"),
        ({"where": "params['Amount'] < 5"}, "where", "Did you mean 'amount'"),
        ({"where": "amount < 5"}, "where", "no variable 'amount'"),
        ({"where": " \n"}, "where", "blank"),
        ({"budget": {"order": 5}}, "budget", "'order' is not a number"),
        ({"budget": {"total": 5}}, "budget", "no parameter 'total'"),
        ({"budget": {"amount": -5}}, "budget.amount", "greater than 0"),
        ({"budget": {"amount": float("nan")}}, "budget.amount", "finite"),
        ({"budget": {"amount": "1e99"}}, "budget.amount", "38 digits"),
        ({"budget": {"amount": True}}, "budget.amount", "Decimal input"),
        ({"budget": 500}, "budget", "dictionary"),
        ({"uses": 0}, "uses", "greater than or equal to 1"),
        ({"by": " "}, "by", "must be a name"),
        ({"action": "refnud"}, "action", "Did you mean 'refund'"),
    ],
)
async def test_a_grant_that_could_not_work_is_refused_with_the_cause(memory, given, field, words):
    client = await serve(memory)
    with pytest.raises(Refused, match=words) as refused:
        await client.grant(**{"action": "refund", "lease": HOUR, **ANA, **given})
    assert (refused.value.code, list(refused.value.receipt.errors)) == ("invalid", [field])
    assert await listed(client.grants(ended=True)) == []


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"policy": None}, "invalid", "does not have standing"),
        ({"policy": Policy(reviewers=["cfo"], standing=HOUR)}, "not_eligible", "among the reviewers of refund: cfo"),
        ({"policy": Policy(quorum=2, standing=HOUR)}, "invalid", "needs 2 approvals"),
        ({"policy": Policy(stages=[Policy(), Policy()], standing=HOUR)}, "invalid", "needs 2 approvals"),
        ({"risk": "high", "computed": lambda: None}, "invalid", "needs 2 approvals"),
    ],
)
async def test_a_maker_whose_vote_could_never_settle_a_call_is_refused(memory, options, code, words):
    client = await serve(memory, **options)
    with pytest.raises(Refused, match=words) as refused:
        await client.grant("refund", lease=HOUR, **ANA)
    assert refused.value.code == code


async def test_under_rules_a_grant_covers_only_what_a_rule_with_standing_matches(memory):
    small = RuleEntry(tools=["refund"], when="params.fee < 5", policy={"reviewers": ["ana"], "standing": "1h"})
    other = RuleEntry(tools=["refund"], when="params.fee > 9", policy={"reviewers": ["cfo"], "standing": "8h"})
    refund = refunds(None)
    refund._definition.rules = ToolRules("pin", [Rule.of(1, small), Rule.of(2, other)])
    client = await memory.serve(App(actions=[refund]))
    with pytest.raises(Refused, match="allows 1 hour"):
        await client.grant("refund", lease=2 * HOUR, by="ana")
    await client.grant("refund", lease=HOUR, by="ana")
    assert [await passes(client, 1, fee=fee) for fee in (1, 7, 10)] == [True, False, False]


async def test_a_grant_must_name_one_action(memory):
    client = await memory.serve(App(desk(refunds()), actions=[refunds()]))
    with pytest.raises(Refused, match="2 different actions are named 'refund'"):
        await client.grant("refund", lease=HOUR, **ANA)


async def test_limits_and_unknown_ids_are_named(memory):
    client = await serve(memory)
    made = [await client.grant("refund", lease=HOUR, **ANA) for _ in range(ACTIVE_GRANTS)]
    with pytest.raises(Refused, match="20 active grants"):
        await client.grant("refund", lease=HOUR, **ANA)
    await client.revoke(made[0].id, **ANA)
    await client.grant("refund", lease=HOUR, **ANA)
    with pytest.raises(Invalid, match="the limit is 16,000"):
        await client.grant("refund", lease=HOUR, where="x" * 20_000, **ANA)
    for id in ("refund", "refund@0", "a/b@0", ""):
        with pytest.raises(NotFound) as missing:
            await client.revoke(id, **ANA)
        assert missing.value.code == "unknown_grant"


async def test_those_whom_only_a_computed_policy_may_name_leave_room_for_the_reviewers(memory):
    client = await serve(memory, computed=lambda amount: None)
    for number in range(ACTIVE_GRANTS // 2):
        await client.grant("refund", lease=HOUR, by=f"outsider-{number}")
    with pytest.raises(Refused, match="10 active grants by people whom its policy= does not name"):
        await client.grant("refund", lease=HOUR, by="eve")
    await client.grant("refund", lease=HOUR, **ANA)
    assert await passes(client, 1)


async def test_a_grant_does_not_cover_another_action_that_is_deployed_under_its_name(memory):
    first = refunds()
    client = await memory.serve(App(actions=[first]))
    await client.grant("refund", lease=HOUR, **ANA)
    client._memory._serve(App(desk(refunds()), actions=[first]))
    assert (await client.invoke("desk")).status == "waiting"


async def test_a_call_of_the_makers_own_is_withheld_once_self_approval_is_gone(memory, monkeypatch):
    client = await serve(memory, Policy(reviewers=["group:finance"], standing=HOUR, self_approval=True))
    await client.grant("refund", lease=HOUR, **ANA)
    assert await passes(client, 1, by="ana")
    store = client._memory.grants
    ask = store.ask

    async def draw_and_deploy(*args):
        client._memory._serve(App(actions=[refunds()]))
        return await ask(*args)

    monkeypatch.setattr(store, "ask", draw_and_deploy)
    assert not await passes(client, 1, by="ana")
