from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gatepost import Invalid
from gatepost.core.model.times import duration_or_time


@pytest.mark.parametrize(
    "typed",
    [
        *["2031-01-31T01:00Z", " 2031-01-31t01:00:00z\r\n", "2031-01-31 01:00 utc", "20310131T010000Z"],
        *["2031-01-31T02:00+01:00", "2031-01-30 20:00 -0500", "2031/1/31  1:00 GMT", "31.01.2031, 02:00+01"],
        *["31 January 2031 at 1:00 AM UTC", "Jan 31st, 2031 2:00 europe/berlin", "2031-01-31T10:00 Asia/Tokyo\n"],
        datetime(2031, 1, 31, 2, tzinfo=ZoneInfo("Europe/Berlin")),
    ],
)
def test_a_time_is_read_however_it_is_spelled(typed):
    assert duration_or_time(typed).isoformat() == datetime(2031, 1, 31, 1, tzinfo=UTC).isoformat()


@pytest.mark.parametrize(("typed", "seconds"), [("0s", 0), (0, 0), ("1.5h", 5400), ("1:30:00", 5400), ("PT2M", 120)])
def test_a_duration_is_not_taken_for_a_time(typed, seconds):
    assert duration_or_time(typed) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        *[(each, "has no time zone") for each in ("2031-01-31", "31 Jan 2031 02:00", date(2031, 1, 31))],
        (datetime(2031, 1, 31), "has no time zone"),
        ("01/02/2031 02:00 UTC", "could be 2031-01-02 or 2031-02-01"),
        ("2031-03-30 02:30 Europe/Berlin", "comes twice or never"),
        ("2031-01-31 02:00 Europe/Berln", "Did you mean 'Europe/Berlin'"),
        ("2031-01-31 02:00Z Europe/Berlin", "both an offset and a zone"),
        ("2031-01-31 Europe/Berlin", "has no time of day"),
        *[(each, "is not a time") for each in ("2031-02-30T02:00Z", "2031-01-31 02:00 CST", "2031-01-31" * 999)],
        ("9999-12-31T00:00Z", "more than ten years away"),
        *[(each, "zero or more") for each in (-1, timedelta(days=-1), timedelta(days=4000))],
        *[(each, "is not a duration") for each in ("-1h", "tonight", "02:00", "", None, False, float("nan"))],
    ],
    ids=lambda each: str(each)[:40],
)
def test_anything_else_is_refused_with_its_cause(typed, why):
    with pytest.raises(Invalid, match=why):
        duration_or_time(typed)
