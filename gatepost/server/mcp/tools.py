"""`tools/list` and `tools/call`."""

from collections.abc import Mapping
from typing import Any

from mcp import MCPError
from mcp.server.context import HandlerResult
from mcp.server.lowlevel import Server
from mcp.types import INVALID_PARAMS, CallToolRequestParams, ListToolsResult, PaginatedRequestParams, Tool

from gatepost.core.graph.action import Action
from gatepost.core.model.errors import GatepostError, Unavailable, suggest
from gatepost.core.model.serialization import Json, parse
from gatepost.mcp.results import ToolAction
from gatepost.server.mcp import results, tasks
from gatepost.server.mcp.attaching import Attaching
from gatepost.server.mcp.exchange import Context, exchange_of
from gatepost.server.mcp.hold import Hold
from gatepost.server.refusals import note_refusal
from gatepost.server.site import base_url

TASK_AFTER_SECONDS = 0.9
"""A call that ends sooner, with nobody asked, saves a Tasks client the polling."""


class Tools:
    def __init__(self, actions: Mapping[str, Action[..., Any]], attaching: Attaching, hold_seconds: float) -> None:
        self._actions, self._attaching, self._hold = actions, attaching, hold_seconds
        self._tools = {name: _tool(action) for name, action in actions.items()}

    def add_to(self, server: Server[Any]) -> None:
        server.get_tool_input_schema = self._input_schema
        server.add_request_handler("tools/list", PaginatedRequestParams, self._list)
        server.add_request_handler("tools/call", CallToolRequestParams, self._call)

    def _input_schema(self, name: str) -> dict[str, Json] | None:
        return self._tools[name].input_schema if name in self._tools else None

    async def _list(self, ctx: Context, params: PaginatedRequestParams) -> ListToolsResult:
        return ListToolsResult(tools=[*self._tools.values()])

    async def _call(self, ctx: Context, params: CallToolRequestParams) -> HandlerResult:
        exchange = exchange_of(ctx)
        if params.name not in self._tools:
            note_refusal(exchange.http, "unknown_action")
            name = params.name[:80]
            raise MCPError(INVALID_PARAMS, f"There is no tool {name!r}. {suggest(name, self._tools)}")
        try:
            # The SDK rounds long numbers and drops repeated keys. A reviewer must see what was sent.
            arguments = parse(exchange.body, "The call")["params"].get("arguments") or {}
            return await self._run(ctx, params.name, arguments)
        except Unavailable as error:
            return results.error_result(f"The state of the call cannot be read just now. {error}\n{results.REPEAT}")
        except GatepostError as error:
            note_refusal(exchange.http, error.code)
            return results.error_result(str(error))

    async def _run(self, ctx: Context, name: str, arguments: dict[str, Json]) -> HandlerResult:
        exchange = exchange_of(ctx)
        exchange.watch_for_cancel(ctx)
        marker, follower = await self._attaching.attach(exchange, name, arguments)
        hold, url = Hold(ctx, follower), base_url(exchange.http)
        if tasks.declared(ctx):
            view = await hold.until(lambda view: not view.busy, min(self._hold, TASK_AFTER_SECONDS))
            if not view.status.ended:
                return tasks.created(view, url)
        else:
            view = await hold.until(lambda view: view.status.ended, self._hold)
        if view.status.ended:
            result = results.finished(view, await exchange.access.trail(view), self._actions[name])
            if await exchange.deliver(marker):
                return result
        return results.unfinished(view, url)


def _tool(action: Action[..., Any]) -> Tool:
    if isinstance(action, ToolAction):
        return action.tool
    return Tool(name=action.name, description=action.description, input_schema=action.schema)
