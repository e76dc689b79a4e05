"""The list of settled requests."""

from fastapi import APIRouter
from fastapi import Request as Http
from starlette.responses import Response

from gatepost.audit.dates import read_span
from gatepost.core.client.report_filter import SETTLED, ReportFilter
from gatepost.core.model.errors import Invalid
from gatepost.server.decisions import cursor_time, read_page
from gatepost.server.pages.person import Person
from gatepost.server.pages.rendering import render
from gatepost.server.pages.search import Search
from gatepost.server.site import site_of

PAGE_SIZE = 50
FILTERS = ("q", "since", "until", "action", "by", "status")

router = APIRouter(include_in_schema=False)


@router.get("/settled")
async def settled(http: Http, access: Person, cursor: str = "", tz: str = "") -> Response:
    site = site_of(http)
    typed = {name: http.query_params.get(name, "").strip() for name in FILTERS}
    zone, page, problem = _known_zone(tz), None, None
    try:
        since, until, action, by, status = (typed[name] or None for name in FILTERS[1:])
        span = read_span(since, until, zone)
        wanted = ReportFilter.of(span.since, span.until, action, by, status)
        page = await read_page(site, access, wanted, cursor, PAGE_SIZE, Search(typed["q"]).matches)
    except Invalid as error:
        problem = str(error)
    return render(
        http,
        "settled.html",
        422 if problem else 200,
        page=page,
        problem=problem,
        query=typed | {"tz": zone if typed["since"] or typed["until"] else ""},
        sees_run=access.sees_run,
        first=not cursor,
        statuses=SETTLED,
        searched_to=cursor_time(page.next) if page and page.next and len(page.items) < PAGE_SIZE else None,
    )


def _known_zone(name: str) -> str:
    """The browser names its zone, and may know one that this machine does not."""
    try:
        read_span(None, None, name or "UTC")
    except Invalid:
        return "UTC"
    return name or "UTC"
