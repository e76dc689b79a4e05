"""Follows a run's chunks until it ends."""

import asyncio
from collections.abc import AsyncGenerator

from gatepost.core.client import history
from gatepost.core.client.backend import Backend, Reader
from gatepost.core.client.run_view import RunView
from gatepost.core.client.streams import Subscription
from gatepost.core.model.chunk import Chunk


async def chunk_batches(backend: Backend, reader: Reader) -> AsyncGenerator[list[Chunk]]:
    """The history is read apart from the chunks, so that a slow reader keeps no poll going while the run waits."""
    subscription = Subscription(backend.streams, reader.view.run_id)

    def ended(view: RunView) -> bool:
        subscription.follow(view)
        return view.status.ended

    following = asyncio.create_task(history.until(backend, reader, ended))
    following.add_done_callback(lambda _: subscription.close())
    try:
        while await subscription.wait():
            yield subscription.take()
        following.result()
    finally:
        following.cancel()
