"""A request's message."""

import re
from typing import NamedTuple

from gatepost.core.model.ids import request_path
from gatepost.core.model.request import Request, kind_of, stage_policy, takes_only_votes
from gatepost.core.model.serialization import Record, canonical, digest
from gatepost.core.model.signing import call_digest
from gatepost.listeners.slack.api import Data
from gatepost.listeners.slack.blocks import line, link, plain, rich_text
from gatepost.listeners.slack.status import status_lines
from gatepost.listeners.slack.subject import Subject, has_form, may_approve, may_reject, subject_of
from gatepost.listeners.slack.trail import Trail

APPROVE, REJECT = "approve", "reject"
SUBJECT = "subject"
"""What the id of the block that a vote is about begins with."""
_PLAIN_NAME = re.compile(r"[A-Za-z0-9]+([_-]+[A-Za-z0-9]+)*")


class Shown(Record):
    """A button's value. `call` is the digest of what the message showed, which a signature then covers."""

    request_id: str
    revision: int
    stage: int
    call: str


class Message(NamedTuple):
    """`mark` is the id of the first block, by which the message is found again. `text` is for notifications."""

    mark: str
    text: str
    blocks: list[Data]


def mark_of(request_id: str) -> str:
    """What the mark of each of a request's messages begins with. The rest differs when the message does."""
    return f"gatepost-{digest(request_id.encode())}-"


def request_message(trail: Trail, site: str, *, asks: bool) -> Message:
    """It `asks` for votes in a channel whose turn it is."""
    request, subject = trail.request, subject_of(trail.request)
    status = [*status_lines(trail), inbox_link(request, site, _left_for_inbox(request, subject) if asks else "Open")]
    buttons = _buttons(request) if asks else []
    parts = [*subject.parts, *([line("", subject.left_out)] if subject.left_out else [])]
    heading = _heading(request, asks)
    version = digest(canonical([heading, parts, status, buttons]))
    blocks = [rich_text(parts, f"{SUBJECT}-{version}"), rich_text(status)]
    blocks += [{"type": "actions", "elements": buttons}] if buttons else []
    return _headed(mark_of(request.id) + version, heading, request, blocks)


def only_a_link(message: Message, request: Request, site: str) -> Message:
    """In place of a message that Slack has refused."""
    note = rich_text([line("", "Slack would not show this request."), inbox_link(request, site, "Open")])
    return message._replace(blocks=[message.blocks[0], note])


def inbox_link(request: Request, site: str, verb: str) -> Data:
    return link(f"{verb} in the inbox", site + request_path(request.id))


def _headed(mark: str, heading: str, request: Request, blocks: list[Data]) -> Message:
    """Slack reads links and emoji in a notification's text, so that names the action only if it can hold none."""
    action = request.action or ""
    text = f"{heading}: {action}" if len(action) <= 80 and _PLAIN_NAME.fullmatch(action) else heading
    return Message(mark, text, [{"type": "header", "block_id": mark, "text": plain(heading)}, *blocks])


def _heading(request: Request, asks: bool) -> str:
    if not request.status.open:
        return request.status.value.capitalize()
    return f"{kind_of(request).needs.capitalize()} needed" if asks else "With other reviewers"


def _left_for_inbox(request: Request, subject: Subject) -> str:
    if has_form(request):
        return "Answer"
    if subject.left_out:
        return "Read all of it and decide"
    if not takes_only_votes(request):
        return "Answer in words"
    return "Edit or open" if kind_of(request).takes_edit and stage_policy(request).editable else "Open"


def _buttons(request: Request) -> list[Data]:
    shown = Shown(request_id=request.id, revision=request.revision, stage=request.stage, call=call_digest(request))
    value = shown.model_dump_json()
    offered = [(APPROVE, "primary", may_approve(request)), (REJECT, "danger", may_reject(request))]
    return [
        {"type": "button", "action_id": decision, "text": plain(decision.capitalize()), "style": style, "value": value}
        for decision, style, possible in offered
        if possible
    ]
