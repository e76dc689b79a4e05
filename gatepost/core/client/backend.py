"""What the client needs of the place that holds runs: Temporal, or memory."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from gatepost.core.client.markers import Markers
from gatepost.core.client.run_view import OnStep, RunView
from gatepost.core.client.streams import Streams
from gatepost.core.model.events import Event
from gatepost.core.model.push_config import PushConfig
from gatepost.core.model.request import Request
from gatepost.core.model.run import RunStatus, RunSummary
from gatepost.core.protocol.grant_store import GrantStore


class Reader(Protocol):
    """Follows one execution."""

    @property
    def view(self) -> RunView: ...

    async def advance(self) -> None:
        """Wait for more history, and read it. It may return with nothing new."""


@dataclass(frozen=True)
class Waiting:
    """A run with open requests. `requests` is None if they were too large to list."""

    run_id: str
    requests: list[Request] | None


@dataclass(frozen=True, slots=True)
class Listed:
    """An execution, or with None a run's latest. It settled no request before `earliest`, nor after `latest`.

    A time is None where the listing cannot tell. Unless it is `surely_a_run`, it may be another program's workflow.
    """

    run_id: str
    execution_id: str | None
    earliest: datetime | None = None
    latest: datetime | None = None
    closed: bool = False
    surely_a_run: bool = False


@dataclass(frozen=True)
class InboxFilter:
    """The requests with one of these `entries` in their audience, of this graph, and from the rank `start` on."""

    entries: frozenset[str] | None = None
    graph: str | None = None
    start: int = 0


class InboxIndex(Protocol):
    def waiting(self, wanted: InboxFilter) -> AsyncGenerator[tuple[list[Waiting], int | None]]:
        """Runs, each once, and the rank below which every wanted request has now been given. The last has None."""

    def open_executions(self, since: datetime | None, margin: timedelta) -> AsyncGenerator[Listed]:
        """As the backend's, each before any whose `latest` is before one of its decisions. Some may close meanwhile."""

    async def count_waiting(self, graph: str) -> int:
        """Its runs that have an open request, indexed or not."""


class Backend(Protocol):
    @property
    def namespace(self) -> str | None:
        """Temporal's, or None in memory."""

    @property
    def context_bytes(self) -> int:
        """The largest context that it takes."""

    @property
    def markers(self) -> Markers: ...

    @property
    def grants(self) -> GrantStore: ...

    @property
    def streams(self) -> Streams: ...

    async def start(
        self, run_id: str, graph: str, args: Sequence[bytes], *, after: str | None = None, any_ending: bool = False
    ) -> str | None:
        """The new execution's id, or None if the run's id is taken.

        With `after`, a failed execution, the id is free; with `any_ending`, whatever its ending. A backend may be
        unable to check that it is still the latest: see `succession`.
        """

    async def claim_successor(self, execution_id: str, successor: str) -> str:
        """The execution that was started after a closed one. The first to claim it is the answer for ever."""

    async def terminate(self, run_id: str, reason: str) -> None:
        """Close the latest execution at once. No action starts after this has returned."""

    async def signal(self, run_id: str, name: str, payload: bytes) -> bool:
        """Whether it was stored; an ended run stores nothing."""

    async def read(
        self, run_id: str, execution_id: str | None = None, on_step: OnStep | None = None, *, skip_context: bool = False
    ) -> Reader:
        """An execution, by default the latest, read up to now. Raises `NotFound`.

        A `skip_context` view cannot show messages or state, and needs none of their parts from the payload store.
        """

    async def follow(self, run_id: str, execution_id: str | None = None, *, skip_context: bool = False) -> Reader:
        """As `read`, for one who will wait. The view may be shared with others, and so move on at any `await`."""

    async def cancel(self, run_id: str, reason: str) -> None: ...

    async def delete(self, run_id: str, execution_ids: Sequence[str]) -> None: ...

    async def executions(self, run_id: str) -> list[str]:
        """Those that are listed under the id."""

    async def push_configs(self, run_id: str) -> dict[str, PushConfig]: ...

    async def set_push_config(self, run_id: str, id: str, config: PushConfig | None) -> None:
        """None removes it. The run sends no notification until it gets the signal `WATCH`."""

    async def announce(self, event: Event) -> None:
        """Queue the `status_changed` of a run that has closed, and so can queue none itself."""

    async def has_worker(self) -> bool:
        """Whether a worker has lately been there to take work."""

    def runs(self, graph: str | None, status: RunStatus | None, by: str | None) -> AsyncIterator[RunSummary]: ...

    def waiting(self) -> AsyncIterator[Waiting]: ...

    async def long_inbox(self) -> InboxIndex | None:
        """The index, if so many waiting runs are in it that it costs less than `waiting`."""

    def open_executions(self) -> AsyncIterator[Listed]:
        """All but those that began a run and are known to have settled nothing."""

    def closed_executions(
        self, since: datetime | None, until: datetime | None, margin: timedelta
    ) -> AsyncIterator[Listed]:
        """At least those that were open within `margin` of the range, the last to close first. `latest` is then."""

    async def is_kept(self, run_id: str, execution_id: str) -> bool:
        """Whether its history is still there."""
