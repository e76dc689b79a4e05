"""Says in words what a run waits for: to the Temporal UI, and in `run.waiting_for`."""

from collections.abc import Iterable, Sequence

from gatepost.core.model.errors import clip
from gatepost.core.model.policy import approvals_needed
from gatepost.core.model.request import Request, progress, title

DESCRIBED = 3
"""So many requests are named, and so many other waits. The rest are counted."""


def standing(request: Request) -> str:
    """What is waited for, and how far a review of several has come."""
    return clip(title(request), 200) + (f" ({progress(request)})" if approvals_needed(request.policy) > 1 else "")


def other_waits(requests: int, stall: str | None, listening: bool, waits: Iterable[str]) -> list[str]:
    """All but the requests that are named. `listening` is for a message, with no timeout."""
    found = [f"{requests - DESCRIBED} more"] if requests > DESCRIBED else []
    found += [f"a deploy: {clip(stall, 300)}"] if stall else []
    return [*found, *(["the next message"] if listening else []), *waits]


def in_a_line(requests: Sequence[Request], others: Iterable[str]) -> str | None:
    return "; ".join([*map(standing, requests[:DESCRIBED]), *others]) or None
