"""Reads the arguments that many of the client's calls take."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import timedelta

from gatepost.core.model import identity
from gatepost.core.model.durations import duration
from gatepost.core.model.errors import Invalid, TimedOut, clip
from gatepost.core.model.serialization import Json, plain


@asynccontextmanager
async def within(timeout: timedelta | None, what: str) -> AsyncIterator[None]:
    limit = asyncio.timeout(None if timeout is None else duration(timeout).total_seconds())
    try:
        async with limit:
            yield
    except TimeoutError:
        if limit.expired():
            raise TimedOut(f"{what} within {timeout}. Nothing was undone; you can wait again.") from None
        raise


def group_list(groups: Iterable[str]) -> list[str] | None:
    """One name by itself is one group, not a group per letter."""
    found = list(groups) if isinstance(groups, Iterable) and not isinstance(groups, str) else [groups]
    if groups is not None and not all(isinstance(each, str) for each in found):
        raise Invalid('groups must be a list of names, as in groups=["finance"].')
    return found if groups and found else None


def person(by: str | None) -> str | None:
    """A blank name must not read as no filter at all."""
    if by is not None and not (isinstance(by, str) and identity.fold(by)):
        raise Invalid(f"by must be a person's name, not {clip(repr(by), 60)}.")
    return plain(by, "by")  # type: ignore[no-any-return]


def trimmed(request_id: Json) -> Json:
    """An id is often pasted with a space or a line end."""
    return request_id.strip() if isinstance(request_id, str) else request_id
