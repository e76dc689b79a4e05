"""Posts to the hosts that the operator has allowed, and to no other.

A URL may hold a token, so errors name only its host, and nothing here logs it.
"""

import re
import ssl
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache

from gatepost.core.model.errors import GatepostError, Invalid, clip
from gatepost.extras import need
from gatepost.listeners.settings import ListenerSettings

SECONDS = 15
_PORTS = {"http": 80, "https": 443}
# Far stricter than any URL parser, so that no two of them could disagree about the host.
_HOST = r"(?P<host>[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])\.?"
_URL = re.compile(rf"(?P<scheme>https?)://{_HOST}(?::(?P<port>[0-9]{{1,5}}))?(?:[/?#][^\\ ]*)?", re.I | re.A)
_ENTRY = re.compile(rf"(?:(?P<scheme>https?)://)?{_HOST}(?::(?P<port>[0-9]{{1,5}}|\*))?/?", re.A)


class Undelivered(GatepostError):
    """The receiver did not take what was sent. `retry_after` is how long it asked to be left alone."""

    code = "undelivered"
    retry_after: timedelta | None = None


class Gone(Undelivered):
    """It is no use to try again. A webhook that has answered 410 wants no later event either."""


def address(url: str) -> str:
    """The `host:port` that a URL leads to."""
    found = _URL.fullmatch(url) if isinstance(url, str) and url.isprintable() else None
    if found is None or not 0 < (port := int(found["port"] or _PORTS[found["scheme"].lower()])) < 65536:
        raise Invalid(
            "A webhook's URL must look like https://host[:port]/path, "
            "with an ASCII host and no user name, password, space or backslash."
        )
    return f"{found['host'].lower()}:{port}"


def allowed() -> set[str]:
    """Each `host:port` of GATEPOST_WEBHOOK_HOSTS. The port may be `*`."""
    addresses: set[str] = set()
    for entry in ListenerSettings.load().webhook_hosts.lower().replace(",", " ").split():
        if (found := _ENTRY.fullmatch(entry)) is None:
            shown = clip(re.sub(r".*@", "…@", entry), 40)
            raise Invalid(f"GATEPOST_WEBHOOK_HOSTS holds {shown!r}. Each entry is host, host:port or host:*.")
        usual = [port for scheme, port in _PORTS.items() if found["scheme"] in (None, scheme)]
        addresses |= {f"{found['host']}:{port}" for port in ([found["port"]] if found["port"] else usual)}
    return addresses


def check(url: str) -> None:
    """Raise `Invalid` unless this process may post to the URL. It makes no connection."""
    target = address(url)
    if not allowed() & {target, f"{target.rpartition(':')[0]}:*"}:
        raise Invalid(f"Webhooks may not be sent to {target}. The operator can add it to GATEPOST_WEBHOOK_HOSTS.")
    need("httpx", "webhooks")
    import httpx

    try:
        httpx.URL(url)
    except (httpx.InvalidURL, ValueError):
        raise Invalid(f"The webhook's URL at {target} is not a valid URL.") from None


async def post(url: str, body: bytes, headers: Mapping[str, str]) -> None:
    """Check the URL, and post JSON to it once. Any answer but a 2xx raises `Undelivered`."""
    check(url)
    import httpx

    request = httpx.Request(
        "POST",
        url,
        content=body,
        headers={"content-type": "application/json", "user-agent": "gatepost", **headers},
        extensions={"timeout": httpx.Timeout(SECONDS).as_dict()},
    )
    # A bare transport follows no redirect, takes no proxy or .netrc, and unlike httpx's client does not log the URL.
    try:
        async with httpx.AsyncHTTPTransport(verify=_trust()) as transport:
            response = await transport.handle_async_request(request)
            await response.aclose()
    except httpx.HTTPError as error:
        cause = f": {error}" if isinstance(error, httpx.ConnectError) else ""
        raise Undelivered(f"{address(url)} did not answer ({type(error).__name__}{cause}).") from None
    if response.status_code == httpx.codes.GONE:
        raise Gone(f"{address(url)} answered 410 Gone.")
    if not response.is_success:
        note = " Redirects are not followed." if response.is_redirect else ""
        refusal = Undelivered(f"{address(url)} answered {response.status_code}.{note}")
        refusal.retry_after = read_retry_after(response.headers.get("retry-after", ""))
        raise refusal


def read_retry_after(header: str) -> timedelta | None:
    """The header holds seconds or a date. One that cannot be read is ignored."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
        return timedelta(seconds=min(float(header), 1e9))  # a timedelta has its limits
    try:
        time = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    return time.replace(tzinfo=time.tzinfo or UTC) - datetime.now(UTC)


@cache
def _trust() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()
