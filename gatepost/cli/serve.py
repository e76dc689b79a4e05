"""The command that serves HTTP."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from gatepost.cli.command import DEFAULT_APP
from gatepost.cli.output import say
from gatepost.cli.project import ConfigPath, find_config, has_app, load_project

if TYPE_CHECKING:
    from gatepost import App, Client


async def serve(
    app: Annotated[
        str | None,
        typer.Argument(metavar="[APP]", help=f"For drawings and A2A. By default {DEFAULT_APP}, if there is one."),
    ] = None,
    host: Annotated[str, typer.Option("--host", metavar="HOST", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="The port.")] = 8000,
    config: ConfigPath = None,
) -> None:
    """Serve the inbox, REST, A2A and MCP until SIGTERM or Ctrl-C. It runs no worker."""
    import asyncio
    import gc
    import signal

    from temporalio.service import RetryConfig

    from gatepost import Client
    from gatepost.cli.logs import configure_logging

    configure_logging()
    tools, stop = find_config(config), asyncio.Event()
    loaded = load_project(app, tools) if tools or has_app(app) else None
    # Lazily, so that the server comes up while Temporal is down, and says so with a 503.
    quick = RetryConfig(max_elapsed_time_millis=1000, max_interval_millis=300)
    client = await Client.connect(lazy=True, retry_config=quick)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with http_server(client, loaded, host=host, port=port) as url:
        gc.freeze()  # else a full collection goes through all that was imported, while a page waits
        say(f"Inbox: {url}", err=True)
        await stop.wait()


@asynccontextmanager
async def http_server(
    client: "Client", app: "App | None", *, host: str, port: int, temporal_ui: str | None = None
) -> AsyncIterator[str]:
    """Yields the URL to open, once it listens. It installs no signal handlers. The setting wins over `temporal_ui`."""
    from gatepost.extras import need

    need("fastapi", "server")

    from gatepost.server.app import create_app
    from gatepost.server.hosting import hosted
    from gatepost.server.settings import ServerSettings

    settings = ServerSettings.load()
    settings.temporal_ui = settings.temporal_ui or temporal_ui
    async with hosted(create_app(client, settings, app), host, port) as url:
        if not settings.url:
            os.environ["GATEPOST_URL"] = url  # for the links that a worker in this process sends
        if not settings.authenticates:
            say("No authentication is configured: anyone on this machine may decide, under any name.", err=True)
        yield settings.url or url
