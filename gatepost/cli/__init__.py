"""The `gatepost` command. Its modules import the engine only inside a command, so that `--help` is quick."""

import sys
from importlib import import_module

import typer

from gatepost.cli.command import guarded

# In the order of `--help`, each as module:function.
COMMANDS = [
    *("init:init", "workers:dev", "workers:worker", "serve:serve", "tokens:token", "tokens:tokens", "keys:keygen"),
    *("call:call", "runs:start", "runs:resume", "runs:send"),
    *("review:inbox", "review:approve", "review:reject"),
    *("review:comment", "review:reassign"),
    *("grants:grant", "grants:grants", "grants:revoke"),
    *("runs:runs", "runs:show", "watch:watch", "decisions:decisions", "audit:audit", "graph:graph", "check:check"),
    *("runs:cancel", "runs:retry", "runs:fork"),
]
MCP_COMMANDS = ["mcp:lock", "mcp:explain"]


def main() -> None:
    cli = typer.Typer(
        help="Agent graphs that stop for a person and go on later, on Temporal.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    mcp = typer.Typer(
        help="Lock the tools of the MCP servers in gatepost.toml, and try its rules.", no_args_is_help=True
    )
    _add(cli, COMMANDS)
    _add(mcp, MCP_COMMANDS)
    cli.add_typer(mcp, name="mcp")
    cli(prog_name="gatepost")


def _add(group: typer.Typer, commands: list[str]) -> None:
    for entry in commands:
        module, _, name = entry.partition(":")
        command = getattr(import_module(f"gatepost.cli.{module}"), name)
        # A command that is not named is only listed. Reading the options of all would be a tenth of the start.
        group.command(name, help=command.__doc__)(guarded(command) if name in sys.argv else lambda: None)
