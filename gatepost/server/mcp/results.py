"""What the model is told of a call."""

from typing import Any

from mcp.types import CallToolResult, TextContent

from gatepost.core.client.comments import unanswered
from gatepost.core.client.run_view import RunView
from gatepost.core.graph.action import Action
from gatepost.core.model.chain import open_stage
from gatepost.core.model.errors import clip
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.ids import request_path
from gatepost.core.model.outcome import Ending, Outcome
from gatepost.core.model.request import OUTCOME_FORM
from gatepost.core.model.run import RunStatus
from gatepost.core.model.serialization import dump
from gatepost.core.model.times import in_words
from gatepost.mcp.results import ToolAction, tool_result
from gatepost.server.site import run_path

REPEAT = "Repeat the same call, with the same arguments, to get its result. That will not run it twice."
SHOWN_ARGUMENTS = 20_000


def error_result(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], is_error=True)


def unfinished(view: RunView, base_url: str) -> CallToolResult:
    return error_result(f"{standing(view, base_url)}\n{REPEAT}")


def standing(view: RunView, base_url: str) -> str:
    """How a call stands, with the link to its latest request or else to its run, and what reviewers have asked."""
    path = request_path(next(reversed(view.requests))) if view.requests else run_path(view.run_id)
    comments = (comment for request in view.open.values() for comment in unanswered(request))
    said = (f"{each.by} commented, and this decides nothing: {dump(each.text).decode()}" for each in comments)
    return "\n".join([f"{_state(view)} See {base_url}{path}", *said])


def finished(view: RunView, trail: list[Event], action: Action[..., Any] | None) -> CallToolResult:
    """The result of a call that has ended. `action` is None if the app no longer has it."""
    outcome = view.outcome()
    if outcome is None:
        return error_result(f"The call was not run. {view.error}")
    result = _done(outcome, action) if outcome.status is Ending.DONE else error_result(_not_done(view, outcome))
    if editors := dict.fromkeys(event.by or "A reviewer" for event in trail if event.kind == EventKind.REQUEST_EDITED):
        arguments = clip(dump(outcome.params).decode(), SHOWN_ARGUMENTS)
        what = "It ran with" if outcome.status is Ending.DONE else "They became"
        result.content.append(TextContent(text=f"{' and '.join(editors)} edited the arguments. {what}: {arguments}"))
    return result


def _state(view: RunView) -> str:
    if view.status.ended:
        return "The call has ended."
    if any(request.form == OUTCOME_FORM for request in view.open.values()):
        return "The outcome of the call is unknown: it was started, and did not report back. A person has been asked."
    if view.open:
        stages = "".join(f" in {stage}" for stage in map(open_stage, view.open.values()) if stage)
        times = "".join(f" to run at {in_words(each.not_before)}" for each in view.open.values() if each.not_before)
        return f"The call is waiting for a person's approval{stages}{times}, and has not run."
    if view.status is RunStatus.STALLED:
        return f"The call is waiting for a deploy. {view.error}"
    if view.status is RunStatus.WAITING:
        return f"The call needs no more approval, and has not run. It is waiting for {view.waiting_for()}."
    return "The call is running." if view.begun else "The call is waiting for a worker, and has not run."


def _done(outcome: Outcome, action: Action[..., Any] | None) -> CallToolResult:
    value, upstream = outcome.result, action.tool if isinstance(action, ToolAction) else None
    if value is None:
        text = f"{outcome.action} ran. {outcome.error or 'There is no result to show.'}"
        # Clients refuse a result that does not fit the output schema, unless it is an error.
        unfit = upstream is not None and upstream.output_schema is not None
        return error_result(f"{text} Do not repeat it.") if unfit else CallToolResult(content=[TextContent(text=text)])
    if upstream:
        return tool_result(value)
    result = CallToolResult(content=[TextContent(text=value if isinstance(value, str) else dump(value).decode())])
    return result.model_copy(update={"structured_content": value}) if isinstance(value, dict) else result


def _not_done(view: RunView, outcome: Outcome) -> str:
    if outcome.status is Ending.REJECTED and outcome.request_id is None:
        return f"A rule denies this call, so it was not run. {outcome.comment}"
    if outcome.status is Ending.REJECTED:
        comment = f" Their comment: {outcome.comment}" if outcome.comment else ""
        return f"{outcome.by or 'A reviewer'} rejected the call, so it was not run.{comment}"
    if outcome.status is Ending.EXPIRED:
        return f"The request expired, so the call was not run. {outcome.error}"
    if outcome.unknown:
        return f"{outcome.error} It may have taken effect, so find out before you call it again."
    if view.status is RunStatus.CANCELLED:
        return f"The call was cancelled. {outcome.error or ''}".rstrip()
    return outcome.error or "The call failed."
