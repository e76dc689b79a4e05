"""The list of settled requests."""

from fastapi import APIRouter
from fastapi import Request as Http
from starlette.responses import Response

from gatepost.server.caller import Scope
from gatepost.server.pages.person import Person
from gatepost.server.pages.rendering import render
from gatepost.server.site import site_of

router = APIRouter(include_in_schema=False)


@router.get("/settled")
async def settled(http: Http, access: Person) -> Response:
    access.require(Scope.REVIEW, Scope.START, Scope.AUDIT)
    seen = [each for each in await site_of(http).settled_requests.read() if access.sees(each)]
    return render(http, "settled.html", requests=seen[:200])
