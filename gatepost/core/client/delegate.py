"""The client of a program that acts for others. It is all that the HTTP server knows of runs, and is not public."""

from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

from gatepost.core.client import history, lifecycle
from gatepost.core.client.backend import Backend, Reader
from gatepost.core.client.base import BaseClient
from gatepost.core.client.markers import Markers
from gatepost.core.client.report_filter import ReportFilter
from gatepost.core.client.report_scan import Place, Scan, Step
from gatepost.core.client.run_view import RunView
from gatepost.core.client.signaling import find_request, send_signal
from gatepost.core.client.signatures import Signer
from gatepost.core.client.streams import Subscription
from gatepost.core.model.decisions import Gap
from gatepost.core.model.events import Event
from gatepost.core.model.push_config import PushConfig, status_changed
from gatepost.core.model.request import Request
from gatepost.core.model.run import Run
from gatepost.core.model.serialization import Json
from gatepost.core.model.signals import RESUME, WATCH


class Follower:
    """A run as it was read, and the means to go on from there with no change missed. Follow it only once."""

    def __init__(self, backend: Backend, reader: Reader) -> None:
        self._backend, self._reader = backend, reader

    @property
    def view(self) -> RunView:
        return self._reader.view

    def subscribe(self) -> Subscription:
        """To the run's chunks."""
        return Subscription(self._backend.streams, self.view.run_id)

    async def until(self, done: Callable[[RunView], bool]) -> RunView:
        """The view once it is as wanted, or the run can change no more."""
        return (await history.until(self._backend, self._reader, done)).view

    async def views(self) -> AsyncGenerator[RunView]:
        """The view now and after each change. It is one object that grows, until a rollover or a reset."""
        async with aclosing(history.watch(self._backend, self._reader)) as readers:
            async for reader in readers:
                yield reader.view


class DelegateClient(BaseClient):
    """The calls of `client`, and those that a server needs beside them. It checks nobody's rights.

    Its starts and signals also record `via`, the program that spoke for `by`, and `unverified`, that nobody
    checked the name. It signs with its client's key, if it `may_sign`, and never for a name that is `unverified`.
    """

    def __init__(
        self, client: BaseClient, *, via: str | None = None, unverified: bool = False, may_sign: bool = True
    ) -> None:
        super().__init__(client._backend, client._key if may_sign and not unverified else None)
        self._via, self._unverified = via, unverified

    @property
    def namespace(self) -> str | None:
        """Temporal's namespace, or None for runs in memory."""
        return self._backend.namespace

    @property
    def signs(self) -> bool:
        return self._key is not None

    @property
    def markers(self) -> Markers:
        return self._backend.markers

    async def has_worker(self) -> bool:
        """Whether a worker has lately been there to take work."""
        return await self._backend.has_worker()

    async def view(self, run_id: str) -> RunView:
        """The run's latest execution, as its history has it now."""
        return (await self._read(run_id)).view

    async def follow(self, run_id: str) -> Follower:
        return Follower(self._backend, await self._follow(run_id))

    async def start_call(
        self,
        action: str,
        params: Mapping[str, object] | None,
        *,
        run_id: str | None,
        by: str | None,
        prompt: str | None = None,
        reason: str | None = None,
        not_before: datetime | None = None,
    ) -> Follower:
        """Start a direct call, or attach to it, and return at once."""
        return Follower(self._backend, await self._start_call(action, params, run_id, by, prompt, reason, not_before))

    async def call_paused(self, follower: Follower, timeout: timedelta | None) -> Run:
        """Go on from `start_call` to where `propose` returns."""
        return await self._call_paused(follower._reader, timeout)

    async def start_cancel(self, run_id: str, *, by: str | None, reason: str | None) -> None:
        """As `cancel`, but return once the cancel is stored."""
        await self._backend.cancel(run_id, lifecycle.cancel_note(self._sent_by(by, {}), reason))

    async def request_with_view(self, request_id: str) -> tuple[Request, RunView]:
        """A request and its run, from one reading of the history, so that they agree."""
        request_id = request_id.strip()
        view = (await self._read_for(request_id, skip_context=False)).view
        return await find_request(self._backend, view, request_id), view

    async def trail(self, view: RunView) -> list[Event]:
        """The whole audit trail, up to where the view was read."""
        return await history.events(self._backend, view)

    def scan_decisions(
        self, wanted: ReportFilter, on_gap: Callable[[Gap], None], before: Place | None, fresh: Iterable[str]
    ) -> AsyncGenerator[Step]:
        """As `decisions`, from a place on, and with the places at which a page can end."""
        return Scan(self._backend, wanted, on_gap, before, fresh).steps()

    async def signal_request(
        self, request_id: str, fields: Mapping[str, object], *, by: str | None, seen: str | None = None
    ) -> Request:
        """Send a vote or an answer, and return its request once it has counted, without waiting for the run.

        `fields` are those of the `resume` signal. It raises `Refused` or `Queued`, as `approve` does.
        `seen` is the `call_digest` of the request that was shown: for another, only a rejection is sent.
        """
        return await self._signal_request(request_id, self._sent_by(by, {"request_id": request_id, **fields}), seen)

    async def signal_run(self, run_id: str, fields: Mapping[str, object], *, by: str) -> Run:
        """As `signal_request`, for an answer that names no request."""
        reader, _ = await send_signal(self._backend, run_id, RESUME, self._sent_by(by, fields), Signer(self._key))
        return reader.view.run()

    async def push_configs(self, run_id: str) -> dict[str, PushConfig]:
        """By their ids."""
        return await self._backend.push_configs(run_id)

    async def set_push_config(self, run_id: str, id: str, config: PushConfig) -> None:
        """Store it. Nothing is sent to it until `start_pushing`."""
        await self._backend.set_push_config(run_id, id, config)

    async def delete_push_config(self, run_id: str, id: str) -> None:
        await self._backend.set_push_config(run_id, id, None)

    async def start_pushing(self, run_id: str) -> None:
        """Have the run's status changes sent to its push configs. If it has just ended, they are told that."""
        if not await self._backend.signal(run_id, WATCH, b"null"):
            view = await self.view(run_id)
            await self._backend.announce(status_changed(run_id, view.graph, view.seq, datetime.now(UTC)))

    def _sent_by(self, by: str | None, fields: Mapping[str, object]) -> dict[str, Json]:
        vouched = {"via": self._via, "unverified": self._unverified}
        return super()._sent_by(by, fields) | {key: value for key, value in vouched.items() if value}
