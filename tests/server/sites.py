"""A server in the test's own event loop, and callers for it."""

import httpx

from gatepost.server.hosting import hosted
from gatepost.server.settings import ServerSettings
from gatepost.server.tokens import new_token

SECRET = "a secret key that only these tests use"


def settings_for(people=None, **options):
    """Settings, and each person's token. `people` maps a name to scopes and groups: {"ana": ("review", "finance")}."""
    made = {name: new_token(name, scopes.split(), groups) for name, (scopes, *groups) in (people or {}).items()}
    entries = " ".join(entry for _, entry in made.values())
    secret = SECRET if entries or options.get("oidc_issuer") else None
    settings = ServerSettings(_env_file=None, tokens=entries, secret_key=secret, **options)
    return settings, {name: token for name, (token, _) in made.items()}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def calling(api, token=None, base_url="http://localhost", **options):
    """An HTTP client with no socket. It reads a response whole, so an endless stream needs `listening`."""
    headers = {**(bearer(token) if token else {}), **options.pop("headers", {})}
    return httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url=base_url, headers=headers, **options)


def listening(api, port=0):
    """For `async with`: serves on a loopback port, and yields the URL."""
    return hosted(api, "127.0.0.1", port)
