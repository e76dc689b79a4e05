"""Checks who stands behind each approval. `payments.py` ties each entry in the ledger to one of them."""

from collections import defaultdict

from tests.chaos.people import DEPUTIES, GROUPS

TURNS = ["managers", "finance", "finance"]


def stage_faults(audit):
    """It goes by who sent each accepted signal, and not by the votes and stages that the request claims to have."""
    voters, givers = defaultdict(list), defaultdict(set)
    for event in (event for event in audit if event.action == "pay_staged"):
        id = event.request_id
        if event.kind == "request.reassigned":
            givers[id].add(event.by)
        elif event.kind == "request.edited":
            voters[id].clear()
        elif event.kind in ("request.voted", "request.approved"):
            voters[id].append(event.by)
            if event.kind == "request.approved" and not _in_turn(voters[id], givers[id]):
                yield f"{id} skipped a stage: it was approved by {voters[id]}, and {givers[id]} had handed over"


def _in_turn(voters, givers):
    places = {DEPUTIES[name] if name in givers else name: groups for name, groups in GROUPS.items()}
    enough = len(set(voters)) == len(voters) == len(TURNS)
    return enough and all(group in places.get(by, ()) for by, group in zip(voters, TURNS, strict=True))
