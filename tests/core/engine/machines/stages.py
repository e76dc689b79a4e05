"""One call in stages, and random votes, edits, claims, hand-overs, comments, outages and jumps of the clock."""

from collections import Counter, defaultdict
from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from gatepost import App, Policy, action
from gatepost.testing import MemoryClient
from tests.core.engine import stage_model as model
from tests.core.engine.machines.base import MINUTE, Machine
from tests.core.engine.stage_model import Move

LARGE = 100
PEOPLE = list(model.GROUPS)
REASSIGN = {model.NOBODY: False, model.OWN: True, model.ANYONES: [model.MOVER]}
QUORUMS = {("group:managers",): [1], ("group:finance",): [1, 2], ("ana", "cfo", "sam"): [1], ("bob", "cfo"): [1, 2]}


def policy_of(rules):
    def stage(each):
        escalation = {"escalate_after": model.ESCALATE_AFTER * MINUTE, "escalate_to": [model.ESCALATE_TO]}
        own = {
            "reviewers": list(each.reviewers),
            "quorum": each.quorum,
            "timeout": each.timeout and each.timeout * MINUTE,
        }
        return Policy(
            **own,
            self_approval=each.self_approval,
            reassign=REASSIGN[each.reassign],
            **escalation if each.escalates else {},
        )

    return Policy(
        stages=list(map(stage, rules.stages)), timeout=rules.timeout and rules.timeout * MINUTE, editable=True
    )


class Stages(Machine):
    CASES = " ".join([*model.CODES, "approved rejected went_back grew handed_on undone"])

    @initialize(dice=st.randoms(use_true_random=True))
    def serve(self, dice):
        self.dice, self.pick, self.paid, self.now = dice, dice.choice, [], 0
        self.tried = Counter()

        @action
        async def pay(amount: int):
            self.paid.append(amount)

        pay.policy(lambda amount: policy_of(self.rules_for(amount)))
        self.client = MemoryClient(App(actions=[pay]))
        self.start()

    def rules_for(self, amount):
        return self.rules[amount > LARGE]

    def start(self):
        pick = self.pick
        clocks = {reviewers: (pick([None, None, 60]), pick([True, False])) for reviewers in QUORUMS}

        def stage(reviewers, likely):
            allows = pick([True, False]), pick([model.NOBODY, model.ANYONES, likely, likely])
            return model.Stage(reviewers, pick(QUORUMS[reviewers]), *clocks[reviewers], *allows)

        def rules(likely):
            chosen = self.dice.sample(list(QUORUMS), pick([2, 3]))
            return model.Rules([stage(each, likely) for each in chosen], pick([None, None, 100, 200]))

        self.rules = rules(model.ANYONES), rules(model.OWN)
        stages, timeout = self.rules[0]
        self.chain = model.Chain(self.rules_for, 40, stages, self.now, model.after(self.now, timeout), now=self.now)
        self.paid.clear()
        self.follow(self.run(self.client.propose("pay", {"amount": 40}, by=model.STARTER.title())))
        self.epoch = self.client.now - self.now * MINUTE
        [self.id] = self.shown([])

    def moves(self, kind):
        if kind == "reassign":
            pairs = [(giver, self.pick([*PEOPLE, "tom", "tim", "cfo", "sam"])) for giver in PEOPLE * 2]
            movers = [model.MOVER] * 5 + ["mia"]
            return [Move(kind, by, giver=giver, to=to) for giver, to in pairs for by in (giver, self.pick(movers))]
        if kind == "edit":
            return [Move("approve", by, self.pick([0, LARGE]) + self.chain.revision) for by in PEOPLE]
        moves = [Move(kind, by, words="Why?" if kind == "comment" else None) for by in PEOPLE]
        return moves + [move._replace(behind=True) for move in moves if self.chain.revision > 1]

    def rarest(self, found, count):
        """A move from each of the sorts that have been tried least. Chance alone seldom finds those."""
        sorts = sorted(found, key=lambda sort: (self.tried[sort], self.dice.random()))[:count]
        self.tried.update(sorts)
        return [self.pick(found[sort]) for sort in sorts]

    def sound(self, kind):
        """A move that must count, if there is one."""
        chain, found = self.chain, defaultdict(list)
        for move in self.moves(kind):
            if not chain.reasons(move):
                people = move.by == model.STARTER, move.giver == move.by, chain.holder in (move.giver, move.by)
                found[kind, *people, move.by in chain.votes, (move.amount or 0) > LARGE, chain.at > 0].append(move)
        return self.rarest(found, 1)

    def near_misses(self):
        """For each rule and kind of move, one against which only that rule stands."""
        found = defaultdict(list)
        for kind in ("approve", "edit", "reject", "claim", "reassign", "comment"):
            for move in self.moves(kind):
                if len(reasons := self.chain.reasons(move)) == 1:
                    found[kind, *reasons, self.chain.escalated and move.by == model.ESCALATE_TO].append(move)
        return self.rarest(found, 4)

    def judge(self, move, recorded):
        """The signal for a move, and the codes that it may get. The model takes the move, if it counts."""
        chain, spelt = self.chain, lambda name: name and self.pick([name, name.upper(), f" {name.title()}\n"])
        signal = {
            "request_id": self.id,
            "decision": move.decision,
            "by": spelt(move.by),
            "groups": [] if (move.decision, move.by) == ("comment", model.STARTER) else model.GROUPS[move.by],
            "revision": chain.revision - move.behind,
            "params": move.amount and {"amount": move.amount},
            "comment": move.words,
            "to": spelt(move.to),
            "instead_of": spelt(move.giver if move.giver != move.by else self.pick([None, move.giver])),
        }
        if reasons := chain.reasons(move):
            self.met(*reasons if len(reasons) == 1 else ["several"])
        else:
            before = replace(chain, hand_overs=list(chain.hand_overs))
            chain.apply(move, recorded)
            for case in model.holding(
                went_back=move.amount and before.at,
                grew=len(chain.stages) > len(before.stages),
                undone=len(chain.hand_overs) < len(before.hand_overs),
                handed_on=any(each.to == move.giver for each in before.hand_overs),
            ):
                self.met(case)
        return signal, {model.CODES[reason] for reason in reasons} or {None}

    @rule()
    def step(self):
        """A move that counts, between near misses. They all arrive together, perhaps while no worker is up."""
        kind = self.pick(["approve"] * 9 + ["edit"] * 4 + ["reassign"] * 6 + ["claim", "comment"] * 2 + ["reject"])
        early, outage = self.pick([0] * 7 + [20, 35, 35]), self.pick([0] * 4 + [5, 5, 35])
        self.chain.catch_up(self.now + early)
        self.now += early + outage
        judged = [self.judge(move, self.now) for move in self.near_misses()]
        for move in self.sound(kind):
            judged.append(self.judge(move._replace(words=move.words or self.pick([None, "Fine"])), self.now))
            judged += [self.judge(move, self.now) for move in self.near_misses()]
        self.chain.catch_up(self.now)
        receipts = self.send(*(signal for signal, _ in judged), early=early, outage=outage)
        for (signal, codes), receipt in zip(judged, receipts, strict=True):
            assert receipt.code in codes, (signal, receipt, self.chain)
        self.compare()
        if self.chain.status != "open":
            self.met(self.chain.status)
            self.start()
        elif self.pick([True] + [False] * 9):
            self.force_rollover()

    def compare(self):
        chain = self.chain
        request = self.shown([] if chain.status == "open" else [self.id])[self.id]
        assert ("open" if request.status.open else request.status) == chain.status
        assert self.paid == ([chain.amount] if chain.status == "approved" else [])
        assert (request.params["amount"], request.revision, request.stage) == (
            chain.amount,
            chain.revision,
            chain.at + 1,
        )
        assert request.deadline == (chain.deadline and self.epoch + chain.deadline * MINUTE)
        assert [(tuple(each.reviewers), each.quorum) for each in request.policy.stages] == [
            (each.reviewers, each.quorum) for each in chain.stages
        ]
        approvals = [(plain(vote.by), vote.stage - 1) for vote in request.votes if vote.decision == "approve"]
        assert approvals == [(by, stage) for by, (stage, _) in chain.votes.items()]
        assert [(plain(each.instead_of), plain(each.to), each.stage - 1) for each in request.reassignments] == [
            each[1:4] for each in chain.hand_overs
        ]
        assert sorted((plain(each.by), each.text) for each in request.comments) == sorted(chain.comments)
        assert plain(request.claimed_by) == chain.holder
        assert chain.status != "open" or request.escalated == chain.escalated


def plain(name):
    return name and name.strip().lower()
