"""Keeps a `tools/call` open while its run goes on."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, closing, suppress
from time import monotonic

from gatepost.core.client.delegate import Follower
from gatepost.core.client.run_view import RunView
from gatepost.core.client.streams import Subscription
from gatepost.server.mcp.exchange import Context, exchange_of
from gatepost.server.mcp.progress import Progress
from gatepost.server.mcp.results import standing
from gatepost.server.problems import Denied
from gatepost.server.site import base_url
from gatepost.server.streams import Streams

PROGRESS_SECONDS = 2.0


class Hold:
    def __init__(self, ctx: Context, follower: Follower) -> None:
        self._progress, self._exchange = Progress(ctx), exchange_of(ctx)
        self._follower, self._view = follower, follower.view

    async def until(self, done: Callable[[RunView], bool], seconds: float) -> RunView:
        """The run once it is as wanted, or as it stands when the time is up or the client has given up."""
        deadline = monotonic() + seconds
        following = asyncio.create_task(self._follow_and_forward(done))
        waits = [following, asyncio.create_task(self._exchange.given_up.wait())]
        try:
            while True:
                pause = min(PROGRESS_SECONDS, deadline - monotonic())
                finished, _ = await asyncio.wait(waits, timeout=pause, return_when=asyncio.FIRST_COMPLETED)
                if finished or pause < PROGRESS_SECONDS:
                    break
                await self._progress.tell(standing(self._view, base_url(self._exchange.http)))
            if following.done():
                following.result()
            return self._view
        finally:
            for wait in waits:
                wait.cancel()

    async def _follow_and_forward(self, done: Callable[[RunView], bool]) -> None:
        """It ends only once the chunks are sent, since no progress may come after the result."""
        subscription = self._follower.subscribe()
        forwarding = asyncio.create_task(self._progress.forward(subscription))
        try:
            with closing(subscription):
                await self._follow(done, subscription)
            await forwarding
        finally:
            forwarding.cancel()

    async def _follow(self, done: Callable[[RunView], bool], subscription: Subscription) -> None:
        """A wait for a person counts as a stream. With no room for one, or when the server stops, it ends early."""
        streams: Streams = self._exchange.http.app.state.streams
        counted = False
        with suppress(TimeoutError, Denied):
            async with asyncio.timeout(None) as life, aclosing(self._follower.views()) as views:
                try:
                    async for self._view in views:
                        if done(self._view):
                            return
                        if self._progress.wants_chunks:
                            subscription.follow(self._view)
                        if not (counted or self._view.busy):
                            streams.open(life, self._exchange.access.caller.key)
                            counted = True
                finally:
                    streams.close(life)
