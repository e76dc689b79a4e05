"""Serves an app on a task queue."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from datetime import timedelta
from time import monotonic
from typing import Any, Self

import temporalio.worker

from gatepost.core.graph.app import App
from gatepost.core.model.durations import duration
from gatepost.core.model.errors import GraphError, Invalid, Unavailable, describe
from gatepost.core.model.log import log
from gatepost.core.protocol.transitions import Rules
from gatepost.keys import trusted_keys_of
from gatepost.listeners.configured import with_configured
from gatepost.temporal import build_id
from gatepost.temporal.activities import HEARTBEAT
from gatepost.temporal.client import Client
from gatepost.temporal.service import WORKFLOWS, Service, worker_rules


class Worker:
    """Use it as an async context manager, or `await worker.run()` in a process of its own.

    When it stops, running nodes and actions get `grace` to finish. `options` go to Temporal's `Worker`.
    """

    def __init__(self, app: App, client: Client, *, grace: timedelta = timedelta(seconds=30), **options: Any) -> None:
        if not isinstance(app, App) or not isinstance(client, Client):
            raise GraphError("Worker takes an App and a Client, as in Worker(App(graph), await Client.connect()).")
        self._app, self._client = with_configured(app._deployment), client
        self._keys = trusted_keys_of()
        uncached = options.get("max_cached_workflows") == 0 and "tuner" not in options
        stores = client.temporal.data_converter.external_storage is not None
        self._options = {
            "graceful_shutdown_timeout": duration(grace),
            "max_heartbeat_throttle_interval": HEARTBEAT,
            # A run whose worker died is with another one before a reviewer's call gives up.
            "sticky_queue_schedule_to_start_timeout": timedelta(seconds=2),
            # The default hashes every loaded module, which takes most of a second.
            **({} if "deployment_config" in options else {"build_id": build_id.current()}),
            # With no cache, the SDK lets tasks with local activities time out if it has taken several at once.
            **({"max_concurrent_workflow_tasks": 1} if uncached else {}),
            # Above 1, the SDK makes an asyncio task for every payload, even with no store to fetch it from.
            **({} if stores else {"max_workflow_task_external_storage_concurrency": 1}),
            **options,
        }
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        client, app = self._client, self._app
        self._service = Service(app, client, self._rules(), self._keys)
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._service.running())
            self._worker = await self._build().__aenter__()
            self._stack = stack.pop_all()
        log().info("serving", task_queue=client.task_queue, graphs=list(app.graphs), actions=len(app.actions))
        if self._keys:
            log().info("only signed decisions count", keys=[each.id for each in self._keys.keys])
        return self

    async def __aexit__(self, *raised: Any) -> None:
        until = monotonic() + self._options["graceful_shutdown_timeout"].total_seconds()
        try:
            # Temporal's worker cancels the block when it cannot go on, and here raises the reason.
            await self._worker.__aexit__(*raised)
            await self._service.drain(timedelta(seconds=until - monotonic()))
        except RuntimeError as error:
            raise Unavailable(f"The worker stopped: {describe(error.__cause__ or error)}") from error
        finally:
            await self._stack.aclose()

    async def run(self) -> None:
        """Serve until SIGTERM or SIGINT, then drain. A second signal stops at once."""
        stop = asyncio.Event()
        with _on_signals(stop):
            async with self:
                await stop.wait()
                log().info("draining")

    def _build(self) -> temporalio.worker.Worker:
        options: dict[str, Any] = {
            **self._options,
            "workflows": [*WORKFLOWS, *self._options.get("workflows", ())],
            "activities": [*self._service.activities, *self._options.get("activities", ())],
        }
        try:
            return temporalio.worker.Worker(self._client.temporal, task_queue=self._client.task_queue, **options)
        except (TypeError, ValueError, RuntimeError) as error:
            raise Invalid(f"Temporal's worker cannot be set up: {describe(error)}") from error

    def _rules(self) -> Rules:
        return worker_rules(self._client)


@contextmanager
def _on_signals(stop: asyncio.Event) -> Iterator[None]:
    loop, numbers = asyncio.get_running_loop(), (signal.SIGTERM, signal.SIGINT)

    def handle(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop.set)

    before = {}
    with suppress(ValueError):  # only the main thread gets signals
        before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
