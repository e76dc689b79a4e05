"""The progress notifications of one held call: what its action streams, and else how the call stands."""

from itertools import count

from gatepost.core.client.streams import Subscription
from gatepost.core.model import ids
from gatepost.server.mcp.exchange import Context, exchange_of
from gatepost.server.site import site_of


class Progress:
    def __init__(self, ctx: Context) -> None:
        self._session, self._steps = ctx.session, count(1)
        self._streamed = False
        self.wants_chunks = (ctx.meta or {}).get("progress_token") is not None and _may_stream(ctx)

    async def tell(self, standing: str) -> None:
        """Unless a chunk has been sent since the last time."""
        streamed, self._streamed = self._streamed, False
        if not streamed:
            await self._session.report_progress(next(self._steps), message=standing)

    async def forward(self, subscription: Subscription) -> None:
        """Until the subscription is closed."""
        while await subscription.wait():
            for chunk in subscription.take():
                self._streamed = True
                await self._session.report_progress(next(self._steps), message=chunk.text)


def _may_stream(ctx: Context) -> bool:
    """An action that takes no context cannot, so nothing need be polled for it."""
    app = site_of(exchange_of(ctx).http).app
    action = app.action(ids.CALL, (ctx.params or {}).get("name", "")) if app else None
    return action is not None and action.parameters.takes_context
