"""The pages' routes. No GET changes anything, so a link is safe for a mail scanner to open."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi import Request as Http
from starlette.responses import RedirectResponse, Response

from gatepost.core.client.waiting import waits_beside_requests
from gatepost.core.model.errors import GatepostError, NotFound, Queued
from gatepost.core.model.run import RunStatus
from gatepost.server import guard  # noqa: F401  (it registers the `id` convertor)
from gatepost.server.access import Access, Case
from gatepost.server.pages import notices, timeline
from gatepost.server.pages.deciding import Submission
from gatepost.server.pages.detail import detail_of
from gatepost.server.pages.draft import Draft, Notice
from gatepost.server.pages.drawing import draw
from gatepost.server.pages.links import link, request_link, run_link, temporal_link
from gatepost.server.pages.person import Person
from gatepost.server.pages.posting import Posting
from gatepost.server.pages.queue import Filters, Queue, next_to_review, read_queue
from gatepost.server.pages.rendering import render
from gatepost.server.pages.wording import how_far
from gatepost.server.paging import first
from gatepost.server.prefix import own_address
from gatepost.server.problems import Denied, Problem
from gatepost.server.refusals import note_refusal
from gatepost.server.signin import SignIn
from gatepost.server.site import site_of

ROWS = 50
EVENTS = 200

_TITLES = {401: "You are not signed in", 403: "This is not open to you", 404: "Not found", 429: "Too many requests"}

router = APIRouter(include_in_schema=False)


Number = Annotated[int, Query(ge=0, le=10**9)]


def sign_in_page(http: Http, form: SignIn) -> Response:
    return render(http, "sign-in.html", form.status, form=form, caller=None)


def error_page(http: Http, problem: Problem) -> Response:
    if problem.status == 503 and http.method == "GET":
        here = own_address(http)
        return render(
            http, "problem.html", 503, notice=notices.UNREACHABLE, cause=problem.detail, watch=here, reload=True
        )
    notice = Notice("warn", _TITLES.get(problem.status, "That did not work"), problem.detail)
    return render(http, "problem.html", problem.status, notice=notice)


@router.get("/")
async def inbox(http: Http, access: Person, page: Number = 0) -> Response:
    queue, case = await read_queue(access, Filters.of(http.query_params), page), None
    if queue.entries:
        # The listing may be behind: the run may have been deleted, or its reviewers changed.
        with suppress(NotFound, Denied):
            case = await access.case(queue.entries[0].id)
        queue = queue.at_first_entry()
    return await _inbox(http, access, queue, case, opened=False)


@router.get("/requests/{request_id:id}")
async def request_page(http: Http, access: Person, request_id: str, page: Number = 0) -> Response:
    case = await access.case(request_id)
    return await _inbox(http, access, await read_queue(access, Filters.of(http.query_params), page, case.request), case)


@router.post("/requests/{request_id:id}")
async def submit(http: Http, request_id: str) -> Response:
    posting = await Posting.read(http, request_link(request_id, Filters.of(http.query_params).query))
    return await posting.handled_by(_submitted)


@router.get("/runs")
async def runs(
    http: Http, access: Person, graph: str = "", status: str = "", page: Annotated[int, Query(ge=1, le=200)] = 1
) -> Response:
    query, app = {"graph": graph.strip(), "status": status}, site_of(http).app
    found = await first(access.runs(graph=query["graph"] or None, status=status or None), page * ROWS + 1)
    return render(
        http,
        "runs.html",
        runs=found[(page - 1) * ROWS : page * ROWS],
        more=len(found) > page * ROWS,
        page=page,
        query=query,
        statuses=list(RunStatus),
        graphs=list(app.graphs) if app else [],
        watch=link("/runs", query) if page == 1 else None,
    )


@router.get("/runs/{run_id:id}")
async def run_page(http: Http, access: Person, run_id: str, before: Number = 0) -> Response:
    site = site_of(http)
    run, events = await access.run(run_id), await access.audit(run_id)
    shown = [event for event in events if not before or event.seq < before]
    namespace, ui = site.client.namespace, site.settings.temporal_ui
    return render(
        http,
        "run.html",
        run=run,
        waits=waits_beside_requests(run),
        drawing=draw(run, events, site.app.graphs.get(run.graph) if site.app else None),
        lines=list(timeline.lines(shown[-EVENTS:])),
        earlier=shown[-EVENTS].seq if len(shown) > EVENTS else None,
        later=len(shown) < len(events),
        temporal=temporal_link(ui, namespace, run) if ui and namespace else None,
        watch=None if run.status.ended else run_link(run_id, before=before),
    )


async def _submitted(access: Access, posting: Posting) -> Response:
    http, request_id = posting.http, posting.http.path_params["request_id"]
    posted, filters = defaultdict(list), Filters.of(http.query_params)
    for name, text in posting.sent:
        posted[name].append(text)
    submission = Submission(access, await access.request(request_id), posted, site_of(http).app)
    try:
        decided = await submission.decided()
    except Queued as queued:
        case = await access.case(request_id)
        return posting.retry_page(202, notices.queued(case, queued.id), queued=case.queued)
    if decided is None:
        if submission.refusal_code:
            note_refusal(http, submission.refusal_code)
        case = await access.case(request_id)
        draft = submission.shown_on(case.request)
        if not (draft.typed or draft.notice or draft.unsent):  # so that Back and Reload have no form to send again
            return RedirectResponse(request_link(request_id, filters.query), 303)
        return await _inbox(http, access, await read_queue(access, filters, around=case.request), case, draft)
    following = None
    with suppress(GatepostError):  # the vote has counted, whatever the listing says
        following = await next_to_review(access, filters, decided)
    query = {**filters.query, "done": request_id}
    return RedirectResponse(link("/", query) if following is None else request_link(following.id, query), 303)


async def _inbox(
    http: Http, access: Access, queue: Queue, case: Case | None, draft: Draft | None = None, *, opened: bool = True
) -> Response:
    done, query = None, {**queue.filters.query, "page": queue.page}
    if done_id := http.query_params.get("done"):
        with suppress(NotFound, Denied):
            done = await access.request(done_id)
    # A large preview takes a while to draw, and other callers must not wait for it.
    return await asyncio.to_thread(
        render,
        http,
        "inbox.html",
        queue=queue,
        detail=case and detail_of(case, access, site_of(http).app, draft),
        opened=opened,
        done=done,
        how_far=None if done is None else how_far(done),
        watch=request_link(case.request.id, query) if case else link("/", query),
    )
