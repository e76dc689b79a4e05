"""`gatepost check`."""

from typing import TYPE_CHECKING

import typer

from gatepost.cli.command import AsJson, Exit
from gatepost.cli.keys import key_findings
from gatepost.cli.mcp import drift
from gatepost.cli.output import print_fields, print_json, print_table, say
from gatepost.cli.project import ConfigPath, OptionalApp, find_config, load_project

if TYPE_CHECKING:
    from gatepost.temporal.deploy_check.report import Report


async def check(app: OptionalApp = None, config: ConfigPath = None, as_json: AsJson = False) -> None:
    """Before a deploy, list the open runs that this code would stall or fail to replay, and MCP tools that changed."""
    from gatepost.temporal.client import Client
    from gatepost.temporal.deploy_check import report as checking

    tools, keys = find_config(config), key_findings()
    report = (await checking.check(load_project(app, tools), await Client.connect())).model_copy(update=keys)
    if differences := await drift(tools) if tools else []:
        report = report.model_copy(update={"ok": False, "lock_drift": differences})
    if as_json:
        print_json(report)
    else:
        _print(report)
    if not report.ok:
        raise typer.Exit(Exit.FAILED)


def _print(report: "Report") -> None:
    print_fields(
        [
            ("Server", f"{report.address}, version {report.server_version}"),
            ("Namespace", report.namespace),
            ("Retention", f"{report.retention_days:g} day(s), after which an execution's part of the trail is gone"),
            ("Task queue", report.task_queue),
            ("Workers", ", ".join(_worker(report, each) for each in report.workers) or "none"),
            ("Trusted keys", "\n".join(report.trusted_keys) or "none here, so a vote needs no signature"),
            ("Open runs", report.open_runs),
        ]
    )
    say()
    if report.old_workers:
        old = ", ".join(_worker(report, each) for each in report.old_workers)
        say(f"Warning: an older gatepost is polling: {old}. Upgrade every worker before you use a new feature.")
    if report.key_problem:
        say(report.key_problem)
    if report.lock_drift:
        say("\n".join(["The MCP servers may differ from the lock. `gatepost mcp lock` shows how.", *report.lock_drift]))
    if not report.problems:
        say("No open run would stall, and each replays.")
    else:
        rows = [(each.run_id, each.graph, each.kind, each.reason) for each in report.problems]
        print_table(["RUN", "GRAPH", "PROBLEM", "REASON"], rows)


def _worker(report: "Report", identity: str) -> str:
    return f"{identity} ({report.worker_versions[identity] or 'version unknown'})"
