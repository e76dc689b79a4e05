"""Finds out who is calling: from a bearer token, or else from the cookie that sign-in left."""

from collections.abc import Awaitable, Callable, Iterable
from urllib.parse import unquote_to_bytes

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request

from gatepost.core.model import identity
from gatepost.core.model.errors import Unavailable, describe
from gatepost.core.model.serialization import Json
from gatepost.core.model.times import in_words
from gatepost.server.caller import EVERYTHING, Caller, Scope
from gatepost.server.claims import Person
from gatepost.server.cookies import Cookie
from gatepost.server.oidc import Provider
from gatepost.server.prefix import scope_as_given
from gatepost.server.problems import Denied
from gatepost.server.rates import Rates
from gatepost.server.settings import ServerSettings
from gatepost.server.token_file import KnownTokens
from gatepost.server.tokens import PREFIX, Token, hashed

USER, GROUPS = "Gatepost-User", "Gatepost-Groups"
_TOKEN = "gatepost.token"

HostSignIn = Callable[[Request], Awaitable[Caller | None]]


class Credentials:
    def __init__(self, settings: ServerSettings, host_sign_in: HostSignIn | None = None) -> None:
        self._settings, self._host_sign_in = settings, host_sign_in
        self._rates = Rates(settings.requests_per_minute)
        self._tokens = KnownTokens(settings.token_owners)
        self.session = Cookie(settings, "gatepost", settings.session_hours * 3600)
        self.provider = Provider(settings) if settings.oidc_issuer else None

    async def identify(self, http: HTTPConnection) -> Caller:
        try:
            caller = await self.holder(http)
        except Denied:
            self.count_stranger(http)
            raise
        self._rates.spend(caller.key)
        if isinstance(caller, Token):
            http.scope[_TOKEN] = caller.hash
        return _acting(caller, http)

    def lapsed(self, http: HTTPConnection) -> bool:
        """Whether the request came with a token that has since expired or been revoked."""
        return _TOKEN in http.scope and ((token := self._tokens.get(http.scope[_TOKEN])) is None or token.expired)

    def count_stranger(self, http: HTTPConnection, purpose: str = "entry") -> None:
        """Those with no credential are counted by address, so that they use up nobody else's rate."""
        self._rates.spend(f"{purpose} {http.client.host if http.client else ''}")

    def token_owner(self, token: str) -> Caller:
        if (owner := self._tokens.get(hashed(token))) is None:
            raise Denied("unauthenticated", "The token is not known here. It may have been revoked.")
        return _unexpired(owner)

    def reviewers_with_tokens(self) -> list[str]:
        live = [each for each in self._tokens.current().values() if not each.expired]
        return [each.name for each in live if each.name and Scope.REVIEW in each.scopes]

    def person(self, person: Person) -> Caller:
        """Someone whom the provider vouches for. Their scopes are those that the settings give them now."""
        settings, caller = self._settings, named(person.name, person.groups)
        granted = {
            Scope.START: settings.oidc_starters,
            Scope.REVIEW: settings.oidc_reviewers,
            Scope.AUDIT: settings.oidc_auditors,
        }
        scopes = frozenset(scope for scope, entries in granted.items() if _admits(entries, person))
        if person.by_subject and not scopes:
            raise Denied(
                "unauthenticated",
                f"The token has no claim {settings.oidc_name_claim!r}, and nor has userinfo. If it is a program's, "
                f"list {person.name} in GATEPOST_OIDC_STARTERS, _REVIEWERS or _AUDITORS.",
            )
        return caller.model_copy(update={"scopes": scopes})

    async def holder(self, http: HTTPConnection) -> Caller:
        """Whose credential it is. It counts against no rate, so a route calls `identify` instead."""
        if self._host_sign_in:
            return await _ask_host(self._host_sign_in, http)
        if not self._settings.authenticates:
            chosen = self.session.read(http)
            return named(chosen.get("name"), chosen.get("groups", ()), scopes=EVERYTHING, unverified=True)
        if "authorization" in http.headers:
            return await self._bearer(http.headers["authorization"])
        session = self.session.read(http)
        if owner := self._tokens.get(session.get("token", "")):
            return _unexpired(owner)
        if self.provider and session.get("issuer") == self._settings.oidc_issuer:
            return self.person(Person(session["name"], session["groups"]))
        raise Denied("unauthenticated", "Sign in, or send the header 'Authorization: Bearer <token>'.")

    async def _bearer(self, header: str) -> Caller:
        scheme, _, token = (part.strip() for part in header.strip().partition(" "))
        if scheme.lower() != "bearer" or not token:
            raise Denied("unauthenticated", "The Authorization header must be 'Bearer <token>'.")
        if self.provider is None or token.startswith(PREFIX):
            return self.token_owner(token)
        return self.person(await self.provider.bearer(token))


def named(name: Json, groups: Iterable[Json], **more: Json) -> Caller:
    try:
        return Caller(name=name, groups=tuple(groups), **more)
    except ValidationError as error:
        raise Denied("invalid", f"The caller's name or groups cannot be used: {describe(error)}.") from None


def _unexpired(token: Token) -> Token:
    if token.expires and token.expired:
        raise Denied("token_expired", f"The token expired at {in_words(token.expires)}. Ask for a new one.")
    return token


async def _ask_host(sign_in: HostSignIn, http: HTTPConnection) -> Caller:
    try:
        caller = await sign_in(Request(scope_as_given(http)))
    except HTTPException as error:  # as a FastAPI app's own checks refuse
        if error.status_code >= 500:
            raise Unavailable(str(error.detail)) from error
        raise Denied("forbidden" if error.status_code == 403 else "unauthenticated", str(error.detail)) from error
    if caller is None:
        raise Denied("unauthenticated", "Sign in to the site that this is a part of, and try again.")
    if not isinstance(caller, Caller) or caller.name is None:
        raise TypeError(f"caller= must return a Caller with a name, or None, and not {caller!r:.100}.")
    return caller


def _admits(entries: tuple[str, ...], person: Person) -> bool:
    if person.by_subject:  # It may be a person's token. Under a second name they could vote twice, or on their own run.
        return identity.among(entries, person.name, ())
    return "*" in entries or identity.among(entries, person.name, person.groups)


def _acting(holder: Caller, http: HTTPConnection) -> Caller:
    """The person whom the headers name. They get the holder's scopes, and never the holder's groups."""
    users, lists = http.headers.getlist(USER), http.headers.getlist(GROUPS)
    if not users and not lists:
        return holder
    if not holder.unverified and Scope.DELEGATE not in holder.scopes:
        raise Denied("forbidden", f"Acting for others takes the scope delegate, which {holder.name} does not have.")
    if len(users) != 1:
        raise Denied("invalid", f"To act for someone, send exactly one {USER} header.")
    name, groups = _text(users[0]), [_text(word) for each in lists for word in each.split(",") if word.strip()]
    via = None if holder.unverified else holder.name
    person = named(name, groups, scopes=holder.scopes - {Scope.DELEGATE}, via=via, unverified=holder.unverified)
    if isinstance(holder, Token) and (beyond := holder.beyond_limit(name, groups)):
        raise Denied("forbidden", f"The token of {holder.name} may not act for {beyond}.")
    return person


def _text(value: str) -> str:
    try:
        return unquote_to_bytes(value.encode("latin-1")).decode().strip()
    except UnicodeError:
        raise Denied("invalid", f"{USER} and {GROUPS} must be UTF-8, as it is or percent-encoded.") from None
