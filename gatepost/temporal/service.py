"""All that an app adds to a Temporal worker, whether that is gatepost's or a team's own."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from gatepost.core.graph.app import Deployment
from gatepost.core.model.errors import GatepostError
from gatepost.core.model.run import RunStatus
from gatepost.core.model.signals import WAKE
from gatepost.core.model.trust import TrustedKeys
from gatepost.core.protocol.transitions import Rules
from gatepost.core.worker.served_app import ServedApp
from gatepost.temporal import search_attributes
from gatepost.temporal.activities import Activities
from gatepost.temporal.backend import TemporalBackend
from gatepost.temporal.client import Client
from gatepost.temporal.delivery.activity import Deliverer
from gatepost.temporal.grant_check import GrantChecker
from gatepost.temporal.host import TemporalHost
from gatepost.temporal.metrics import gauge_open_requests
from gatepost.temporal.settings import Settings
from gatepost.temporal.workflows.delivery import DeliveryWorkflow
from gatepost.temporal.workflows.grants import GrantsWorkflow
from gatepost.temporal.workflows.push_configs import PushConfigsWorkflow
from gatepost.temporal.workflows.run import RunWorkflow

WORKFLOWS = (RunWorkflow, DeliveryWorkflow, PushConfigsWorkflow, GrantsWorkflow)


class Service:
    """Register its `WORKFLOWS` and `activities`, and run the worker inside `running`."""

    def __init__(self, app: Deployment, client: Client, rules: Rules, keys: TrustedKeys | None) -> None:
        self._client, self._backend = client, TemporalBackend(client.temporal, client.task_queue)
        deliverer = Deliverer(app, self._backend, client.temporal, client.task_queue)
        self._served = ServedApp(app, rules, deliverer.check_callback, keys)
        self._host = TemporalHost(self._backend, deliverer.publish)
        self.activities = (
            Activities(self._served, self._host).run,
            deliverer.deliver,
            GrantChecker(app, client.temporal, keys).check,
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        client, app = self._client, self._served.app
        await search_attributes.register(client.temporal)
        if self._served.worker_rules.indexed and not await search_attributes.register_index(client.temporal):
            self._served.worker_rules = self._served.worker_rules.model_copy(update={"indexed": False})
        async with self._served.lifespan():
            chores = [*map(asyncio.create_task, [self._wake_stalled(), gauge_open_requests(client, app.graphs)])]
            try:
                yield
            finally:
                for chore in chores:
                    chore.cancel()

    async def drain(self, grace: timedelta) -> None:
        """Give attempts that have outlived their activities time to finish and report."""
        await self._host.drain(grace)

    async def _wake_stalled(self) -> None:
        """This worker may be the deploy that they wait for. They also retry on a timer, so a miss costs only time."""
        with suppress(GatepostError):
            async for run in self._backend.runs(None, RunStatus.STALLED, None):
                await self._backend.signal(run.run_id, WAKE, b"null")


def worker_rules(client: Client) -> Rules:
    storage, settings = client.temporal.data_converter.external_storage, Settings.load()
    return Rules(
        context_bytes=client._backend.context_bytes,
        offload_bytes=max(storage.payload_size_threshold, 1) if storage else None,
        rollover_events=settings.rollover_events,
        indexed=settings.index_inbox,
    )
