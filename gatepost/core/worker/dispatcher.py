"""Runs every activity, by its input. All user code runs from here, and none in the workflow."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic_core import from_json
from structlog.contextvars import bound_contextvars

from gatepost.core.model import ids
from gatepost.core.model.errors import GatepostError, Unavailable
from gatepost.core.protocol.activities import (
    INPUTS,
    PUBLISH,
    RECORD,
    TOO_NEW,
    ActionInput,
    ActionResult,
    ActivityInput,
    ActivityResult,
    BeginInput,
    CheckInput,
    DrawInput,
    EventBatch,
    EventCheckInput,
    ExplainInput,
    OffloadInput,
    OffloadResult,
    PreviewInput,
    ReportCheckInput,
    ReportCheckResult,
    ResetInput,
    StepInput,
)
from gatepost.core.protocol.transitions import StepResult, stall
from gatepost.core.protocol.values import Values
from gatepost.core.protocol.version import TooNew, decode, encode, encode_result, read_packing
from gatepost.core.worker.begin_run import begin_run
from gatepost.core.worker.check_decision import check_decision
from gatepost.core.worker.explain import explain
from gatepost.core.worker.failures import Fatal
from gatepost.core.worker.grant_use import draw
from gatepost.core.worker.host import Host
from gatepost.core.worker.previews import run_preview
from gatepost.core.worker.run_action import run_action
from gatepost.core.worker.run_node import run_node
from gatepost.core.worker.served_app import ServedApp
from gatepost.core.worker.waiting import check_event


class UnknownActivity(GatepostError):
    """It may be another program's, on the same task queue. Temporal retries it, as for any worker that lacks one."""


async def dispatch(served: ServedApp, name: str, data: bytes, host: Host) -> bytes:
    """The result of the activity of that name and input. Whatever this raises, `failure_of` makes a `Failure`."""
    if name == RECORD:
        return data  # a local activity's result is what the history keeps
    what = f"The input of activity {name!r}"
    if name == PUBLISH:
        await host.publish(decode(EventBatch, data, what, await _values_of(data, what, host)))
        return b"null"
    try:
        values = await _values_of(data, what, host)
        task = decode(INPUTS, data, what, values)
    except Unavailable as error:
        return encode(_not_run(name, data, error))
    with host.timing(task):
        return encode_result(await _run(served, task, host), values)


async def _values_of(data: bytes, what: str, host: Host) -> Values:
    """The values that an input refers to."""
    values = Values()
    if refs := read_packing(data, what).refs:
        names = dict.fromkeys(ref.value for ref in refs)
        held = await host.values(names)
        for name in names:
            values.add(name, held[name])
    return values


async def _run(served: ServedApp, task: ActivityInput, host: Host) -> ActivityResult:
    match task:
        case BeginInput():
            with _reading_history():
                return await begin_run(served, task, host)
        case StepInput():
            with bound_contextvars(run_id=task.run_id, node=task.node):
                return await run_node(served, task, host)
        case ActionInput():
            with bound_contextvars(run_id=task.run_id, action=task.action, request_id=task.request_id):
                return await run_action(served, task, host)
        case ExplainInput():
            return await explain(served, task)
        case PreviewInput():
            return await run_preview(served, task)
        case DrawInput():
            return await draw(served, task, host)
        case CheckInput():
            with _reading_history():
                return await check_decision(served, task, host)
        case EventCheckInput():
            with _reading_history():
                return await check_event(served, task, host)
        case ReportCheckInput():
            return ReportCheckResult(doubts=served.keys is not None)
        case ResetInput():
            with _reading_history():
                return await host.read_reset()
        case OffloadInput():
            return OffloadResult(parts=await host.offload(task.context))


def _not_run(name: str, data: bytes, error: Unavailable) -> ActivityResult:
    """A node or an action whose input cannot be read here stalls, and so is offered again with its attempts unspent."""
    task = None
    with suppress(ValueError, TypeError, KeyError):
        fields = from_json(data)
        task = fields["task"] if fields["run_id"] and fields["graph"] and fields["key"] else None
    if task == "step":
        return StepResult(next=stall(str(error)))
    if task == "act":
        return ActionResult(how="stall", reason=str(error))
    if name.startswith(ids.RESERVED):
        raise error
    raise UnknownActivity(f"Activity {name!r} is not registered on this worker.")


@contextmanager
def _reading_history() -> Iterator[None]:
    """A vote must not be refused, nor a run failed, because this worker is too old for the history."""
    try:
        yield
    except TooNew as error:
        raise Fatal(str(error), TOO_NEW) from None
