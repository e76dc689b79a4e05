"""Reads grants and their trails from the histories of their counters. It needs no worker."""

from collections.abc import AsyncIterator
from datetime import datetime

from gatepost.core.model.errors import NotFound, clip
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.grant import GRANTS, Grant, GrantStatus, action_of, newest_first
from gatepost.core.protocol.grant_store import GrantStore


async def grants_of(store: GrantStore, action: str, *, ended: bool) -> AsyncIterator[Grant]:
    """The newest first. Only the counter's latest execution can have active ones."""
    seen: set[str] = set()
    async for view in store.views(action):
        for grant in sorted((each.at(store.now) for each in view.grants.values()), key=newest_first):
            if grant.id not in seen and (ended or grant.status is GrantStatus.ACTIVE):
                seen.add(grant.id)
                yield grant
        if not ended:
            return


async def find_grant(store: GrantStore, grant_id: str) -> Grant:
    async for grant in grants_of(store, action_of(grant_id), ended=True):
        if grant.id == grant_id:
            return grant
    raise NotFound(f"There is no grant {clip(grant_id, 250)!r}, or it is past retention.", "unknown_grant")


async def trail_of(store: GrantStore, grant_id: str) -> list[Event]:
    grant = await find_grant(store, grant_id)
    trail: list[Event] = []
    async for view in store.views(grant.action, grant.made_at):
        trail[:0] = [event for event in view.events if event.run_id == grant_id]
        if trail and trail[0].seq == 1:
            break
    return _with_gap_marked(trail)


async def trails(store: GrantStore, since: datetime | None) -> AsyncIterator[list[Event]]:
    """Every grant's, and those of refused signals, in order of id. Events before `since` may be left out."""
    for action in await store.actions(ended=True):
        found: dict[str, list[Event]] = {}
        async for view in store.views(action, since):
            for event in reversed(view.events):
                found.setdefault(event.run_id, []).append(event)
        for _, events in sorted(found.items()):
            yield events[::-1] if since else _with_gap_marked(events[::-1])


def _with_gap_marked(trail: list[Event]) -> list[Event]:
    if not trail or (first := trail[0]).seq == 1:
        return trail
    text = f"Events 1 to {first.seq - 1} are past the namespace's retention."
    gap = {"seq": first.seq - 1, "time": first.time, "kind": EventKind.TRAIL_MISSING, "text": text}
    return [Event.model_validate({"version": 1, "run_id": first.run_id, "graph": GRANTS, **gap}), *trail]
