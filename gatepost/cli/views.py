"""Runs and requests, laid out for a person."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from gatepost.cli.chain import review_lines
from gatepost.cli.output import clock, due, print_fields, print_table, say
from gatepost.cli.preview import print_preview
from gatepost.cli.times import scheduled, time_prefix, with_local_times
from gatepost.core.client.queued import QueuedDecision, is_overdue
from gatepost.core.client.waiting import waits_beside_requests
from gatepost.core.model.request import Request, kind_of, needs_name, progress, takes_only_votes
from gatepost.core.model.run import Run

RECENT_MESSAGES = 20


def print_run(run: Run, *, whole: bool = False, queued: Mapping[str, Sequence[QueuedDecision]] | None = None) -> None:
    """`queued` has the unjudged decisions, by request id."""
    error = with_local_times(run.error or "") if run.status == "expired" else run.error
    print_fields([("run", run.run_id), ("graph", run.graph), ("status", run.status), ("error", error)])
    print_fields([("waiting for", with_local_times(waits_beside_requests(run)))])
    if whole:
        _print_context(run)
    elif run.status.ended or run.listening or (run.waiting_for and not run.requests):
        print_fields([("text", run.text)])
    if outcome := run.outcome:
        print_fields([("action", outcome.action), ("params", _json(outcome.params)), ("outcome", outcome.status)])
        print_fields([("decided by", outcome.by), ("comment", outcome.comment), ("result", _json(outcome.result))])
    if run.listening:
        print_fields([("to go on", _command("resume", run.run_id) + " --message TEXT")])
    for request in run.requests:
        say()
        print_request(request, (queued or {}).get(request.id, ()))
        if not is_overdue(request):
            print_fields([("to go on", _next_command(request))])


def _print_context(run: Run) -> None:
    started = clock(run.started_at) + (f" by {run.started_by}" if run.started_by else "")
    print_fields([("started", started), ("ended", clock(run.ended_at)), ("at", ", ".join(run.next))])
    print_fields([("step", run.step), ("state", _json(run.state or None)), ("text", run.text)])
    if run.messages:
        say()
    if (earlier := len(run.messages) - RECENT_MESSAGES) > 0:
        say(f"({earlier} earlier messages are in --json)")
    for message in run.messages[-RECENT_MESSAGES:]:
        text = message.text or _json(message.data)
        print_fields([(message.role, f"({message.by}) {text}" if message.by else text)])


def print_request(request: Request, queued: Sequence[QueuedDecision] = ()) -> None:
    """Everything that a reviewer decides on, with nothing cut."""
    is_open, kind = request.status.open, kind_of(request)
    has_later_deadline = request.final_deadline != request.deadline
    print_fields(
        [
            ("request", request.id),
            ("status", f"{request.status}, but its deadline has passed" if is_overdue(request) else request.status),
            ("action", request.action),
            ("params", _json(request.params)),
            ("not before", request.not_before and scheduled(request.not_before, is_open=is_open)),
            ("revision", request.revision if kind.takes_edit else None),
            (kind.reason_label, request.reason),
            ("explanation", request.explanation if request.explanation != request.reason else None),
            ("prompt", request.prompt if request.prompt != request.reason else None),
            ("form", _form(request) if is_open and kind.takes_answer else None),
            ("started by", request.started_by),
            *review_lines(request),
            *[("queued", _queued(each)) for each in queued],
            ("claimed by", request.claimed_by),
            ("expires", _deadline(request.deadline) if is_open else None),
            ("all due", _deadline(request.final_deadline) if is_open and has_later_deadline else None),
        ]
    )
    print_preview(request)


def request_json(request: Request, queued: Sequence[QueuedDecision]) -> dict[str, object]:
    """It has the key `queued` only while a decision is."""
    unjudged = [{"time": each.time, **each.decision.model_dump(exclude_defaults=True)} for each in queued]
    return request.model_dump(mode="json", by_alias=True) | ({"queued": unjudged} if unjudged else {})


def print_inbox(requests: Iterable[Request]) -> None:
    rows = [(each.id, each.graph, each.revision, progress(each), due(each.deadline), _asks(each)) for each in requests]
    if rows:
        print_table(["REQUEST", "GRAPH", "REV", "APPROVALS", "EXPIRES", "ASKS"], rows)
    else:
        say("Nothing to review.")


def _deadline(time: datetime | None) -> str | None:
    return None if time is None else f"{clock(time)} ({due(time)})"


def _queued(queued: QueuedDecision) -> str:
    text = f" ({queued.text})" if queued.text else ""
    return f"{queued.decision.by or 'somebody'}: {queued.label}{text}, sent {clock(queued.time)} and not judged yet"


def _asks(request: Request) -> str:
    asks = kind_of(request).summary.format(action=request.action, params=_json(request.params), reason=request.reason)
    return time_prefix(request.not_before) + asks


def _form(request: Request) -> str | None:
    form = request.form or {}
    if "properties" not in form:
        return _json(request.form)
    return ", ".join(
        f"{name}: {_json(field['enum']) if 'enum' in field else field.get('format') or field.get('type', 'JSON')}"
        + ("" if name in form.get("required", ()) else " (optional)")
        for name, field in form["properties"].items()
    )


def _next_command(request: Request) -> str:
    if takes_only_votes(request):
        return _command("approve", request.id) + f" --revision {request.revision} --by NAME"
    answer = " --data JSON" if request.form else " TEXT"
    return _command("resume", request.id) + answer + (" --by NAME" if needs_name(request) else "")


def _command(verb: str, id: str) -> str:
    return f"gatepost {verb} {shlex.quote(id)}"


def _json(value: object) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False)
