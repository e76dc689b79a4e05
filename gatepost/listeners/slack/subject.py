"""What a vote is about, as a message shows it: whole and exact, or not at all.

It depends only on a request's revision, so the server can tell at a click what the message could show.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gatepost.core.model.line_diff import LineDiff
from gatepost.core.model.preview import Block, Diff, Link, Table, Text
from gatepost.core.model.request import OUTCOME_FORM, Request, justification, kind_of, question_of
from gatepost.core.model.times import in_words
from gatepost.core.model.visible import as_json, spelled
from gatepost.listeners.slack.api import Data
from gatepost.listeners.slack.blocks import MARKUP, brief, code, inert, line, quote, size

SUBJECT_BYTES = 6_000
"""Of blocks. Slack refuses a message at about 12,000 in all, a limit that it has not published."""


class Subject(NamedTuple):
    """If it could not be shown, `left_out` says why, and `parts` only name it."""

    parts: list[Data]
    left_out: str | None = None


def subject_of(request: Request) -> Subject:
    exact = list(_exact(request))
    parts = [*_heading(request), *(part for label, text in exact for part in (line(label), code(text)))]
    if why := justification(request):
        parts += [line("Why"), quote(inert(why))]
    if request.preview_error:
        parts += [line("No preview", brief(request.preview_error, 300))]
    if size(parts) > SUBJECT_BYTES:
        return Subject(_outline(request), "This is too long to show in Slack.")
    if any(MARKUP.search(text) for text in [request.action or "", *(text for _, text in exact)]):
        return Subject(_outline(request), "This holds a Slack mention or link markup, so it is not shown here.")
    return Subject(parts)


def may_approve(request: Request) -> bool:
    """Whether Slack can show all of it, and a plain yes is an answer to it."""
    return not has_form(request) and subject_of(request).left_out is None


def may_reject(request: Request) -> bool:
    """To reject "did it happen?" is to say that nobody knows, which a button would pass off as a no."""
    return request.form != OUTCOME_FORM


def has_form(request: Request) -> bool:
    return kind_of(request).takes_answer and request.form is not None


def _heading(request: Request) -> Iterator[Data]:
    if request.action is not None:
        yield line("Action", spelled(request.action))
    if question := question_of(request):
        yield from (line("Question"), quote(inert(question)))
    if request.not_before:
        yield line("Not before", in_words(request.not_before))


def _outline(request: Request) -> list[Data]:
    about = (
        line("Question", brief(request.reason, 300))
        if request.action is None
        else line("Action", brief(request.action))
    )
    return [about, *([line("Why", brief(why, 300))] if (why := justification(request)) else [])]


def _exact(request: Request) -> Iterator[tuple[str, str]]:
    kind = kind_of(request)
    if kind.runs_action or request.params is not None:
        yield kind.params_label.capitalize(), as_json(request.params)
    if preview := "\n\n".join(spelled(_as_text(block)) for block in request.preview):
        yield "Preview", preview


def _as_text(block: Block) -> str:
    match block:
        case Text():
            return block.markdown
        case Table():
            return "\n".join(as_json(row, None) for row in [block.columns, *block.rows])
        case Diff():
            diff = LineDiff(block.before, block.after)
            return "\n".join([diff.summary, *(diff.margin(each) + each.text for each in diff.lines())])
        case Link():
            return f"{block.label} {block.url}".strip()
