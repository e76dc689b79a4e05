"""An audit trail, laid out for a person."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gatepost.cli.output import clock, print_table
from gatepost.cli.times import with_local_times, zoned
from gatepost.core.model.events import EventKind

if TYPE_CHECKING:
    from gatepost.core.model.events import Event


def print_trail(events: Iterable["Event"], *, runs: bool = False) -> None:
    rows = [(e.run_id, e.seq, clock(e.time), e.kind, e.action or e.node, _who(e), _detail(e)) for e in events]
    start = 0 if runs else 1
    print_table(["RUN", "#", "TIME", "EVENT", "AT", "BY", "DETAIL"][start:], [row[start:] for row in rows])


def _who(event: "Event") -> str:
    notes = [event.via and f"via {event.via}", event.unverified and "unverified"]
    notes.append(event.signed_with and f"signed with {event.signed_with}")
    return " ".join([*filter(None, [event.by]), *(f"({note})" for note in notes if note)])


def _detail(event: "Event") -> str:
    from gatepost.cli.chain import reviewers
    from gatepost.core.model.chain import open_stage, whose_turn
    from gatepost.core.model.errors import clip
    from gatepost.core.model.request import progress
    from gatepost.core.model.serialization import dump

    request, outcome = event.request, event.outcome
    text = with_local_times(event.text or "") if event.until or event.kind == EventKind.RUN_WOKE else event.text
    parts = [": ".join(filter(None, [event.code, text])), event.attempt and f"tried: {event.attempt}"]
    if request is not None and event.kind == EventKind.REQUEST_OPENED:
        parts.append(request.reason)
    if request is not None and event.kind == EventKind.REQUEST_VOTED:
        parts.append(progress(request))
    if request is not None and event.kind == EventKind.REQUEST_STAGE_OPENED:
        parts.append(f"{open_stage(request)}: {reviewers(whose_turn(request)) or 'anyone'}")
    if request is not None and event.kind == EventKind.REQUEST_REASSIGNED:
        parts.insert(0, f"from {request.reassignments[-1].instead_of} to {request.reassignments[-1].to}")
    if request is not None and request.params is not None and event.kind.endswith((".opened", "edited", "approved")):
        parts.append(clip(dump(request.params).decode(), 300))
    if request is not None and request.not_before and event.kind.endswith((".opened", "approved")):
        parts.insert(0, f"not before {zoned(request.not_before)}")
    if event.kind == EventKind.GRANT_USED:
        parts.insert(0, event.request_id)
    if outcome and outcome.result is not None:
        parts.append(clip(dump(outcome.result).decode(), 300))
    return "; ".join(filter(None, parts))
