"""Keeps the signatures that an approval rests on, for the activity that runs its action. The engine verifies none."""

from gatepost.core.model import limits
from gatepost.core.model.request import Request, kind_of
from gatepost.core.model.signals import Decision, ReassignSignal
from gatepost.core.protocol.requests import Signed
from gatepost.core.protocol.snapshot import Snapshot


def with_signature(kept: tuple[Signed, ...], accepted: Decision, before: Request, after: Request) -> tuple[Signed, ...]:
    """An edit ends the votes before it. Hand-overs outlast it, and the edits tie them to the call as it is now."""
    moves, edits = isinstance(accepted, ReassignSignal), after.revision != before.revision
    if edits:
        kept = tuple(each for each in kept if each.kind != "vote") if after.reassignments else ()
    if accepted.signature is None or not kind_of(after).runs_action or not (moves or accepted.is_vote):
        return kept
    if edits:
        return *kept, Signed(kind="edit", signature=accepted.signature, params=before.params)
    return *kept, Signed(kind="reassign" if moves else "vote", signature=accepted.signature)


def within_limit(snapshot: Snapshot) -> Snapshot:
    """Without the signatures that it has no room for. Those calls are asked about again before they run."""
    room = limits.CARRIED_SIGNATURES_BYTES

    def fitting(signatures: tuple[Signed, ...]) -> dict[str, object]:
        nonlocal room
        if (size := sum(len(each.signature) for each in signatures)) > room:
            return {"signatures": ()}
        room -= size
        return {}

    jobs = tuple(job.model_copy(update=fitting(job.signatures)) for job in snapshot.jobs)
    reviews = tuple(each.model_copy(update=fitting(each.signatures)) for each in snapshot.requests.reviews)
    requests = snapshot.requests.model_copy(update={"reviews": reviews})
    return snapshot.model_copy(update={"jobs": jobs, "requests": requests})
