"""Typed answers: the form that a question shows, and whether an answer fits it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from gatepost.core.data import Json, dump, parse, plain
from gatepost.core.errors import Invalid, clip, describe, field_errors
from gatepost.core.replies import read_verdict

Errors = dict[str, str]

_asked: dict[str, type[BaseModel]] = {}


def form_of(expects: Any) -> tuple[dict[str, Json], str | None]:
    """The JSON Schema of a type, and for a model the name by which any worker can find it again."""
    try:
        if isinstance(expects, dict | str):
            raise TypeError("it is a value")
        schema = TypeAdapter(expects).json_schema()
    except (PydanticUserError, TypeError) as error:
        raise Invalid(f"expects= takes a pydantic model or a JSON type, not {clip(repr(expects), 80)}.") from error
    if not (isinstance(expects, type) and issubclass(expects, BaseModel)):
        return schema, None
    _asked[_name(expects)] = expects
    return schema, _name(expects)


def fit(form: dict[str, Json], model: str | None, text: str | None, data: Json) -> tuple[Json, Errors]:
    """The answer as the form takes it, or what is wrong with it.

    The model's own validators judge, if it is still deployed with that form; otherwise the form does.
    """
    found = _find(model, form) if model else None
    if data is None and text is None:
        return None, {"": "this question needs an answer that fits its form"}
    errors: Errors = {}
    for candidate in [data] if data is not None else _readings(form, text or ""):
        value, wrong = _by_model(found, candidate) if found else _by_schema(form, candidate)
        if not wrong:
            return value, {}
        errors = errors or wrong
    return None, errors


def _readings(form: dict[str, Json], text: str) -> Iterator[Json]:
    """What plain text may mean: JSON of the form's shape, or the value of its only field."""
    values: list[Json] = [text]
    with suppress(Invalid):
        values.insert(0, parse(text.strip(), "The answer"))
    if verdict := read_verdict(text):
        values.append(verdict == "approve")
    if text.strip().lower() in ("true", "false"):
        values.append(text.strip().lower() == "true")
    values += [text.strip()] if text != text.strip() else []
    fields = list(form.get("properties", ()))
    if len(fields) == 1 and not (isinstance(values[0], dict) and fields[0] in values[0]):
        # A text field keeps "42" as text; any other takes it as the number.
        yield from ({fields[0]: value} for value in values if value is not None)
    else:
        yield from (value for value in values if value is not None)


def _by_model(model: type[BaseModel], value: Json) -> tuple[Json, Errors]:
    try:
        answer = model.model_validate_json(dump(value))
        return plain(answer.model_dump(mode="json", by_alias=True, round_trip=True), "The answer"), {}
    except ValidationError as error:
        return None, field_errors(error)
    except Exception as error:
        return None, {"": f"a validator raised {describe(error)}"}


def _by_schema(form: dict[str, Json], value: Json) -> tuple[Json, Errors]:
    from jsonschema import Draft202012Validator as Validator
    from referencing import Registry

    # An empty registry, so that no `$ref` is ever fetched.
    validator = Validator(form, format_checker=Validator.FORMAT_CHECKER, registry=Registry())
    found = islice(validator.iter_errors(value), 20)
    return value, {clip(".".join(map(str, each.absolute_path)), 100): clip(each.message, 300) for each in found}


def _find(name: str, form: dict[str, Json]) -> type[BaseModel] | None:
    """Among the classes that this process has loaded: nothing is imported by a name from the history."""
    for model in chain([_asked[name]] if name in _asked else [], _models(BaseModel)):
        if _name(model) == name and model.model_json_schema() == form:
            _asked[name] = model
            return model
    return None


def _models(base: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for model in base.__subclasses__():
        yield model
        yield from _models(model)


def _name(model: type[BaseModel]) -> str:
    return f"{model.__module__}:{model.__qualname__}"
