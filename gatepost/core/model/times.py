"""Points in time as people give them. One with no zone could be any of a day's worth, so it is refused."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator

from gatepost.core.model import limits
from gatepost.core.model.durations import duration
from gatepost.core.model.errors import Invalid, brief

_STARTS_WITH_A_DATE = re.compile(r"\s*\d{4}-\d")


def point_in_time(value: object) -> datetime:
    """In UTC, from a `datetime` or ISO text, such as `2031-01-31T02:00+01:00` or `2031-01-31 01:00 UTC`."""
    try:
        found = datetime.fromisoformat(_as_iso(value)) if isinstance(value, str) else value
        if not isinstance(found, date):
            raise ValueError
        in_utc = found.astimezone(UTC) if isinstance(found, datetime) and found.utcoffset() is not None else None
    except (ValueError, OverflowError):
        raise Invalid(f"{brief(value)} is not a time. Give a datetime, or text such as 2031-01-31T02:00Z.") from None
    if in_utc is None:
        raise Invalid(f"The time {found} has no time zone. Give it a tzinfo, or end its text with Z or +01:00.")
    if in_utc - datetime.now(UTC) > limits.LONGEST_DURATION:
        raise Invalid(f"The time {found} is more than ten years away.")
    return in_utc


def duration_or_time(value: object) -> timedelta | datetime:
    """As `duration`, but it may be zero, or else as `point_in_time`."""
    if isinstance(value, date) or (isinstance(value, str) and _STARTS_WITH_A_DATE.match(value)):
        return point_in_time(value)
    return timedelta(0) if value in (0, timedelta(0)) and value is not False else duration(value)


def in_words(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def _as_iso(text: str) -> str:
    return re.sub(r" ?(UTC|GMT)$", "Z", " ".join(text[:100].upper().split()))


Time = Annotated[datetime, BeforeValidator(point_in_time)]
