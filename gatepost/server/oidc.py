"""OpenID Connect."""

from gatepost.server.problems import Denied
from gatepost.server.settings import ServerSettings


class Provider:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings

    async def bearer(self, token: str) -> tuple[str, list[str]]:
        raise Denied("unauthenticated", "The token is not known here.")
