"""Who is on the other end of an HTTP request."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from gatepost.core.model import identity
from gatepost.core.model.identity import Name
from gatepost.core.model.serialization import Record


class Scope(StrEnum):
    START = "start"
    A2A = "a2a"
    SEND = "send"
    REVIEW = "review"
    AUDIT = "audit"
    DELEGATE = "delegate"


EVERYTHING = frozenset({Scope.START, Scope.REVIEW, Scope.AUDIT})
MAX_GROUPS = 1000


class Caller(Record):
    """`via` is the token that acts for `name`. `unverified` says that the caller chose the name.

    `name` is None only with no authentication configured, for a caller who has chosen none.
    """

    name: Name | None
    groups: Annotated[tuple[Name, ...], Field(max_length=MAX_GROUPS)] = ()
    scopes: frozenset[Scope] = frozenset()
    via: Name | None = None
    unverified: bool = False

    @property
    def key(self) -> str:
        """The same for each request of this caller, and for nobody else's."""
        return f"{identity.fold(self.via or '')}\0{identity.fold(self.name or '')}"
