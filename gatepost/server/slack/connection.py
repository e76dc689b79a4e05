"""The two ways in which Slack reaches the server: a websocket that the server opens, or requests that Slack signs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.adapter.starlette.async_handler import AsyncSlackRequestHandler
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from starlette.requests import Request
from starlette.responses import Response

from gatepost.core.model.errors import Invalid
from gatepost.listeners.slack.api import Api, Data, web_client
from gatepost.listeners.slack.message import APPROVE, REJECT
from gatepost.listeners.slack.settings import SlackSettings
from gatepost.server.problems import Denied
from gatepost.server.site import Site
from gatepost.server.slack.clicks import Ack, Clicks
from gatepost.server.slack.dialog import CALLBACK
from gatepost.server.slack.second_names import warn_of_second_names
from gatepost.server.slack.setup import check_setup

PATH = "/slack/events"
DRAIN_SECONDS = 10
PING_SECONDS = 10


class Connection:
    def __init__(self, site: Site, settings: SlackSettings) -> None:
        assert settings.slack_bot_token
        if settings.slack_signing_secret and not site.settings.authenticates:
            raise Invalid(
                "Slack cannot reach a server with no authentication, which answers only its own machine. "
                "Make a token with `gatepost token`, or use Socket Mode."
            )
        self._settings, self._mapping = settings, settings.read_mapping()
        warn_of_second_names(site.settings, self._mapping)
        self._api = Api(settings, settings.slack_bot_token.get_secret_value())
        self._working: set[asyncio.Task[object]] = set()
        self._bolt = self._bolt_app(Clicks(site, self._api, self._mapping))

    async def receive(self, http: Request) -> Response:
        """The route at `PATH`. Bolt would parse the body before it has verified it."""
        assert self._settings.slack_signing_secret
        verifier = SignatureVerifier(self._settings.slack_signing_secret.get_secret_value())
        try:
            signed = verifier.is_valid_request(await http.body(), dict(http.headers))
        except (TypeError, ValueError):  # older releases of the SDK raise for what they cannot read
            signed = False
        if not signed:
            raise Denied("unauthenticated", "This lacks Slack's signature, or is more than five minutes old.")
        return await AsyncSlackRequestHandler(self._bolt).handle(http)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """On the way out, votes that are under way get time to finish."""
        if not (self._settings.slack_app_token or self._settings.slack_signing_secret):
            raise Invalid(
                "Slack's buttons need GATEPOST_SLACK_APP_TOKEN for Socket Mode, "
                "or GATEPOST_SLACK_SIGNING_SECRET for HTTP."
            )
        await check_setup(self._settings, self._api, self._mapping)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._drain)
            if token := self._settings.slack_app_token:
                await stack.enter_async_context(_socket_mode(self._bolt, token.get_secret_value()))
            yield

    def _bolt_app(self, clicks: Clicks) -> AsyncApp:
        bolt = AsyncApp(
            name="gatepost",
            logger=logging.getLogger("slack_bolt"),
            client=web_client(self._settings),
            authorize=_authorize,
            request_verification_enabled=False,
        )
        for decision in (APPROVE, REJECT):
            bolt.action(decision)(self._tracked(clicks.open_dialog))
        bolt.view(CALLBACK)(self._tracked(clicks.submit))
        return bolt

    def _tracked(self, work: Callable[[Ack, Data], Awaitable[None]]) -> Callable[..., Awaitable[None]]:
        async def listener(ack: AsyncAck, body: Data) -> None:
            task = asyncio.current_task()
            assert task
            self._working.add(task)
            task.add_done_callback(self._working.discard)
            await work(ack, body)

        return listener

    async def _drain(self) -> None:
        if self._working:
            await asyncio.wait(self._working, timeout=DRAIN_SECONDS)


@asynccontextmanager
async def _socket_mode(bolt: AsyncApp, token: str) -> AsyncIterator[None]:
    """It connects in the background, for as long as that takes, so that the inbox does not wait for Slack."""
    socket = AsyncSocketModeHandler(bolt, token, ping_interval=PING_SECONDS).client
    connect: Callable[[], Coroutine[None, None, None]] = socket.connect
    chores = [asyncio.create_task(connect()), asyncio.create_task(_drop_unused_urls(socket))]
    try:
        yield
    finally:
        for chore in chores:
            chore.cancel()
        await socket.close()  # type: ignore[no-untyped-call]


async def _drop_unused_urls(socket: SocketModeClient) -> None:
    """A websocket's URL is temporary, and after a failure the SDK would try the same one for ever."""
    while True:
        await asyncio.sleep(PING_SECONDS)
        if not await socket.is_connected():
            socket.wss_uri = None


async def _authorize(enterprise_id: str | None, team_id: str | None) -> AuthorizeResult:
    """Bolt's own would call Slack before the first acknowledgement. Its client is never used, and needs no token."""
    return AuthorizeResult(enterprise_id=enterprise_id, team_id=team_id)
