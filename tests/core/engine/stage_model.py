"""Stages, hand-overs and comments, written a second time with none of the engine's code. Times are in minutes."""

from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import NamedTuple

GROUPS = {
    "max": ["managers"],
    "cfo": ["managers"],
    "mia": ["managers", "finance"],
    "sam": ["managers", "finance"],
    "ops": ["finance"],
    "fay": ["finance"],
    "fin": ["finance"],
    **{name: [] for name in ("ana", "bob", "lea", "tom", "tim")},
}
STARTER, MOVER, ESCALATE_TO, ESCALATE_AFTER = "sam", "ops", "lea", 30
NOBODY, OWN, ANYONES = range(3)
"""Whose places a stage lets be handed over."""

CODES = {
    "expired": "expired",
    "settled": "already_settled",
    "stale": "stale",
    "claimed": "claimed",
    **dict.fromkeys(["voted", "giver_voted", "receiver_voted"], "already_voted"),
    **dict.fromkeys(["edit_unmeetable", "to_self"], "invalid"),
    **dict.fromkeys(["not_in_turn", "early", "starter", "gave_up", "needed_later", "stranger"], "not_eligible"),
    **dict.fromkeys(["off", "no_place", "starter_moves", "too_few"], "not_eligible"),
    **dict.fromkeys(["giver_gave_up", "mover_gave_up", "receiver_gave_up"], "not_eligible"),
}
"""Each reason to refuse, with its code."""


@dataclass(frozen=True)
class Stage:
    reviewers: tuple[str, ...]
    quorum: int
    timeout: int | None
    escalates: bool
    self_approval: bool = False
    reassign: int = NOBODY


class Rules(NamedTuple):
    stages: list[Stage]
    timeout: int | None


class Move(NamedTuple):
    """An approval with an `amount` is an edit. One that is `behind` names the revision before the current one."""

    decision: str
    by: str
    amount: int | None = None
    behind: bool = False
    giver: str | None = None
    to: str | None = None
    words: str | None = None


class HandOver(NamedTuple):
    by: str
    giver: str
    to: str
    stage: int
    place: frozenset[str]


def soonest(*times):
    return min((time for time in times if time is not None), default=None)


def after(start, minutes):
    return minutes and start + minutes


@dataclass
class Chain:
    """`at` is the open stage, from 0, and `since` when it opened. `votes` has each voter's stage and words."""

    rules_for: object
    amount: int
    stages: list[Stage]
    since: int
    final: int | None
    at: int = 0
    status: str = "open"
    revision: int = 1
    votes: dict[str, tuple[int, str | None]] = field(default_factory=dict)
    hand_overs: list[HandOver] = field(default_factory=list)
    comments: list[tuple[str, str]] = field(default_factory=list)
    holder: str | None = None
    held_until: int = 0
    now: int = 0

    @property
    def deadline(self):
        return soonest(self.final, after(self.since, self.stages[self.at].timeout))

    @property
    def escalated(self):
        return self.stages[self.at].escalates and self.now >= self.since + ESCALATE_AFTER

    def catch_up(self, now):
        self.now = now
        if self.status == "open" and self.deadline is not None and now >= self.deadline:
            self.status = "expired"
        if self.status != "open" or now >= self.held_until:
            self.holder = None

    def reasons(self, move):
        """Each reason for which the move may be refused. With none, it must count."""
        if self.status != "open":
            return {"expired" if self.status == "expired" else "settled"}
        if move.decision == "reassign":
            return self._hand_over(move)[1]
        if move.decision == "comment":
            known = move.by in (STARTER, *self.votes, *self._givers)
            return set() if known or any(self._place(move.by, at) for at in range(len(self.stages))) else {"stranger"}
        approves, binds = move.decision == "approve", move.decision != "reject"
        votes = approves and move.amount is None
        return holding(
            not_in_turn=not self._place(move.by, self.at),
            gave_up=move.by in self._givers,
            early=self.now < self.since,
            starter=binds and self._barred(move.by, self.at),
            claimed=binds and self.holder not in (None, move.by),
            stale=approves and move.behind,
            voted=votes and move.by in self.votes,
            needed_later=votes and move.by not in self.votes and not self._with_vote(move)._can_be_met(),
            edit_unmeetable=move.amount is not None and not self._edited(move)._can_be_met(also_afresh=True),
        )

    def apply(self, move, recorded):
        """`recorded` is when a worker gets to it."""
        if move.decision == "claim":
            self.holder, self.held_until = move.by, self.now + 15
        elif move.decision == "reject":
            self.status, self.holder = "rejected", None
        elif move.decision == "approve":
            self._approve(move, recorded)
        else:
            self.comments += [(move.by, move.words)] if move.words else []
            if move.decision == "reassign":
                self.hand_overs.append(self._hand_over(move)[0])
                self.holder = None if self.holder == move.giver else self.holder

    def _approve(self, move, recorded):
        self.holder = None
        if move.amount is not None:
            since = recorded if self.at else self.since
            vars(self).update(vars(self._edited(move)), since=since)
            counts = self._place(move.by, 0) and not self._barred(move.by, 0)
            if not (counts and self._with_vote(move)._can_be_met()):
                self.comments += [(move.by, move.words)] if move.words else []
                return
        self.votes[move.by] = self.at, move.words
        if not self._lacks(self.at) and self.at + 1 == len(self.stages):
            self.status = "approved"
        elif not self._lacks(self.at):
            self.at, self.since = self.at + 1, recorded

    def _with_vote(self, move):
        return replace(self, votes=self.votes | {move.by: (self.at, None)})

    def _edited(self, move):
        rules = self.rules_for(move.amount)
        new = {stage.reviewers: stage for stage in rules.stages}
        stages = [stricter(old, new.pop(old.reviewers, old)) for old in self.stages] + list(new.values())
        undone = {
            each.stage
            for each in self.hand_overs
            if stages[each.stage].reassign < (OWN if each.by == each.giver else ANYONES)
            or (STARTER in each[:3] and not stages[each.stage].self_approval)
        }
        return replace(
            self,
            amount=move.amount,
            revision=self.revision + 1,
            stages=stages,
            at=0,
            since=self.now if self.at else self.since,
            final=soonest(self.final, after(self.now, rules.timeout)),
            votes={},
            hand_overs=[each for each in self.hand_overs if each.stage not in undone],
            comments=self.comments + [(by, words) for by, (_, words) in self.votes.items() if words],
        )

    def _hand_over(self, move):
        """The hand-over that it makes, and the reasons against it."""
        always = holding(
            to_self=move.giver == move.to,
            giver_gave_up=move.giver in self._givers,
            mover_gave_up=move.by in self._givers - {move.giver},
            receiver_gave_up=move.to in self._givers,
        )
        options = [HandOver(move.by, move.giver, move.to, at, frozenset(place)) for at, place in self._movable(move)]
        judged = [(each, always | self._against(each)) for each in options]
        return next((each for each in judged if not each[1]), judged[0] if judged else (None, always | {"no_place"}))

    def _movable(self, move):
        left = range(self.at, len(self.stages))
        if move.by == move.giver:
            return [(at, place) for at in left if (place := self._place(move.by, at))]
        left = [at for at in left if move.by == MOVER and self.stages[at].reassign == ANYONES]
        named = [(at, place) for at in left if (place := self._place(move.giver, at, groups=[]))]
        on_trust = self.at in left and self._place(move.giver, self.at, groups=["managers", "finance"])
        return named or ([(self.at, on_trust)] if on_trust else [])

    def _against(self, hand_over):
        return holding(
            off=not self.stages[hand_over.stage].reassign,
            starter_moves=any(self._barred(name, hand_over.stage) for name in hand_over[:3]),
            giver_voted=hand_over.giver in self.votes,
            receiver_voted=hand_over.to in self.votes,
            too_few=not replace(self, hand_overs=[*self.hand_overs, hand_over])._can_be_met(),
        )

    @property
    def _givers(self):
        return {each.giver for each in self.hand_overs}

    def _place(self, who, at, groups=None):
        """The entries of the stage that this person has, or was given."""
        stage, mine = self.stages[at], {who, *(f"group:{each}" for each in (GROUPS[who] if groups is None else groups))}
        mine = mine.union(*(each.place for each in self.hand_overs if (each.to, each.stage) == (who, at)))
        return mine & {*stage.reviewers, *[ESCALATE_TO] * (at == self.at and self.escalated)}

    def _barred(self, who, at):
        return who == STARTER and not self.stages[at].self_approval

    def _lacks(self, at):
        return self.stages[at].quorum - sum(stage == at for stage, _ in self.votes.values())

    def _can_be_met(self, also_afresh=False):
        """By trying every choice of people for the stages that name theirs."""
        choices = []
        for at, stage in list(enumerate(self.stages))[self.at :]:
            if not stage.reviewers[0].startswith("group:"):
                ever = {who for who in GROUPS if self._place(who, at) or (who == ESCALATE_TO and stage.escalates)}
                free = [who for who in ever - self._givers - self.votes.keys() if not self._barred(who, at)]
                choices.append(combinations(free, self._lacks(at)))
        met = any(len(set().union(*chosen)) == sum(map(len, chosen)) for chosen in product(*choices))
        return met and (not also_afresh or replace(self, hand_overs=[])._can_be_met())


def stricter(old, new):
    return replace(
        old,
        quorum=max(old.quorum, new.quorum),
        self_approval=old.self_approval and new.self_approval,
        reassign=min(old.reassign, new.reassign),
    )


def holding(**reasons):
    return {reason for reason, holds in reasons.items() if holds}
