"""What a run waits for, for a reader that shows its requests and its error by themselves."""

from gatepost.core.engine.waiting_for import in_a_line, other_waits
from gatepost.core.model.run import Run, RunStatus


def waits_beside_requests(run: Run) -> str:
    """The times, messages and events in `run.waiting_for`, which names requests and a stall before them."""
    stall = run.error if run.status is RunStatus.STALLED else None
    shown = in_a_line(run.requests, other_waits(len(run.requests), stall, False, ())) or ""
    return (run.waiting_for or "").removeprefix(shown).removeprefix("; ")
