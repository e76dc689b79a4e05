"""The server's settings."""

from functools import cached_property
from ipaddress import ip_address
from typing import Annotated, ClassVar, Self
from urllib.parse import quote, unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, SecretStr, field_validator, model_validator

from gatepost.core.model.durations import duration
from gatepost.server.tokens import Token, read_entries
from gatepost.settings import Section

SECRET_LENGTH = 32


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_private(url: str) -> str:
    """Refuse an address at which credentials would cross a network in the clear."""
    parsed = HttpUrl(url)
    if parsed.scheme != "https" and not is_loopback(parsed.host or ""):
        raise ValueError("must begin with https://, unless it is on this machine")
    return url


def _address(url: str) -> str:
    parsed = HttpUrl(url)
    if "?" in url or "#" in url or parsed.username or "//" in (parsed.path or "").rstrip("/"):
        raise ValueError("must be a scheme, a host and perhaps a path, such as https://example.com/approvals")
    return str(parsed).rstrip("/")


def _split(value: object) -> object:
    return [word.strip() for word in value.split(",") if word.strip()] if isinstance(value, str) else value


def _seconds(value: object) -> float:
    bare = isinstance(value, str) and value.strip().replace(".", "", 1).isdecimal()
    return duration(f"{value}s" if bare else value).total_seconds()


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]


class ServerSettings(Section):
    """`url` is where people reach the server, and `temporal_ui` where they reach Temporal's own UI.

    `oidc_starters` and its like hold names and `group:<name>` entries.
    """

    own_sign_in: ClassVar[bool] = True

    url: Annotated[str, AfterValidator(_address)] | None = None
    temporal_ui: Annotated[str, AfterValidator(lambda url: str(HttpUrl(url)))] | None = None
    tokens: Annotated[str, Field(repr=False)] = ""
    secret_key: SecretStr | None = None
    session_hours: Annotated[float, Field(gt=0, le=24 * 30)] = 8

    oidc_issuer: Annotated[str, AfterValidator(check_private)] | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_audience: str | None = None
    oidc_scope: str = "openid email profile"
    oidc_name_claim: str = "email"
    oidc_groups_claim: str = "groups"
    oidc_starters: Names = ()
    oidc_reviewers: Names = ()
    oidc_auditors: Names = ()

    max_body_bytes: Annotated[int, Field(ge=1000)] = 1_000_000
    requests_per_minute: Annotated[int, Field(ge=1)] = 3000
    max_streams: Annotated[int, Field(ge=1)] = 500
    max_streams_per_caller: Annotated[int, Field(ge=1)] = 50
    mcp_hold: Annotated[float, BeforeValidator(_seconds)] = 45

    @field_validator("tokens")
    @classmethod
    def _readable(cls, text: str) -> str:
        read_entries(text)
        return text

    @model_validator(mode="after")
    def _whole(self) -> Self:
        admits = self.oidc_starters or self.oidc_reviewers or self.oidc_auditors
        if not self.oidc_issuer and (self.oidc_client_id or self.oidc_audience or self.oidc_client_secret or admits):
            raise ValueError("OpenID Connect needs GATEPOST_OIDC_ISSUER")
        if self.oidc_issuer and not (self.oidc_client_id or self.oidc_audience):
            raise ValueError("Set GATEPOST_OIDC_CLIENT_ID for sign-in, or GATEPOST_OIDC_AUDIENCE for bearer tokens")
        if self.oidc_issuer and not admits:
            # No default: at a public provider, everyone in the world can sign in.
            raise ValueError("Say who may review in GATEPOST_OIDC_REVIEWERS, as in group:staff, or * for everyone")
        if self.oidc_client_id and not self.url:
            raise ValueError("Sign-in needs GATEPOST_URL, the address that the provider sends people back to")
        if self.authenticates and len(self.secret_key or "") < SECRET_LENGTH:
            raise ValueError(
                f"Set GATEPOST_SECRET_KEY to {SECRET_LENGTH} or more random characters, the same on every replica. "
                "It signs cookies; `openssl rand -hex 32` makes one"
            )
        if self.secret_key and not self.authenticates:
            # Revoking the last token, or mistyping its line, must not open the server.
            raise ValueError(
                "GATEPOST_SECRET_KEY is set, but neither GATEPOST_TOKENS nor GATEPOST_OIDC_ISSUER is. "
                "Make a token with `gatepost token`, or remove the key to serve with no authentication"
            )
        return self

    @cached_property
    def token_owners(self) -> dict[str, Token]:
        """By hash, as they were at the start."""
        return read_entries(self.tokens)

    @property
    def authenticates(self) -> bool:
        return bool(self.tokens or self.oidc_issuer)

    @property
    def https(self) -> bool:
        return (self.url or "").startswith("https:")

    @property
    def origin(self) -> str | None:
        return self.url and "/".join(self.url.split("/")[:3])

    @property
    def prefix(self) -> str:
        """The path of `url`, percent-encoded."""
        return quote(unquote(urlsplit(self.url or "").path))


class HostSettings(ServerSettings):
    """Those of a server whose host says who is calling. Tokens and a provider let nobody in."""

    own_sign_in: ClassVar[bool] = False

    @model_validator(mode="after")
    def _whole(self) -> Self:
        self.tokens, self.oidc_issuer = "", None
        return self

    @property
    def authenticates(self) -> bool:
        return True
