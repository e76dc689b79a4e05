"""A decision that is being put together: what was typed, how far it has got, and what stands in its way."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from typing import Literal

from gatepost.core.model.request import Request, kind_of, stage_policy, takes_only_votes
from gatepost.core.model.serialization import Json
from gatepost.core.worker.replies import read_verdict
from gatepost.server.pages.difference import Change
from gatepost.server.pages.fields import ABSENT, Field, Posted, build
from gatepost.server.pages.schemas import Kind, schema_like

Step = Literal["view", "edit", "confirm"]


@dataclass(frozen=True)
class Notice:
    tone: str
    title: str
    text: str


@dataclass
class Draft:
    """At the step `confirm`, `edit` is what will be sent, and `kept` is the form, for going back to it.

    `unsent` is a filled-in form that can no longer be sent. `confirmed` says that the comment may go with an approval.
    `to` and `instead_of` are the names for a hand-over, whose fields stay open while `handing_over`.

    `id` is new for each page that is served, so a button that is pressed twice counts once.
    """

    step: Step = "view"
    comment: str = ""
    to: str = ""
    instead_of: str = ""
    handing_over: bool = False
    form: Field | None = None
    notice: Notice | None = None
    typed: bool = False
    confirmed: bool = False
    unsent: Field | None = None
    edit: Json = None
    edited: Json = None
    changes: list[Change] = field(default_factory=list)
    kept: list[tuple[str, str]] = field(default_factory=list)
    id: str = field(default_factory=lambda: secrets.token_urlsafe(12))


def takes_words(request: Request) -> bool:
    """Whether the box under a request is for its answer, and not for a comment."""
    return request.form is None and not takes_only_votes(request)


def may_not_mean_approval(request: Request, comment: str) -> bool:
    """Whether the text in the box could be meant as the reply itself, and is no plain yes."""
    verdict = read_verdict(comment)
    is_reply = kind_of(request).takes_answer and request.form is None and bool(comment.strip())
    return verdict == "reject" or (is_reply and verdict is None)


def answer_form(request: Request, posted: Posted | None = None) -> Field | None:
    """A typed question's form. The question's `params` fill in what they can."""
    if not kind_of(request).takes_answer or request.form is None:
        return None
    form = build(request.form, ABSENT, label="Answer")
    keys, given = {child.key for child in form.children}, request.params
    if isinstance(given, dict):
        start = {key: value for key, value in given.items() if key in keys} if form.kind is Kind.GROUP else ABSENT
    else:
        start = ABSENT if given is None or not form.takes(given) else given
    return build(request.form, start, posted, label="Answer", prefilled=True)


def edit_form(request: Request, posted: Posted | None = None) -> Field:
    editable = stage_policy(request).editable
    only = None if editable is True else editable or []
    return build(request.form or schema_like(request.params), request.params, posted, label="Parameters", only=only)
