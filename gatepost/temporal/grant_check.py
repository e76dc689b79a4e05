"""The activity in which a worker judges a signal to the counter of an action's grants."""

from datetime import UTC, datetime

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue

from gatepost.core.graph.app import Deployment
from gatepost.core.model.trust import TrustedKeys
from gatepost.core.protocol.grant_records import SignalInput
from gatepost.core.protocol.version import decode
from gatepost.core.worker.grant_signature import Trust
from gatepost.core.worker.grant_terms import check_signal
from gatepost.temporal.lineage import read_lineage
from gatepost.temporal.workflows.grants import CHECK_GRANT
from gatepost.temporal.workflows.payloads import unwrap, wrap


class GrantChecker:
    def __init__(self, app: Deployment, temporal: Client, keys: TrustedKeys | None) -> None:
        self._app, self._temporal, self._keys = app, temporal, keys

    @activity.defn(name=CHECK_GRANT)
    async def check(self, given: RawValue) -> RawValue:
        signal = decode(SignalInput, unwrap(given), "A signal")
        received = await self._received(signal.index)
        return wrap(check_signal(self._app, signal.action, signal.name, signal.payload, received, await self._trust()))

    async def _trust(self) -> Trust | None:
        if self._keys is None:
            return None
        info = activity.info()
        lineage = await read_lineage(self._temporal, info.task_queue, info.workflow_id or "", info.workflow_run_id)
        return Trust(self._keys, lineage)

    async def _received(self, index: int) -> datetime:
        """A workflow does not know how long a signal has waited for a worker. Its history does."""
        info = activity.info()
        handle = self._temporal.get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
        signals = [
            event.event_time.ToDatetime(UTC)
            async for event in handle.fetch_history_events()
            if event.HasField("workflow_execution_signaled_event_attributes")
        ]
        return signals[index]
