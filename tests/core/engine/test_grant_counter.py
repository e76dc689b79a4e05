"""Random grants, calls, revocations and delays, checked against a model that shares no code with gatepost."""

import asyncio
import secrets
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from gatepost import App, Policy, Refused
from gatepost.core.engine.grant_counter import GrantCounter
from gatepost.core.protocol.grant_records import CounterState, Draw
from gatepost.core.protocol.version import decode, encode
from gatepost.testing import MemoryClient
from tests.core.client.test_grants import refunds
from tests.stages import listed

GROUPS = {"ana": ["finance"], "ben": ["finance"], "cfo": [], "eve": ["sales"]}
CONDITIONS = {
    None: lambda amount, by: True,
    "params.amount <= 0.2": lambda amount, by: amount is not None and amount <= Fraction("0.2"),
    "by == 'sam' || params.order > 1": lambda amount, by: by == "sam",  # an error for anyone else
}
POLICIES = {
    "plain": None,
    "two": Policy(quorum=2),
    "cfo": Policy(reviewers=["cfo"]),
    "brief": Policy(standing=timedelta(minutes=10)),
    "own": Policy(self_approval=True),
}
LONGEST = 30


@dataclass
class Modelled:
    id: str
    sent: dict
    until: int
    uses: int | None
    budget: Fraction | None
    used: int = 0
    revoked: bool = False

    @property
    def spent(self):
        return self.used == self.uses or self.budget == 0

    def status(self, minute):
        return (
            "revoked" if self.revoked else "used_up" if self.spent else "expired" if minute >= self.until else "active"
        )

    def covers(self, order, amount, by, minute):
        maker = self.sent["by"]
        return (
            self.status(minute) == "active"
            and order != "two"
            and maker in (["cfo"] if order == "cfo" else ["ana", "ben"])
            and (maker != by or order == "own")
            and (order != "brief" or self.sent["lease"] <= timedelta(minutes=10))
            and CONDITIONS[self.sent["where"]](amount, by)
            and (self.budget is None or (amount is not None and 0 <= amount <= self.budget))
        )


class Grants(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        policy = Policy(reviewers=["group:finance"], standing=timedelta(minutes=LONGEST))
        self.client = MemoryClient(App(actions=[refunds(policy, lambda order: POLICIES[order])]))
        self.store, self.loop = self.client._memory.grants, asyncio.Runner()
        self.grants, self.minute = [], 0

    def teardown(self):
        self.loop.run(self.client.aclose())
        self.loop.close()

    async def make(self, by, lease, where=None, uses=None, budget=None):
        sent = {"by": by, "groups": GROUPS[by], "lease": timedelta(minutes=lease), "where": where, "uses": uses}
        sent |= {"budget": budget and {"amount": budget}, "id": secrets.token_hex(8)}
        try:
            grant = await self.client.grant("refund", **sent)
        except Refused:
            assert lease > LONGEST or sum(each.status(self.minute) == "active" for each in self.grants) == 20
            return
        assert lease <= LONGEST
        self.grants.append(Modelled(grant.id, sent, self.minute + lease, uses, budget and Fraction(budget)))

    async def end(self, grant, by):
        allowed = by in (grant.sent["by"], "ana", "ben")
        try:
            await self.client.revoke(grant.id, by=by, groups=GROUPS[by])
        except Refused:
            assert not allowed
        grant.revoked |= allowed and self.minute < grant.until

    def skip(self, minutes):
        """As a stalled worker sees it: time has passed, and no timer has fired."""
        self.client._memory.clock.now += timedelta(minutes=minutes)
        self.minute += minutes

    @rule(dice=st.randoms(use_true_random=True))
    def grant(self, dice):
        by, lease = dice.choice(["ana", "ana", "ben", "cfo"]), dice.choice([10, 20, 30, 31])
        bounds = dice.choice([None, *CONDITIONS]), dice.choice([None, 1, 2]), dice.choice([None, "0.3", "0.5"])
        self.loop.run(self.make(by, lease, *bounds))
        self.calls(dice)

    @precondition(lambda self: self.grants)
    @rule(dice=st.randoms(use_true_random=True))
    def revoke(self, dice):
        self.loop.run(self.end(dice.choice(self.grants[-3:]), dice.choice([*GROUPS])))
        for grant in self.grants:
            self.loop.run(self.end(grant, "eve"))

    @precondition(lambda self: self.grants)
    @rule(dice=st.randoms(use_true_random=True))
    def resend(self, dice):
        grant = dice.choice(self.grants)
        if payload := self.sent_for(grant):  # as on the wire, with no client to see that it is a resend
            self.loop.run(self.store.send("refund", "grant", payload))
        assert self.loop.run(self.client.grant("refund", **grant.sent)).id == grant.id

    def sent_for(self, grant):
        held = self.store._counters["refund"].state().held
        return next((each.message.encode() for each in held if each.grant.id == grant.id), None)

    @rule(minutes=st.sampled_from([1, 9, 10]))
    def wait(self, minutes):
        self.loop.run(self.client.advance(timedelta(minutes=minutes)))
        self.minute += minutes

    @precondition(lambda self: self.grants)
    @rule()
    def roll_over(self):
        old = self.store._counters["refund"]
        self.client._memory.clock.set_alarm(old, None, lambda: None)
        state = decode(CounterState, encode(old.state()), "The state")
        self.store._counters["refund"] = GrantCounter("refund", state, lambda: secrets.token_hex(6))
        self.store._record("refund")

    @precondition(lambda self: self.grants)
    @rule(dice=st.randoms(use_true_random=True))
    def calls(self, dice):
        for _ in range(4):
            order, by = dice.choice(["plain", "plain", "brief", *POLICIES]), dice.choice(["sam", "sam", "ana"])
            amount = dice.choice(["0.1", "0.2", "0.3", "0.4", "0", "-0.1", None])
            trouble = dice.choice([None] * 6 + ["answer lost", "answer lost", "revoked", "lapsed", "granted late"])
            self.loop.run(self.call(order, amount, by, trouble))

    async def call(self, order, amount, by, trouble):
        exact = amount and Fraction(amount)
        covering = [each for each in self.grants if each.covers(order, exact, by, self.minute)]
        grant = min(covering, key=lambda each: each.until, default=None)
        if trouble == "granted late" and (grant or order == "two"):
            trouble = None
        self.cause(trouble, grant)
        run = await self.client.propose("refund", {"order": order, "amount": amount}, by=by)
        vars(self.store).pop("ask", None), vars(self.store).pop("in_force", None)
        if grant:
            grant.used, grant.budget = grant.used + 1, grant.budget and grant.budget - exact
        assert run.status == ("completed" if grant and trouble not in ("revoked", "lapsed") else "waiting")
        approved = [each for each in await self.client.audit(run.run_id) if each.kind == "request.approved"]
        assert [(each.request.grant, each.by) for each in approved] == ([(grant.id, grant.sent["by"])] if grant else [])

    def cause(self, trouble, grant):
        """Have it happen inside the call: before its draw, just after it, or just before the action starts."""
        store, ask, in_force, lost = self.store, self.store.ask, self.store.in_force, []

        async def troubled_ask(action, question):
            if isinstance(question, Draw) and trouble == "answer lost" and not lost:
                lost.append(await ask(action, question))
                raise ConnectionError
            if not isinstance(question, Draw) and trouble == "revoked":
                await self.end(grant, "ana")
            if not isinstance(question, Draw) and trouble == "lapsed":
                self.skip(grant.until - self.minute)
            return await ask(action, question)

        async def late_grant(action):
            self.skip(1)
            await self.make("ben", 10)
            return await in_force(action)

        store.ask, store.in_force = troubled_ask, late_grant if trouble == "granted late" else in_force

    @invariant()
    def what_is_left_agrees(self):
        found = self.loop.run(listed(self.client.grants(ended=True)))
        assert {each.id: (each.status, each.used, each.budget_left.get("amount")) for each in found} == {
            each.id: (each.status(self.minute), each.used, each.budget) for each in self.grants
        }
        for grant in self.grants[-3:]:
            trail = self.loop.run(self.client.grant_audit(grant.id))
            assert [each.seq for each in trail] == [*range(1, len(trail) + 1)]
            assert sum(each.kind == "grant.used" for each in trail) == grant.used


def test_grants_and_model_agree():
    chosen = settings(
        max_examples=30,
        stateful_step_count=14,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(Grants), settings=chosen)
