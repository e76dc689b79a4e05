"""What a node returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from gatepost.core.graph.action import Call
from gatepost.core.model import times
from gatepost.core.model.errors import Invalid, brief
from gatepost.core.model.message import Message
from gatepost.core.model.policy import Policy
from gatepost.core.model.preview import Block
from gatepost.core.model.received import checked_topic

Messages = Sequence[Message | str]
StateChanges = Mapping[str, object] | None


@dataclass(frozen=True)
class Returned:
    """The engine's side of a result, as the node gave it: nothing in it has been checked yet."""

    kind: Literal["done", "rejected", "failed", "interrupted", "listen", "sleep", "propose"]
    text: str | None = None
    messages: Messages = ()
    state: StateChanges = None
    expects: object = None
    params: object = None
    policy: Policy | None = None
    calls: tuple[Call, ...] = ()
    preview: object = None
    topic: str | None = None
    until: timedelta | datetime | None = None


@dataclass(frozen=True)
class Result:
    """Build one with a class method.

    Each takes `messages` to append (a string is the assistant's) and `state`, the keys to change.
    """

    _returned: Returned

    def __post_init__(self) -> None:
        if not isinstance(self._returned, Returned):
            raise Invalid('A Result is built by a class method, as in Result.done("text").')

    @classmethod
    def done(cls, text: str | None = None, *, messages: Messages = (), state: StateChanges = None) -> Result:
        """Follow the node's `done` edges. The text is appended as the assistant's, and becomes `run.text`."""
        return cls(Returned("done", text, messages, state))

    @classmethod
    def rejected(cls, text: str | None = None, *, messages: Messages = (), state: StateChanges = None) -> Result:
        """Follow a `rejected` edge, or else end the run `rejected`. The text becomes `run.text`."""
        return cls(Returned("rejected", text, messages, state))

    @classmethod
    def failed(cls, error: str, *, messages: Messages = (), state: StateChanges = None) -> Result:
        """Follow a `failed` edge, or else end the run `failed`. Unlike an exception, it is not retried."""
        return cls(Returned("failed", error, messages, state))

    @classmethod
    def interrupted(
        cls,
        reason: str,
        *,
        expects: object = None,
        params: object = None,
        policy: Policy | None = None,
        preview: Sequence[Block] = (),
        messages: Messages = (),
        state: StateChanges = None,
    ) -> Result:
        """Ask a person, and run this node again with `ctx.reply`.

        `expects` is the answer's type: a pydantic model, or such a type as `bool` or `list[str]`.
        `params` are shown with the question, and prefill its form. `preview` has blocks from `gatepost.preview`.
        """
        return cls(Returned("interrupted", reason, messages, state, expects, params, policy, preview=preview))

    @classmethod
    def listen(
        cls,
        text: str | None = None,
        *,
        topic: str | None = None,
        expects: object = None,
        timeout: timedelta | datetime | str | None = None,
        messages: Messages = (),
        state: StateChanges = None,
    ) -> Result:
        """Say the text, wait for the next `client.send`, and run this node again. At `timeout`, follow `expired`.

        With a `topic` it waits for an event, whose data must fit `expects`, and the node gets `ctx.received`.
        """
        if topic is None and expects is not None:
            raise Invalid(
                "expects= is for an event's data, so it needs topic=. To ask a person, use Result.interrupted."
            )
        if topic is not None:
            topic = _topic(topic)
        until = None if timeout is None else times.duration_or_time(timeout)
        return cls(Returned("listen", text, messages, state, expects, topic=topic, until=until))

    @classmethod
    def sleep(
        cls, duration_or_time: timedelta | datetime | str, /, *, messages: Messages = (), state: StateChanges = None
    ) -> Result:
        """Follow the node's `done` edges when the time comes. A time needs a zone, and one in the past means now."""
        return cls(Returned("sleep", None, messages, state, until=times.duration_or_time(duration_or_time)))

    @classmethod
    def propose(
        cls,
        *calls: Call | Sequence[Call],
        reason: str = "",
        messages: Messages = (),
        state: StateChanges = None,
    ) -> Result:
        """Have each call reviewed and run, then follow the node's edges with `ctx.outcomes`."""
        flat = tuple(call for each in calls for call in (each if isinstance(each, list | tuple) else [each]))
        return cls(Returned("propose", reason, messages, state, calls=flat))  # type: ignore[arg-type]


def _topic(topic: str) -> str:
    try:
        return checked_topic(topic)
    except Invalid as error:
        raise Invalid(f"A node cannot listen for {brief(topic)}: {error}.") from None
