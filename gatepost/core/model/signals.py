"""The signals that a run takes. `engine/signal_parser.py` reads them, and `engine/signal_handler.py` acts on them."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictStr,
    model_validator,
)

from gatepost.core.model import limits
from gatepost.core.model.durations import Duration
from gatepost.core.model.identity import Name, group_of
from gatepost.core.model.message import Message
from gatepost.core.model.received import Topic
from gatepost.core.model.serialization import Json, Record, canonical, digest

RESUME = "resume"
MESSAGE = "message"
WAKE = "gatepost.wake"
WATCH = "gatepost.watch"
REPORT = "gatepost.report"

SignalId = Annotated[StrictStr, Field(min_length=1, max_length=limits.NAME_LENGTH)]


class Sender(Record):
    """`via` is the program that spoke for `by`. `unverified` says that `by` chose their own name."""

    model_config = ConfigDict(extra="forbid")

    by: Name | None = None
    via: Name | None = None
    unverified: StrictBool = False


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


class FirstDecision(Sender):
    """The `resume` signal as engine 1 reads it."""

    id: SignalId | None = None
    request_id: Annotated[StrictStr, Field(max_length=2 * limits.NAME_LENGTH)] | None = None
    decision: Annotated[Literal["approve", "reject", "claim", "release"] | None, BeforeValidator(_word)] = None
    text: StrictStr | None = None
    messages: tuple[Message, ...] = ()
    data: Json = None
    params: dict[str, Json] | StrictStr | None = None
    revision: Annotated[int, Field(strict=True, ge=1)] = 1
    groups: Annotated[tuple[Name, ...], Field(max_length=limits.GROUPS)] = ()
    comment: Annotated[StrictStr, Field(max_length=limits.COMMENT_LENGTH)] | None = None
    lease: Duration | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.decision is None and self.said is None and self.data is None:
            raise ValueError("give a decision, text or data")
        if self.text is not None and self.messages:
            raise ValueError("give text or messages, not both")
        if self.params is not None and self.decision != "approve":
            raise ValueError('params go with the decision "approve"')
        if self.lease and (self.decision != "claim" or self.lease > limits.LONGEST_LEASE):
            raise ValueError('a lease goes with the decision "claim", and is at most a day')
        return self

    @property
    def said(self) -> str | None:
        """The whole text of the reply."""
        return "\n".join(message.text for message in self.messages) if self.messages else self.text


class Decision(FirstDecision):
    """The `resume` signal. A string by itself stands for `text`."""

    signature: StrictStr | None = None

    @property
    def is_vote(self) -> bool:
        """Whether it approves, rejects or answers, and so names the revision that was seen."""
        return self.decision in (None, "approve", "reject")


class CommentSignal(Decision):
    """The `resume` signal that adds its `text`, or its `comment`, to a request's comments."""

    decision: Annotated[Literal["comment"], BeforeValidator(_word)]  # type: ignore[assignment]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        _require_plain(self)
        if (self.text is None) == (self.comment is None):
            raise ValueError("give the words as text or as comment, and not both")
        if not 0 < len(self.words) <= limits.COMMENT_LENGTH:
            raise ValueError(f"a comment has 1 to {limits.COMMENT_LENGTH:,} characters")
        return self

    @property
    def words(self) -> str:
        return (self.text or self.comment or "").strip()


class ReassignSignal(Decision):
    """The `resume` signal that gives the place of `instead_of`, by default the sender's own, `to` another person."""

    decision: Annotated[Literal["reassign"], BeforeValidator(_word)]  # type: ignore[assignment]
    to: Name
    instead_of: Name | None = None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        _require_plain(self)
        if self.text is not None:
            raise ValueError("give the reason for a hand-over as comment")
        if any(name and group_of(name) is not None for name in (self.to, self.instead_of)):
            raise ValueError("to and instead_of each name a person, not a group")
        return self


def _require_plain(signal: Decision) -> None:
    if signal.request_id is None or signal.by is None:
        raise ValueError(f'the decision "{signal.decision}" needs request_id and by')
    if signal.messages or signal.data is not None:
        raise ValueError(f'the decision "{signal.decision}" takes no messages or data')


class MessageSignal(Sender):
    """The `message` signal. A string by itself stands for `text`."""

    id: SignalId | None = None
    text: StrictStr


class EventSignal(MessageSignal):
    """The `message` signal with a `topic`: an event, for a node that listens for that topic."""

    text: StrictStr | None = None  # type: ignore[assignment]
    topic: Topic
    data: Json = None


def latest_model(name: str, fields: dict[str, Json]) -> type[Decision | MessageSignal]:
    """The model that reads the signal of that name with these fields."""
    if name == MESSAGE:
        return MessageSignal if fields.get("topic") is None and fields.get("data") is None else EventSignal
    word = _word(fields.get("decision"))
    return CommentSignal if word == "comment" else ReassignSignal if word == "reassign" else Decision


class MalformedSignal(Sender):
    id: str | None = None
    reason: str
    errors: dict[str, str] = {}


Signal = Decision | MessageSignal | MalformedSignal
_DIGEST_TAGS = {
    Decision: b"Decision",
    CommentSignal: b"Comment",
    ReassignSignal: b"Reassign",
    MessageSignal: b"Sent",
    EventSignal: b"Event",
    MalformedSignal: b"Malformed",
}
"""These are part of the digests in stored receipts, so they never change."""


def signature_of(signal: Signal) -> str | None:
    return signal.signature if isinstance(signal, Decision) else None


def signal_digest(signal: Signal) -> str:
    """A client may name the request on one sending and not on the next, and signs each anew. So those are left out."""
    fields = signal.model_dump(mode="json", exclude_defaults=True, exclude={"id", "request_id", "signature"})
    return digest(_DIGEST_TAGS[type(signal)], canonical(fields))
