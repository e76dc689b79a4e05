"""A page of the report of decisions, held to one caller's rights."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime
from time import monotonic

from pydantic import TypeAdapter

from gatepost.core.client.report_filter import ReportFilter
from gatepost.core.client.report_scan import Place, Step
from gatepost.core.model.decisions import DecisionRecord, Gap
from gatepost.core.model.errors import Invalid
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Record
from gatepost.server.caller import Scope
from gatepost.server.rights import Rights
from gatepost.server.site import Site

SEARCH_SECONDS = 3.0
"""After this, a page ends at the first place from which another can go on."""
PAGE_BYTES = 4_000_000
"""A page ends with the row that takes it past this, since one row may have a megabyte of values."""
_PLACE = TypeAdapter(Place)
_UNNAMED = {
    "missing": "A part of a run's history is past the namespace's retention, or was deleted.",
    "unreadable": "A run cannot be read by this server, which is too old for it or lacks its codec or payload store.",
}


class DecisionPage(Record):
    """The latest first. A page may be short, or empty, and still have a `next`: only null says that there is no more.

    `gaps` are the runs that could not be read whole.
    """

    items: list[DecisionRecord]
    next: str | None
    gaps: list[Gap]


async def read_page(
    site: Site,
    rights: Rights,
    wanted: ReportFilter,
    cursor: str | None,
    limit: int,
    matches: Callable[[Request], bool] = lambda _: True,
) -> DecisionPage:
    rights.require(Scope.REVIEW, Scope.START, Scope.AUDIT)
    wanted = replace(wanted, also=lambda request: rights.sees(request) and matches(request))
    gaps: list[Gap] = []
    before, fresh = (_place_of(cursor), []) if cursor else (None, site.open_requests.just_settled())
    async with aclosing(site.client.scan_decisions(wanted, gaps.append, before, fresh)) as steps:
        rows, end = await _take(steps, limit)
    if not rights.can(Scope.AUDIT):
        rows = [row if rights.sees_run(row) else _without_result(row) for row in rows]
        gaps = [Gap(run_id=None, code=code, text=_UNNAMED[code]) for code in sorted({gap.code for gap in gaps})]
    return DecisionPage(items=rows, next=end and _cursor(end), gaps=gaps)


def cursor_time(cursor: str) -> datetime:
    """How far back the pages before it have looked."""
    return _place_of(cursor).time


def _place_of(cursor: str) -> Place:
    try:
        place = _PLACE.validate_json(urlsafe_b64decode(cursor + "=="))
    except ValueError:
        place = None
    if place is None or place.time.tzinfo is None:
        raise Invalid("The cursor is not one that this listing gave. Send the `next` of the page before.")
    return place


def _cursor(place: Place) -> str:
    return urlsafe_b64encode(_PLACE.dump_json(place)).decode().rstrip("=")


async def _take(steps: AsyncIterator[Step], limit: int) -> tuple[list[DecisionRecord], Place | None]:
    """The rows of a page, and the place to go on from if there may be more."""
    rows: list[DecisionRecord] = []
    reached, deadline, size = None, None, 0
    async for place, row in steps:
        # From the first step: what comes before it must be done again for the next page, and is no progress.
        deadline = deadline or monotonic() + SEARCH_SECONDS
        if row is None and monotonic() >= deadline:
            return rows, place
        if row:
            if len(rows) == limit or size > PAGE_BYTES:
                return rows, reached
            rows.append(row)
            size += len(row.model_dump_json())
        reached = place
    return rows, None


def _without_result(row: DecisionRecord) -> DecisionRecord:
    """An action's result and error are the run's, which a reviewer may not see."""
    if row.outcome is None:
        return row
    return row.model_copy(update={"outcome": row.outcome.model_copy(update={"result": None, "error": None})})
