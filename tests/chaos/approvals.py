"""Checks who stands behind each approval. `payments.py` ties each entry in the ledger to one of them."""

from collections import defaultdict
from typing import NamedTuple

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


class GrantedCall(NamedTuple):
    """`paid` is what the ledger has for its run beyond all that people approved. `first` is false if asked again."""

    grant: str
    approved: int
    paid: int
    first: bool


def granted_calls(audit, payments):
    """The calls that grants approved in one run, which has a single item."""
    requests = [event.request for event in audit if event.kind == "request.approved" and event.action]
    by_people = sum(request.params["amount"] for request in requests if not request.grant)
    paid = max(sum(payment.amount for payment in payments) - by_people, 0)
    first = next((event.request_id for event in audit if event.kind == "request.opened"), None)
    return [GrantedCall(each.grant, each.params["amount"], paid, each.id == first) for each in requests if each.grant]


def grant_faults(bounds, calls):
    """`bounds` are those that each grant's maker gave it, by its id. The counter's own sums are not asked."""
    for grant in {call.grant for call in calls}:
        own = [call for call in calls if call.grant == grant]
        spent = sum(max(call.approved, call.paid) for call in own)
        if grant not in bounds:
            yield f"{grant} approved {own}, and nobody was told that it had been made"
        elif len(own) > bounds[grant]["uses"] or spent > bounds[grant]["budget"]["amount"]:
            yield f"{grant} is overspent: it has {bounds[grant]}, and approved {own}"
        elif not all(call.first for call in own):
            yield f"{grant} approved a call that was asked again: {own}"
