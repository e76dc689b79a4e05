"""What an activity needs of the place where it runs: a Temporal worker, or memory."""

from collections.abc import Collection, Coroutine
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Protocol

from gatepost.core.protocol.activities import (
    ActivityInput,
    Arrival,
    AttemptReport,
    ContextInput,
    EventBatch,
    ResetResult,
)
from gatepost.core.protocol.context_data import ContextData
from gatepost.core.protocol.grant_store import GrantStore
from gatepost.core.protocol.lineage import Lineage
from gatepost.core.protocol.offload import Part
from gatepost.core.protocol.snapshot import Snapshot
from gatepost.core.protocol.values import Values


class Host(Protocol):
    """Each call is about the execution that scheduled the activity."""

    @property
    def execution_id(self) -> str: ...

    @property
    def now(self) -> datetime:
        """When the activity was started, by the server's clock."""

    @property
    def grants(self) -> GrantStore: ...

    async def context(self, digest: str) -> ContextData:
        """A whole context. `Unavailable` is no fault of a node or action, and stalls the run."""

    async def values(self, names: Collection[str]) -> Values:
        """Large values, with these among them. `Unavailable` is as for `context`."""

    async def arrival(self, index: int) -> Arrival:
        """How the execution's signal of that number arrived."""

    async def lineage(self) -> Lineage: ...

    async def started_by(self) -> str | None: ...

    async def spend(self, approval: str, attempt: str) -> bool:
        """Whether this is the first attempt to present the approval, in any execution."""

    async def may_start(self) -> bool:
        """The last check before an action runs."""

    async def still_awaited(self) -> bool:
        """Whether the workflow still waits for this activity. It outlasts an outage."""

    async def carried_over(self) -> bool:
        """Whether the run rolled over while it waited for this activity."""

    async def report(self, report: AttemptReport) -> None:
        """Get it to the run, even one that has ended. It outlasts an outage."""

    def detach(self, work: Coroutine[Any, Any, None]) -> None:
        """Let the work go on after the activity has ended."""

    async def superseded_by(self, after: str) -> Snapshot | None:
        """The run's latest ending, if other executions came between the one named and this one."""

    async def publish(self, batch: EventBatch) -> None: ...

    async def offload(self, digest: str) -> tuple[Part, ...]: ...

    async def read_reset(self) -> ResetResult: ...

    def timing(self, task: ActivityInput) -> AbstractContextManager[None]: ...


async def load_context(task: ContextInput, host: Host) -> ContextData:
    return await host.context(task.context) if isinstance(task.context, str) else ContextData.of(task.context)
