"""Puts the server together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from importlib.util import find_spec
from urllib.parse import unquote, urlencode

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from gatepost.core.client.base import BaseClient
from gatepost.core.graph.app import App
from gatepost.core.model.errors import GatepostError, clip, format_errors
from gatepost.extras import need
from gatepost.listeners.slack.settings import SlackSettings
from gatepost.server import pages, rest, signin
from gatepost.server.credentials import HostSignIn
from gatepost.server.guard import Guard
from gatepost.server.prefix import is_under, own_address, prefix, route_path, under_prefix
from gatepost.server.problems import Denied, problem_of, problem_response
from gatepost.server.refusals import LogRefusals, note_refusal
from gatepost.server.settings import ServerSettings
from gatepost.server.site import Site, site_of
from gatepost.server.streams import CountStreams, Streams

FOR_PROGRAMS = ("/api/", "/a2a/", "/mcp", "/.well-known/", "/healthz", "/readyz")


class _Prefixed(FastAPI):
    """Settles the prefix before any middleware runs, so that the page for a server error has it too."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await super().__call__(scope, receive, send)
        configured = self.state.site.settings.prefix
        root = scope.get("root_path") or self._left_by_proxy(scope, unquote(configured))
        with under_prefix(scope, root, configured) as ours:
            return await super().__call__(ours, receive, send)

    def _left_by_proxy(self, scope: Scope, configured: str) -> str:
        """Some proxies take their prefix off the path, and some leave it on."""
        if not configured or not is_under(scope["path"], configured):
            return ""
        undecoded = {**scope, "path": (scope.get("raw_path") or b"").decode("latin-1")}  # an id may hold a slash
        return configured if all(route.matches(undecoded)[0] is Match.NONE for route in self.routes) else ""


def create_app(
    client: BaseClient,
    settings: ServerSettings | None = None,
    app: App | None = None,
    host_sign_in: HostSignIn | None = None,
) -> FastAPI:
    """The ASGI app. `app` is for drawing graphs, A2A and MCP; all else works with no graph code."""
    site = Site(client, settings or ServerSettings.load(), app, host_sign_in)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        compiling = asyncio.create_task(asyncio.to_thread(pages.compile_inbox))
        yield
        await site.open_requests.close()
        await compiling

    api = _Prefixed(
        title="gatepost",
        version=version("gatepost"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
    )
    api.state.site, api.state.streams = site, Streams(site.settings)
    api.state.sign_in_page = pages.sign_in_page
    api.add_middleware(CountStreams, streams=api.state.streams)
    api.add_middleware(Guard, settings=site.settings)
    api.add_middleware(LogRefusals)
    for kind in (GatepostError, RequestValidationError, HTTPException, Exception):
        api.add_exception_handler(kind, _explain)
    rest.mount(api)
    if site.settings.own_sign_in:
        api.include_router(signin.router)
    pages.mount(api)
    _mount_a2a(api, site)
    _mount_mcp(api, site)
    _mount_slack(api, site)
    return api


def _mount_a2a(api: FastAPI, site: Site) -> None:
    if site.app is None:
        why = "A2A needs the graphs. Name the app, as in: gatepost serve workflows:app"
    elif find_spec("a2a") is None:
        why = "A2A needs the a2a extra. In gatepost's source folder, run: pip install '.[a2a]'"
    else:
        from gatepost.server import a2a

        a2a.mount(api)
        return
    _mount_absent(api, "/a2a/{path:path}", why)


def _mount_mcp(api: FastAPI, site: Site) -> None:
    if site.app is None or not site.app.actions:
        why = "MCP needs tools to offer. Serve an app that has App(actions=), or a gatepost.toml and its lock."
    elif find_spec("mcp") is None:
        why = "MCP needs the mcp extra. In gatepost's source folder, run: pip install '.[mcp]'"
    else:
        from gatepost.server import mcp

        mcp.mount(api)
        return
    _mount_absent(api, "/mcp", why)


def _mount_slack(api: FastAPI, site: Site) -> None:
    """Socket Mode is for `hosting` to start, since a mounted app gets no lifespan."""
    api.state.slack, settings = None, SlackSettings.load()
    if settings.slack_bot_token:
        need("slack_bolt", "slack")
        from gatepost.server.slack.connection import PATH, Connection

        api.state.slack = Connection(site, settings)
        if settings.slack_signing_secret:
            api.add_route(PATH, api.state.slack.receive, methods=["POST"], include_in_schema=False)


def _mount_absent(api: FastAPI, path: str, why: str) -> None:
    async def absent(_: Request) -> Response:
        raise Denied("not_found", why)

    api.add_route(path, absent, methods=["GET", "POST"], include_in_schema=False)


async def _explain(http: Request, error: Exception) -> Response:
    """Programs get problem JSON. People get a page, or are sent to sign in."""
    problem = problem_of(_ours(http, error))
    if 400 <= problem.status < 500:
        note_refusal(http, problem.code)
    if route_path(http.scope).startswith(FOR_PROGRAMS) or "text/html" not in http.headers.get("accept", ""):
        response = problem_response(problem)
    elif problem.status == 401 and site_of(http).settings.own_sign_in:
        back = own_address(http) if http.method == "GET" else f"{prefix()}/"
        response = RedirectResponse(f"{prefix()}/sign-in?{urlencode({'next': back})}", 303)
    else:
        response = pages.error_page(http, problem)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _field(location: tuple[object, ...]) -> str:
    return clip(".".join(map(str, location[1:] or location)), 100)


def _ours(http: Request, error: Exception) -> GatepostError:
    if isinstance(error, GatepostError):
        return error
    if isinstance(error, RequestValidationError):
        errors = {_field(each["loc"]): each["msg"].removeprefix("Value error, ") for each in error.errors()[:20]}
        return Denied("invalid", f"The request is not valid: {format_errors(errors)}", errors)
    if not isinstance(error, HTTPException):
        return GatepostError("The server failed, and its log says how. The call may or may not have counted.")
    if error.status_code == 404:
        return Denied("not_found", "There is nothing at this path. In an id, write a slash as %2F.")
    if error.status_code == 405:
        return Denied("method_not_allowed", f"This path does not take {http.method}.")
    return Denied("malformed", error.detail)
