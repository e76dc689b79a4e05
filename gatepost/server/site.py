"""What the routes of one server share, and how a route gets at it."""

from urllib.parse import quote

from starlette.requests import HTTPConnection

from gatepost.core.client.base import BaseClient
from gatepost.core.client.delegate import DelegateClient
from gatepost.core.graph.app import App
from gatepost.core.model.errors import Invalid
from gatepost.core.model.request import Request
from gatepost.core.model.signing import call_digest
from gatepost.server.cache import OpenRequests
from gatepost.server.credentials import Credentials, HostSignIn
from gatepost.server.prefix import prefix
from gatepost.server.settings import ServerSettings


class Site:
    """`app` is None where the server has no graph code."""

    def __init__(
        self, client: BaseClient, settings: ServerSettings, app: App | None, host_sign_in: HostSignIn | None
    ) -> None:
        self.client, self.settings = DelegateClient(client), settings
        if self.client.signs and not settings.authenticates:
            raise Invalid(
                "A server with no authentication takes no signing key, since anyone may use it under any name. Make a "
                "token with `gatepost token`, or set GATEPOST_OIDC_ISSUER, or start it without GATEPOST_SIGNING_KEY."
            )
        self.app = app._deployment if app else None  # noqa: SLF001 (hidden from users, not from the package)
        self.credentials = Credentials(settings, host_sign_in)
        self.open_requests = OpenRequests(client)

    def digest_of(self, shown: Request) -> str | None:
        """What a vote brings back, so that the server signs the call that was shown. None if it signs nothing."""
        return call_digest(shown) if self.client.signs else None


def site_of(http: HTTPConnection) -> Site:
    site: Site = http.app.state.site
    return site


def base_url(http: HTTPConnection) -> str:
    """The server's public address, with no slash at its end."""
    return (site_of(http).settings.origin or f"{http.url.scheme}://{http.url.netloc}") + prefix()


def run_path(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='')}"
