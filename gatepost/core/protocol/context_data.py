"""The data that a node is shown. It is never changed, so the workflow and its activities can share one copy."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from gatepost.core.model.changes import Changes, Write
from gatepost.core.model.message import Message
from gatepost.core.model.outcome import Outcome
from gatepost.core.model.serialization import Json, Record, digest, dump
from gatepost.core.protocol import offload
from gatepost.core.protocol.offload import FetchedParts, Part

_NO_EXTRA = digest(b"null,null")


class StoredContext(Record):
    """A context as it is stored."""

    messages: tuple[Message, ...] = ()
    state: dict[str, Json] = {}
    item: Json = None
    outcomes: tuple[Outcome, ...] = ()
    error: str | None = None


@dataclass(frozen=True, eq=False)
class ContextData:
    """`digest` chains every change, so it names the contents without reading them; `size` is kept likewise.

    `offloaded` holds what comes before its `messages` and the lists of its `state`, and values that are None there.
    An `item` that is in the payload store is a `Part` that starts with it. Only a `whole` context may be shown.
    """

    messages: tuple[Message, ...] = ()
    state: dict[str, Json] = field(default_factory=dict)
    item: Json = None
    outcomes: tuple[Outcome, ...] = ()
    error: str | None = None
    digest: str = ""
    size: int = 0
    extra_size: int = 0
    extra_digest: str = _NO_EXTRA
    offloaded: tuple[Part, ...] = ()

    @classmethod
    def of(cls, contents: StoredContext, offloaded: tuple[Part, ...] = ()) -> ContextData:
        writes = tuple(Write(key=key, value=value) for key, value in contents.state.items())
        context = cls().changed(Changes.model_construct(messages=contents.messages, state=writes), None)
        context = replace(context, offloaded=offloaded, size=context.size + offload.measure(offloaded))
        return context.showing(contents.item, contents.outcomes, contents.error)

    def contents(self) -> StoredContext:
        return StoredContext.model_construct(
            messages=self.messages, state=self.state, item=self.item, outcomes=self.outcomes, error=self.error
        )

    def changed(self, changes: Changes, keep: int | None) -> ContextData:
        """The context after the changes, holding the last `keep` messages."""
        if not changes.messages and not changes.state:
            return self
        messages, state = self.messages + changes.messages, dict(self.state)
        offloaded, away = self.offloaded, offload.count(self.offloaded, None)
        dropped = max(away + len(messages) - keep, 0) if keep else 0
        first = max(dropped - away, 0)
        size = self.size + _size_of(changes.messages) - _size_of(messages[:first])
        if offloaded:
            replaced = {write.key for write in changes.state if write.op == "set"}
            offloaded = tuple(part for part in offload.skipping(offloaded, None, dropped) if part.key not in replaced)
            size -= offload.measure(self.offloaded) - offload.measure(offloaded)
        for write in changes.state:
            size += _write(state, write)
        chained = digest(self.digest.encode(), dump(changes), b"%d" % dropped)
        return replace(self, messages=messages[first:], state=state, size=size, digest=chained, offloaded=offloaded)

    def showing(self, item: Json, outcomes: tuple[Outcome, ...], error: str | None) -> ContextData:
        """The context with another item, and the outcomes and error of another step."""
        if item is self.item and outcomes == self.outcomes and error == self.error:
            return self
        extra = b",".join(map(dump, [item, *outcomes, error]))  # each by itself, so that no default is in it
        # Whether equal items are one object differs between processes, and the digest must not.
        if (named := digest(extra)) == self.extra_digest:
            return self
        shown = replace(self, item=item, outcomes=outcomes, error=error, extra_size=len(extra), extra_digest=named)
        return replace(shown, digest=digest(self.digest.encode(), extra))

    def length(self, key: str) -> int:
        return offload.count(self.offloaded, key) + len(self.state[key])

    def item_of(self, key: str, index: int) -> Json:
        if (away := offload.count(self.offloaded, key)) <= index:
            return self.state[key][index - away]
        return next(part for part in offload.skipping(self.offloaded, key, index) if part.key == key)

    @property
    def parts(self) -> tuple[Part, ...]:
        """What must be fetched to make it whole."""
        return (*self.offloaded, self.item) if isinstance(self.item, Part) else self.offloaded

    @property
    def bulky(self) -> bool:
        """Whether it may itself hold a full part."""
        return self.size - offload.measure(self.offloaded) >= offload.PART_BYTES

    def without(self, parts: tuple[Part, ...]) -> ContextData:
        """The same contents, now that these parts of them have been stored."""
        state = dict(self.state)
        for part in parts:
            if part.key is not None:
                state[part.key] = None if part.alone else state[part.key][part.count :]
        messages = self.messages[offload.count(parts, None) :]
        return replace(self, messages=messages, state=state, offloaded=self.offloaded + parts)

    def whole(self, fetched: FetchedParts) -> ContextData:
        if not self.parts:
            return self
        keys: dict[str | None, list[Part]] = {}
        for part in self.offloaded:
            keys.setdefault(part.key, []).append(part)
        state = {key: fetched.value(keys[key], key, rest) if key in keys else rest for key, rest in self.state.items()}
        item = fetched.of(self.item)[0] if isinstance(self.item, Part) else self.item
        messages = (*fetched.front(self.offloaded, None), *self.messages)
        return replace(self, messages=messages, state=state, item=item, offloaded=())


def _size_of(messages: tuple[Message, ...]) -> int:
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
