"""The times that runs and calls wait for, in the terminal's time zone."""

import re
from datetime import UTC, datetime

from gatepost.cli.output import clock, due

_UTC_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC")


def zoned(time: datetime) -> str:
    """With the zone's name, since whoever approves a time must not have to guess it."""
    return f"{clock(time)} {time.astimezone():%Z}"


def with_local_times(message: str) -> str:
    """One of the engine's messages, which have their times in UTC."""
    return _UTC_TIME.sub(_local, message)


def scheduled(time: datetime, *, is_open: bool) -> str:
    """A request's `not_before`."""
    if is_open and time <= datetime.now(UTC):
        return f"{zoned(time)} (passed, so it runs as soon as it is approved)"
    return f"{zoned(time)} ({due(time)})"


def time_prefix(time: datetime | None) -> str:
    """For a row of a table, whose end may be cut."""
    return f"[not before {zoned(time)}{', passed' if due(time) == 'passed' else ''}] " if time else ""


def _local(found: re.Match[str]) -> str:
    try:
        return zoned(datetime.fromisoformat(found[0].replace(" UTC", "Z")))
    except (ValueError, OverflowError):  # a topic may look like a time, and be none
        return found[0]
