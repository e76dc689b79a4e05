"""The route for the report of decisions."""

from typing import Annotated

from fastapi import Query
from fastapi import Request as Http
from starlette.responses import Response

from gatepost.audit.dates import read_span
from gatepost.core.client.report_filter import ReportFilter
from gatepost.server.decisions import DecisionPage, read_page
from gatepost.server.dependencies import Granted
from gatepost.server.rest.routing import Cursor, Limit, new_router, reply
from gatepost.server.site import site_of

router = new_router("decisions")


@router.get("", response_model=DecisionPage)
async def decisions(
    http: Http,
    access: Granted,
    since: Annotated[str | None, Query(description="The first day, or a time.")] = None,
    until: Annotated[str | None, Query(description="The last day, or a time to end before.")] = None,
    tz: Annotated[str, Query(description="The time zone of dates that have no offset.")] = "UTC",
    action: str | None = None,
    by: Annotated[str | None, Query(description="One of those who decided.")] = None,
    status: Annotated[str | None, Query(description="approved, rejected, answered, expired or cancelled.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """The settled requests that you may see, the latest to be decided first. Go on until `next` is null."""
    span = read_span(since, until, tz)
    wanted = ReportFilter.of(span.since, span.until, action, by, status)
    return reply(await read_page(site_of(http), access, wanted, cursor, limit))
