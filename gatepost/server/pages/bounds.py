"""Bounds on a call that a reviewer can set without knowing CEL, written as a grant's `where` and read back from one."""

import json
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Self

from gatepost.core.model.errors import Invalid
from gatepost.core.model.serialization import Json

_NAMES = "params.all(name, name in "
_BY = " && by == "
_DECODER = json.JSONDecoder(parse_float=Decimal)


class Rule(StrEnum):
    SAME = "same"
    AT_MOST = "at-most"
    ANY = "any"


@dataclass(frozen=True)
class Bound:
    """`value` is as CEL sees it: JSON, which may hold a `Decimal`. `AT_MOST` also keeps out what is below zero."""

    name: str
    rule: Rule
    value: Json = None

    @property
    def where(self) -> str:
        """Raises `Invalid` if CEL would round a number in the value."""
        return "" if self.rule is Rule.ANY else _comparison(self.name, self.rule) + literal(self.value)


@dataclass(frozen=True)
class Bounds:
    """A call with a parameter that is not among `params` is outside them. With no `by`, anyone may have asked."""

    params: tuple[Bound, ...]
    by: str | None = None

    @property
    def where(self) -> str:
        names = f"{_NAMES}{literal([bound.name for bound in self.params])})"
        by = "" if self.by is None else _BY + literal(self.by)
        return names + "".join(bound.where for bound in self.params) + by

    @classmethod
    def read(cls, where: str | None) -> Self | None:
        """The bounds that give exactly this text, or None: other CEL is never put into words that might not fit it."""
        try:
            names, rest = _value_after(_NAMES, where or "")
            rest, params = rest.removeprefix(")"), []
            for name in names:
                bound, rest = _next_bound(name, rest)
                params.append(bound)
            by = _value_after(_BY, rest)[0] if rest else None
            bounds = cls(tuple(params), by)
            return bounds if bounds.where == where and isinstance(by, str | None) else None
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            return None


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def literal(value: Json) -> str:
    """The value in the JSON that is also CEL."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    return _number(Decimal(str(value))) if is_number(value) else json.dumps(value, ensure_ascii=False)


def _number(number: Decimal) -> str:
    """CEL reads a number as a 64-bit integer or as a float."""
    if number.is_finite() and number.as_tuple().exponent == 0 and abs(number) < 2**63:
        return str(int(number))
    if not number.is_finite() or Decimal(repr(float(number))) != number:
        raise Invalid("This has a number with too many digits to be compared exactly.")
    plain = format(number, "f")
    return plain if "." in plain else f"{plain}.0"


def _comparison(name: str, rule: Rule) -> str:
    param = f"params[{literal(name)}]"
    return f" && {param} == " if rule is Rule.SAME else f" && {param} >= 0 && {param} <= "


def _next_bound(name: Json, text: str) -> tuple[Bound, str]:
    if not isinstance(name, str):
        raise TypeError("A parameter's name is text.")
    for rule in (Rule.SAME, Rule.AT_MOST):
        if text.startswith(start := _comparison(name, rule)):
            value, rest = _value_after(start, text)
            if rule is Rule.AT_MOST and not is_number(value):
                raise TypeError("A limit is a number.")
            return Bound(name, rule, value), rest
    return Bound(name, Rule.ANY), text


def _value_after(start: str, text: str) -> tuple[Json, str]:
    """The literal that follows `start`, and the text after that."""
    value, end = _DECODER.raw_decode(text, len(start))
    return value, text[end:]
