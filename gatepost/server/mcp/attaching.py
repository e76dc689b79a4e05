"""Leads the same call of the same caller to the same run, until its outcome has been collected.

An open marker, whose key is a digest of caller, tool and arguments, stands for an outcome that nobody has collected.
The run's id is made from the marker's, so all who find the marker start or read the same run. It is locked
while a server may be writing the outcome. It opens so, which spares a quick call the round trip of locking it.
"""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from gatepost.core.client.delegate import DelegateClient, Follower
from gatepost.core.client.markers import Marker
from gatepost.core.model import limits
from gatepost.core.model.errors import GatepostError, NotFound, RunExists, describe
from gatepost.core.model.log import log
from gatepost.core.model.serialization import Json, canonical, digest
from gatepost.server.access import Access
from gatepost.server.mcp.exchange import LOCK, Exchange

UNCOLLECTED = timedelta(days=1)
SWEEP_EVERY = timedelta(hours=1)

_RUN_ID = re.compile(r"mcp-([0-9a-f]{24})-[0-9a-f]{12}")


class Attaching:
    def __init__(self, client: DelegateClient) -> None:
        self._client, self._markers = client, client.markers
        self._next_sweep = self._markers.now

    async def attach(self, exchange: Exchange, tool: str, arguments: Mapping[str, Json]) -> tuple[Marker, Follower]:
        """The run whose outcome this call has yet to collect, or else a new one."""
        access = exchange.access
        key = digest(access.caller.key.encode(), tool.encode(), _spelled_alike(arguments))
        while True:
            if marker := await self._markers.open(key, limits.LONGEST_DURATION):
                exchange.took_lock(marker)
                return marker, await _start(access, marker, tool, arguments)
            if marker := await self._markers.read(key):
                follower = await _existing(access, _run_id(marker))
                if follower and follower.view.status.ended and await self._collected(marker):
                    continue
                if not self._lapsed(marker, follower):
                    return marker, follower or await _start(access, marker, tool, arguments)
                await self._markers.close(marker)

    async def marker_of(self, run_id: str) -> Marker | None:
        """None once the run's outcome has been collected."""
        parts = _RUN_ID.fullmatch(run_id)
        marker = await self._markers.read(parts[1]) if parts else None
        return marker if marker and _run_id(marker) == run_id else None

    async def sweep(self) -> None:
        """Now and then, close the lapsed markers of calls that nobody repeated. It only frees storage."""
        if (now := self._markers.now) < self._next_sweep:
            return
        self._next_sweep = now + SWEEP_EVERY
        try:
            async for key in self._markers.opened_before(now - UNCOLLECTED):
                marker = await self._markers.read(key)
                if marker and self._lapsed(marker, await _existing(self._client, _run_id(marker))):
                    await self._markers.close(marker)
        except GatepostError as error:
            log().warning("uncollected calls not swept", error=describe(error))

    async def _collected(self, marker: Marker) -> bool:
        """A client may have the outcome, and call again, before the server that wrote it has closed the marker."""
        pause, latest = 0.005, marker
        while latest.locked_at and self._markers.now - latest.locked_at <= LOCK:
            await asyncio.sleep(pause := min(2 * pause, 0.5))
            if (again := await self._markers.read(marker.key)) is None or again.id != marker.id:
                return True
            latest = again
        return False

    def _lapsed(self, marker: Marker, follower: Follower | None) -> bool:
        """A young marker with no run is about to get one. An old one's was deleted, or is past retention."""
        since = follower.view.ended_at if follower else marker.opened_at
        return since is not None and self._markers.now - since >= UNCOLLECTED


def _run_id(marker: Marker) -> str:
    return f"mcp-{marker.key}-{marker.id[-12:]}"


async def _start(access: Access, marker: Marker, tool: str, arguments: Mapping[str, Json]) -> Follower:
    try:
        return await access.call(tool, arguments, run_id=_run_id(marker))
    except RunExists:  # a repeat that spells a number differently came first
        return await access.follow(_run_id(marker))


async def _existing(reader: Access | DelegateClient, run_id: str) -> Follower | None:
    with suppress(NotFound):
        return await reader.follow(run_id)
    return None


def _spelled_alike(arguments: Mapping[str, Json]) -> bytes:
    """To a model, and to JavaScript, 40 and 40.0 are one number."""

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    return canonical(json.loads(json.dumps(arguments), parse_float=number))
