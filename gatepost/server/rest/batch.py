"""The route for approving many."""

from typing import Annotated

from fastapi import Request as Http
from pydantic import Field, StrictStr
from starlette.responses import Response

from gatepost.core.model import limits
from gatepost.core.model.errors import GatepostError
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Record
from gatepost.server import batch
from gatepost.server.dependencies import Granted
from gatepost.server.problems import Problem, problem_of
from gatepost.server.refusals import note_refusal
from gatepost.server.rest.approvals import linked
from gatepost.server.rest.bodies import Body, Comment, Digest, Linked, Revision
from gatepost.server.rest.routing import Key, new_router, reply

router = new_router("approvals")


class SeenRequest(Body):
    id: Annotated[StrictStr, Field(max_length=2 * limits.NAME_LENGTH)]
    revision: Revision = 1
    call_digest: Digest | None = None


class ApproveAll(Body):
    requests: Annotated[list[SeenRequest], Field(max_length=limits.BATCH)]
    comment: Comment | None = None


class VoteResult(Record):
    """The `request` if the vote counted, or else the `problem` that approving it alone would have given."""

    id: str
    request: Linked | None = None
    problem: Problem | None = None


class VoteResults(Record):
    items: list[VoteResult]


@router.post("/approve", response_model=VoteResults)
async def approve_all(http: Http, access: Granted, body: ApproveAll, key: Key = None) -> Response:
    """Vote for each request at the revision that you saw. It is not atomic: read each item, in the order sent."""
    seen = [batch.Seen(each.id, each.revision, each.call_digest) for each in body.requests]
    results = await batch.approve_all(access, seen, body.comment, key)
    if code := batch.first_refusal(results):
        note_refusal(http, code)
    return reply(VoteResults(items=[_item(http, each.id, result) for each, result in zip(seen, results, strict=True)]))


def _item(http: Http, id: str, result: Request | GatepostError) -> VoteResult:
    if isinstance(result, GatepostError):
        return VoteResult(id=id, problem=problem_of(result))
    return VoteResult(id=id, request=linked(http, result))
