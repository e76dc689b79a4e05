"""What an edit changes, value by value."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from gatepost.core.model.line_diff import gaps, matches
from gatepost.core.model.serialization import Json, canonical
from gatepost.server.pages.fields import ABSENT


@dataclass(frozen=True)
class Change:
    """`before` or `after` is `ABSENT` for what was added or removed."""

    path: tuple[str, ...]
    before: Json
    after: Json


def difference(before: Json, after: Json, path: tuple[str, ...] = ()) -> Iterator[Change]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from difference(before.get(key, ABSENT), after.get(key, ABSENT), (*path, key))
    elif isinstance(before, list) and isinstance(after, list):
        yield from _of_lists(before, after, path)
    elif before is ABSENT or after is ABSENT or canonical(before) != canonical(after):
        yield Change(path, before, after)


def _of_lists(before: list[Json], after: list[Json], path: tuple[str, ...]) -> Iterator[Change]:
    """An item is numbered as it was before the edit, and a new one as it is after."""
    for old, new in _pairs([*map(canonical, before)], [*map(canonical, after)]):
        if old is not None:
            yield from difference(before[old], ABSENT if new is None else after[new], (*path, f"item {old + 1}"))
        elif new is not None:
            yield Change((*path, f"new item {new + 1}"), ABSENT, after[new])


def _pairs(before: list[bytes], after: list[bytes]) -> list[tuple[int | None, int | None]]:
    """The places of the items that differ, with None for one that was added or removed."""
    aligned = [pair for gap in gaps(matches(before, after), len(before), len(after)) for pair in zip_longest(*gap)]
    if len(before) != len(after):
        return aligned
    # Among equal items, the matcher may take a changed one for one removed and one added.
    return min([(place, place) for place, item in enumerate(before) if item != after[place]], aligned, key=len)


def edit_of(before: Json, after: Json) -> Json:
    """What to send as an approval's `params`: only the parameters that changed."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    return {key: value for key, value in after.items() if any(difference(before.get(key, ABSENT), value))}
