"""Times, counts and requests in the words that a reviewer reads."""

import re
from datetime import UTC, datetime
from itertools import islice

from markupsafe import Markup, escape

from gatepost.core.model import identity, ids
from gatepost.core.model.chain import open_stage
from gatepost.core.model.errors import clip
from gatepost.core.model.request import Request, RequestStatus, deciders, kind_of, progress, stage_policy, subject
from gatepost.core.model.serialization import Json
from gatepost.server.pages.fields import Field
from gatepost.server.pages.schemas import Kind
from gatepost.server.pages.visible import as_json, exact, prose

_UTC_TIME = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d) UTC")
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "maxLength": "at most {} characters",
}
_FORMATS = {
    "date": "As in 2030-01-31.",
    "date-time": "As in 2030-01-31T14:30:00+01:00.",
    "time": "As in 14:30.",
    "duration": "As in PT90M or P2D.",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clock(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def with_local_times(message: str) -> Markup:
    """One of the engine's messages, with its times marked so that the browser shows them in its own zone."""
    marked = r'<time datetime="\1T\2Z" data-clock="short">\g<0></time>'
    return Markup(_UTC_TIME.sub(marked, str(escape(prose(message)))))


def seconds_until(time: datetime) -> float:
    return (time - datetime.now(UTC)).total_seconds()


def from_now(time: datetime) -> str:
    """Rounded down, so that a deadline never seems further off than it is."""
    seconds = seconds_until(time)
    hours, minutes = divmod(int(abs(seconds)) // 60, 60)
    if hours >= 48:
        span = f"{hours // 24} days"
    elif hours:
        span = f"{hours} h {minutes} min" if minutes and hours < 12 else f"{hours} h"
    elif minutes:
        span = f"{minutes} min"
    else:
        return "in under a minute" if seconds > 0 else "just now"
    return f"in {span}" if seconds > 0 else f"{span} ago"


def graph_name(graph: str) -> str:
    return {ids.APPROVAL: "direct approval", ids.CALL: "direct call"}.get(graph, graph)


def headline(request: Request) -> str:
    return clip(subject(request).strip().partition("\n")[0], 160) or f"A {kind_of(request).name}"


def excerpt(request: Request) -> str:
    """Enough to tell a request from its neighbours in the queue: the first parameters, or else the prompt."""
    if not kind_of(request).runs_action or not request.params:
        return clip(request.prompt, 200) if request.prompt != request.reason else ""
    return first_values(request.params)


def first_values(params: Json) -> str:
    values = islice(params.values(), 4) if isinstance(params, dict) else [params]
    return exact(" · ".join(clip(_brief(each), 60) for each in values))


def _brief(value: Json) -> str:
    items = value[:20] if isinstance(value, list) and value else [value]
    return ", ".join(map(_item, items))


def _item(value: Json) -> str:
    """A record goes by its values: its keys would fill the line, and are the same in the next request."""
    parts = islice(value.values(), 4) if isinstance(value, dict) and value else [value]
    return " / ".join(part if isinstance(part, str) else as_json(part, None) for part in parts)


def verdict(request: Request) -> str:
    """How a settled request ended."""
    if request.status is RequestStatus.EXPIRED:
        return "Expired before it was decided"
    if request.status is RequestStatus.CANCELLED:
        return "Cancelled: its run ended or was reset"
    who = deciders(request)
    if request.grant:
        return f"Approved by a standing approval of {who}"
    return f"{request.status.capitalize()} by {who}" if who else request.status.capitalize()


def progress_in_words(request: Request) -> str:
    """How far an open request has come. A stage that one approval closes has nothing to count."""
    if (stage := open_stage(request)) and stage_policy(request).quorum == 1:
        return stage
    return f"{progress(request) or '0 of 1'} approvals"


def how_far(request: Request) -> str:
    """How an open request stands after a vote."""
    return f"{'Now at ' if request.policy.stages else ''}{progress_in_words(request)}"


def reviewers(lists: list[list[str]]) -> str:
    """Those who are on each of the lists."""
    return " and also ".join(map(people, lists)) or "anyone"


def people(entries: list[str]) -> str:
    return ", ".join(
        entry if (group := identity.group_of(entry)) is None else f"anyone in {group}" for entry in entries
    )


def hint(field: Field) -> str:
    bounds = ", ".join(text.format(limit) for key, text in _BOUNDS.items() if (limit := _limit(field, key)) is not None)
    description = str(field.shape.schema.get("description") or "").strip()
    parts = [
        description + "." if description[-1:].isalnum() else description,
        bounds and f"{bounds.capitalize()}.",
        "Written as JSON." if field.kind is Kind.JSON else _FORMATS.get(field.shape.schema.get("format", "")),
        "If you leave it empty, the app may fill it in." if field.left_to_app else None,
    ]
    return " ".join(filter(None, parts))


def unsigned(field: Field) -> bool:
    """A phone's number pad has no minus sign, so it suits only what cannot be negative."""
    limits = (_limit(field, key) for key in ("minimum", "exclusiveMinimum"))
    return any(isinstance(limit, int | float) and limit >= 0 for limit in limits)


def _limit(field: Field, key: str) -> Json:
    schema = field.shape.schema
    limit = (schema["anyOf"][0] if field.kind is Kind.DECIMAL else schema).get(key)
    return int(limit) if isinstance(limit, float) and limit.is_integer() else limit
