"""Stores the later events of a request with only what changed in it, and makes them whole again."""

from typing import Annotated

from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json, Record, Since, dump

_REQUIRED = [name for name, field in Request.model_fields.items() if field.is_required()]


class RequestUpdate(Record):
    """The request of event `seq` is that of the request's last event, but for these fields, which are all that it has.

    The `changed` ones replace what was there, and the `extended` ones are lists that go after it.
    """

    seq: Annotated[int, Since(2)]
    changed: tuple[str, ...] = ()
    extended: tuple[str, ...] = ()

    def whole(self, before: Request, stored: Request) -> Request:
        changed = {name: getattr(stored, name) for name in self.changed}
        extended = {name: getattr(before, name) + getattr(stored, name) for name in self.extended}
        return before.model_copy(update=changed | extended)


def update_of(seq: int, before: Request, after: Request) -> tuple[RequestUpdate, Request]:
    """The update, and the request to store with it."""
    changed, extended = {}, {}
    for name, new in after:
        old = getattr(before, name)
        if _same(old, new):
            continue
        if isinstance(old, list) and isinstance(new, list) and old and _same(old, new[: len(old)]):
            extended[name] = new[len(old) :]
        else:
            changed[name] = new
    fields: Json = {name: getattr(after, name) for name in _REQUIRED} | changed | extended
    return RequestUpdate(seq=seq, changed=tuple(changed), extended=tuple(extended)), Request.model_construct(**fields)


def _same(old: Json, new: Json) -> bool:
    # Python's `==` alone would take `true` for 1, and overlook the order of a map.
    return old is new or (old == new and dump(old) == dump(new))
