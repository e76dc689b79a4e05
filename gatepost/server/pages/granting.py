"""The pages that approve a request and make a standing approval for calls like it."""

from contextlib import suppress

from fastapi import APIRouter
from fastapi import Request as Http
from starlette.responses import RedirectResponse, Response

from gatepost.core.model.errors import GatepostError, Invalid, Queued, TimedOut, Unavailable
from gatepost.core.model.receipt import Code, Refused
from gatepost.core.model.request import Request, has_voted
from gatepost.server.access import Access
from gatepost.server.grants import GrantAccess
from gatepost.server.pages.draft import Draft, Notice
from gatepost.server.pages.grant_form import GrantForm, Terms, offered_lease
from gatepost.server.pages.grants import draw_grant, grant_link
from gatepost.server.pages.links import request_link
from gatepost.server.pages.notices import MISTYPED, stale, unsigned
from gatepost.server.pages.person import Person
from gatepost.server.pages.posting import Posting, was_shown
from gatepost.server.pages.rendering import render
from gatepost.server.pages.selection import why_not_selectable
from gatepost.server.refusals import note_refusal
from gatepost.server.site import site_of

_STALE = stale("That cast no vote and made no grant. These bounds start again from the request as it is now.")
_GRANT_QUEUED = Notice(
    "info",
    "The grant is queued, and the request is not approved yet",
    "The grant is stored, and is made once a worker takes it up. Checking again then approves the request. "
    "It never makes a second grant.",
)
_VOTE_PENDING = "The grant is made, and your approval has not counted yet"

router = APIRouter(include_in_schema=False)


@router.get("/requests/{request_id:id}/grant")
async def bounds_page(http: Http, access: Person, request_id: str) -> Response:
    request = await access.request(request_id)
    if _why_not(request, access):
        return RedirectResponse(request_link(request.id), 303)
    return _draw(http, _form(request))


@router.post("/requests/{request_id:id}/grant")
async def submit(http: Http, request_id: str) -> Response:
    return await (await Posting.read(http, request_link(request_id))).handled_by(_submitted)


async def _submitted(access: Access, posting: Posting) -> Response:
    http, confirms = posting.http, posting.text("do") == "confirm"
    request = await access.request(http.path_params["request_id"])
    # A form that may have made its grant already must get to say so, whatever became of the request since.
    if confirms and (posting.text("again") or has_voted(request, access.caller.name)):
        return await _confirmed(access, posting, request)
    if why_not := _why_not(request, access):
        notice = Notice("warn", "That cast no vote and made no grant", why_not)
        return render(http, "problem.html", 409, notice=notice)
    if not was_shown(request, posting.text("revision"), posting.text("call")):
        return _draw(http, _form(request), _STALE)
    if confirms:
        return await _confirmed(access, posting, request)
    form = _form(request, posting)
    terms = form.read() if posting.text("do") == "review" else None
    return _draw(http, form, MISTYPED if form.errors else None, terms)


async def _confirmed(access: Access, posting: Posting, request: Request) -> Response:
    """The grant comes first. Once approved, the run may propose its next call at once, and that must be covered."""
    (terms, revision), http = _shown(posting), posting.http
    key = f"{request.id} {posting.text('id')}"
    action, seen = posting.text("granted") or request.action or "", posting.text("call") or None
    try:
        grants = GrantAccess(site_of(http), access.caller)
        grant = await grants.grant(action, **dict(terms), key=f"{key} grant")
    except Queued:
        return posting.retry_page(202, _GRANT_QUEUED, queued=[])
    except (Refused, Invalid) as error:
        note_refusal(http, error.code)
        why = unsigned(error).text if error.code == Code.UNSIGNED else str(error)
        return _draw(http, _form(request, posting), Notice("bad", "That cast no vote and made no grant", why))
    try:
        await access.decide(request.id, "approve", comment=terms.comment, revision=revision, seen=seen, key=key)
    except (Queued, Unavailable, TimedOut) as error:
        return _vote_pending(posting, error)
    except GatepostError as error:
        note_refusal(http, error.code)
        notice = Notice("warn", "The grant is made, but your approval of the request did not count", str(error))
        return await draw_grant(http, grants, grant, notice=notice, unapproved=request)
    return RedirectResponse(grant_link(grant.id, done=request.id), 303)


def _shown(posting: Posting) -> tuple[Terms, int]:
    """The terms that were put into words, and the revision that they were drawn for."""
    with suppress(ValueError):
        if posting.text("id"):
            return Terms.model_validate_json(posting.text("terms")), int(posting.text("revision"))
    raise Invalid("The form is not whole, so nothing was sent. Open the request again.")


def _vote_pending(posting: Posting, error: GatepostError) -> Response:
    why = "It is stored, and no worker has judged it." if isinstance(error, Queued) else "It may not have arrived."
    notice = Notice("warn", _VOTE_PENDING, f"{why} Checking again never makes either count twice.")
    return posting.retry_page(202 if isinstance(error, Queued) else 503, notice, queued=[])


def _why_not(request: Request, access: Access) -> str | None:
    if offered_lease(request, access.caller) is None:
        return "A standing approval of yours would not cover calls like this one."
    return why_not_selectable(request, access)


def _form(request: Request, posting: Posting | None = None) -> GrantForm:
    posted = {name: text.replace("\r\n", "\n") for name, text in posting.sent} if posting else None
    return GrantForm.of(request, posted)


def _draw(http: Http, form: GrantForm, notice: Notice | None = None, terms: Terms | None = None) -> Response:
    return render(http, "grant_new.html", form=form, request=form.request, draft=Draft(notice=notice), terms=terms)
