"""Signing in and out."""

import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Form, Request
from starlette.responses import RedirectResponse, Response

from gatepost.core.errors import GatepostError
from gatepost.server.credentials import named
from gatepost.server.problems import problem_of, problem_response
from gatepost.server.site import site_of
from gatepost.server.tokens import hashed

router = APIRouter(include_in_schema=False)
Field = Annotated[str, Form()]


@dataclass(frozen=True)
class SignIn:
    """What the sign-in page offers: to choose a name, to give a token, to go to the provider."""

    by_name: bool
    by_token: bool
    by_provider: bool
    next: str
    error: str | None
    status: int


@router.get("/sign-in")
async def sign_in_page(http: Request, next: str = "/") -> Response:
    return _page(http, next)


@router.post("/sign-in")
async def sign_in(
    http: Request, token: Field = "", name: Field = "", groups: Field = "", next: Field = "/"
) -> Response:
    site, response = site_of(http), RedirectResponse(_local(next), 303)
    credentials = site.credentials
    try:
        credentials.count_stranger(http)
        if site.settings.authenticates:
            credentials.token_owner(token.strip())
            # The hash and not the owner, so that revoking a token ends its sessions.
            credentials.session.write(response, {"token": hashed(token.strip())})
        else:
            chosen = named(name.strip(), filter(None, map(str.strip, groups.split(","))))
            credentials.session.write(response, {"name": chosen.name, "groups": chosen.groups})
    except GatepostError as error:
        return _page(http, next, error)
    return response


@router.post("/sign-out")
async def sign_out(http: Request) -> Response:
    response = RedirectResponse("/sign-in", 303)
    site_of(http).credentials.session.clear(response)
    return response


def _local(path: str) -> str:
    """A link must not be able to send someone who signs in on to another site."""
    return path if re.fullmatch(r"/(?!/)[!-\[\]-~]{0,1500}", path) else "/"


def _page(http: Request, next: str, error: GatepostError | None = None) -> Response:
    settings, problem = site_of(http).settings, problem_of(error) if error else None
    form = SignIn(
        by_name=not settings.authenticates,
        by_token=bool(settings.tokens),
        by_provider=bool(settings.oidc_client_id),
        next=_local(next),
        error=problem.detail if problem else None,
        status=problem.status if problem else 200,
    )
    if (render := getattr(http.app.state.pages, "sign_in_page", None)) is None:
        return problem_response(problem) if problem else Response("Sign in")
    page: Response = render(http, form)
    return page
