"""The data that a node is shown. A frame is never changed, so the workflow and its activities can share one."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from gatepost.core.changes import Changes, Write
from gatepost.core.data import Json, Record, digest, dump
from gatepost.core.message import Message
from gatepost.core.outcome import Outcome

_NO_EXTRA = digest(dump([None, (), None]))


class Contents(Record):
    """A frame as it is stored."""

    messages: tuple[Message, ...] = ()
    state: dict[str, Json] = {}
    item: Json = None
    outcomes: tuple[Outcome, ...] = ()
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Frame:
    """`digest` chains every change, so it names the contents without reading them; `size` is kept likewise."""

    messages: tuple[Message, ...] = ()
    state: dict[str, Json] = field(default_factory=dict)
    item: Json = None
    outcomes: tuple[Outcome, ...] = ()
    error: str | None = None
    digest: str = ""
    size: int = 0
    extra_size: int = 0
    extra_digest: str = _NO_EXTRA

    @classmethod
    def of(cls, contents: Contents) -> Frame:
        writes = tuple(Write(key=key, value=value) for key, value in contents.state.items())
        frame = cls().changed(Changes.model_construct(messages=contents.messages, state=writes), None)
        return frame.showing(contents.item, contents.outcomes, contents.error)

    def contents(self) -> Contents:
        return Contents.model_construct(
            messages=self.messages, state=self.state, item=self.item, outcomes=self.outcomes, error=self.error
        )

    def changed(self, changes: Changes, keep: int | None) -> Frame:
        """The frame after the changes, holding the last `keep` messages."""
        if not changes.messages and not changes.state:
            return self
        messages, state = self.messages + changes.messages, dict(self.state)
        dropped = max(len(messages) - keep, 0) if keep else 0
        size = self.size + _weigh(changes.messages) - _weigh(messages[:dropped])
        for write in changes.state:
            size += _write(state, write)
        chained = digest(self.digest.encode(), dump(changes), b"%d" % dropped)
        return replace(self, messages=messages[dropped:], state=state, size=size, digest=chained)

    def showing(self, item: Json, outcomes: tuple[Outcome, ...], error: str | None) -> Frame:
        """The frame with another item, and other news of the step before."""
        if item is self.item and outcomes == self.outcomes and error == self.error:
            return self
        extra = dump([item, outcomes, error])
        # Whether equal items are one object differs between processes, and the digest must not.
        if (named := digest(extra)) == self.extra_digest:
            return self
        shown = replace(self, item=item, outcomes=outcomes, error=error, extra_size=len(extra), extra_digest=named)
        return replace(shown, digest=digest(self.digest.encode(), extra))


def _weigh(messages: tuple[Message, ...]) -> int:
    return sum(len(dump(message)) + 1 for message in messages)


def _write(state: dict[str, Json], write: Write) -> int:
    """Make the write, and say by how many bytes the state grew."""
    key, known = write.key, write.key in state
    old, state[key] = state.get(key), write.onto(state)
    if not known:
        return len(dump(key)) + len(dump(state[key])) + 2
    if write.op == "append" and old:
        return len(dump(write.value)) - 1 if write.value else 0
    return 0 if old is state[key] else len(dump(state[key])) - len(dump(old))
