"""The pages that approve many requests at once: one shows them all, and the next says what became of each."""

import asyncio
import re
from dataclasses import dataclass
from functools import partial

from fastapi import APIRouter
from fastapi import Request as Http
from starlette.responses import RedirectResponse, Response

from gatepost.core.client.batch import each_of
from gatepost.core.model import limits
from gatepost.core.model.errors import GatepostError, Invalid, Queued, TimedOut, Unavailable
from gatepost.core.model.receipt import Code, Refused
from gatepost.core.model.request import Request, progress
from gatepost.core.model.serialization import dump
from gatepost.core.worker.replies import read_verdict
from gatepost.server.access import Access
from gatepost.server.batch import Seen, approve_all, first_refusal
from gatepost.server.pages.draft import Draft, Notice
from gatepost.server.pages.folding import BUDGET
from gatepost.server.pages.links import link
from gatepost.server.pages.notices import unsigned
from gatepost.server.pages.person import Person
from gatepost.server.pages.posting import Posting
from gatepost.server.pages.queue import Filters, read_queue
from gatepost.server.pages.rendering import render
from gatepost.server.pages.selection import why_not_selectable
from gatepost.server.refusals import note_refusal
from gatepost.server.site import site_of

PREVIEWS_BYTES = 1_000_000
"""Of previews on one page. Those that do not fit are a link away."""

_VOTE = re.compile(r"([1-9][0-9]{0,8})(?::([0-9a-f]{64}))? (.+)")
_REFUSALS: dict[str, str] = {
    Code.CLAIMED: "Claimed",
    Code.ALREADY_SETTLED: "Already settled",
    Code.ALREADY_VOTED: "Already voted",
    Code.EXPIRED: "Expired",
    Code.NOT_ELIGIBLE: "Not yours to approve",
}
_UNCONFIRMED = Notice(
    "warn", "Nothing was sent", "Your comment reads as a rejection. To approve with it, tick “Approve anyway”."
)

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Row:
    """What is said of one request. `request` is None if it cannot be read."""

    id: str
    request: Request | None
    text: str
    label: str = ""
    tone: str = "warn"


@router.get("/approve")
async def review_page(http: Http, access: Person) -> Response:
    query, filters = http.query_params, Filters.of(http.query_params)
    ids, more = query.getlist("request"), False
    if query.get("all"):
        listed = (await read_queue(access, filters)).selectable
        ids, more = [each.id for each in listed[: limits.BATCH]], len(listed) > limits.BATCH
    elif one := query.get("proposal"):
        listed = (await read_queue(access, Filters())).proposal_of(await access.request(one))
        ids, more = [each.id for each in listed[: limits.BATCH]], len(listed) > limits.BATCH
    if not ids:
        return RedirectResponse(link("/", filters.query), 303)
    return await _review(http, access, ids, Draft(), more=more)


@router.post("/approve")
async def submit(http: Http) -> Response:
    posting = await Posting.read(http, link("/", Filters.of(http.query_params).query), "Go to the inbox")
    return await posting.handled_by(_submitted)


async def _review(
    http: Http, access: Access, ids: list[str], draft: Draft, ticked: list[Seen] | None = None, *, more: bool = False
) -> Response:
    """Each request as its run has it now. One that was edited since it was `ticked` is so no longer."""
    ids = list(dict.fromkeys(ids))
    if len(ids) > limits.BATCH:
        raise Invalid(f"{len(ids)} requests are selected, and at most {limits.BATCH} can be approved at once.")
    requests, left_out = [], []
    for id, found in zip(ids, await each_of([partial(access.request, id) for id in ids]), strict=True):
        if isinstance(found, Unavailable | TimedOut):
            raise found
        if isinstance(found, GatepostError):
            left_out.append(Row(id, None, str(found)))
        elif why_not := why_not_selectable(found, access):
            left_out.append(Row(id, found, why_not))
        else:
            requests.append(found)
    return await asyncio.to_thread(
        render,
        http,
        "batch.html",
        budget=BUDGET,
        requests=requests,
        left_out=left_out,
        ticked={each.id for each in requests if ticked is None or _as_shown(http, each) in ticked},
        previewed=_previews_that_fit(requests),
        draft=draft,
        asks_to_confirm=read_verdict(draft.comment) == "reject",
        more=more,
        query=Filters.of(http.query_params).query,
    )


def _as_shown(http: Http, request: Request) -> Seen:
    return Seen(request.id, request.revision, site_of(http).digest_of(request))


def _previews_that_fit(requests: list[Request]) -> set[str]:
    fitting, room = set(), PREVIEWS_BYTES
    for request in requests:
        if (size := len(dump(request.preview)) if request.preview else 0) <= room:
            fitting.add(request.id)
            room -= size
    return fitting


async def _submitted(access: Access, posting: Posting) -> Response:
    http, votes = posting.http, [_VOTE.fullmatch(each) for each in dict.fromkeys(posting.texts("vote"))]
    if not posting.text("id") or not all(votes):
        raise Invalid("The form is not whole, so nothing was sent. Select the requests again.")
    seen = [Seen(vote[3], int(vote[1]), vote[2]) for vote in votes if vote]
    draft = Draft(comment=posting.text("comment"), confirmed=bool(posting.text("confirmed")))
    draft.notice = _held_back(seen, draft)
    if draft.notice:
        return await _review(http, access, posting.texts("request"), draft, seen)
    results = await approve_all(access, seen, draft.comment.strip() or None, posting.text("id"))
    if code := first_refusal(results):
        note_refusal(http, code)
    requests = await each_of([partial(_request_of, access, *pair) for pair in zip(seen, results, strict=True)])
    rows = [_row(*each) for each in zip(seen, results, requests, strict=True)]
    return render(
        http,
        "batch_result.html",
        counted=[row for row in rows if row.tone == "good"],
        others=[row for row in rows if row.tone != "good"],
        again=posting.sent if any(isinstance(each, Queued | Unavailable | TimedOut) for each in results) else None,
        query=Filters.of(http.query_params).query,
    )


def _held_back(seen: list[Seen], draft: Draft) -> Notice | None:
    if not seen:
        return Notice("bad", "Nothing was sent", "Tick at least one request.")
    if (length := len(draft.comment.strip())) > limits.COMMENT_LENGTH:
        text = f"The comment has {length:,} characters, and the limit is {limits.COMMENT_LENGTH:,}."
        return Notice("bad", "Nothing was sent", text)
    return _UNCONFIRMED if read_verdict(draft.comment) == "reject" and not draft.confirmed else None


async def _request_of(access: Access, seen: Seen, result: Request | GatepostError) -> Request:
    """The request that a result is about, so that it can be named by more than its id."""
    if isinstance(result, Request):
        return result
    if isinstance(result, Unavailable | TimedOut):
        raise result
    if isinstance(result, Refused) and result.request is not None:
        return result.request
    return await access.request(seen.id)


def _row(seen: Seen, result: Request | GatepostError, found: Request | GatepostError) -> Row:
    row = partial(Row, seen.id, found if isinstance(found, Request) else None)
    match result:
        case Request(approved=True):
            return row("", "Approved", "good")
        case Request() if result.status.open:
            return row(f"It needs more approvals: {progress(result)}.", "Vote counted", "good")
        case Request():
            return row(f"It has since been {result.status}.", "Vote counted", "good")
        case Queued():
            return row("Stored, but no worker has judged it yet. Until then it has not counted.", "Queued", "info")
        case Unavailable() | TimedOut():
            return row(f"Your vote may not have arrived. {result}", "Not known", "bad")
    if result.code == Code.STALE:
        return row("Someone edited it after your page was drawn, so you cast no vote. Look at it again.", "Stale")
    if result.code == Code.UNSIGNED:
        return row(unsigned(result).text, "Not signed", "bad")
    return row(str(result), _REFUSALS.get(result.code, "Not counted"))
