"""Random reviews, judged by the engine and by a model of the rules, which must agree at every step.

An answer settles its request once. An action runs as approved, once per approval. Doubt means no.
"""

import asyncio
import json
from collections import Counter
from dataclasses import replace
from datetime import timedelta

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from pydantic import PositiveInt

from gatepost import App, Graph, Policy, Result, action
from gatepost.core.events import SETTLING
from gatepost.testing import MemoryClient
from tests.approvals import model
from tests.approvals.shop import ENDINGS, refusal

MINUTE = timedelta(minutes=1)
PROPOSED = {"A": 40, "B": 400}
SEEN = Counter()

MALFORMED = [
    {"decision": "approved!"},
    {"decision": ["approve"]},
    {"decision": "approve", "revision": True},
    {"decision": "approve", "by": " "},
    {"decision": "approve", "text": "no"},
    {"decision": "approve", "parms": {}},
    {"decision": "approve", "request_id": None},
    {"decision": "approve", "request_id": "run~0"},
    {"text": "approve if it is small"},
    {"text": "approved?"},
    {"data": True},
    {},
]


def tiers(group):
    return st.builds(
        model.Tier,
        group=st.sampled_from([group, group, None]),
        quorum=st.sampled_from([2, 1, 2, 3]),
        timeout=st.sampled_from([120, 45, None]),
        self_approval=st.booleans(),
    )


def shop(tier_of, paid):
    @action
    async def refund(order: str, amount: PositiveInt):
        paid.append((order, amount))

    @refund.policy
    async def policy(amount):
        tier = tier_of(amount)
        return Policy(
            reviewers=tier.group and [f"group:{tier.group}"],
            quorum=tier.quorum,
            timeout=tier.timeout and tier.timeout * MINUTE,
            self_approval=tier.self_approval,
            escalate_after=model.ESCALATE_AFTER * MINUTE,
            escalate_to=[model.ESCALATE_TO],
            editable=["amount"],
        )

    @refund.check
    async def check(before, after):
        return after.amount <= model.MOST

    async def plan(ctx):
        return Result.propose([refund.call(*each) for each in PROPOSED.items()])

    async def rest(ctx):
        return (
            Result.done(state={"rested": False}) if ctx.state.get("rested") else Result.listen(state={"rested": True})
        )

    graph = Graph("refunds", max_steps=1000).add_node("plan", plan, actions=[refund]).add_node("rest", rest)
    return App(graph.add_edge("plan", "rest", on=ENDINGS).add_edge("rest", "plan"))


class Reviews(RuleBasedStateMachine):
    """Signals go in raw, so that no check of the client's hides a fault of the engine's."""

    def __init__(self):
        super().__init__()
        self.runner = asyncio.Runner()
        self.run = self.runner.run
        self.client = None

    @initialize(small=tiers("support"), large=tiers("finance"), dice=st.randoms(use_true_random=True))
    def serve(self, small, large, dice):
        # The details of a decision are rolled: Hypothesis favours repeats, and few reviews would get far.
        self.pick = dice.choice
        self.tier_of = lambda amount: large if amount > model.LARGE else small
        self.paid, self.now = [], 0
        self.client = MemoryClient(shop(self.tier_of, self.paid))
        self.start()

    def teardown(self):
        if self.client:
            self.run(self.client.aclose())
        self.runner.close()

    def start(self):
        self.paid.clear()
        self.reviews, self.sent = {}, []
        self.run_id = self.run(self.client.invoke("refunds", by=model.STARTER)).run_id
        self.adopt()

    def adopt(self):
        requests = self.run(self.client.get(self.run_id)).requests
        assert len(requests) == len(PROPOSED)
        for request, (order, amount) in zip(requests, PROPOSED.items(), strict=True):
            assert request.id not in self.reviews
            tier = self.tier_of(amount)
            deadline = tier.timeout and self.now + tier.timeout
            self.reviews[request.id] = model.Review(order, amount, self.now, [tier], deadline)

    @property
    def execution(self):
        return self.client._memory._runs[self.run_id][-1]

    @property
    def open(self):
        return [id for id, review in self.reviews.items() if review.status == "open"]

    def pass_time(self, minutes):
        self.now += minutes
        for review in self.reviews.values():
            review.catch_up(self.now)

    def send(self, signal, *, early=0, outage=0):
        """The receipt that the signal adds to the audit, if any.

        No worker is up for `early` minutes before it arrives and `outage` minutes after, so no timer fires then.
        """

        async def deliver():
            clock, execution = self.client._memory.clock, self.execution
            seq = execution.run.journal.seq
            clock.now += early * MINUTE
            execution.signal("resume", json.dumps(signal).encode())
            clock.now += outage * MINUTE
            execution.inputs[-1] = replace(execution.inputs[-1], seen=clock.now)
            await self.client.advance(timedelta(0))
            return [event.receipt for event in (await self.client.audit(self.run_id))[seq:] if event.receipt]

        (receipt,) = self.run(deliver()) or [None]
        return receipt

    def decide(self, decision, edit=None):
        pick = self.pick
        id = pick(self.open * 6 + list(self.reviews))
        review, who = self.reviews[id], pick([*model.GROUPS, "ana", "bob", "ana", "bob", "lea", None])
        if decision == "release":
            who = pick([review.holder or who, who])
        revision = pick([review.revision] * 6 + [1, review.revision + 1])
        lease, early, outage = pick([5, 20, 60]), pick([0] * 9 + [20, 45]), pick([0] * 9 + [20, 45])
        signal = {
            "id": f"click-{len(self.sent)}",
            "request_id": id,
            "decision": decision,
            "by": who and pick([who, who.upper(), f" {who.title()}\n"]),
            "groups": model.GROUPS.get(who, []),
            "revision": revision,
            "params": edit,
            "lease": f"{lease}m" if decision == "claim" else None,
        }
        self.pass_time(early)
        objections = review.objections(self.now, decision, who, revision, edit, self.tier_of)
        if not objections:
            review.apply(self.now, decision, who, edit, lease, self.tier_of)
        self.pass_time(outage)
        receipt = self.send(signal, early=early, outage=outage)
        assert receipt.code in (objections or {None}), (signal, receipt)
        assert receipt.accepted == (not objections)
        self.sent.append((signal, receipt))
        SEEN[receipt.code or receipt.status] += 1

    @rule(decisions=st.lists(st.sampled_from(["approve"] * 5 + ["claim"] * 2 + ["release", "reject"]), max_size=4))
    def review(self, decisions):
        for decision in ["approve", *decisions]:
            self.decide(decision)

    @rule()
    def edit(self):
        edits = [{"amount": amount} for amount in (4, 40, 400, 900, 4, 900, 0, 5000, "all")]
        self.decide("approve", self.pick([*edits, {"order": "C"}]))
        self.decide("approve")

    @rule()
    def resend(self):
        for signal, receipt in [self.pick(self.sent) for _ in self.sent[:2]]:
            assert self.send(signal) is None
            if receipt.accepted:
                assert self.send(signal | {"by": "bob", "comment": "another"}).code == "invalid"

    @rule()
    def send_nonsense(self):
        id = self.pick(self.open or list(self.reviews))
        sound = {"request_id": id, "by": "ana", "groups": model.GROUPS["ana"], "revision": self.reviews[id].revision}
        signal = self.pick([*(sound | change for change in MALFORMED), "approve", ["approve"], True])
        assert not self.send(signal).accepted

    @rule(minutes=st.sampled_from([5, 15, 30, 45]))
    def wait(self, minutes):
        self.pass_time(minutes)
        self.run(self.client.advance(minutes * MINUTE))

    @rule()
    def roll_over(self):
        before = self.execution
        before.history_events = 10**6
        before._put(self.client.now)
        self.run(self.client.advance(timedelta(0)))
        assert self.execution is not before

    @rule(racing=st.booleans())
    def cancel(self, racing):
        async def cancel(id):
            vote = {"by": "bob", "groups": model.GROUPS["bob"], "revision": self.reviews[id].revision}
            if racing:
                self.execution.signal("resume", json.dumps({"request_id": id, "decision": "approve", **vote}).encode())
            await self.client._memory.cancel(self.run_id, "")
            assert (await self.client.wait(self.run_id)).status == "cancelled"
            assert (await refusal(self.client.approve(id, **vote))).code in ("already_settled", "expired")

        if len(self.sent) >= 8:
            self.run(cancel((self.open or list(self.reviews))[0]))
            for id in self.open:
                self.reviews[id].status, self.reviews[id].holder = "cancelled", None
            SEEN["cancelled"] += 1
            self.compare()
            self.start()

    @invariant()
    def engine_and_model_agree(self):
        self.compare()
        if not self.open:
            self.run(self.client.send(self.run_id, "the same again"))
            self.run(self.client.advance(timedelta(0)))
            self.adopt()

    def compare(self):
        approved = [(each.order, each.amount) for each in self.reviews.values() if each.status == "approved"]
        assert sorted(self.paid) == sorted(approved)
        trail = self.run(self.client.audit(self.run_id))
        assert [event.seq for event in trail] == list(range(1, len(trail) + 1))
        settled = [event.request_id for event in trail if event.kind in SETTLING]
        assert sorted(settled) == sorted(self.reviews.keys() - self.open)
        for id, request in {event.request_id: event.request for event in trail if event.request is not None}.items():
            review = self.reviews[id]
            status = "under_review" if review.votes or review.holder else "pending"
            assert request.status == (status if review.status == "open" else review.status)
            assert (request.params, request.revision) == (
                {"order": review.order, "amount": review.amount},
                review.revision,
            )
            assert [vote.by.strip().lower() for vote in request.votes if vote.decision == "approve"] == review.votes
            assert (request.claimed_by and request.claimed_by.strip().lower()) == review.holder


def test_engine_and_model_agree_on_random_reviews():
    chosen = settings(
        max_examples=40, stateful_step_count=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(seed(1)(Reviews), settings=chosen)
    met = "approved rejected cancelled already_settled expired not_eligible claimed already_voted stale invalid"
    assert [each for each in met.split() if not SEEN[each]] == []
