"""Runs to try things on."""

from contextlib import suppress
from itertools import count
from typing import Any

from gatepost import Client, Run, RunExists


async def open_sample(client: Client, graph: str, **arguments: Any) -> Run:
    """The run `demo-<graph>-<n>` with these arguments that is still open, or else a new one."""
    for number in count(1):
        with suppress(RunExists):
            run = await client.start(graph, run_id=f"demo-{graph}-{number}", **arguments)
            if not run.status.ended:
                break
    return run
