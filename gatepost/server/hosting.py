"""Listens on a port, and to Slack."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext

import uvicorn
from fastapi import FastAPI

from gatepost.core.model.errors import Invalid
from gatepost.server.settings import is_loopback

DRAIN_SECONDS = 15


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are for whoever runs the process, which may hold a worker too."""
        yield


@asynccontextmanager
async def hosted(api: FastAPI, host: str, port: int) -> AsyncIterator[str]:
    """Yields the local URL once it listens. On the way out, it lets the requests that it has taken finish."""
    if not api.state.site.settings.authenticates and not is_loopback(host):
        raise Invalid(
            f"With no authentication, anyone who can reach {host} could approve anything, so the server listens on "
            "127.0.0.1 only. Make a token with `gatepost token`, or set GATEPOST_OIDC_ISSUER."
        )
    # No access log: it would hold the codes of sign-ins, and what matters is in the audit.
    config = uvicorn.Config(
        api,
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    slack = api.state.slack.serving() if api.state.slack else nullcontext()
    async with slack, _listening(_Server(config), api, host, port) as url:
        yield url


@asynccontextmanager
async def _listening(server: _Server, api: FastAPI, host: str, port: int) -> AsyncIterator[str]:
    with _listener(host.strip("[]"), port) as listener:
        url = _url(*listener.getsockname()[:2])
        serving = asyncio.create_task(server.serve([listener]))
        try:
            while not server.started and not serving.done():
                await asyncio.sleep(0.01)
            yield url
        finally:
            server.should_exit = True
            while not serving.done():
                api.state.streams.end_all()
                await asyncio.wait([serving], timeout=0.1)
            serving.result()


def _listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise Invalid(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from None
    # Connections inherit it. Without it, a response's body waits 40 ms for the headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(address: str, port: int) -> str:
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"
