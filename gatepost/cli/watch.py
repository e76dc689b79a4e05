"""The command that shows what a run streams."""

from typing import TYPE_CHECKING, Annotated

import typer

from gatepost.cli.command import Exit, RunId
from gatepost.cli.output import print_json, say, say_more

if TYPE_CHECKING:
    from gatepost.core.model.chunk import Chunk


async def watch(
    run_id: RunId, as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON per chunk.")] = False
) -> None:
    """Show what a run streams, until it ends."""
    from gatepost import Client
    from gatepost.cli.views import print_run

    client, last = await Client.connect(), None
    async for chunk in client.stream(run_id.strip()):
        if as_json:
            print_json(chunk, indent=None)
        else:
            _print_chunk(chunk, last)
            last = chunk
    run = await client.get(run_id.strip())
    if last:
        say_more("\n")
        say()
    if not as_json:
        print_run(run)
    if run.status == "failed":
        raise typer.Exit(Exit.FAILED)


def _print_chunk(chunk: "Chunk", last: "Chunk | None") -> None:
    """Under a heading, unless it goes on from the last."""
    if last is None or (last.source, last.attempt, last.index + 1) != (chunk.source, chunk.attempt, chunk.index):
        if last:
            say()
        notes = [
            chunk.action,
            f"attempt {chunk.attempt}" if chunk.attempt > 1 else "",
            "continued" if chunk.index else "",
        ]
        say_more(", ".join(filter(None, [chunk.node, *notes])) + f" [{chunk.source[:6]}]\n")
    say_more(chunk.text)
