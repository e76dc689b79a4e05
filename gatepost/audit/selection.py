"""Finds the events of a run, a grant or a range of dates."""

from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime

from gatepost.audit.dates import Span
from gatepost.core.client import grant_history
from gatepost.core.client.base import BaseClient
from gatepost.core.model.errors import NotFound
from gatepost.core.model.events import Event

MISSING = "trail.missing"


async def events_in(client: BaseClient, span: Span) -> AsyncIterator[Event]:
    """Run by run, in order of id, and then grant by grant."""
    for trails in (_run_trails(client, span), grant_history.trails(client._backend.grants, span.since)):
        async for trail in trails:
            for event in trail:
                # What is missing happened at some time before its marker.
                if event.time in (Span(span.since) if event.kind == MISSING else span):
                    yield event


async def trail_of(client: BaseClient, id: str) -> list[Event]:
    """That of a run, or else of a grant."""
    try:
        return await client.audit(id)
    except NotFound:
        with suppress(NotFound):
            return await client.grant_audit(id)
        raise


async def _run_trails(client: BaseClient, span: Span) -> AsyncIterator[list[Event]]:
    """Only one is in memory at a time."""
    # A listing knows when a run's latest execution began, not the run, so only its end can rule it out.
    graphs = {
        run.run_id: run.graph
        async for run in client.runs()
        if not (span.since and run.ended_at and run.ended_at < span.since)
    }
    for run_id in sorted(graphs):
        try:
            trail = await client.audit(run_id)
        except NotFound:
            trail = [_vanished(run_id, graphs[run_id])]
        yield trail


def _vanished(run_id: str, graph: str) -> Event:
    text = "The run was listed, but its history is past the namespace's retention, or was deleted."
    return Event(version=1, run_id=run_id, graph=graph, seq=0, time=datetime.now(UTC), kind=MISSING, text=text)
