"""The large values that an execution's history holds, by which a later payload can refer to one in place of a copy."""

import hashlib
from collections.abc import Iterator
from functools import reduce
from operator import getitem

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from gatepost.core.model.events import Event
from gatepost.core.model.serialization import Json, Record, dump

SMALLEST_BYTES = 1_000
"""A reference to less would save too little."""
PART_DEPTH = 3
MOST_PARTS = 1_000
"""A longer list or map is mostly of small members, and looking at each would hold up the workflow."""
KEY_LENGTH = 100
"""A reference spells out its path, so what is under a longer key is not a part."""

Path = tuple[str | int, ...]


class Source(Record):
    """The value of that name, or a `part` of it."""

    value: str
    part: Path = ()


class Values:
    """A value is named by its digest. `size` is the bytes of those that `find` has looked through.

    Only a writer calls `find`, so a reader hashes nothing.
    """

    def __init__(self) -> None:
        self.size = 0
        self._named: dict[str, Json] = {}
        self._sources: dict[str, Source] = {}
        self._unindexed: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._sources or self._unindexed)

    def __contains__(self, name: str) -> bool:
        return name in self._named

    def __getitem__(self, name: str) -> Json:
        value = self._named[name]
        return from_json(dump(value)) if isinstance(value, BaseModel) else value

    def add(self, name: str, value: Json) -> None:
        if name not in self._named:
            self._named[name] = value
            self._unindexed.append(name)

    def add_request(self, event: Event) -> None:
        """The request of an event is known by that event, and `find` does not look into it."""
        self._named[request_name(event)] = event.request

    def find(self, data: bytes) -> Source | None:
        """Where the JSON with these bytes is."""
        while self._unindexed:
            name = self._unindexed.pop(0)
            self.size += len(dump(self._named[name]))
            self._sources[name] = Source(value=name)
            self._index(name, self._named[name], ())
        return self._sources.get(name_of(data))

    def _index(self, name: str, value: Json, path: Path) -> None:
        for key, part, data in parts(value, len(path)):
            self._sources.setdefault(name_of(data), Source(value=name, part=(*path, key)))
            self._index(name, part, (*path, key))


def name_of(data: bytes) -> str:
    """A whole digest: whoever could make two values of one name could have one approved and the other acted on."""
    return hashlib.sha256(data).hexdigest()


def request_name(event: Event) -> str:
    """With the time, since a worker may still hold another event of that number, from a workflow task that failed."""
    return f"event-{event.seq}-{event.time.timestamp():.6f}"


def parts(value: Json, depth: int) -> Iterator[tuple[str | int, Json, bytes]]:
    """The members of a value, or of its part at that depth, that are worth a reference: key, member and JSON."""
    if depth >= PART_DEPTH or not isinstance(value, list | dict) or len(value) > MOST_PARTS:
        return
    for key, member in members(value):
        if len(data := to_json(member)) >= SMALLEST_BYTES and len(str(key)) <= KEY_LENGTH:
            yield key, member, data


def members(value: Json) -> list[tuple[str | int, Json]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else []


def at(value: Json, path: Path) -> Json:
    return reduce(getitem, path, value)
