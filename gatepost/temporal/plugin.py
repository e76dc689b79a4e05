"""Serves an app on a team's own Temporal worker."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from datetime import timedelta

import temporalio.worker
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, ReplayerConfig, WorkerConfig, WorkflowReplayResult

from gatepost.core.graph.app import App
from gatepost.core.model.errors import GraphError, Invalid
from gatepost.keys import trusted_keys_of
from gatepost.listeners.configured import with_configured
from gatepost.temporal.activities import HEARTBEAT
from gatepost.temporal.client import Client
from gatepost.temporal.service import WORKFLOWS, Service, worker_rules


class Plugin(temporalio.worker.Plugin):
    """For `plugins=` of Temporal's `Worker`, which then serves the app beside its own workflows and activities.

    It registers a dynamic workflow and a dynamic activity, so the worker may have neither of its own.
    """

    def __init__(self, app: App) -> None:
        if not isinstance(app, App):
            raise GraphError("Plugin takes an App, as in Plugin(App(actions=[refund])).")
        self._app = with_configured(app._deployment)
        self._keys = trusted_keys_of()
        self._services: dict[tuple[str, str], Service] = {}

    def name(self) -> str:
        return "gatepost"

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        if any(issubclass(RuntimeError, each) for each in config.get("workflow_failure_exception_types") or ()):
            raise Invalid(
                "With workflow_failure_exception_types= that wide, a run would fail for good where it should wait "
                "for another worker. Set failure_exception_types= on your own workflows instead."
            )
        client = Client(config["client"], task_queue=config["task_queue"])
        service = Service(self._app, client, worker_rules(client), self._keys)
        self._services[client.temporal.namespace, client.task_queue] = service
        config["workflows"] = [*(config.get("workflows") or ()), *WORKFLOWS]
        config["activities"] = [*(config.get("activities") or ()), *service.activities]
        # Held back for longer, a heartbeat would come too close to the timeout at which an action counts as lost.
        config["max_heartbeat_throttle_interval"] = min(config["max_heartbeat_throttle_interval"], HEARTBEAT)
        return config

    async def run_worker(
        self, worker: temporalio.worker.Worker, next: Callable[[temporalio.worker.Worker], Awaitable[None]]
    ) -> None:
        service = self._services[worker.client.namespace, worker.task_queue]
        async with service.running():
            await next(worker)
            await service.drain(worker.config().get("graceful_shutdown_timeout", timedelta(0)))

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        config["workflows"] = [*(config.get("workflows") or ()), *WORKFLOWS]
        return config

    def run_replayer(
        self,
        replayer: Replayer,
        histories: AsyncIterator[WorkflowHistory],
        next: Callable[
            [Replayer, AsyncIterator[WorkflowHistory]], AbstractAsyncContextManager[AsyncIterator[WorkflowReplayResult]]
        ],
    ) -> AbstractAsyncContextManager[AsyncIterator[WorkflowReplayResult]]:
        return next(replayer, histories)
