"""`gatepost decisions`: the report of settled requests, printed as it is read."""

import json
import sys
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from gatepost.cli.command import AsJson, Exit
from gatepost.cli.output import clock, print_table, say
from gatepost.cli.times import time_prefix

if TYPE_CHECKING:
    from gatepost import Client
    from gatepost.core.model.decisions import DecisionRecord, Gap

Rows = AsyncIterator["DecisionRecord"]
HEADERS = ["DECIDED", "REQUEST", "STATUS", "BY", "STARTED BY", "OUTCOME", "WHAT"]
TABLE_ROWS = 200
"""A table's columns are as wide as their widest cell, so a long report is a series of tables."""


async def decisions(
    first: Annotated[str | None, typer.Option("--from", "--since", metavar="DATE", help="The first day.")] = None,
    last: Annotated[str | None, typer.Option("--to", "--until", metavar="DATE", help="The last day.")] = None,
    tz: Annotated[str, typer.Option("--tz", metavar="ZONE", help="The time zone of those dates.")] = "UTC",
    action: Annotated[str | None, typer.Option(metavar="NAME", help="Only calls of this action.")] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Only what this person decided.")] = None,
    status: Annotated[str | None, typer.Option(help="approved, rejected, answered, expired or cancelled.")] = None,
    format: Annotated[str | None, typer.Option(metavar="table|csv|json", help="Default: table.")] = None,
    as_json: AsJson = False,
) -> None:
    """List settled requests, the latest to be decided first. It needs no worker."""
    from gatepost import Client, Invalid
    from gatepost.audit.dates import read_span

    form = (format or ("json" if as_json else "table")).strip().lower()
    printers = {"table": _print_tables, "csv": _print_csv, "json": _print_json}
    if form not in printers or (as_json and form != "json"):
        raise Invalid("Give --format table, csv or json. --json is the last of them, and goes alone.")
    span, client, codes = read_span(first, last, tz), await Client.connect(), set()

    def on_gap(gap: "Gap") -> None:
        codes.add(gap.code)
        say(f"{gap.code}: {gap.text}", err=True)

    rows = client.decisions(since=span.since, until=span.until, action=action, by=by, status=status, on_gap=on_gap)
    # A bad filter or an outage raises here, before anything is printed.
    await printers[form](_again(await anext(rows, None), rows))
    await _note_retention(client, span.since)
    if "unreadable" in codes:
        raise typer.Exit(Exit.FAILED)


async def _again(first: "DecisionRecord | None", rest: Rows) -> Rows:
    if first:
        yield first
    async for row in rest:
        yield row


async def _note_retention(client: "Client", since: datetime | None) -> None:
    from gatepost.temporal.retention import retention

    kept = await retention(client.temporal)
    if kept and since and since < (horizon := datetime.now(UTC) - kept):
        say(f"The namespace no longer has the runs that ended before {horizon:%Y-%m-%d %H:%M} UTC.", err=True)


async def _print_tables(rows: Rows) -> None:
    lines: list[list[object]] = []
    async for row in rows:
        if len(lines) == TABLE_ROWS:
            print_table(HEADERS, lines)
            say()
            lines = []
        lines.append(_line(row))
    if lines:
        print_table(HEADERS, lines)
    else:
        say("No settled requests were found.")


def _line(row: "DecisionRecord") -> list[object]:
    from gatepost.cli.decision_sheet import outcome_word
    from gatepost.core.model.errors import clip

    value = row.params if row.action else row.answer
    shown = "" if value is None else json.dumps(value, ensure_ascii=False)
    what = f"{time_prefix(row.not_before)}{clip(row.action or row.question or '', 200)} {clip(shown, 500)}"
    by = ", ".join(row.decided_by) + (" (grant)" if row.grant else "")
    return [clock(row.decided_at), row.id, row.status, by, row.started_by, outcome_word(row), what]


async def _print_csv(rows: Rows) -> None:
    from gatepost.cli.decision_sheet import write_sheet

    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as out:
        await write_sheet(out, rows)


async def _print_json(rows: Rows) -> None:
    """One list, with a row to a line. A report that is cut short is not valid JSON, and so cannot pass for whole."""
    separator = "\n"
    sys.stdout.write("[")
    async for row in rows:
        sys.stdout.write(separator + json.dumps(row.model_dump(mode="json")))
        separator = ",\n"
    sys.stdout.write("\n]\n")
