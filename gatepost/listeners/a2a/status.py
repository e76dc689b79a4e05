"""Which state a task is in, and what its caller is told about it."""

from a2a.types import Part, TaskState

from gatepost.core.client.comments import unanswered
from gatepost.core.client.run_view import RunView, StatusChange
from gatepost.core.model.chain import open_stage
from gatepost.core.model.events import EventKind
from gatepost.core.model.ids import request_path
from gatepost.core.model.request import Request, for_starter, title
from gatepost.core.model.run import RunStatus
from gatepost.core.model.serialization import Json
from gatepost.core.model.times import in_words
from gatepost.listeners.a2a.parts import parts_of

STATES = {
    RunStatus.RUNNING: TaskState.TASK_STATE_WORKING,
    RunStatus.STALLED: TaskState.TASK_STATE_WORKING,
    RunStatus.COMPLETED: TaskState.TASK_STATE_COMPLETED,
    RunStatus.REJECTED: TaskState.TASK_STATE_REJECTED,
    RunStatus.EXPIRED: TaskState.TASK_STATE_FAILED,
    RunStatus.FAILED: TaskState.TASK_STATE_FAILED,
    RunStatus.CANCELLED: TaskState.TASK_STATE_CANCELED,
}
# A run's `error` may quote an exception, so only its code is read.
FAILURES: dict[str | None, str] = {
    "step_limit": "The task failed: it reached its limit of steps.",
    "too_large": "The task failed: its conversation and state grew too large.",
    "unknown_graph": "The task failed: no worker serves this agent's graph.",
}


def state_of(change: StatusChange) -> TaskState:
    if change.status is not RunStatus.WAITING:
        return STATES[change.status]
    if change.listening or any(map(for_starter, change.requests)):
        return TaskState.TASK_STATE_INPUT_REQUIRED
    # With no request open it waits for a time or an event, and needs nothing of its caller or of a reviewer.
    return TaskState.TASK_STATE_AUTH_REQUIRED if change.requests else TaskState.TASK_STATE_WORKING


def explained(run_view: RunView, change: StatusChange, site: str) -> list[Part]:
    """The parts of the status message; none if the state says all."""
    match change.status:
        case RunStatus.WAITING:
            return _awaited(change, site)
        case RunStatus.REJECTED:
            why = _why_rejected(run_view)
            return parts_of(f"The task was rejected: {why}" if why else "The task was rejected.")
        case RunStatus.EXPIRED:
            return parts_of("The task expired: a deadline passed.")
        case RunStatus.FAILED:
            general = "The task failed." if run_view.begun else "The task failed: the graph did not accept its input."
            return parts_of(FAILURES.get(run_view.code, f"{general} The cause is in the run's audit trail."))
    return []


def _awaited(change: StatusChange, site: str) -> list[Part]:
    lines = [each.reason for each in change.requests if for_starter(each)]
    if change.listening and not lines:
        lines.append(change.text or "Waiting for your next message.")
    lines += [
        f"Waiting for a person's {title(each).removeprefix('an ')}{_stage(each)}{_time(each)}\n{_link(each, site)}"
        for each in change.requests
        if not for_starter(each)
    ]
    lines += [f"Waiting for {'; '.join(change.waits)}."] if change.waits else []
    lines += [f"A reviewer wrote: {comment.text}" for each in change.requests for comment in unanswered(each)]
    listed = [_described(each, site) for each in change.requests]
    return parts_of("\n\n".join(lines), {"requests": listed} if listed else None)


def _stage(request: Request) -> str:
    return f" ({stage})" if (stage := open_stage(request)) else ""


def _time(request: Request) -> str:
    return f", to run not before {in_words(request.not_before)}" if request.not_before else ""


def _described(request: Request, site: str) -> dict[str, Json]:
    shown = {"id", "reason", "action", "params", "not_before", "deadline"}
    facts = request.model_dump(mode="json", include=shown, exclude_none=True)
    form = {"form": request.form} if request.form and for_starter(request) else {}
    stages = {"stage": request.stage, "stages": len(request.policy.stages)} if request.policy.stages else {}
    comments = {"comments": [each.text for each in said]} if (said := unanswered(request)) else {}
    return {**facts, **form, **stages, **comments, "url": _link(request, site), "answerable": for_starter(request)}


def _link(request: Request, site: str) -> str:
    return site + request_path(request.id)


def _why_rejected(run_view: RunView) -> str | None:
    """The node's text, or the reviewer's comment."""
    for event in reversed(run_view.events):
        if event.kind == EventKind.REQUEST_REJECTED:
            return event.text
        if event.kind == EventKind.NODE_FINISHED and event.code == "rejected":
            return run_view.position.text if event.text else None
    return None
