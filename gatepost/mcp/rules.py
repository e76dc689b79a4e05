"""The rules of `gatepost.toml`: which one applies to a call, and what it makes of it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from gatepost.core.graph.action import Ruling
from gatepost.core.model.feasibility import check_feasible
from gatepost.core.model.policy import APPROVALS, Policy, Risk, amended, approvals_needed, for_action, stages_of
from gatepost.core.model.serialization import Json
from gatepost.core.worker.cel import Condition, Undecided
from gatepost.mcp.config import RuleEntry


@dataclass(frozen=True)
class Rule:
    """`number` counts from 1, in the order of the file."""

    number: int
    patterns: list[str]
    when: Condition | None
    ruling: Ruling

    @classmethod
    def of(cls, number: int, entry: RuleEntry) -> Self:
        """`Invalid` if its `when` is not CEL, or its policy cannot be met."""
        policy = None if entry.policy is None else Policy(**entry.policy)
        ruling = Ruling(entry.risk or Risk.MEDIUM, policy, entry.idempotent, entry.deny)
        if review := for_action(ruling.risk, policy, None):
            check_feasible(review)
        return cls(number, entry.tools, None if entry.when is None else Condition(entry.when, ["params", "by"]), ruling)

    def covers(self, action: str) -> bool:
        return any(fnmatchcase(action, pattern) for pattern in self.patterns)


class Match(NamedTuple):
    """`rule` is None if none matches. `failures` says, by the rule's number, why a `when` had no answer."""

    rule: Rule | None
    ruling: Ruling
    failures: dict[int, str]


@dataclass(frozen=True)
class ToolRules:
    """The `CallRules` of one tool. `version` is its pin."""

    version: str
    rules: list[Rule]

    @property
    def rulings(self) -> list[Ruling]:
        return [rule.ruling for rule in self.rules]

    def apply(self, params: dict[str, Json], started_by: str | None) -> Ruling:
        return self.match(params, started_by).ruling

    def match(self, params: dict[str, Json], started_by: str | None) -> Match:
        """The first rule that matches. From a `when` that fails on, the strictest of all that match or fail."""
        matching: list[Rule] = []
        failures: dict[int, str] = {}
        for rule in self.rules:
            try:
                if rule.when and not rule.when.holds({"params": params, "by": started_by}):
                    continue
            except Undecided as error:
                failures[rule.number] = str(error)
            if not failures:
                return Match(rule, rule.ruling, {})
            matching.append(rule)
        if not matching:
            return Match(None, Ruling(Risk.MEDIUM), {})
        strictest = max(matching, key=_strictness)
        risk = max([Risk.MEDIUM, *(rule.ruling.risk for rule in matching)], key=APPROVALS.__getitem__)
        policy = strictest.ruling.policy and amended(strictest.ruling.policy, standing=None)  # in doubt, a person
        return Match(strictest, strictest.ruling._replace(risk=risk, policy=policy, idempotent=False), failures)


def approvals(ruling: Ruling) -> int:
    """How many a call needs, before the app's policy fills in what the rule leaves unset."""
    review = for_action(ruling.risk, ruling.policy, None)
    return approvals_needed(review) if review else 0


def _strictness(rule: Rule) -> tuple[bool, int, int, bool]:
    stages = stages_of(rule.ruling.policy or Policy())
    named, own = sum(bool(stage.reviewers) for stage in stages), any(stage.self_approval for stage in stages)
    return bool(rule.ruling.denied), max(approvals(rule.ruling), 1), named, not own
