"""Checks what happened against the ledger, and against the driver's own record of what it was told."""

from collections import Counter

from gatepost.core.model.events import SETTLING
from tests.chaos.app import REGIONS, TURNS
from tests.chaos.approvals import stage_faults
from tests.chaos.goods import wait_faults
from tests.chaos.payments import payment_faults

ENDINGS = [f"run.{status}" for status in ("completed", "rejected", "expired", "failed", "cancelled")]


def faults(errand, run, audit, payments, heard):
    """Each broken promise of one run, in words. `run` is None if it is gone."""
    if errand.error:
        yield f"its people could not finish: {errand.error}"
    if errand.deleted_at and (run or any(payment.time > errand.deleted_at for payment in payments)):
        yield f"it was deleted at {errand.deleted_at}, and is {run and run.status}, and the ledger has {payments}"
    if run is None:
        if not {"returned", "unsure"} & set(errand.deletes):
            yield f"it is gone, and its deletes were {errand.deletes}"
        return
    yield from audit_faults(run, audit, errand.told, payments, heard)
    yield from _results(errand, run)
    if run.graph == "goods":
        yield from wait_faults(run.state, audit)


def audit_faults(run, audit, told, payments, heard):
    """Where the trail disagrees with itself, with what senders were told, with the ledger or with the listener."""
    yield from _trail(run, audit)
    yield from _decisions(audit, told)
    yield from _approvals(audit)
    yield from stage_faults(audit)
    yield from payment_faults(audit, payments)
    yield from _deliveries(audit, heard)


def _trail(run, audit):
    # The question "did it happen?" has the action's deadline, and a run rightly fails if that passes.
    unknown = any(event.outcome and event.outcome.unknown for event in audit)
    if not run.status.ended or (run.status == "failed" and not unknown):
        yield f"it is {run.status}: {run.error}"
    seqs, kinds = [event.seq for event in audit], [event.kind for event in audit]
    if seqs != list(range(1, len(audit) + 1)) or kinds[0] != "run.started" or "trail.missing" in kinds:
        yield "its trail has a gap"
    retries = sum(event.kind == "run.retried" and event.code != "superseded" for event in audit)
    endings = [kind for kind in kinds if kind in ENDINGS]
    if run.status.ended and endings != ["run.failed"] * retries + [f"run.{run.status}"]:
        yield f"it is {run.status} after {retries} retries, and its trail has the endings {endings}"
    opened = Counter(event.request_id for event in audit if event.kind == "request.opened")
    if opened != Counter(event.request_id for event in audit if event.kind in SETTLING):
        yield "a request was not settled exactly once"


def _decisions(audit, told):
    accepted = [event for event in audit if event.receipt and event.receipt.accepted]
    counted = Counter(
        event.text if (event.text or "").startswith("signal-") else event.receipt.id for event in accepted
    )
    for id in counted.keys() | told.keys():
        if told.get(id) != {counted[id] == 1} or counted[id] > 1:
            yield f"signal {id} counted {counted[id]} time(s), and its senders were told {told.get(id)}"
    for event in audit:
        late = event.request is not None and event.request.deadline and event.received_at
        if late and event.received_at >= event.request.deadline:
            yield f"event {event.seq} counted a signal that came after the deadline"


def _approvals(audit):
    for event in audit:
        if event.kind == "request.approved" and event.action:
            request = event.request
            voters = {vote.by for vote in request.votes if vote.revision == request.revision}
            if len(voters) < (2 if event.action == "pay_big" else 1) or request.started_by in voters:
                yield f"{event.request_id} was approved by {voters}"


def _deliveries(audit, heard):
    """A delete terminates the workflow, which then publishes nothing more. Only late reports are sure to be heard."""
    terminated = any("is being deleted" in (event.text or "") for event in audit)
    due = [event.seq for event in audit if not terminated or event.kind == "action.late" or event.seq in heard]
    if list(dict.fromkeys(heard)) != due:
        yield f"the listener heard {heard}, and the trail has {len(audit)} events"


def _results(errand, run):
    said = [message.text for message in run.messages if message.role == "user"]
    if run.graph == "chat" and said != [f"turn {number}" for number in range(TURNS)]:
        yield f"the conversation is {said}"
    if run.graph == "fan" and run.status == "completed" and run.state["seen"] != REGIONS:
        yield f"the branches merged to {run.state['seen']}"
    if any(outcome != run.outcome.model_dump(mode="json") for outcome in errand.outcomes):
        yield f"its callers were given {errand.outcomes}, and its outcome is {run.outcome}"
