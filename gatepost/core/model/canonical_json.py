"""The one spelling of a JSON value that a program in any language can arrive at: RFC 8785."""

import json
from decimal import Decimal

from gatepost.core.model.serialization import Json


def canonical_json(value: Json) -> str:
    """The RFC would round an integer past 2**53, and so take two account numbers for one. Here it keeps its digits."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return "{" + ",".join(f"{canonical_json(key)}:{canonical_json(value[key])}" for key in keys) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical_json, value)) + "]"
    return _number(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _number(value: float) -> str:
    """As JavaScript writes it: the same digits as Python, with an exponent only below 1e-6 and from 1e21."""
    if value == 0:
        return "0"
    text = format(Decimal(repr(value)), "f" if 1e-6 <= abs(value) < 1e21 else "e")
    return text.removesuffix(".0")
