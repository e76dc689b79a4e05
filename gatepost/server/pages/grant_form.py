"""The form that turns one call into the terms of a standing approval. As it opens, only the very same call passes."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import TypeVar

from gatepost.core.model import identity, ids, limits
from gatepost.core.model.errors import Invalid
from gatepost.core.model.policy import approvals_needed, stage_of
from gatepost.core.model.request import Request, kind_of
from gatepost.core.model.serialization import Json, Record
from gatepost.core.worker.replies import read_verdict
from gatepost.server.caller import Caller
from gatepost.server.pages.bounds import Bound, Bounds, Rule, is_number, literal
from gatepost.server.pages.schemas import Kind, Shape
from gatepost.server.pages.typed import READERS

T = TypeVar("T")

USUAL_LEASE = timedelta(hours=1)
USUAL_USES = 10
_LEASES = [timedelta(minutes=minutes) for minutes in (5, 15, 30, 60, 120, 240, 480)]


class Terms(Record):
    """What the reviewer is shown in words, and what is then sent."""

    where: str
    lease: timedelta
    uses: int | None = None
    budget: dict[str, Decimal] = {}
    comment: str | None = None


def offered_lease(request: Request, caller: Caller) -> timedelta | None:
    """The lease that the form opens with. None if a grant by this person would settle no call like this one."""
    policy = request.policy
    if not policy.standing or not kind_of(request).runs_action or request.graph == ids.APPROVAL:
        return None
    reviewers = stage_of(policy, 1).reviewers  # one who was only handed a place has none in the next call
    if approvals_needed(policy) != 1 or (reviewers and not identity.among(reviewers, caller.name, caller.groups)):
        return None
    return min(policy.standing, USUAL_LEASE)


@dataclass(frozen=True)
class Param:
    """`value` is as CEL sees it. Its controls are named by `number`, since a parameter's name may be anything."""

    number: int
    name: str
    value: Json

    @property
    def is_amount(self) -> bool:
        return is_number(self.value) and self.value >= 0

    @property
    def rules(self) -> list[Rule]:
        return [rule for rule in Rule if self.is_amount or rule is not Rule.AT_MOST]


@dataclass
class GrantForm:
    """`texts` is what each control holds, and `errors` what is wrong with it."""

    request: Request
    params: list[Param]
    texts: dict[str, str]
    errors: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, request: Request, posted: Mapping[str, str] | None = None) -> "GrantForm":
        values = _with_decimals(request.params, Shape.of(request.form, request.form or {}))
        params = [Param(number, *each) for number, each in enumerate(values.items())]
        form = cls(request, params, {"by": "same", "uses": str(USUAL_USES), "comment": ""})
        form.texts["lease"] = _option(min(USUAL_LEASE, max(form.leases.values())))
        for param in params:
            form.texts[f"rule-{param.number}"] = Rule.SAME
            if param.is_amount:
                most = format(Decimal(str(param.value)), "f")
                form.texts |= {f"most-{param.number}": most, f"total-{param.number}": ""}
        form.texts = {name: (posted or {}).get(name, text) for name, text in form.texts.items()}
        return form

    @property
    def leases(self) -> dict[str, timedelta]:
        longest = min(self.request.policy.standing or USUAL_LEASE, limits.LONGEST_LEASE)
        return {_option(each): each for each in [*(each for each in _LEASES if each < longest), longest]}

    def read(self) -> Terms | None:
        """None if there are `errors`."""
        bounds = [bound for param in self.params if (bound := self._bound(param))]
        totals = {each.name: self._read(f"total-{each.number}", _total) for each in self.params if each.is_amount}
        lease = self._read("lease", lambda text: _chosen(text, self.leases))
        by = self._read("by", lambda text: _chosen(text, {"same": self.request.started_by, "any": None}))
        uses, comment = self._read("uses", _uses), self._read("comment", _comment)
        if self.errors or lease is None:
            return None
        where = Bounds(tuple(bounds), by).where
        self._check_length(where, bounds)
        budget = {name: total for name, total in totals.items() if total is not None}
        return None if self.errors else Terms(where=where, lease=lease, uses=uses, budget=budget, comment=comment)

    def _bound(self, param: Param) -> Bound | None:
        control = f"rule-{param.number}"
        rule = self._read(control, lambda text: _chosen(text, {str(rule): rule for rule in param.rules}))
        if rule is Rule.AT_MOST:
            return self._read(f"most-{param.number}", lambda text: _exact(Bound(param.name, rule, _most(text))))
        if rule is Rule.SAME:
            return self._read(control, lambda _: _exact(Bound(param.name, rule, param.value)))
        return Bound(param.name, rule) if rule else None

    def _check_length(self, where: str, bounds: list[Bound]) -> None:
        from gatepost.core.worker.cel import LENGTH  # slow to import

        if len(where) > LENGTH:
            longest = max(range(len(bounds)), key=lambda number: len(bounds[number].where))
            self.errors[f"rule-{longest}"] = (
                f"The bounds take {len(where):,} characters, and a grant holds {LENGTH:,}. This is the longest: "
                "allow any value, or approve the request with no grant."
            )

    def _read(self, control: str, reader: Callable[[str], T]) -> T | None:
        try:
            return reader(self.texts[control].strip())
        except Invalid as error:
            self.errors[control] = str(error)
            return None


def _with_decimals(value: Json, shape: Shape) -> Json:
    """As CEL sees it: a `Decimal` is stored as text, and compared as a number. A wrong guess matches no call."""
    schema = shape.schema
    if isinstance(value, dict):
        members, others = schema.get("properties", {}), schema.get("additionalProperties")
        return {key: _with_decimals(item, shape.inner(members.get(key, others))) for key, item in value.items()}
    if isinstance(value, list):
        places = dict(enumerate(schema.get("prefixItems", ())))
        return [_with_decimals(item, shape.inner(places.get(at, schema.get("items")))) for at, item in enumerate(value)]
    if isinstance(value, str) and shape.may_be_decimal:
        with suppress(InvalidOperation):
            return number if (number := Decimal(value)).is_finite() else value
    return value


def _option(lease: timedelta) -> str:
    return f"{lease.total_seconds():g}"


def _chosen(text: str, options: Mapping[str, T]) -> T:
    if text not in options:
        raise Invalid("Choose one of those that are offered.")
    return options[text]


def _exact(bound: Bound) -> Bound:
    """Refuse one that CEL cannot hold."""
    literal(bound.value)
    return bound


def _most(text: str) -> Decimal:
    if (number := Decimal(READERS[Kind.DECIMAL](text))) < 0:
        raise Invalid("Write 0 or more.")
    return number


def _total(text: str) -> Decimal | None:
    total = Decimal(READERS[Kind.DECIMAL](text)) if text else None
    if total is not None and total <= 0:
        raise Invalid("Write more than 0, or leave it empty for no budget.")
    return total


def _uses(text: str) -> int | None:
    uses: int | None = READERS[Kind.INTEGER](text) if text else None
    if uses is not None and not 1 <= uses <= 10**9:
        raise Invalid("Write a number from 1 to a billion, or leave it empty for no limit.")
    return uses


def _comment(text: str) -> str | None:
    if len(text) > limits.COMMENT_LENGTH:
        raise Invalid(f"It has {len(text):,} characters, and the limit is {limits.COMMENT_LENGTH:,}.")
    if read_verdict(text) == "reject":
        raise Invalid("This reads as a rejection, and would go with an approval.")
    return text or None


def lease_in_words(lease: timedelta) -> str:
    seconds = lease.total_seconds()
    size, unit = next((each for each in [(3600, "hour"), (60, "minute")] if seconds % each[0] == 0), (1, "second"))
    return "an hour" if seconds == 3600 else f"{seconds / size:g} {unit}{'' if seconds == size else 's'}"
