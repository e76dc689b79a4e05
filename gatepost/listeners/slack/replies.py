"""What goes into the thread of a request's message. Slack tells nobody when a message changes."""

from gatepost.core.model.chain import open_stage
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.request import Request
from gatepost.core.model.times import in_words
from gatepost.listeners.slack.blocks import brief, line, quote, rich_text
from gatepost.listeners.slack.message import Message
from gatepost.listeners.slack.status import reviewers

CALLS_FOR_VOTES = (EventKind.REQUEST_REMINDED, EventKind.REQUEST_ESCALATED, EventKind.REQUEST_STAGE_OPENED)
"""These are also sent to the channel, since few follow the thread, and only while the votes are still wanted."""
_HEADINGS: dict[str, str] = {
    EventKind.REQUEST_REMINDED: "Reminder",
    EventKind.REQUEST_ESCALATED: "Escalated",
    EventKind.REQUEST_STAGE_OPENED: "Next stage",
    EventKind.REQUEST_EDITED: "Edited",
    EventKind.REQUEST_REASSIGNED: "Handed over",
    EventKind.REQUEST_COMMENTED: "Comment",
}


def reply_to(event: Event) -> Message | None:
    if event.request is None or event.kind not in _HEADINGS:
        return None
    mark, heading = f"gatepost-event-{event.seq}-reply", _HEADINGS[event.kind]
    said = [quote(text)] if (text := brief(event.text or "", 1_000)) else []
    return Message(mark, heading, [rich_text([line(heading, _news(event, event.request)), *said], mark)])


def _news(event: Event, request: Request) -> str:
    by = brief(event.by or "Someone")
    if event.kind == EventKind.REQUEST_COMMENTED:
        return f"{by} wrote"
    if event.kind == EventKind.REQUEST_EDITED:
        return f"{by} changed the parameters. Earlier votes no longer count."
    if event.kind == EventKind.REQUEST_REASSIGNED:
        moved = request.reassignments[-1]
        return f"{by} gave the place of {brief(moved.instead_of)} to {brief(moved.to)}."
    stage = f", in {stage}" if (stage := open_stage(request)) else ""
    until = f", until {in_words(request.deadline)}" if request.deadline else ""
    return f"This waits for {reviewers(request)}{stage}{until}."
