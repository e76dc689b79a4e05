"""API tokens, and their entries in GATEPOST_TOKENS. The server knows only their hashes.

An entry's limits follow its hash. 0.1.0 refuses an entry with more than four fields, and this release a limit that it
does not know, so no server takes a limited token for an unlimited one.
"""

import hashlib
import re
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from urllib.parse import quote, unquote

from pydantic import AwareDatetime, ValidationError

from gatepost.core.model import identity
from gatepost.core.model.errors import Invalid, describe, suggest
from gatepost.core.model.identity import Name
from gatepost.server.caller import Caller, Scope

PREFIX = "gp_"
ANY_NAME = "*"
_SHAPE = "NAME:SCOPES:GROUPS:SHA256, as `gatepost token` writes it"
_TIME = "%Y%m%dT%H%M%SZ"


class Token(Caller):
    """A token's owner and limits. `acts_for` holds names and `group:<name>` entries; with None it acts for anyone."""

    hash: str
    expires: AwareDatetime | None = None
    acts_for: tuple[Name, ...] | None = None

    @property
    def id(self) -> str:
        """Tells apart the tokens of one name."""
        return self.hash[:8]

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)

    def beyond_limit(self, name: str, groups: Iterable[str]) -> str | None:
        """The name or group that it may not act for, if there is one."""
        if self.acts_for is None:
            return None
        if ANY_NAME not in self.acts_for and not identity.among(self.acts_for, name, ()):
            return name
        return next((f"the group {each}" for each in groups if not identity.among(self.acts_for, None, [each])), None)


def new_token(
    name: str,
    scopes: Iterable[str],
    groups: Iterable[str] = (),
    *,
    expires: datetime | None = None,
    acts_for: Iterable[str] | None = None,
) -> tuple[str, str]:
    """A token, and its entry for GATEPOST_TOKENS."""
    secret = PREFIX + secrets.token_urlsafe(32)
    return secret, entry_of(_token(name, scopes, groups, hashed(secret), expires, acts_for))


def hashed(token: str) -> str:
    # 256 random bits cannot be guessed, so there is no need for a slow hash; and the time that it takes to look a
    # hash up says nothing about the token.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def entry_of(token: Token) -> str:
    fields = [_joined([token.name or ""]), _joined(sorted(token.scopes)), _joined(token.groups), token.hash]
    if token.expires is not None:
        fields.append(f"expires={token.expires.astimezone(UTC):{_TIME}}")
    if token.acts_for is not None:
        fields.append(f"for={_joined(token.acts_for)}")
    return ":".join(fields)


def read_entries(text: str) -> dict[str, Token]:
    """By hash. An error never repeats an entry, which may be a token pasted by mistake."""
    tokens: dict[str, Token] = {}
    for place, entry in enumerate(text.replace(";", " ").split(), 1):
        fields = entry.strip(",").split(":")
        if len(fields) < 4 or not re.fullmatch(r"[0-9a-fA-F]{64}", fields[3]):
            raise Invalid(f"entry {place} is not {_SHAPE}. Put spaces between entries, and none inside one")
        if (hash := fields[3].lower()) in tokens:
            raise Invalid(f"entry {place} has the same hash as an earlier one")
        limits = _read_limits(fields[4:], place)
        tokens[hash] = _token(unquote(fields[0]), _words(fields[1]), _words(fields[2]), hash, *limits)
    return tokens


def read_scopes(words: Iterable[str]) -> frozenset[Scope]:
    wanted = [word.strip().lower() for word in words]
    for word in wanted:
        if word not in list(Scope):
            raise Invalid(f"There is no scope {word[:40]!r}. {suggest(word, map(str, Scope))}")
    return frozenset(map(Scope, wanted))


def _read_limits(fields: list[str], place: int) -> tuple[datetime | None, list[str] | None]:
    limits = dict(field.partition("=")[::2] for field in fields)
    if len(limits) < len(fields) or limits.keys() - {"expires", "for"}:
        raise Invalid(f"entry {place} may have only expires= and for= after its hash, once each")
    acts_for = _words(limits["for"]) if "for" in limits else None
    if "expires" not in limits:
        return None, acts_for
    try:
        if not re.fullmatch(r"\d{8}T\d{6}Z", limits["expires"]):  # strptime would guess at missing digits
            raise ValueError
        return datetime.strptime(limits["expires"], _TIME).replace(tzinfo=UTC), acts_for
    except ValueError:
        raise Invalid(f"entry {place} must give its time as expires=20310131T020000Z") from None


def _token(
    name: str,
    scopes: Iterable[str],
    groups: Iterable[str],
    hash: str,
    expires: datetime | None,
    acts_for: Iterable[str] | None,
) -> Token:
    limit = None if acts_for is None else tuple(acts_for)
    try:
        token = Token(
            name=name, scopes=read_scopes(scopes), groups=tuple(groups), hash=hash, expires=expires, acts_for=limit
        )
    except ValidationError as error:
        raise Invalid(f"The token's {describe(error)}") from None
    if token.acts_for is not None and Scope.DELEGATE not in token.scopes:
        raise Invalid("Only a token with the scope delegate acts for others. Add --scope delegate.")
    if token.acts_for is not None and all(identity.group_of(each) is not None for each in token.acts_for):
        raise Invalid("The token could act for nobody. Give --for a name too, or '*' for any name.")
    return token


def _joined(words: Iterable[str]) -> str:
    return ",".join(quote(word, safe="@") for word in words)


def _words(field: str) -> list[str]:
    return [unquote(word) for word in field.split(",") if word]
