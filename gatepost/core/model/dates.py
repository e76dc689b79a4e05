"""Days, times of day and zones as people type them. What could mean two things is refused."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from gatepost.core.model.errors import Invalid, clip, suggest

_DAYS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d"]
_CLOCK = re.compile(
    r"(?:(?<=\d)t|,? (?:at )?)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$"
)


def split_clock(typed: str) -> tuple[str, time | None]:
    """The text of the day, and the time after it, with its offset if it has one. Raises `ValueError`."""
    text = " ".join(typed.lower().split())
    if not (clock := _CLOCK.search(text)):
        return text, None
    hour = datetime.strptime(clock["hour"] + clock["half"], "%I%p").hour if clock["half"] else int(clock["hour"])
    offset = "Z" if clock["zone"] in ("z", "utc", "gmt") else clock["zone"] or ""
    return text[: clock.start()], time.fromisoformat(f"{hour:02}{clock['rest']}{offset}")


def read_day(text: str) -> date:
    """Raises `Invalid` if it could be two days, and a plain `ValueError` if it is none."""
    if re.fullmatch(r"\d{8}", text):
        return date.fromisoformat(text)
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-/.,]", " ", re.sub(r"\bsept\b", "sep", text)).split()
    readings = set()
    for form in _DAYS:
        with suppress(ValueError):
            readings.add(datetime.strptime(" ".join(words), form).date())
    if not readings:
        raise ValueError(text)
    if len(readings) > 1:
        raise Invalid(f"{text!r} could be {' or '.join(map(str, sorted(readings)))}. Write the one that you mean.")
    return readings.pop()


def read_zone(name: str) -> tzinfo:
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    try:
        return ZoneInfo(_zone_names().get(name.lower(), name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        near = suggest(name, _zone_names().values())
        hint = near if near.startswith("Did") else "Name one such as Europe/Berlin."
        raise Invalid(f"There is no time zone {clip(name, 60)!r}. {hint}") from None


def in_zone(moment: datetime, zone: tzinfo) -> datetime:
    """The moment at which the zone's clocks show this."""
    if zone.utcoffset(moment) != zone.utcoffset(moment.replace(fold=1)):
        raise Invalid(f"{moment} comes twice or never in {zone}, where the clocks change then. Add an offset.")
    return moment.replace(tzinfo=zone)


@cache
def _zone_names() -> dict[str, str]:
    return {each.lower(): each for each in available_timezones()}
