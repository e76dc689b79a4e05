"""Reads a signal's payload. A refusal is in the trail and in its receipt's digest, so its wording is fixed here."""

from collections.abc import Callable, Sequence

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gatepost.core.model import limits
from gatepost.core.model.errors import Invalid, clip, format_errors
from gatepost.core.model.serialization import Json, check_size, parse_payload
from gatepost.core.model.signals import (
    MESSAGE,
    RESUME,
    Decision,
    FirstDecision,
    MalformedSignal,
    MessageSignal,
    Signal,
    latest_model,
)

_MODELS: dict[str, type[Decision | MessageSignal]] = {RESUME: Decision, MESSAGE: MessageSignal}

# By pydantic's error type, which is stable where its messages are not. These are what released histories hold.
_WORDING = {
    "missing": "Field required",
    "extra_forbidden": "Extra inputs are not permitted",
    "string_type": "Input should be a valid string",
    "string_too_short": "String should have at least {min_length} character",
    "string_too_long": "String should have at most {max_length} characters",
    "bool_type": "Input should be a valid boolean",
    "int_type": "Input should be a valid integer",
    "greater_than_equal": "Input should be greater than or equal to {ge}",
    "dict_type": "Input should be a valid dictionary",
    "tuple_type": "Input should be a valid tuple",
    "too_long": "Tuple should have at most {max_length} items after validation, not {actual_length}",
    "model_type": "Input should be a valid dictionary or instance of Message",
    "value_error": "{error}",
}
_CHOICES = {
    "decision": "Input should be 'approve', 'reject', 'claim' or 'release'",
    "role": "Input should be 'user', 'assistant', 'system' or 'tool'",
}
_PARAMS_PATHS = {"dict_type": "params.dict[str,any]", "string_type": "params.str"}


def read_signal(name: str, args: Sequence[bytes], upgrade: Callable[[int], bool] = lambda engine: True) -> Signal:
    """Never raises: what cannot be read is a `MalformedSignal`, and keeps its id and sender if they can be.

    `upgrade` is `RunState.upgrade`. It is asked about a signal that an earlier engine would have refused.
    """
    try:
        fields = _fields(name, args)
    except Invalid as error:
        return MalformedSignal(reason=str(error))
    model = _MODELS[name]
    if (later := latest_model(name, fields)) is not model and upgrade(2):
        model = later
    # Other languages send null for a field that is not set.
    given = {key: value for key, value in fields.items() if value is not None}
    try:
        if model is Decision and "signature" in given and not upgrade(2):
            FirstDecision.model_validate(given)  # which refuses it, in the words of engine 1
        return model.model_validate(given)
    except ValidationError as error:
        errors = dict(map(word_error, error.errors(include_url=False)[:20]))
        reason = f"The {name} signal is not valid: {format_errors(errors)}"
        return MalformedSignal(reason=reason, errors=errors, **_salvage(fields))


def word_error(error: ErrorDetails) -> tuple[str, str]:
    """The path of a field, and what is wrong with it."""
    kind, location = error["type"], [*map(str, error["loc"])]
    path = _PARAMS_PATHS.get(kind, "params") if location[:1] == ["params"] and location[1:] else ".".join(location)
    wording = _CHOICES.get(location[-1]) if kind == "literal_error" else _WORDING.get(kind)
    text = wording.format_map(error.get("ctx", {})) if wording else "Input is not valid"
    return clip(path, 100), clip(text, 300)


def _fields(name: str, args: Sequence[bytes]) -> dict[str, Json]:
    if name not in _MODELS:
        raise Invalid(f"There is no signal {clip(name, 60)!r}. Send {RESUME!r} or {MESSAGE!r}.")
    if len(args) != 1:
        raise Invalid(f"The {name} signal takes one argument, and got {len(args)}.")
    check_size(len(args[0]), limits.SIGNAL_BYTES, f"The {name} signal")
    value = parse_payload(args[0], f"The {name} signal")
    if not isinstance(value, str | dict):
        raise Invalid(f"The {name} signal takes a string or a map, not {clip(repr(value), 60)}.")
    return {"text": value} if isinstance(value, str) else value


def _salvage(fields: dict[str, Json]) -> dict[str, Json]:
    found = {}
    for key in ("id", "by"):
        try:
            found[key] = getattr(MessageSignal.model_validate({"text": "", key: fields.get(key)}), key)
        except ValidationError:
            continue
    return found
