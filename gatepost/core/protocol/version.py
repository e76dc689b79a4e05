"""Writes and reads what a history holds, so that no release misreads the records of a later one.

A record names the lowest engine that knows every field that it uses. So an app that uses nothing new writes what the
first release wrote, and any worker can serve it. docs/changing-the-engine.md has the rules.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from typing import ClassVar, TypeVar, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import from_json

from gatepost.core.model.errors import Unavailable, describe
from gatepost.core.model.serialization import Record, Since, dump
from gatepost.core.protocol.packing import LARGE_BYTES, Packer, Packing, is_packed, packing_of, unpack
from gatepost.core.protocol.values import Values

ENGINE = 2
"""The newest engine that this release has. It also runs every earlier one."""

T = TypeVar("T")
_UNPACKED = Packing.model_construct()


class Unreadable(Unavailable):
    """The server answered, and this process cannot read what it holds. Asking again will not help."""


class TooNew(Unreadable):
    """A later release wrote it."""

    def __init__(self, what: str, needs: int, problem: str | None = None) -> None:
        how = f"needs engine {needs}" if needs > ENGINE else f"does not fit the formats known here ({problem})"
        super().__init__(
            f"{what} {how}. gatepost {version('gatepost')}, which has engine {ENGINE}, is too old to read all of it. "
            "Upgrade gatepost."
        )


class Versioned(Record):
    """A whole payload. `VERSION_FIELD` names the field in which `encode` writes the engine that it needs.

    One that `STARTS_HISTORY` has nothing to refer to but itself, so `encode` can pack it.
    """

    VERSION_FIELD: ClassVar[str] = "engine"
    STARTS_HISTORY: ClassVar[bool] = False

    @property
    def needs_engine(self) -> int:
        needs: int = getattr(self, self.VERSION_FIELD)
        return needs


class ActivityRecord(Versioned):
    """An activity's input or result."""

    engine: int = 1


def encode(record: Versioned) -> bytes:
    needs = engine_needed(record)
    data = dump(record.model_copy(update={record.VERSION_FIELD: needs}) if needs > record.needs_engine else record)
    if record.STARTS_HISTORY and len(data) >= LARGE_BYTES and (packer := Packer(data, Values(), adds=True)).pays:
        return packer.packed(record.VERSION_FIELD)
    return data


def encode_result(record: Versioned, given: Values) -> bytes:
    """An activity's result. It is whole unless its input was packed, since any release may be the one to read it."""
    data = encode(record)
    if given:
        return Packer(data, given, adds=True).packed(record.VERSION_FIELD)
    if len(data) >= LARGE_BYTES and (packer := Packer(data, given, adds=False)).pays:
        return packer.listed(record.VERSION_FIELD)
    return data


def decode(model: type[T] | TypeAdapter[T], data: bytes, what: str, values: Values | None = None) -> T:
    """Read all of a record, or raise `TooNew`. An unknown field is never skipped. A packed one needs `values`."""
    data = data if values is None else unpacked(data, what, values)
    validate = model.validate_json if isinstance(model, TypeAdapter) else _adapter(model).validate_json  # type: ignore[arg-type]
    try:
        record: T = validate(data, extra="forbid")
    except ValidationError as error:
        raise TooNew(what, _marked_engine(data), describe(error)[:300]) from None
    if isinstance(record, Versioned) and record.needs_engine > ENGINE:
        raise TooNew(what, record.needs_engine)
    return record


def unpacked(data: bytes, what: str, values: Values) -> bytes:
    """The payload with nothing left out. The values that it has are added to `values`."""
    if not is_packed(data):
        return data
    with _unpacking(data, what):
        return unpack(data, values)


def read_packing(data: bytes, what: str) -> Packing:
    """What must be at hand to decode a payload."""
    if not is_packed(data):
        return _UNPACKED
    with _unpacking(data, what):
        return packing_of(data)


@contextmanager
def _unpacking(data: bytes, what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError) as error:
        raise TooNew(what, _marked_engine(data), describe(error)[:300]) from None


def engine_needed(value: object) -> int:
    """The highest `Since` among the fields that are in use, at any depth."""
    needs, unseen = 1, [value]
    while unseen:
        value = unseen.pop()
        if isinstance(value, tuple | list):
            unseen += value
        elif isinstance(value, BaseModel):
            (marked, nested), given, fields = _layout(type(value)), value.model_fields_set, value.__dict__
            for name in marked.keys() & given:
                default, engine = marked[name]
                needs = needs if fields[name] == default else max(needs, engine)
            unseen += map(fields.__getitem__, nested & given)
        elif isinstance(value, Mapping):
            unseen += value.values()
    return needs


@cache
def _layout(model: type[BaseModel]) -> tuple[dict[str, tuple[object, int]], set[str]]:
    """A model's marked fields, with default and engine, and the fields under which another may be."""
    fields = _fields(model).items()
    marks = [(name, field, mark) for name, field in fields for mark in field.metadata if isinstance(mark, Since)]
    marked = {name: (field.get_default(call_default_factory=True), mark.engine) for name, field, mark in marks}
    return marked, {name for name, field in fields if _holds_a_mark(field.annotation, frozenset())}


def _holds_a_mark(annotation: object, around: frozenset[type]) -> bool:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return any(_holds_a_mark(each, around) for each in get_args(annotation))
    return annotation not in around and any(
        any(isinstance(mark, Since) for mark in field.metadata)
        or _holds_a_mark(field.annotation, around | {annotation})
        for field in _fields(annotation).values()
    )


def _fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    # A class that is defined after the model is only a name until the model is built, which takes time.
    if not model.__pydantic_fields_complete__:
        model.model_rebuild()
    return model.model_fields


@cache
def _adapter(model: type[T]) -> TypeAdapter[T]:
    return TypeAdapter(model)


def _marked_engine(data: bytes) -> int:
    with suppress(ValueError, AttributeError):
        fields = from_json(data)
        return max(
            [1, *(mark for key in ("engine", "snapshot", "journal") if isinstance(mark := fields.get(key), int))]
        )
    return 1
