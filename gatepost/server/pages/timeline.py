"""A run's audit trail, told in sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gatepost.core.model.chain import open_stage, whose_turn
from gatepost.core.model.errors import clip
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.request import Request, Vote, title
from gatepost.server.pages.difference import Change, difference
from gatepost.server.pages.wording import reviewers

# Each kind's tone, and its words. A kind that is not here is shown by its name.
_WORDING: dict[str, tuple[str, str]] = {
    EventKind.RUN_STARTED: ("info", "Run started{by}"),
    EventKind.RUN_RETRIED: ("info", "Run retried{by}"),
    EventKind.RUN_FORKED: ("info", "Run forked{by}"),
    EventKind.RUN_RESET: ("warn", "Run reset in Temporal"),
    EventKind.RUN_STALLED: ("warn", "Run stalled"),
    EventKind.RUN_HEALED: ("info", "Run went on"),
    EventKind.RUN_LISTENING: ("plain", "{node} waits for a message"),
    EventKind.RUN_SLEEPING: ("plain", "Sleeping after {node}"),
    EventKind.RUN_WOKE: ("plain", "Woke after {node}"),
    EventKind.RUN_COMPLETED: ("good", "Run completed"),
    EventKind.RUN_REJECTED: ("bad", "Run ended on a rejection"),
    EventKind.RUN_EXPIRED: ("warn", "Run ended on a deadline"),
    EventKind.RUN_FAILED: ("bad", "Run failed"),
    EventKind.RUN_CANCELLED: ("plain", "Run cancelled{by}"),
    EventKind.NODE_FINISHED: ("plain", "{node} ran"),
    EventKind.RUN_STOPPING: ("warn", "Run to end as {code}{by}, once started actions have reported"),
    EventKind.NODE_FAILED: ("bad", "{node} failed"),
    EventKind.MESSAGE_RECEIVED: ("plain", "Message sent{by}"),
    EventKind.MESSAGE_TAKEN: ("plain", "{node} took an event"),
    EventKind.REQUEST_OPENED: ("info", "Asked for {what}"),
    EventKind.REQUEST_CLAIMED: ("plain", "Claimed{by}"),
    EventKind.REQUEST_RELEASED: ("plain", "Claim released{by}"),
    EventKind.REQUEST_EDITED: ("warn", "Edited{by}"),
    EventKind.REQUEST_VOTED: ("good", "Vote to approve{by}"),
    EventKind.REQUEST_STAGE_OPENED: ("info", "The turn went to {stage}"),
    EventKind.REQUEST_COMMENTED: ("plain", "Comment{by}"),
    EventKind.REQUEST_REASSIGNED: ("plain", "Handed over {moved}{by}"),
    EventKind.REQUEST_APPROVED: ("good", "Approved{by}"),
    EventKind.REQUEST_REJECTED: ("bad", "Rejected{by}"),
    EventKind.REQUEST_ANSWERED: ("good", "Answered{by}"),
    EventKind.REQUEST_REMINDED: ("plain", "Reminder"),
    EventKind.REQUEST_ESCALATED: ("warn", "Escalated to more reviewers"),
    EventKind.REQUEST_EXPIRED: ("warn", "Request expired"),
    EventKind.REQUEST_CANCELLED: ("plain", "Request cancelled"),
    EventKind.SIGNAL_REFUSED: ("warn", "An attempt{by} did not count"),
    EventKind.EXPLAIN_FAILED: ("warn", "No explanation could be written"),
    EventKind.ACTION_DENIED: ("bad", "A rule forbids {action}"),
    EventKind.ACTION_SCHEDULED: ("info", "{action} waits for its time"),
    EventKind.ACTION_STARTED: ("plain", "{action} started"),
    EventKind.ACTION_DONE: ("good", "{action} done"),
    EventKind.ACTION_FAILED: ("bad", "{action} failed"),
    EventKind.ACTION_UNKNOWN: ("warn", "{action} may or may not have happened"),
    EventKind.ACTION_LATE: ("bad", "An attempt of {action} that had been given up came to its end"),
    EventKind.ACTION_WITHHELD: ("warn", "{action} did not run"),
    EventKind.TRAIL_MISSING: ("warn", "Part of the trail is missing"),
}
_WITH_TOPIC: dict[str, tuple[str, str]] = {
    EventKind.RUN_LISTENING: ("plain", "{node} waits for an event"),
    EventKind.MESSAGE_RECEIVED: ("info", "Event sent{by}"),
}
_ENGINE_TEXT = (EventKind.SIGNAL_REFUSED, EventKind.RUN_STOPPING, EventKind.RUN_EXPIRED, EventKind.RUN_WOKE)
_UNDER_GRANT: dict[str, tuple[str, str]] = {
    EventKind.REQUEST_OPENED: ("info", "Needed {what}"),
    EventKind.REQUEST_APPROVED: ("good", "Approved ahead{by}"),
}


@dataclass(frozen=True)
class Line:
    event: Event
    tone: str
    words: str

    @property
    def is_ours(self) -> bool:
        """Whether the engine wrote the event's text. Other people's is shown as they wrote it."""
        return self.event.kind in _ENGINE_TEXT or self.event.until is not None


@dataclass(frozen=True)
class Edit:
    by: str | None
    changes: list[Change]
    cleared: list[Vote]


def lines(events: Sequence[Event]) -> Iterator[Line]:
    for event in events:
        # The vote that starts a review follows at once, and says more.
        if event.kind != EventKind.REQUEST_REVIEW_STARTED:
            tone, words = _wording(event)
            facts = {"kind": event.kind, "node": event.node, "action": event.action, "code": event.code}
            yield Line(event, tone, words.format(**facts, **_about(event.request), by=_by(event)))


def edits(request: Request, events: Sequence[Event]) -> Iterator[Edit]:
    """What reviewers changed since the agent asked, up to this revision."""
    earlier = None
    for event in events:
        if event.request is not None and event.request.id == request.id and event.request.revision <= request.revision:
            if event.kind == EventKind.REQUEST_EDITED and earlier is not None:
                yield Edit(event.by, list(difference(earlier.params, event.request.params)), earlier.votes)
            earlier = event.request


def _about(request: Request | None) -> dict[str, str | None]:
    if request is None:
        return dict.fromkeys(("what", "stage", "moved"))
    moved = "".join(f"from {each.instead_of} to {each.to}" for each in request.reassignments[-1:])
    stage = f"{open_stage(request)}: {reviewers(whose_turn(request))}"
    return {"what": clip(title(request), 200), "stage": clip(stage, 200), "moved": moved}


def _wording(event: Event) -> tuple[str, str]:
    if event.request is not None and event.request.grant and event.kind in _UNDER_GRANT:
        return _UNDER_GRANT[event.kind]
    if event.topic and event.kind in _WITH_TOPIC:
        return _WITH_TOPIC[event.kind]
    if event.kind == EventKind.RUN_WOKE and event.code == "expired":
        return "warn", "{node} stopped waiting"
    if event.outcome and event.outcome.unknown:
        return "warn", "{action} was given up, and may have happened"
    if event.kind == EventKind.ACTION_WITHHELD and event.code == "stalled":
        return "warn", "{action} has not run yet, and waits for a deploy"
    return _WORDING.get(event.kind, ("plain", "{kind}{by}"))


def _by(event: Event) -> str:
    signed = event.signed_with and f"signed with the key {event.signed_with}"
    notes = [note for note in (event.via and f"through {event.via}", event.unverified and "unverified", signed) if note]
    return f" by {event.by}" + (f" ({', '.join(notes)})" if notes else "") if event.by else ""
