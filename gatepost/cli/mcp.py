"""`gatepost mcp`: lock the tools of upstream servers, and try the rules."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gatepost.cli.command import AsJson, Exit
from gatepost.cli.options import read_json
from gatepost.cli.output import print_fields, print_json, say
from gatepost.cli.project import ConfigPath, load_config

if TYPE_CHECKING:
    from gatepost.mcp.config import Config


async def lock(config_path: ConfigPath = None) -> None:
    """Ask each server for its tools, write gatepost.lock, and show what has changed."""
    config = load_config(config_path)

    from gatepost.mcp.lock import changes, read_lock, write_lock
    from gatepost.mcp.survey import survey
    from gatepost.mcp.tools import checked_tools, read_rules

    rules, old = read_rules(config), read_lock(config.lock_path) if config.lock_path.exists() else {}
    found = await survey(config)
    new = found.over(old, config)
    write_lock(config.lock_path, new)
    for change in changes(old, new):
        say("\n".join([f"{change.how:<8} {change.action}", *change.diff]))
    say(f"Wrote {config.lock_path}, with {sum(map(len, new.values()))} tool(s).")
    for line in [*found.warnings, *found.unreachable.values()]:
        say(line, err=True)
    checked_tools(config, rules, new)
    if found.unreachable:
        raise typer.Exit(Exit.OUTAGE)


def explain(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="As <server>_<tool>.", show_default=False)],
    params: Annotated[str, typer.Argument(metavar="[PARAMS]", help="Its arguments, as a JSON object.")] = "{}",
    by: Annotated[str | None, typer.Option("--by", metavar="NAME", help="The caller, for rules that ask.")] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Say which rule would apply to a call. Nothing is run, and no server is contacted."""
    config = load_config(config_path)

    from gatepost.mcp.explanation import explain_call

    found = explain_call(config, tool, read_json(params, "PARAMS"), by)
    if as_json:
        print_json(found)
        return
    print_fields(
        [
            ("Rule", f"{found.rule}, for {', '.join(found.tools)}" if found.rule else "no rule matches"),
            ("When", found.when),
            *(("Failed", f"the `when` of rule {number}: {why}") for number, why in found.failures.items()),
            ("Denied", found.denied),
            ("Risk", found.risk),
            ("Approvals", found.approvals),
            *_policy_fields(found.policy),
            ("Idempotent", "yes" if found.idempotent else None),
        ]
    )


def _policy_fields(policy: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for number, stage in enumerate(policy.get("stages", ()), 1):
        yield f"Stage {number}", "; ".join(f"{key} = {value}" for key, value in stage.items()) or "anyone"
    yield from ((key.replace("_", " ").capitalize(), value) for key, value in policy.items() if key != "stages")


async def drift(config: "Config") -> list[str]:
    """Each way in which the servers differ from the lock, or cannot be compared with it."""
    from gatepost.core.model.errors import Invalid
    from gatepost.mcp.lock import changes, read_lock
    from gatepost.mcp.survey import survey

    locked = read_lock(config.lock_path)
    try:
        found = await survey(config)
    except Invalid as error:
        return [str(error)]
    differences = changes(locked, found.over(locked, config))
    return [*(f"The tool {each.action} is {each.how}." for each in differences), *found.unreachable.values()]
