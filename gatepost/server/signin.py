"""Signing in and out."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Form, Request
from starlette.responses import RedirectResponse, Response

from gatepost.core.model import identity
from gatepost.core.model.chain import named_entries
from gatepost.core.model.errors import GatepostError
from gatepost.server.cookies import Cookie
from gatepost.server.credentials import named
from gatepost.server.oidc import Provider
from gatepost.server.prefix import prefix
from gatepost.server.problems import Denied, problem_of
from gatepost.server.site import site_of
from gatepost.server.tokens import hashed

ATTEMPT_SECONDS = 600
MAX_ATTEMPTS = 10
_ATTEMPT_COOKIE = re.compile(r"gatepost-attempt-([\w-]+)$", re.ASCII)

router = APIRouter(include_in_schema=False)
Field = Annotated[str, Form()]


@dataclass(frozen=True)
class SignIn:
    """What the sign-in page offers: to choose a name, to give a token, to go to the provider.

    `groups` are those that open requests name. Only one who may choose their own is told.
    """

    by_name: bool
    by_token: bool
    by_provider: bool
    next: str
    error: str | None
    status: int
    groups: Sequence[str]


@router.get("/sign-in")
async def sign_in_page(http: Request, next: str = "/") -> Response:
    site, groups = site_of(http), set[str | None]()
    if not site.settings.authenticates:
        with suppress(GatepostError):
            entries = {entry for each in await site.open_requests.read() for entry in named_entries(each)}
            groups = set(map(identity.group_of, entries))
    return _page(http, next, groups=sorted(filter(None, groups)))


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
            credentials.session.write(http, response, {"token": hashed(token.strip())})
        else:
            chosen = named(name.strip(), filter(None, map(str.strip, groups.split(","))))
            credentials.session.write(http, response, {"name": chosen.name, "groups": chosen.groups})
    except GatepostError as error:
        return _page(http, next, error)
    return response


@router.get("/sign-in/oidc")
async def go_to_provider(http: Request, next: str = "/", choose_account: bool = False) -> Response:
    try:
        url, attempt = await _provider(http).begin(choose_account=choose_account)
    except GatepostError as error:
        return _page(http, next, error)
    response = RedirectResponse(url, 303)
    _attempt_cookie(http, attempt["state"]).write(http, response, {**attempt, "next": _local(next)})
    # Abandoned attempts would swell every request's headers. A browser sends its oldest cookies first.
    earlier = [found[1] for name in http.cookies if (found := _ATTEMPT_COOKIE.search(name))]
    for state in earlier[: 1 - MAX_ATTEMPTS]:
        _attempt_cookie(http, state).clear(http, response)
    return response


@router.get("/sign-in/callback")
async def back_from_provider(http: Request) -> Response:
    site, cookie = site_of(http), _attempt_cookie(http, http.query_params.get("state", ""))
    attempt = cookie.read(http)
    try:
        person = site.credentials.person(await _provider(http).finish(attempt, http.query_params))
        if not person.scopes:
            raise Denied("forbidden", f"{person.name} has no access here. Ask whoever runs this server.")
        response = RedirectResponse(attempt["next"], 303)
        session = {"issuer": site.settings.oidc_issuer, "name": person.name, "groups": person.groups}
        site.credentials.session.write(http, response, session)
    except GatepostError as error:
        return _page(http, attempt.get("next", "/"), error)
    cookie.clear(http, response)
    return response


@router.post("/sign-out")
async def sign_out(http: Request) -> Response:
    response = RedirectResponse(f"{prefix()}/sign-in", 303)
    site_of(http).credentials.session.clear(http, response)
    return response


def _provider(http: Request) -> Provider:
    site = site_of(http)
    if site.credentials.provider is None or not site.settings.oidc_client_id:
        raise Denied("not_found", "No identity provider is configured for signing in.")
    site.credentials.count_stranger(http)
    return site.credentials.provider


def _attempt_cookie(http: Request, state: str) -> Cookie:
    """Ties one attempt to this browser, whichever replica it comes back to. Each tab's attempt has its own."""
    return Cookie(site_of(http).settings, f"gatepost-attempt-{state[:12]}", ATTEMPT_SECONDS)


def _local(path: str) -> str:
    """A link must not be able to send someone who signs in on to another site."""
    home = f"{prefix()}/"
    return path if path.startswith(home) and re.fullmatch(r"/(?!/)[!-\[\]-~]{0,1500}", path) else home


def _page(http: Request, next: str, error: GatepostError | None = None, groups: Sequence[str] = ()) -> Response:
    settings, problem = site_of(http).settings, problem_of(error) if error else None
    form = SignIn(
        by_name=not settings.authenticates,
        by_token=bool(settings.tokens),
        by_provider=bool(settings.oidc_client_id),
        next=_local(next),
        error=problem.detail if problem else None,
        status=problem.status if problem else 200,
        groups=groups,
    )
    page: Response = http.app.state.sign_in_page(http, form)
    return page
