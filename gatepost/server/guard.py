"""What every request passes before a route sees it, and the headers that every response gets."""

import asyncio
from urllib.parse import unquote

from starlette.convertors import Convertor, register_url_convertor
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatepost.server.prefix import prefix, route_path
from gatepost.server.problems import Denied, problem_of, problem_response
from gatepost.server.refusals import note_refusal
from gatepost.server.settings import ServerSettings, is_loopback

BODY_SECONDS = 30
SAFE = ("GET", "HEAD", "OPTIONS")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",  # a page may link to hosts that an agent chose
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
HSTS = {"Strict-Transport-Security": "max-age=31536000"}


class _Id(Convertor[str]):
    """`{name:id}` in a route: one percent-encoded segment, which may stand for text with a slash in it."""

    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return _escaped(value)


register_url_convertor("id", _Id())


class Guard:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        # HSTS binds a whole host name, which under a prefix is someone else's.
        ours = HEADERS | (HSTS if self._settings.https and not prefix() else {})

        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in ours.items():
                    headers.setdefault(name, value)
            await send(message)

        http = Request(scope, receive)
        try:
            self._check_local(http)
            self._check_origin(http)
            body = await self._body(http)
        except Denied as denied:
            note_refusal(http, denied.code)
            return await problem_response(problem_of(denied))(scope, receive, stamped)
        except ClientDisconnect:
            return None
        _keep_slashes(scope)
        return await self._app(scope, _replaying(body, receive), stamped)

    def _check_local(self, http: Request) -> None:
        """Checking `Host` stops a site that has pointed its own name at this machine."""
        if self._settings.authenticates:
            return
        host = http.headers.get("host", "")
        name = host if host.endswith("]") or ":" not in host else host.rpartition(":")[0]
        proxied = any(header in http.headers for header in ("forwarded", "x-forwarded-for", "x-forwarded-host"))
        if proxied or not is_loopback(name) or not (http.client and is_loopback(http.client.host)):
            raise Denied(
                "bad_host",
                "No authentication is configured, so this server answers only its own machine, at localhost and "
                "through no proxy. Make a token with `gatepost token`, or set GATEPOST_OIDC_ISSUER.",
            )

    def _check_origin(self, http: Request) -> None:
        """Browsers say where a request comes from, and a page cannot change that. Programs say nothing."""
        headers = http.headers
        if not self._could_be_forged(http):
            return
        if "sec-fetch-site" in headers:
            ours = headers["sec-fetch-site"] == "same-origin"
        elif "origin" in headers:
            origin = headers["origin"]
            ours = origin == self._settings.origin or origin.partition("://")[2] == headers.get("host")
        elif self._settings.own_sign_in:
            ours = not any(name.endswith("gatepost") for name in http.cookies)
        else:
            ours = not http.cookies or "authorization" in headers
        if not ours:
            raise Denied("cross_site", "The request did not come from this server's own pages, so nothing was done.")

    def _could_be_forged(self, http: Request) -> bool:
        if self._settings.own_sign_in:
            return http.method not in SAFE and not (self._settings.authenticates and "authorization" in http.headers)
        # A browser repeats Basic credentials by itself, and a proxy may turn a cookie into a bearer token, so no
        # header vouches for a host's caller. A read counts too, since the host's CORS rules may hand over the answer.
        return http.method not in SAFE or "origin" in http.headers

    async def _body(self, http: Request) -> bytes:
        limit, body = self._settings.max_body_bytes, bytearray()
        too_large = Denied("too_large", f"The body is over the limit of {limit:,} bytes.")
        declared = http.headers.get("content-length", "")
        if declared.isdecimal() and (len(declared) > 18 or int(declared) > limit):
            raise too_large
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in http.stream():
                    body += chunk
                    if len(body) > limit:
                        raise too_large
        except TimeoutError:
            raise Denied("slow_body", f"The body did not arrive within {BODY_SECONDS} seconds.") from None
        return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _escaped(segment: str) -> str:
    return segment.replace("%", "%25").replace("/", "%2F")


def _keep_slashes(scope: Scope) -> None:
    """The server has decoded the path, which makes run `a/audit` look like the audit of run `a`."""
    if not route_path(scope).startswith("/a2a/"):
        segments = scope["raw_path"].decode(errors="replace").removeprefix(prefix()).split("/")
        scope["path"] = prefix() + "/".join(_escaped(unquote(segment)) for segment in segments)
