"""Puts the server together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from urllib.parse import urlencode

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from gatepost.core.app import App
from gatepost.core.client import BaseClient
from gatepost.core.errors import GatepostError, clip, spell
from gatepost.server import signin
from gatepost.server.guard import Guard
from gatepost.server.problems import Denied, problem_of, problem_response
from gatepost.server.settings import ServerSettings
from gatepost.server.site import Site

FOR_PROGRAMS = ("/api/", "/a2a/", "/.well-known/", "/healthz", "/readyz")


def create_app(client: BaseClient, settings: ServerSettings | None = None, app: App | None = None) -> FastAPI:
    """The ASGI app. `app` is for drawing graphs and for A2A; all else works with no graph code."""
    site = Site(client, settings or ServerSettings.load(), app)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await site.open_requests.close()

    api = FastAPI(
        title="gatepost",
        version=version("gatepost"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
    )
    api.state.site, api.state.pages = site, None
    api.add_middleware(Guard, settings=site.settings)
    for kind in (GatepostError, RequestValidationError, HTTPException):
        api.add_exception_handler(kind, _explain)
    api.include_router(signin.router)
    for name in ("pages", "a2a"):
        if find_spec(f"gatepost.server.{name}") and hasattr(part := import_module(f"gatepost.server.{name}"), "mount"):
            part.mount(api, site)
            setattr(api.state, name, part)
    return api


async def _explain(http: Request, error: Exception) -> Response:
    """Programs get problem JSON. People get a page, or are sent to sign in."""
    problem = problem_of(_ours(http, error))
    page = getattr(http.app.state.pages, "error_page", None)
    if http.scope["path"].startswith(FOR_PROGRAMS) or "text/html" not in http.headers.get("accept", ""):
        response = problem_response(problem)
    elif problem.status == 401:
        back = http.scope["raw_path"].decode("latin-1") + (f"?{http.url.query}" if http.url.query else "")
        response = RedirectResponse(f"/sign-in?{urlencode({'next': back if http.method == 'GET' else '/'})}", 303)
    else:
        response = page(http, problem) if page else problem_response(problem)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _ours(http: Request, error: Exception) -> GatepostError:
    if isinstance(error, GatepostError):
        return error
    if isinstance(error, RequestValidationError):
        errors = {clip(".".join(map(str, each["loc"][1:])), 100): each["msg"] for each in error.errors()[:20]}
        return Denied("invalid", f"The request is not valid: {spell(errors)}", errors)
    assert isinstance(error, HTTPException)
    if error.status_code == 404:
        return Denied("not_found", "There is nothing at this path. In an id, write a slash as %2F.")
    if error.status_code == 405:
        return Denied("method_not_allowed", f"This path does not take {http.method}.")
    return Denied("malformed", error.detail)
