"""Durations as people type them."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, TypeAdapter

from gatepost.core.model import limits
from gatepost.core.model.errors import Invalid, clip

_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w wk wks week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)(?:\s*,)?(?:\s+and\b)?\s*")
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d)")
_ISO = TypeAdapter(timedelta)


def duration(value: object, *, or_zero: bool = False) -> timedelta:
    """A positive duration from a `timedelta`, a number of seconds, or text: `90s`, `2 days`, `PT4H`."""
    try:
        found = _read(value)
    except (ValueError, OverflowError):
        raise Invalid(
            f"{clip(repr(value), 60)} is not a duration. Give a number and a unit, as in 90s, 4h, 2 days or PT4H."
        ) from None
    if not timedelta(0) <= found <= limits.LONGEST_DURATION or not (found or or_zero):
        least = "zero or more" if or_zero else "above zero"
        raise Invalid(f"The duration {clip(str(value), 60)} must be {least}, and at most ten years.")
    return found


def _read(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return timedelta(seconds=value)
    if not isinstance(value, str) or not 0 < len(text := value.strip().lower()) <= 100:
        raise ValueError
    if text.startswith("p"):
        return _ISO.validate_python(text.upper())
    if clock := _CLOCK.fullmatch(text):
        text = "{}h {}m {}s".format(*clock.groups())
    parts = _PART.findall(text)
    if _PART.sub("", text) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError
    return timedelta(seconds=sum(float(count) * _SECONDS[unit] for count, unit in parts))


Duration = Annotated[timedelta, BeforeValidator(duration)]
