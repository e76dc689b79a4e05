"""Errors as HTTP has them: a status, and problem JSON with the error's code."""

from http import HTTPStatus

from starlette.responses import Response

from gatepost.core.model.errors import GatepostError, Queued, clip
from gatepost.core.model.receipt import Refused
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Record

MEDIA_TYPE = "application/problem+json"
STATUSES = {
    "queued": 202,
    "malformed": 400,
    "bad_host": 400,
    "unauthenticated": 401,
    "token_expired": 401,
    "forbidden": 403,
    "cross_site": 403,
    "not_eligible": 403,
    "unsigned": 403,
    "not_found": 404,
    "unknown_action": 404,
    "unknown_grant": 404,
    "unknown_graph": 404,
    "unknown_request": 404,
    "unknown_run": 404,
    "method_not_allowed": 405,
    "slow_body": 408,
    "already_settled": 409,
    "already_voted": 409,
    "ambiguous": 409,
    "claimed": 409,
    "nothing_open": 409,
    "run_exists": 409,
    "stale": 409,
    "wrong_status": 409,
    "expired": 410,
    "too_large": 413,
    "invalid": 422,
    "too_many_requests": 429,
    "too_many_streams": 429,
    "timeout": 503,
    "unavailable": 503,
}


def unsigned_advice(refused: GatepostError) -> str:
    """For a reviewer whose vote lacked a trusted signature, and who can do nothing about it but tell someone."""
    return f"The server signs for you, so the fault is in its setup. Tell whoever runs it, and quote this: “{refused}”"


class Denied(GatepostError):
    """The server itself turns a request away. `code` is one of `STATUSES`."""

    def __init__(self, code: str, message: str, errors: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.code, self.errors = code, errors or {}


class Problem(Record):
    """RFC 9457. `errors` says what is wrong with each field; `request` is the request as it stands.

    `id` names what is queued: the run that was started, or the signal that was sent.
    """

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    id: str | None = None
    errors: dict[str, str] | None = None
    settled_by: str | None = None
    request: Request | None = None


def problem_of(error: GatepostError) -> Problem:
    status = STATUSES.get(error.code, 500)
    refused = error if isinstance(error, Refused) else None
    return Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=error.code,
        detail=clip(str(error), 2000),
        id=error.id if isinstance(error, Queued) else None,
        errors=(refused.receipt.errors if refused else error.errors if isinstance(error, Denied) else None) or None,
        settled_by=refused.receipt.settled_by if refused else None,
        request=refused.request if refused else None,
    )


def problem_response(problem: Problem) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "2"}}
    body = problem.model_dump_json(exclude={name for name, value in problem if value is None})
    return Response(body, problem.status, headers.get(problem.status), MEDIA_TYPE)
