"""Replays a history against this release's workflow. Temporal compares the commands, and we the audit trail."""

import re
from functools import cache
from typing import Any, NamedTuple

from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.worker import (
    Interceptor,
    Replayer,
    StartActivityInput,
    StartLocalActivityInput,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from gatepost.core.client.run_view import RunView
from gatepost.core.model.events import Event, EventKind
from gatepost.core.protocol.activities import RECORD
from gatepost.core.protocol.journal import Page, PageReader
from gatepost.core.protocol.packing import is_packed
from gatepost.core.protocol.values import Values
from gatepost.temporal.history import HistoryParser
from gatepost.temporal.payload_store.parts import PartStore
from gatepost.temporal.service import WORKFLOWS
from gatepost.temporal.workflows.payloads import unwrap

_NOT_JSON = re.compile(r"The \w+ signal is (not JSON:|not valid JSON:|nested more than)")


class Started(NamedTuple):
    """An activity that a workflow started."""

    name: str
    args: list[bytes]
    local: bool


async def read(history: WorkflowHistory, converter: DataConverter, namespace: str) -> RunView:
    parser = HistoryParser(converter, namespace, history.workflow_id, None, None, PartStore(converter, namespace))
    for event in history.events:
        await parser.take(event)
    return parser.view


async def replay(history: WorkflowHistory, converter: DataConverter, namespace: str) -> list[Started]:
    """The activities that this release starts for the history. It raises what Temporal's replayer raises."""
    tap = _Tap()
    await Replayer(
        workflows=WORKFLOWS,
        data_converter=converter,
        namespace=namespace,
        interceptors=[tap],
        build_id="replay",
        runtime=_silent_runtime(),
        debug_mode=True,  # else a busy machine's stall of two seconds is taken for a deadlock, and becomes a finding
    ).replay_workflow(history)
    return tap.started


@cache
def _silent_runtime() -> Runtime:
    """The default one logs a failed replay to stdout, in the middle of the report."""
    return Runtime(telemetry=TelemetryConfig(logging=None))


def journal(started: list[Started], view: RunView | None = None) -> list[Page]:
    """Packed pages need the `view` of the recorded history, and are read only as far as that goes."""
    reader = PageReader(view.run_id, view.values, view.opened_earlier) if view else PageReader("", Values(), {})
    pages: list[Page] = []
    seq = 0
    for data in (page for each in started for page in (each.args if each.name == RECORD else each.args[1:])):
        if view and seq >= view.seq and is_packed(data):
            break
        pages.append(reader.read(data))
        seq = max([seq, *(event.seq for event in pages[-1].events)])
    return pages


def difference(view: RunView, started: list[Started]) -> str | None:
    """Where a replay's trail departs from the recorded one. The replay of an open run may have gone further."""
    replayed = {event.seq: comparable(event) for page in journal(started, view) for event in page.events}
    for event in map(comparable, view.events):
        if (again := replayed.get(event.seq)) is None:
            return f"Event {event.seq} ({event.kind}) is not written again."
        if fields := [name for name, value in event if name != "received_at" and value != getattr(again, name)]:
            return f"Event {event.seq} ({event.kind}) comes out with another {', '.join(fields)}."
    return None


def comparable(event: Event) -> Event:
    """The event, without the words in which Python or pydantic refused a payload that is not JSON.

    Those change from version to version. Such a signal has no id, so no resend is known by its digest.
    """
    if event.kind != EventKind.SIGNAL_REFUSED or not event.receipt or not _NOT_JSON.match(event.receipt.message):
        return event
    receipt = event.receipt.model_copy(update={"message": "", "digest": ""})
    return event.model_copy(update={"text": None, "receipt": receipt})


class _Tap(Interceptor):
    def __init__(self) -> None:
        self.started: list[Started] = []

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        started = self.started

        class Outbound(WorkflowOutboundInterceptor):
            def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
                started.append(Started(input.activity, [*map(unwrap, input.args)], local=False))
                return super().start_activity(input)

            def start_local_activity(self, input: StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
                started.append(Started(input.activity, [*map(unwrap, input.args)], local=True))
                return super().start_local_activity(input)

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound: WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

        return Inbound
