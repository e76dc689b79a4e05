"""`gatepost audit`: print a trail, export trails, verify an export, make a key."""

import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from gatepost.cli.command import AsJson, Exit
from gatepost.cli.output import print_fields, print_json, say

if TYPE_CHECKING:
    from gatepost import Client
    from gatepost.audit.dates import Span
    from gatepost.audit.verify import Verdict
    from gatepost.core.model.events import Event

_SIGNATURES = {
    "none": "none: anyone could have rewritten the whole chain, so compare the hash with one kept elsewhere",
    "unchecked": "NOT CHECKED: give the signer's public key with --key",
    "valid": "valid",
}
_NEVER_SIGNED = "what no reviewer signs: who started a run, its policy, the times, and that nothing was left out"


async def audit(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run or grant, verify or keygen.")] = None,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The export to verify, or a new key.")] = None,
    first: Annotated[str | None, typer.Option("--from", "--since", metavar="DATE", help="The first day.")] = None,
    last: Annotated[str | None, typer.Option("--to", "--until", metavar="DATE", help="The last day.")] = None,
    tz: Annotated[str, typer.Option("--tz", metavar="ZONE", help="The time zone of those dates.")] = "UTC",
    format: Annotated[str | None, typer.Option(metavar="jsonl|csv", help="Export. Default: by --output.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Export to a new file.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Private key to sign; public key to verify.")] = None,
    trusted_keys: Annotated[
        Path | None, typer.Option(metavar="FILE", help="To verify decisions with. Default: GATEPOST_TRUSTED_KEYS.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print or export a run's audit trail, or those of a range of dates. It needs no worker.

    `audit verify FILE` checks an export with no server. `audit keygen FILE` makes a key to sign exports with.
    """
    from gatepost import Client, Invalid
    from gatepost.audit.dates import read_span
    from gatepost.cli.trail import print_trail
    from gatepost.keys import make_key

    if file and run_id == "verify":
        return _verify(file, key, trusted_keys, as_json)
    if trusted_keys:
        raise Invalid("--trusted-keys goes with `verify FILE`.")
    if file and run_id == "keygen":
        return say(f"Sign with {file}, and keep it secret. Give auditors {make_key(file)}.")
    if file or (run_id is None) == (first is None and last is None):
        raise Invalid("Give a run's id, or a range with --from and --to, or `verify FILE`, or `keygen FILE`.")
    span, form = read_span(first, last, tz), _form(format, output, key, as_json)
    client = await Client.connect()
    events = await _select(client, run_id, span)
    if form:
        return await _export(events, await _header(client, run_id, span), form, output, key)
    found = [event async for event in events]
    return print_json(found) if as_json else print_trail(found, runs=run_id is None)


def _form(format: str | None, output: Path | None, key: Path | None, as_json: bool) -> str | None:
    from gatepost import Invalid

    if not (format or output or key):
        return None
    form = (format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")).strip().lower()
    if form not in ("jsonl", "csv") or as_json:
        raise Invalid("An export is --format jsonl or --format csv. --json prints a plain list, and goes alone.")
    if key and form == "csv":
        raise Invalid("Only a JSON Lines export can be signed.")
    return form


async def _select(client: "Client", run_id: str | None, span: "Span") -> AsyncIterator["Event"]:
    """An unknown run raises here, before anything is written."""
    from gatepost.audit.selection import events_in, trail_of

    async def each(trail: list["Event"]) -> AsyncIterator["Event"]:
        for event in trail:
            yield event

    if run_id is not None:
        return each(await trail_of(client, run_id))
    say(f"Events from {span.since or 'the oldest kept'} to before {span.until or 'now'}.", err=True)
    return events_in(client, span)


async def _header(client: "Client", run_id: str | None, span: "Span") -> dict[str, str | None]:
    from gatepost.temporal.retention import retention

    now = datetime.now(UTC)
    kept = None if run_id else await retention(client.temporal)
    horizon = now - kept if kept else None
    if horizon and (span.since is None or span.since < horizon):
        say(f"Runs that ended before {horizon:%Y-%m-%d %H:%M} UTC are past retention, and may be absent.", err=True)
    times = {"exported_at": now, "since": span.since, "until": span.until, "retained_since": horizon}
    where = {"namespace": client.temporal.namespace, "task_queue": client.task_queue, "run_id": run_id}
    return where | {name: time.isoformat() if time else None for name, time in times.items()}


async def _export(
    events: AsyncIterator["Event"], header: dict[str, str | None], form: str, output: Path | None, key: Path | None
) -> None:
    from gatepost.audit.chain import ChainWriter
    from gatepost.audit.keys import signer
    from gatepost.audit.selection import MISSING
    from gatepost.audit.sheet import SheetWriter

    sign, count = signer(key) if key else None, 0
    with _writing(output) as out:
        writer = SheetWriter(out) if form == "csv" else ChainWriter(out, header, sign)
        async for event in events:
            writer.add(event)
            count += 1
            if event.kind == MISSING:
                say(f"Run {event.run_id}: {event.text}", err=True)
        hash = writer.end()
    say(f"Exported {count} events." + (f" The last hash is {hash}." if hash else ""), err=True)


@contextmanager
def _writing(path: Path | None) -> Iterator[TextIO]:
    """A file gets its name only once it is whole. An earlier export may be the only copy, so none is replaced."""
    from gatepost import Invalid

    if path is None:
        with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as out:
            yield out
        return
    if path.exists():
        raise Invalid(f"{path} exists, and an export never replaces a file. Choose another name.")
    partial = Path(f"{path}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as out:
            yield out
        partial.rename(path)
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if partial.exists():
            partial.unlink()


def _verify(file: Path, key: Path | None, trusted_keys: Path | None, as_json: bool) -> None:
    from gatepost.audit.keys import checker
    from gatepost.audit.verify import Trust, verify_file
    from gatepost.keys import trusted_keys_of

    keys = trusted_keys_of(trusted_keys)
    trust = Trust(keys, required=trusted_keys is not None) if keys else None
    verdict = verify_file(file, checker(key) if key else None, trust)
    if as_json:
        print_json(verdict)
    else:
        say(verdict.message)
        signature = _SIGNATURES.get(verdict.signature or "")
        gaps = f"{verdict.missing} stretch(es) were already gone at the export" if verdict.missing else None
        header = verdict.header or {}
        scope = [(name, header.get(name)) for name in ("run_id", "since", "until", "exported_at")]
        print_fields([("signature", signature), ("missing", gaps), *scope, ("hash", verdict.hash)])
        print_fields(_decisions(verdict))
    if not verdict.ok:
        raise typer.Exit(Exit.FAILED)


def _decisions(verdict: "Verdict") -> Iterator[tuple[str, str]]:
    if (report := verdict.decisions) is None:
        if verdict.signed:
            yield "decisions", f"{verdict.signed} are signed, and NOT CHECKED: give the keys with --trusted-keys"
        elif verdict.ok:
            yield "decisions", "none is signed, so nothing proves who sent them"
        return
    by_key = ", ".join(f"{count} by the key {key}" for key, count in report.verified.items())
    yield "decisions", f"{sum(report.verified.values())} verified" + (f": {by_key}" if by_key else "")
    yield from (("FAILED", each.text) for each in report.findings)
    if more := report.failed - len(report.findings):
        yield "FAILED", f"and {more} more"
    yield from (("not checked", text) for text in [*report.unchecked, _NEVER_SIGNED])
