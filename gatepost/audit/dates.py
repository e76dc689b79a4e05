"""Dates as people type them. One that could mean two things is refused."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from gatepost.core.model.dates import in_zone, read_day, read_zone, split_clock
from gatepost.core.model.errors import Invalid, clip

_NEAR = {"today": 0, "yesterday": 1}


@dataclass(frozen=True)
class Span:
    """From `since` up to, and without, `until`. None leaves that end open."""

    since: datetime | None = None
    until: datetime | None = None

    def __contains__(self, moment: datetime) -> bool:
        return (self.since is None or self.since <= moment) and (self.until is None or moment < self.until)


def read_span(first: str | None, last: str | None, zone_name: str = "UTC") -> Span:
    """A day with no time counts whole, at either end. The zone is for what has no offset of its own."""
    zone = read_zone(zone_name.strip())
    span = Span(
        None if first is None else _moment(first, zone, end=False),
        None if last is None else _moment(last, zone, end=True),
    )
    if span.since and span.until and span.since >= span.until:
        raise Invalid(f"The range is empty: it would start at {span.since} and end at {span.until}.")
    return span


def _moment(typed: str, zone: tzinfo, *, end: bool) -> datetime:
    try:
        text, clock = split_clock(typed)
        if clock is not None:
            moment = datetime.combine(_day(text, zone), clock)
            return moment if moment.tzinfo else in_zone(moment, zone)
        return datetime.combine(_day(text, zone) + timedelta(days=end), time(), zone)
    except Invalid:
        raise
    except (ValueError, OverflowError):
        raise Invalid(
            f"{clip(typed, 60)!r} is not a date. Write it as 2026-03-31, 31 March 2026 or 2026-03-31 14:00+01:00."
        ) from None


def _day(text: str, zone: tzinfo) -> date:
    if text in _NEAR:
        return datetime.now(zone).date() - timedelta(days=_NEAR[text])
    return read_day(text)
