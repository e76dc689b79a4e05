"""The commands that serve an app."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gatepost.cli.command import DEFAULT_APP
from gatepost.cli.output import say
from gatepost.cli.project import ConfigPath, OptionalApp, find_config, load_project

if TYPE_CHECKING:
    from contextlib import AsyncExitStack

    from gatepost import App, Client


async def worker(
    app: OptionalApp = None,
    grace: Annotated[str, typer.Option(metavar="DURATION", help="How long running steps get at a stop.")] = "30s",
    metrics: Annotated[str | None, typer.Option(metavar="IP:PORT", help="Serve Prometheus metrics there.")] = None,
    config: ConfigPath = None,
) -> None:
    """Serve an app until SIGTERM or Ctrl-C. It never starts a server."""
    from gatepost import Client, Worker
    from gatepost.cli.logs import configure_logging
    from gatepost.cli.settings import WorkerSettings
    from gatepost.core.model.durations import duration

    configure_logging()
    period, loaded = duration(grace), load_project(app, find_config(config), runs_tools=True)
    client = await Client.connect(metrics=metrics or WorkerSettings.load().metrics)
    await Worker(loaded, client, grace=period).run()


async def dev(
    app: OptionalApp = None,
    host: Annotated[str, typer.Option("--host", metavar="HOST", help="Where the inbox listens.")] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="Its port.")] = 8000,
    demo: Annotated[bool, typer.Option("--demo", help="Fill the inbox with the app's sample runs.")] = False,
    config: ConfigPath = None,
) -> None:
    """Run a worker, the inbox and, if there is none, a Temporal server."""
    from contextlib import AsyncExitStack

    from gatepost import Client, Worker
    from gatepost.cli.logs import configure_logging
    from gatepost.cli.samples import open_sample
    from gatepost.temporal.devserver.server import ensure_server

    configure_logging()
    loaded = load_project(app, find_config(config), runs_tools=True)
    samples, note = _demo(app or DEFAULT_APP) if demo else ([], "")
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(ensure_server())
        client = await Client.connect()
        serving = Worker(loaded, client)  # first, so that a wrong setting stops it before it says that it serves
        inbox = await _open_inbox(stack, client, loaded, host=host, port=port, temporal_ui=server and server.ui_url)
        for sample in samples:
            await open_sample(client, **sample)
        say(f"Serving {_served(loaded)}. Ctrl-C stops it, and runs are kept.", err=True)
        say(inbox, err=True)
        for line in note.splitlines():
            say(line, err=True)
        await serving.run()


async def _open_inbox(stack: "AsyncExitStack", client: "Client", app: "App", **options: Any) -> str:
    """What to tell the user. The base install has no web library, and its worker is of use without one."""
    from importlib.util import find_spec

    from gatepost.cli.serve import http_server

    if find_spec("fastapi") is None:
        return (
            "There is no web inbox without the `server` extra: pip install '<path or git URL>[server]'. "
            "`gatepost inbox` works."
        )
    url = await stack.enter_async_context(http_server(client, app, **options))
    if not (app._deployment.actions and find_spec("mcp")):
        return f"Inbox: {url}"
    entry = {"mcpServers": {"gatepost": {"type": "http", "url": f"{url.rstrip('/')}/mcp"}}}
    return f"Inbox: {url}\nFor an MCP client's configuration:\n{json.dumps(entry)}"


def _served(app: "App") -> str:
    count = len(app._deployment.actions)
    return ", ".join([*app._deployment.graphs, *([f"{count} action(s)"] if count else [])]) or "no graph or action"


def _demo(app: str) -> tuple[list[dict[str, Any]], str]:
    """The list called `demo`, and the text called `demo_note`, in the app's module."""
    from gatepost import Invalid

    module = app.partition(":")[0].strip()
    samples = getattr(sys.modules.get(module), "demo", None)
    if not isinstance(samples, list) or not all(
        isinstance(each, dict) and {"graph"} <= each.keys() <= {"graph", "input", "state", "by"} for each in samples
    ):
        raise Invalid(
            f'--demo needs a list in {module}, such as: demo = [{{"graph": "release", "input": "Ship it?"}}]. '
            "An entry may also have `state` and `by`."
        )
    return samples, str(getattr(sys.modules[module], "demo_note", None) or "")
