"""`gatepost audit`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gatepost.cli.command import AsJson, RunId
from gatepost.cli.output import clock, print_json, print_table

if TYPE_CHECKING:
    from gatepost.core.events import Event


async def audit(run_id: RunId, as_json: AsJson = False) -> None:
    """Print a run's audit trail. It needs no worker."""
    from gatepost import Client

    events = await (await Client.connect()).audit(run_id)
    if as_json:
        print_json(events)
    else:
        print_trail(events)


def print_trail(events: Iterable["Event"]) -> None:
    rows = [(e.seq, clock(e.time), e.kind, e.action or e.node, e.by, _detail(e)) for e in events]
    print_table(["#", "TIME", "EVENT", "AT", "BY", "DETAIL"], rows)


def _detail(event: "Event") -> str:
    asked = event.request.reason if event.request and event.kind == "request.opened" else None
    return ": ".join(filter(None, [event.code, event.text or asked]))
