"""One HTTP request to `/mcp`, and whether its result reached a client that still wanted it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import uuid4

from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import Message, Send

from gatepost.core.client.markers import Marker
from gatepost.core.model.errors import GatepostError, describe
from gatepost.core.model.log import log
from gatepost.core.model.serialization import digest
from gatepost.server.access import Access
from gatepost.server.mcp.cancellations import Cancellations
from gatepost.server.site import site_of

Context = ServerRequestContext[Any, Any]
LOCK = timedelta(seconds=10)
"""A server that has not said by then whether it wrote the outcome is taken to have died first."""
_KEY = "gatepost.exchange"


class Exchange:
    """The SDK reads and writes through `receive` and `send`. `given_up` is set when the client cancels or leaves."""

    def __init__(self, http: Request, send: Send, body: bytes, access: Access, cancellations: Cancellations) -> None:
        self.http, self.body, self.access = http, body, access
        self.given_up = asyncio.Event()
        self._send, self._cancellations, self._markers = send, cancellations, site_of(http).client.markers
        self._unread: list[Message] = [{"type": "http.request", "body": body}]
        self._stack = ExitStack()
        self._headers: dict[str, str] = {}
        self._watched: str | None = None
        self._locked: Marker | None = None
        self._delivering = self._written = False
        http.scope[_KEY] = self

    def request_key(self, request_id: object) -> str:
        """The same in every server process for one request of one client."""
        session = self.http.headers.get(MCP_SESSION_ID_HEADER, "")
        parts = (self.access.caller.key, session, str(request_id))
        return f"cancelled-{digest(*(part.encode(errors='replace') for part in parts))}"

    def begin_session(self) -> None:
        """Nothing is kept of a session. Its id only tells apart the request ids of two clients with one token."""
        self._headers[MCP_SESSION_ID_HEADER] = uuid4().hex

    def watch_for_cancel(self, ctx: Context) -> None:
        """Under the later protocol a client cancels by closing its connection."""
        if ctx.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
            self._watched = self.request_key(ctx.request_id)
            self._stack.enter_context(self._cancellations.watching(self._watched, self.given_up))

    def took_lock(self, marker: Marker) -> None:
        """The marker is to be closed or unlocked when the exchange ends."""
        self._locked = marker

    async def deliver(self, marker: Marker) -> bool:
        """Call it just before returning an outcome, which is collected once written. False if the client gave up."""
        if not self.given_up.is_set():
            await asyncio.gather(self._lock(marker), self._look_for_stored_cancel())
            self._delivering = True
        return not self.given_up.is_set()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        try:
            with self._stack:
                yield
        finally:
            if self._locked:
                await self._settle(self._locked)

    async def receive(self) -> Message:
        message = self._unread.pop() if self._unread else await self.http.receive()
        if message["type"] == "http.disconnect":
            self.given_up.set()
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(self._headers)
        # A stream also carries pings and progress. A client may hang up once it has the result, before the stream ends.
        wanted = self._delivering and not self.given_up.is_set() and b'"result":' in message.get("body", b"")
        await self._send(message)
        self._written |= wanted

    async def _lock(self, marker: Marker) -> None:
        if not self._locked_within(LOCK / 10):
            self._locked = replace(marker, locked_at=self._markers.now)
            await self._markers.set_locked(marker, True)

    def _locked_within(self, time: timedelta) -> bool:
        since = self._locked.locked_at if self._locked else None
        return since is not None and self._markers.now - since <= time

    async def _look_for_stored_cancel(self) -> None:
        if self._watched and await self._cancellations.take_stored(self._watched):
            self.given_up.set()

    async def _settle(self, marker: Marker) -> None:
        try:
            if self._written:
                await self._markers.close(marker)
            elif self._locked_within(LOCK):  # else it has lapsed, and a lock that is there now is another's
                await self._markers.set_locked(marker, False)
        except GatepostError as error:
            log().warning("outcome left uncollected", error=describe(error))


def exchange_of(ctx: Context) -> Exchange:
    assert ctx.request is not None
    exchange: Exchange = ctx.request.scope[_KEY]
    return exchange
