"""JSON as gatepost stores it: exact numbers, bounded nesting, and frozen records."""

import hashlib
import json
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json, to_json

from gatepost.core.model import limits
from gatepost.core.model.errors import Invalid, brief, clip
from gatepost.core.model.json_loss import find_loss

Json: TypeAlias = Any
_IMMUTABLE = (type(None), str, int, float, datetime, timedelta)


class Record(BaseModel):
    """Data that crosses a boundary. It is stored without its defaults, so a default may never change."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """Every caller of the client gets a copy, and most of its cost would go on values that cannot change."""
        if self.__pydantic_extra__:
            return super().__deepcopy__(memo)
        copy = self.__copy__()
        changeable = {name: value for name, value in self.__dict__.items() if not isinstance(value, _IMMUTABLE)}
        copy.__dict__.update(deepcopy(changeable, memo))
        return copy


@dataclass(frozen=True)
class Since:
    """Marks a stored field that older engines do not know, as in `Annotated[int | None, Since(2)] = None`.

    `Since(1)` marks one that the first release may skip, as it does with every field that it does not know.
    """

    engine: int


def stored_as(name: str, default: Any) -> Any:
    """A field that histories hold under another name. Its model needs the config `RENAMED`."""
    return Field(default, validation_alias=name, serialization_alias=name)


ONLY_IF_SET = Field(exclude_if=lambda value: value is None)
"""For a later field that even a full dump leaves out, so that what does not use it looks as it always did."""
EMPTY_LIST: Any = Field(default_factory=lambda: [], json_schema_extra={"default": []})
"""A default with the schema of `[]`, for a model that is read by the thousand.

pydantic deep-copies a plain `[]` for each instance, and `model_construct` takes ten times as long with `list`.
"""
RENAMED = ConfigDict(validate_by_name=True, serialize_by_alias=True)


def dump(value: object) -> bytes:
    """The stored form of a record, or of JSON that may hold records."""
    if isinstance(value, BaseModel):
        return value.__pydantic_serializer__.to_json(value, exclude_defaults=True)
    return to_json(value)


def plain(value: object, what: str, *, by_alias: bool = True) -> Json:
    """A copy of the value in JSON's own types. `Invalid`, naming `what`, if it has none or would lose something."""
    copy = _as_json(value, what, by_alias=by_alias)
    if loss := find_loss(value, copy, by_alias=by_alias):
        raise Invalid(f"{what} cannot be stored as it is: {loss}.")
    return copy


def _as_json(value: object, what: str, *, by_alias: bool = True) -> Json:
    try:
        copy = from_json(to_json(value, round_trip=True, by_alias=by_alias), allow_inf_nan=False)
    except ValueError as error:
        raise Invalid(
            f"{what} is not JSON: {brief(value)} ({clip(str(error), 200)}). "
            "Use text, finite numbers, booleans, None, lists, maps or pydantic models."
        ) from None
    _check_nesting(copy, what)
    return copy


def parse(text: bytes | str, what: str) -> Json:
    """Read JSON from outside. What would be read as something other than it says is `Invalid`."""
    try:
        value = json.loads(text, parse_float=_exact, parse_constant=_no_constant, object_pairs_hook=_unique)
    except RecursionError:
        raise Invalid(f"{what} is nested more than {limits.NESTING} levels deep.") from None
    except ValueError as error:
        raise Invalid(f"{what} is not valid JSON: {clip(str(error), 200)}.") from None
    _check_nesting(value, what)
    return _as_json(value, what)


def parse_payload(payload: bytes | str, what: str) -> Json:
    """Read an argument that came through Temporal. One in another encoding reaches us empty."""
    if not payload:
        raise Invalid(f"{what} is not JSON. Send it in Temporal's json/plain encoding, or give the worker its codec.")
    return parse(payload, what)


def check_size(size: int, limit: int, what: str, advice: str = "") -> None:
    if size > limit:
        raise Invalid(f"{what} is {size:,} bytes, and the limit is {limit:,}. {advice}".rstrip())


def digest(*parts: bytes) -> str:
    return hashlib.blake2b(b"\0".join(parts), digest_size=12).hexdigest()


def canonical(value: Json) -> bytes:
    """Equal for values that are the same JSON. Python's `==` would take `true` for 1."""
    return json.dumps(value, sort_keys=True).encode()


def clone(value: Json) -> Json:
    """A copy that user code may change freely. Text is shared, so its length costs nothing."""
    if type(value) is dict:
        return {key: clone(item) for key, item in value.items()}
    if type(value) is list:
        return [item if type(item) is str else clone(item) for item in value]
    return value


def _check_nesting(value: Json, what: str) -> None:
    level = [value]
    for _ in range(limits.NESTING + 1):
        holders = [each for each in level if type(each) is dict or type(each) is list]
        if not holders:
            return
        level = [item for each in holders for item in (each.values() if isinstance(each, dict) else each)]
    raise Invalid(f"{what} is nested more than {limits.NESTING} levels deep.")


def _exact(text: str) -> float:
    number = float(text)
    try:
        if Decimal(text) == Decimal(repr(number)):
            return number
    except InvalidOperation:
        pass
    raise ValueError(f"the number {text[:40]} would lose digits, so send it as a string")


def _no_constant(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a number")


def _unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key[:40]!r} appears twice")
        found[key] = value
    return found
