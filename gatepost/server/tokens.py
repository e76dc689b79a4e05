"""API tokens. The server knows only their hashes, so its settings let nobody in."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from urllib.parse import quote, unquote

from pydantic import ValidationError

from gatepost.core.errors import Invalid, describe, suggest
from gatepost.server.caller import Caller, Scope

PREFIX = "gp_"
_SHAPE = "NAME:SCOPES:GROUPS:SHA256, as `gatepost token` writes it"


def new_token(name: str, scopes: Iterable[str], groups: Iterable[str] = ()) -> tuple[str, str]:
    """A token, and its entry for GATEPOST_TOKENS."""
    token, owner = PREFIX + secrets.token_urlsafe(32), _owner(name, scopes, groups)
    fields = ([name], sorted(owner.scopes), owner.groups, [hashed(token)])
    return token, ":".join(",".join(quote(word, safe="@") for word in field) for field in fields)


def hashed(token: str) -> str:
    # 256 random bits cannot be guessed, so there is no need for a slow hash; and the time that it takes to look a
    # hash up says nothing about the token.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read_entries(text: str) -> dict[str, Caller]:
    """The owner of each hash. An error never repeats an entry, which may be a token pasted by mistake."""
    owners: dict[str, Caller] = {}
    for place, entry in enumerate(text.replace(";", " ").split(), 1):
        fields = entry.strip(",").split(":")
        if len(fields) != 4 or not re.fullmatch(r"[0-9a-fA-F]{64}", fields[3]):
            raise Invalid(f"entry {place} is not {_SHAPE}. Put spaces between entries, and none inside one")
        if fields[3].lower() in owners:
            raise Invalid(f"entry {place} has the same hash as an earlier one")
        scopes, groups = ([unquote(word) for word in field.split(",") if word] for field in fields[1:3])
        owners[fields[3].lower()] = _owner(unquote(fields[0]), scopes, groups)
    return owners


def read_scopes(words: Iterable[str]) -> frozenset[Scope]:
    wanted = [word.strip().lower() for word in words]
    for word in wanted:
        if word not in list(Scope):
            raise Invalid(f"There is no scope {word[:40]!r}. {suggest(word, map(str, Scope))}")
    return frozenset(map(Scope, wanted))


def _owner(name: str, scopes: Iterable[str], groups: Iterable[str]) -> Caller:
    try:
        return Caller(name=name, scopes=read_scopes(scopes), groups=tuple(groups))
    except ValidationError as error:
        raise Invalid(f"The token's {describe(error)}") from None
