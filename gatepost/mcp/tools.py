"""Makes an action of each locked tool, under the rules that name it."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from typing import Any

from mcp.types import Tool

from gatepost.core.graph.action import Action, ActionDefinition
from gatepost.core.graph.schema_params import SchemaParams
from gatepost.core.model.errors import Invalid, suggest
from gatepost.core.model.log import log
from gatepost.core.model.policy import Risk, editable_names
from gatepost.core.model.serialization import Json
from gatepost.mcp.config import Config, naming, read_config
from gatepost.mcp.lock import Lock, action_name, pin, read_lock
from gatepost.mcp.results import ToolAction
from gatepost.mcp.rules import Rule, ToolRules
from gatepost.mcp.upstream import Upstream


def actions(config: str | PathLike[str] = "gatepost.toml") -> list[Action[..., Any]]:
    """An action `<server>_<tool>` for each tool in the lock beside that file. A mistake in either is `Invalid`.

    No server is contacted, and no variable expanded, until a worker runs one of them.
    """
    return [*tool_actions(read_config(Path(config).absolute())).values()]


def tool_actions(config: Config) -> dict[str, ToolAction]:
    rules, lock = read_rules(config), read_lock(config.lock_path)
    tools = checked_tools(config, rules, lock)
    for server in config.servers.keys() - lock.keys():
        log().warning("an MCP server is not in the lock, so it has no tools; run `gatepost mcp lock`", server=server)
    upstreams = {server: Upstream(config, server) for server in config.servers}
    return {name: _action(name, tool, upstreams[server], rules) for name, (server, tool) in tools.items()}


def read_rules(config: Config) -> list[Rule]:
    rules = []
    for number, entry in enumerate(config.rules, 1):
        with naming(config.path, f"rule {number}"):
            rules.append(Rule.of(number, entry))
    return rules


def checked_tools(config: Config, rules: list[Rule], lock: Lock) -> dict[str, tuple[str, Tool]]:
    """Each tool with its server, by its action's name. `Invalid` if two share a name, or a rule does not fit them."""
    found: dict[str, tuple[str, Tool]] = {}
    for server in config.servers:
        for tool in lock.get(server, {}).values():
            if (name := action_name(server, tool.name)) in found:
                raise Invalid(
                    f"{config.path}: servers.{found[name][0]} and servers.{server} both have a tool that would be "
                    f"named {name!r}. Rename one of the servers."
                )
            found[name] = server, tool
    tools = {name: tool for name, (_, tool) in found.items()}
    unlocked = [server for server in config.servers if server not in lock]
    for rule in rules:
        with naming(config.path, f"rule {rule.number}"):
            for mistake in _mistakes(rule, tools, unlocked):
                raise Invalid(mistake)
    return found


def _mistakes(rule: Rule, tools: dict[str, Tool], unlocked: list[str]) -> Iterator[str]:
    """A rule about a server that is not locked yet cannot be judged, and must not hold up the others."""
    judged = [each for each in rule.patterns if not any(_may_cover(each, server) for server in unlocked)]
    for pattern in judged:
        if not any(fnmatchcase(name, pattern) for name in tools):
            yield f"{pattern!r} matches no tool in the lock. {suggest(pattern, tools)}"
    known = {key for name, tool in tools.items() if rule.covers(name) for key in _parameters(name, tool).names}
    for key in editable_names(rule.ruling.policy) if rule.ruling.policy and judged == rule.patterns else ():
        if key not in known:
            yield f"None of its tools has a parameter {key!r} to edit. {suggest(key, known)}"


def _may_cover(pattern: str, server: str) -> bool:
    return pattern.startswith(("*", action_name(server, ""))) or fnmatchcase(action_name(server, ""), pattern)


def _parameters(name: str, tool: Tool) -> SchemaParams:
    return SchemaParams(tool.input_schema, name)


def _action(name: str, tool: Tool, upstream: Upstream, rules: list[Rule]) -> ToolAction:
    async def call(**arguments: Json) -> Json:
        return await upstream.call(tool, arguments)

    definition = ActionDefinition(
        name,
        call,
        _parameters(name, tool),
        Risk.MEDIUM,
        timeout=upstream.longest_call,
        idempotent=False,
        fixed_policy=None,
        rules=ToolRules(pin(tool), [rule for rule in rules if rule.covers(name)]),
    )
    return ToolAction(definition, tool)
