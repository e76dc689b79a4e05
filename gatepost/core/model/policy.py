"""Who must agree to what, and by when."""

from __future__ import annotations

from datetime import timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, StrictBool, ValidationError, field_validator, model_validator

from gatepost.core.model import identity, limits
from gatepost.core.model.durations import Duration
from gatepost.core.model.errors import Invalid, brief, field_errors, format_errors, suggest
from gatepost.core.model.identity import Name
from gatepost.core.model.serialization import ONLY_IF_SET, Record, Since


class Risk(StrEnum):
    """`LOW` runs at once, `MEDIUM` needs one approval, `HIGH` two from different people."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"

    @classmethod
    def _missing_(cls, value: object) -> Risk | None:
        return next((risk for risk in cls if risk.value == str(value).strip().lower()), None)


# Not `BeforeValidator(Risk)`: from Python 3.12 on, an enum's signature is one that pydantic refuses.
LenientRisk = Annotated[Risk, BeforeValidator(lambda value: Risk(value))]

APPROVALS = {Risk.LOW: 0, Risk.MEDIUM: 1, Risk.HIGH: 2}

Reviewers = Annotated[list[Name], Field(min_length=1, max_length=limits.GROUPS)]


class Policy(Record):
    """The rules of one review. A field left unset comes from the app's policy.

    `reviewers` and `escalate_to` hold names and `group:<name>` entries; with no `reviewers`, anyone may decide.
    `editable` is True, or the parameters that a reviewer may change. `stages` are decided in order, each by a policy
    of its own. `reassign` is True if reviewers may hand over their places, or also names who may move anyone's.
    `standing` is the longest lease of a standing approval.
    """

    model_config = ConfigDict(extra="forbid")

    reviewers: Reviewers | None = None
    quorum: Annotated[int, Field(ge=1, le=100, strict=True)] | None = None
    timeout: Duration | None = None
    remind_every: Duration | None = None
    escalate_after: Duration | None = None
    escalate_to: Reviewers | None = None
    editable: StrictBool | list[str] | None = None
    self_approval: StrictBool | None = None
    stages: Annotated[list[Policy] | None, Since(2), ONLY_IF_SET] = None
    reassign: Annotated[StrictBool | Reviewers | None, Since(2), ONLY_IF_SET] = None
    standing: Annotated[Duration | None, Since(2), ONLY_IF_SET] = None

    if not TYPE_CHECKING:

        def __init__(self, /, **fields: Any) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as error:
                raise Invalid(f"The policy is not valid: {_problems(error, fields)}") from None

        # Keeps pydantic from calling this constructor for each policy that it reads back.
        __init__.__pydantic_base_init__ = True

    @field_validator("stages")
    @classmethod
    def _few(cls, stages: list[Policy] | None) -> list[Policy] | None:
        if stages is not None and not 0 < len(stages) <= limits.STAGES:
            raise ValueError(f"there must be 1 to {limits.STAGES}, not {len(stages)}")
        return stages

    @model_validator(mode="after")
    def _sane(self) -> Self:
        if self.remind_every and self.remind_every < timedelta(seconds=1):
            raise ValueError("remind_every must be at least a second")
        entries = [*(self.reviewers or []), *(self.escalate_to or []), *movers(self)]
        if any(identity.group_of(entry) == "" for entry in entries):
            raise ValueError("'group:' needs the group's name after it")
        if self.stages and (self.reviewers or self.quorum):
            raise ValueError("with stages, reviewers and quorum go in each stage")
        for number, stage in enumerate(self.stages or [], 1):
            if stage.stages:
                raise ValueError(f"stage {number} has stages of its own, and stages do not nest")
            if stage.standing:
                raise ValueError(f"stage {number} has standing, which only the whole policy can have")
        return self


_TAKES = {
    "reviewers": f"a list of 1 to {limits.GROUPS} names or groups",
    "escalate_to": f"a list of 1 to {limits.GROUPS} names or groups",
    "quorum": "a whole number from 1 to 100",
    "editable": "True, False or a list of parameter names",
    "self_approval": "True or False",
    "reassign": f"True, False or a list of 1 to {limits.GROUPS} names or groups",
}
_PASSED_TO_STAGES = ("remind_every", "escalate_after", "escalate_to", "editable", "self_approval", "reassign")


def _problems(error: ValidationError, given: dict[str, object]) -> str:
    """What is wrong with the constructor's arguments. pydantic's own words are about its types, not about a policy."""
    found = []
    for path, text in field_errors(error).items():
        name, *inside = path.split(".")
        if name in given and name not in Policy.model_fields:
            found.append(f"it has no field {name!r}. {suggest(name, Policy.model_fields)}")
        elif name in _TAKES:
            found.append(f"{name} must be {_TAKES[name]}, not {brief(given[name])}.")
        elif name == "stages" and inside:
            found.append(f"in stage {int(inside[0]) + 1}, {format_errors({'.'.join(inside[1:]): text})}.")
        else:
            found.append(format_errors({path: text}))
    return " ".join(dict.fromkeys(found))


def amended(policy: Policy, **changes: object) -> Policy:
    return policy.model_copy(update=changes)


def inherit(own: Policy | None, app: Policy | None) -> Policy:
    """Stages say who decides and how many, so they never mix with the other policy's reviewers or quorum."""
    given = {key: value for key, value in own or () if value is not None}
    if "stages" in given:
        given |= {"reviewers": None, "quorum": None}
    elif given.keys() & {"reviewers", "quorum"}:
        given["stages"] = None
    return amended(app or Policy(), **given)


def for_action(risk: Risk, own: Policy | None, app: Policy | None) -> Policy | None:
    """The policy of an action's review, with its quorum filled in; None if it needs no review."""
    if risk is Risk.LOW and own is None:
        return None
    return at_least(inherit(own, app), max(APPROVALS[risk], 1))


def at_least(policy: Policy, approvals: int) -> Policy:
    """The policy, needing that many approvals or more. What its stages lack together, the last one makes up."""
    if not policy.stages:
        return amended(policy, quorum=max(policy.quorum or 1, approvals))
    *earlier, last = policy.stages
    lacking = approvals - approvals_needed(policy)
    return amended(policy, stages=[*earlier, at_least(last, (last.quorum or 1) + lacking)]) if lacking > 0 else policy


def approvals_needed(policy: Policy) -> int:
    """In all its stages together. It is 0 for a question that counts none, and for what needs no review."""
    return sum(stage.quorum or 1 for stage in policy.stages) if policy.stages else policy.quorum or 0


def stage_of(policy: Policy, number: int) -> Policy:
    """The rules of one stage, counted from 1, with what it takes from the whole. With no stages, it is the policy."""
    if not policy.stages:
        return policy
    own = policy.stages[number - 1]
    passed = {name: getattr(policy, name) for name in _PASSED_TO_STAGES if getattr(own, name) is None}
    return amended(own, quorum=own.quorum or 1, **passed)


def stages_of(policy: Policy) -> list[Policy]:
    return [stage_of(policy, number) for number in stage_numbers(policy)]


def stage_numbers(policy: Policy) -> range:
    return range(1, len(policy.stages or [policy]) + 1)


def any_one_of(policy: Policy) -> Policy:
    """The policy of a question that one answer settles, from a reviewer of any stage.

    It escalates to all whom a stage would, once the last would. Other rules are kept if the stages agree on them.
    """
    if not policy.stages:
        return amended(policy, quorum=None, editable=None, standing=None)
    stages = stages_of(policy)
    values = {name: [getattr(stage, name) for stage in stages] for name in ("reviewers", *_PASSED_TO_STAGES)}
    merged = {name: each[0] for name, each in values.items() if each.count(each[0]) == len(each)} | {
        "reviewers": _union(values["reviewers"]) if all(values["reviewers"]) else None,
        "escalate_to": _union(values["escalate_to"]),
        "escalate_after": max(filter(None, values["escalate_after"]), default=None),
    }
    return any_one_of(amended(policy, stages=None, **merged))


def _union(lists: list[list[str] | None]) -> list[str] | None:
    return list(dict.fromkeys(entry for entries in lists for entry in entries or []))[: limits.GROUPS] or None


def movers(policy: Policy) -> list[str]:
    """Those who may move another reviewer's place."""
    return policy.reassign if isinstance(policy.reassign, list) else []


def editable_names(policy: Policy) -> list[str]:
    """The parameters that it, or one of its stages, names as editable."""
    return [
        name for each in [policy, *(policy.stages or [])] if isinstance(each.editable, list) for name in each.editable
    ]


def widened(entries: list[str], more: list[str] | None) -> list[str]:
    return [*entries, *(entry for entry in more or [] if entry not in entries)]


def after_escalation(policy: Policy) -> Policy:
    return amended(policy, reviewers=policy.reviewers and widened(policy.reviewers, policy.escalate_to))
