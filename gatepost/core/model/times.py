"""Points in time as people give them. One with no zone could be any of a day's worth, so it is refused."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator

from gatepost.core.model import limits
from gatepost.core.model.dates import in_zone, read_day, read_zone, split_clock
from gatepost.core.model.durations import duration
from gatepost.core.model.errors import Invalid, brief

_LONGEST_TEXT = 100
_ZONE_NAME = re.compile(r"(.*\S)\s+([A-Za-z]+/[\w/+-]+)\s*", re.DOTALL)
_HAS_A_DAY = re.compile(r"(?i)\d[-/]\d|\d\.\d+\.\d|\d{8}t|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")


def point_in_time(value: object) -> datetime:
    """In UTC, from a `datetime` or text: `2031-01-31T02:00+01:00`, `31 Jan 2031 at 2:00 am Europe/Berlin`."""
    try:
        found = _read(value) if isinstance(value, str) and len(value) <= _LONGEST_TEXT else value
        if not isinstance(found, date):
            raise ValueError
        in_utc = found.astimezone(UTC) if isinstance(found, datetime) and found.utcoffset() is not None else None
    except Invalid:
        raise
    except (ValueError, OverflowError):
        raise Invalid(f"{brief(value)} is not a time. Give a datetime, or text such as 2031-01-31T02:00Z.") from None
    if in_utc is None:
        raise Invalid(
            f"The time {found} has no time zone. Give it a tzinfo, or end its text with Z, +01:00 or Asia/Tokyo."
        )
    if in_utc - datetime.now(UTC) > limits.LONGEST_DURATION:
        raise Invalid(f"The time {found} is more than ten years away.")
    return in_utc


def duration_or_time(value: object) -> timedelta | datetime:
    """As `duration`, but it may be zero, or else as `point_in_time`."""
    if isinstance(value, date) or (isinstance(value, str) and _HAS_A_DAY.search(value[:_LONGEST_TEXT])):
        return point_in_time(value)
    return duration(value, or_zero=True)


def in_words(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def _read(text: str) -> datetime:
    if named := _ZONE_NAME.fullmatch(text):
        if ":" not in named[1]:
            raise Invalid(f"{brief(text)} has no time of day. Add one, such as 02:00.")
        if (moment := _read(named[1])).tzinfo:
            raise Invalid(f"{brief(text)} has both an offset and a zone. Leave one out.")
        return in_zone(moment, read_zone(named[2]))
    with suppress(ValueError):
        return datetime.fromisoformat(text.strip().upper())
    day, clock = split_clock(text)
    return datetime.combine(read_day(day), clock or datetime.min.time())


Time = Annotated[datetime, BeforeValidator(point_in_time)]
