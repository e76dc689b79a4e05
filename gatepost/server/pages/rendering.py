"""The templates, what they may call, and the files that they link to."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse

from gatepost.core.client.queued import claimant, is_overdue
from gatepost.core.model import ids
from gatepost.core.model.errors import clip
from gatepost.core.model.events import EventKind
from gatepost.core.model.request import deciders, justification, kind_of, question_of, takes_only_votes
from gatepost.core.model.serialization import digest
from gatepost.server.pages import bounds, evidence, grant_form, links, navigation, values, visible, wording
from gatepost.server.pages.fields import ABSENT, MOST_ROWS
from gatepost.server.site import site_of

STATIC = Path(__file__).with_name("static")
_VERSIONS = {file.name: digest(file.read_bytes()) for file in STATIC.iterdir()}


def _printed(value: object) -> object:
    """Whatever a template prints is made safe to read, as well as escaped, unless it is markup already."""
    return visible.prose(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_printed,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.tests |= {
    "absent": lambda value: value is ABSENT,
    "overdue": is_overdue,
    "taking_only_votes": takes_only_votes,
}
_templates.filters |= {
    "bounds": bounds.Bounds.read,
    "cel_literal": bounds.literal,
    "claimant": claimant,
    "clip": clip,
    "drawn_preview": evidence.draw_preview,
    "drawn_value": values.draw_value,
    "exact": visible.exact,
    "json": visible.as_json,
    "clock": wording.clock,
    "counted": wording.counted,
    "deciders": deciders,
    "excerpt": wording.excerpt,
    "first_values": wording.first_values,
    "from_now": wording.from_now,
    "graph_name": wording.graph_name,
    "headline": wording.headline,
    "hint": wording.hint,
    "justification": justification,
    "kind": kind_of,
    "lease_in_words": grant_form.lease_in_words,
    "offered_lease": grant_form.offered_lease,
    "people": wording.people,
    "progress_in_words": wording.progress_in_words,
    "question": question_of,
    "seconds_until": wording.seconds_until,
    "unsigned": wording.unsigned,
    "verdict": wording.verdict,
    "with_local_times": wording.with_local_times,
}
_templates.globals |= {
    "asset": lambda name: links.link(f"/static/{name}", v=_VERSIONS[name]),
    "link": links.link,
    "request_link": links.request_link,
    "run_link": links.run_link,
    "sections": navigation.sections,
    "zip": zip,
    "EventKind": EventKind,
    "without_graph": ids.WITHOUT_GRAPH,
    "most_rows": MOST_ROWS,
}


def compile_inbox() -> None:
    """The largest templates of the first page that anyone opens. They take as long as its listing."""
    for name in ("inbox", "base", "queue", "values", "request", "fields", "facts", "chain", "decide"):
        _templates.get_template(f"{name}.html")


def render(http: HTTPConnection, template: str, status: int = 200, /, **context: object) -> HTMLResponse:
    """`watch` is the address that keeps the page current. With `reload`, the page goes there once it answers.

    A template is `refreshing` when live.js asks, which takes only the parts marked `data-live`.
    """
    frame = {"caller": http.scope.get("gatepost.caller"), "section": None, "watch": None, "reload": False}
    frame |= {"posted": http.scope["method"] == "POST", "own_sign_in": site_of(http).settings.own_sign_in}
    frame |= {"refreshing": "gatepost-refresh" in http.headers, "app": site_of(http).app}
    frame |= {"digest_of": site_of(http).digest_of}
    page = _templates.get_template(template).render(frame | context)
    return HTMLResponse(page.encode(errors="backslashreplace"), status)
