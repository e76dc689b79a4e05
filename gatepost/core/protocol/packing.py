"""Packs a payload, so that it refers to the large values that the history holds, and unpacks it again.

It works on the stored JSON of any record. A reference is listed beside the record and leaves `null` in it, so no data
can pass for one. docs/changing-the-engine.md has the format.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from pydantic_core import from_json

from gatepost.core.model.serialization import Json, Record, dump
from gatepost.core.protocol.values import SMALLEST_BYTES, Path, Source, Values, at, members, name_of, parts

SINCE = 2
"""The engine that a packed payload needs."""
LARGE_BYTES = 16_000
"""Packing shuts older workers out, so it starts only at a payload with this much in large values."""

_VALUE_FIELDS = frozenset(
    {"params", "proposed", "result", "preview", "blocks", "form", "data", "text", "prompt", "reason", "explanation"}
)
_SKIPPED_FIELDS = frozenset({"changes", "messages", "state", "buffer", "item", "superseded_by"})
"""A context is stored as its changes and has the payload store. A snapshot is packed by itself."""
_PACKED = re.compile(rb'\{"\w+":\d+,"packed":\{')


class Reference(Source):
    at: Path


class Packing(Record):
    """The payload `has` new values at these paths, and `refs` say what is left out of it.

    `results` are the tasks whose results have had new values since the last page. `fields` holds the record's fields
    that lack something. They are null in the record, so that the first release, which skips all this, cannot use them.
    """

    results: tuple[str, ...] = ()
    has: dict[str, Path] = {}
    refs: tuple[Reference, ...] = ()
    fields: dict[str, Json] = {}


class Packer:
    """Packs one payload. With `adds`, what it has becomes known to `values`: readers must then unpack it too."""

    def __init__(self, data: bytes, values: Values, *, adds: bool) -> None:
        self._data, self._values, self._adds = data, values, adds
        self._record: dict[str, Json] = from_json(data)
        self._found = [(path, dumped) for path in _value_paths(self._record, ()) if (dumped := self._if_large(path))]
        self._has: dict[str, Path] = {}
        self._refs: list[Reference] = []

    @property
    def pays(self) -> bool:
        return sum(len(data) for _, data in self._found) >= LARGE_BYTES

    def packed(
        self, version_field: str, *, results: Sequence[str] = (), named: Mapping[Path, str] | None = None
    ) -> bytes:
        """`named` gives the names of what is at other paths. With nothing to tell, it is the payload as it was."""
        named = named or {}
        self._refs += (Reference(at=path, value=name) for path, name in named.items())
        for path, data in self._found:
            if not any(path[:length] in named for length in range(len(path))):
                self._take(path, data)
        return self._written(version_field, results)

    def listed(self, version_field: str) -> bytes:
        """The payload whole, which any release can read, with a list of the values that it has."""
        self._has = {name_of(data): path for path, data in self._found}
        return self._written(version_field, ())

    def _if_large(self, path: Path) -> bytes | None:
        data = dump(at(self._record, path))
        return data if len(data) >= SMALLEST_BYTES else None

    def _take(self, path: Path, data: bytes) -> None:
        value = at(self._record, path)
        if not self._refer(path, value, data, 0) and self._adds:
            self._has[name := name_of(data)] = path
            self._values.add(name, value)

    def _refer(self, path: Path, value: Json, data: bytes, depth: int) -> bool:
        """Refer to the value if it is known, and else to those of its parts that are."""
        if source := self._values.find(data):
            self._refs.append(Reference(at=path, **dict(source)))
            return True
        for key, part, dumped in parts(value, depth) if self._values else ():
            self._refer((*path, key), part, dumped, depth + 1)
        return False

    def _written(self, version_field: str, results: Sequence[str]) -> bytes:
        if not (self._has or self._refs or results):
            return self._data
        record = from_json(self._data) if self._refs else dict(self._record)  # `values` shares the other copy
        for ref in self._refs:
            at(record, ref.at[:-1])[ref.at[-1]] = None
        lacking = {str(ref.at[0]): record[ref.at[0]] for ref in self._refs}
        packing = Packing(results=tuple(results), has=self._has, refs=tuple(self._refs), fields=lacking)
        engine = max(record.pop(version_field, 1), SINCE)
        return dump({version_field: engine, "packed": from_json(dump(packing))} | record | dict.fromkeys(lacking))


class PackedSize:
    """The `total` bytes that records take together in a packed payload."""

    def __init__(self) -> None:
        self.total = 0
        self._values = Values()
        self._counted: dict[int, Record] = {}

    def add(self, record: Record, copies: int = 1) -> int:
        """Count a record, unless that object has been, and return what it adds."""
        if id(record) in self._counted:
            return 0
        self._counted[id(record)], data = record, dump(record)
        sizes = [len(Packer(data, self._values, adds=True).packed("engine")) for _ in range(copies)]
        self.total += sum(sizes)
        return sum(sizes)


def is_packed(data: bytes) -> bool:
    return _PACKED.match(data) is not None


def packing_of(data: bytes) -> Packing:
    """Raises `ValueError`."""
    return Packing.model_validate(from_json(data)["packed"], extra="forbid")


def unpack(data: bytes, values: Values) -> bytes:
    """The payload as it was. What it has is added to `values`. Raises `ValueError`, `LookupError` or `TypeError`."""
    record = from_json(data)
    packing = Packing.model_validate(record.pop("packed"), extra="forbid")
    record |= packing.fields
    # A value may still lack parts here. They are put into it before anything later in the payload refers to them.
    for name, path in packing.has.items():
        values.add(name, at(record, path))
    for ref in packing.refs:
        at(record, ref.at[:-1])[ref.at[-1]] = at(values[ref.value], ref.part)
    return dump(record)


def _value_paths(node: Json, path: Path) -> Iterator[Path]:
    for key, member in members(node):
        # A request's preview is its list of blocks. Any other is a record that has such a list.
        if key in _VALUE_FIELDS and not (key == "preview" and isinstance(member, dict)):
            yield (*path, key)
        elif key not in _SKIPPED_FIELDS:
            yield from _value_paths(member, (*path, key))
