"""Words a notification. What an agent or a reviewer wrote is shown as JSON: exact, on one line, and inert."""

import json
import re
from datetime import UTC

from gatepost.core.model.errors import clip
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.ids import request_path
from gatepost.core.model.request import Request, deciders, justification, kind_of, progress, question_of, subject
from gatepost.core.model.serialization import Json
from gatepost.core.model.times import in_words

HEADINGS: dict[str, str] = {
    EventKind.REQUEST_OPENED: "{Need} needed",
    EventKind.REQUEST_STAGE_OPENED: "{Need} needed",
    EventKind.REQUEST_COMMENTED: "Comment",
    EventKind.REQUEST_REASSIGNED: "Handed over",
    EventKind.REQUEST_REMINDED: "Reminder, {need} needed",
    EventKind.REQUEST_ESCALATED: "Escalated, {need} needed",
    EventKind.REQUEST_APPROVED: "Approved",
    EventKind.REQUEST_REJECTED: "Rejected",
    EventKind.REQUEST_ANSWERED: "Answered",
    EventKind.REQUEST_EXPIRED: "Expired",
    EventKind.REQUEST_CANCELLED: "Cancelled",
}
CUT = "… (cut short: open the request before you decide)"
# Alone inside a word, as in order_id, these two are plain text in every chat.
_EMPHASIS = r"(?<![A-Za-z0-9])[_~]|[_~](?![A-Za-z0-9])"
# Chats differ on backslashes before punctuation, but all leave \uXXXX alone. So that is how markup is escaped.
_MARKUP = re.compile(
    "|".join(
        [
            r'\\[\\"]',  # JSON's own escapes, from which Markdown would take the backslash
            rf"{_EMPHASIS}|\*|`|\|(?=\|)",  # emphasis, code and spoilers
            r"[<>]|&(?=#?\w+;)|(?<=\])\(",  # tags, entities and labelled links
            r"(?<!\w)@|@(?![\w-]+\.\w)|@(?=everyone|here|channel|all\b)",  # any @ but that of a mail address
        ]
    )
)


class Notification:
    """`chat` is for services that act on markup and mentions even in plain text."""

    def __init__(self, event: Event, site: str, *, chat: bool) -> None:
        assert event.request is not None
        self._event, self._request, self._site, self._chat = event, event.request, site, chat

    def title(self) -> str:
        request = self._request
        need = kind_of(request).needs
        heading = HEADINGS[self._event.kind].format(need=need, Need=need.capitalize())
        # A mail reader would decode =?...?= in a subject, line ends included.
        about = self._shown(clip(subject(request), 80))[1:-1].replace("=?", r"=\u003f")
        return f"{heading}: {about}"

    def body(self, length: int) -> str:
        """At most `length` characters. What cannot be long comes first, so that it is never cut."""
        request = self._request
        lines = [f"Open: {self._site}{self._path()}"] if self._site else []
        lines += self._time()
        lines += _terms(request) if request.status.open else []
        lines += [f"{label}: {self._shown(value)}" for label, value in self._facts().items() if value is not None]
        text = "\n".join(lines)
        return text if len(text) <= length else text[: max(length - len(CUT), 0)] + CUT

    def _time(self) -> list[str]:
        if (time := self._request.not_before) is None:
            return []
        return [f"Not before: {in_words(time)}{', which has passed' if time <= self._event.time else ''}"]

    def _path(self) -> str:
        path = request_path(self._request.id)
        return re.sub(_EMPHASIS, lambda found: f"%{ord(found[0]):02X}", path) if self._chat else path

    def _facts(self) -> dict[str, Json]:
        request = self._request
        return {
            "Request": request.id,
            "Decided by": deciders(request),
            **self._news(),
            "Action": request.action,
            "Question": question_of(request),
            "Parameters": request.params,
            "Note": None if request.status.open else self._event.text,
            "Why": justification(request),
            "Started by": request.started_by,
        }

    def _news(self) -> dict[str, Json]:
        """What the event adds to a request that was open already."""
        event, request = self._event, self._request
        if event.kind == EventKind.REQUEST_COMMENTED:
            return {"From": event.by, "Comment": event.text}
        if event.kind == EventKind.REQUEST_REASSIGNED:
            moved = request.reassignments[-1]
            stage = moved.stage if request.policy.stages else None
            return {"From": moved.instead_of, "To": moved.to, "In stage": stage, "By": moved.by, "Reason": event.text}
        if event.kind == EventKind.REQUEST_STAGE_OPENED:
            edited = request.revision if request.revision > 1 else None
            return {"Approved so far by": [vote.by for vote in request.votes] or None, "Revision": edited}
        return {}

    def _shown(self, value: Json) -> str:
        text = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in json.dumps(value, ensure_ascii=False))
        return _MARKUP.sub(lambda found: f"\\u{ord(found[0][-1]):04x}", text) if self._chat else text


def _terms(request: Request) -> list[str]:
    deadline = request.deadline and f"{request.deadline.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC, when it expires"
    votes = [f"Approvals: {given}"] if (given := progress(request)) else []
    return [f"Deadline: {deadline or 'none'}", *votes]
