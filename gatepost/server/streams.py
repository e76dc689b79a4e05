"""Counts the open event streams, and ends them when the server stops or their token does."""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatepost.server.problems import Denied, problem_of, problem_response
from gatepost.server.settings import ServerSettings
from gatepost.server.site import site_of

MEDIA_TYPE = "text/event-stream"
RECHECK_SECONDS = 1.0
UNCOUNTED = "gatepost.uncounted"
"""A route that counts its streams itself puts this key in the scope."""


class Streams:
    def __init__(self, settings: ServerSettings) -> None:
        self._each, self._all = settings.max_streams_per_caller, settings.max_streams
        self._open: dict[asyncio.Timeout, str] = {}

    def open(self, life: asyncio.Timeout, holder: str) -> None:
        if len(self._open) >= self._all or list(self._open.values()).count(holder) >= self._each:
            text = f"The limit is {self._each} open streams for a caller, and {self._all} in all. Close one."
            raise Denied("too_many_streams", text)
        self._open[life] = holder

    def close(self, life: asyncio.Timeout) -> None:
        self._open.pop(life, None)

    def end_all(self) -> None:
        """A stream would hold up a shutdown for ever. Its client reconnects, to another replica."""
        while self._open:
            self._open.popitem()[0].reschedule(0)


class CountStreams:
    """A stream is known by its media type, so that no route can forget to be counted."""

    def __init__(self, app: ASGIApp, streams: Streams) -> None:
        self._app, self._streams = app, streams

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        life = asyncio.timeout(None)
        refusal: Denied | None = None
        watch: asyncio.Task[None] | None = None

        async def counted(message: Message) -> None:
            nonlocal refusal, watch
            if _starts_stream(message):
                watch = asyncio.create_task(self._end_with_token(life, HTTPConnection(scope)))
            elif watch and not message.get("more_body"):
                watch.cancel()
            if _starts_stream(message) and UNCOUNTED not in scope:
                try:
                    self._streams.open(life, caller.key if (caller := scope.get("gatepost.caller")) else "")
                except Denied as denied:
                    refusal = denied
                    life.reschedule(0)
            elif not message.get("more_body"):
                self._streams.close(life)
            if refusal is None:
                await send(message)

        try:
            async with life:
                try:
                    await self._app(scope, receive, counted)
                finally:
                    if watch:
                        watch.cancel()
        except TimeoutError:
            if not life.expired():
                raise
            if refusal is None:
                with suppress(OSError):
                    await send({"type": "http.response.body"})
        finally:
            self._streams.close(life)
        if refusal is not None:
            await problem_response(problem_of(refusal))(scope, receive, send)

    async def _end_with_token(self, life: asyncio.Timeout, http: HTTPConnection) -> None:
        while not site_of(http).credentials.lapsed(http):
            await asyncio.sleep(RECHECK_SECONDS)
        self._streams.close(life)
        if not life.expired():
            life.reschedule(0)


def _starts_stream(message: Message) -> bool:
    started = message["type"] == "http.response.start"
    return started and Headers(raw=message.get("headers", [])).get("content-type", "").startswith(MEDIA_TYPE)
