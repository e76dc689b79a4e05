"""Reads the events of an execution's history into its view."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from pydantic_core import from_json
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import WorkflowTaskFailedCause, event_type_pb2
from temporalio.api.history.v1 import HistoryEvent
from temporalio.converter import ActivitySerializationContext, DataConverter, WorkflowSerializationContext

from gatepost.core.client.run_view import OnStep, RunView
from gatepost.core.model import ids
from gatepost.core.model.run import RunStatus
from gatepost.core.protocol.activities import BEGIN, RECORD
from gatepost.core.protocol.journal import ResultApplied
from gatepost.core.protocol.version import Unreadable
from gatepost.temporal.codec import decode_payloads, json_map
from gatepost.temporal.payload_store.parts import PartStore
from gatepost.temporal.workflows.attributes import MARK

SAME_WRITE = timedelta(milliseconds=100)

_E = event_type_pb2  # `EventType` looks a name up anew each time, which is a tenth of the parsing
_CLOSINGS = {
    _E.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED: RunStatus.COMPLETED,
    _E.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED: RunStatus.FAILED,
    _E.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT: RunStatus.EXPIRED,
    _E.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED: RunStatus.CANCELLED,
    _E.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED: RunStatus.CANCELLED,
}

Activity = tuple[str, str, bool]
"""An activity's id and type, and whether it is local."""


class HistoryParser:
    """Turns history events into a view. Pages are in `gatepost.record` markers and in activities' inputs."""

    def __init__(
        self,
        converter: DataConverter,
        namespace: str,
        run_id: str,
        execution_id: str | None,
        on_step: OnStep | None,
        part_store: PartStore | None,
    ) -> None:
        self._converter, self._namespace, self._part_store = converter, namespace, part_store
        self._run_id, self._execution_id, self._on_step = run_id, execution_id, on_step
        self._scheduled: dict[int, Activity] = {}
        self._results: dict[str, tuple[Activity, Payload]] = {}
        self._ours = self._worked = self._in_task = self._marked = False
        self._completed_at: datetime | None = None
        self.task_queue, self.decoded_bytes = "", 0
        self.view: RunView

    def foreign(self, task_queue: str | None) -> bool:
        """Whether this is some other program's workflow, which must not be signalled, cancelled or deleted.

        A run's first workflow task records `gatepost.begin`. Until then, only the way it was started can tell.
        """
        if self._ours or self._worked:
            return not self._ours and not self._in_task
        return not (
            self._marked
            or self.view.begun
            or self.view.graph in ids.WITHOUT_GRAPH
            or task_queue in (None, self.task_queue)
        )

    async def take(self, event: HistoryEvent) -> None:
        kind = event.event_type
        if not self._ours:
            self._before_begin(event)
        if kind == _E.EVENT_TYPE_MARKER_RECORDED:
            await self._marker(event)
        elif kind == _E.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
            scheduled = event.activity_task_scheduled_event_attributes
            activity = self._scheduled[event.event_id] = (
                scheduled.activity_id,
                scheduled.activity_type.name,
                False,
            )
            if self._ours and len(scheduled.input.payloads) == 2:
                await self._page(activity, scheduled.input.payloads[1], event)
        elif kind == _E.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
            completed = event.activity_task_completed_event_attributes
            self._keep(self._scheduled.pop(completed.scheduled_event_id), list(completed.result.payloads))
        elif kind == _E.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
            await self._started(event)
        elif kind == _E.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
            await self._signalled(event)
        else:
            self._outside(event)

    def _before_begin(self, event: HistoryEvent) -> None:
        """On a very slow worker `gatepost.begin` outlasts a task, and the next one starts in the same write."""
        if event.event_type == _E.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
            self._worked, self._in_task = True, False
            self._completed_at = _time(event)
        elif event.event_type == _E.EVENT_TYPE_WORKFLOW_TASK_STARTED and self._completed_at:
            self._in_task = self._in_task or _time(event) - self._completed_at < SAME_WRITE

    def _outside(self, event: HistoryEvent) -> None:
        """What workers and others did to the execution, and how it closed."""
        kind, view = event.event_type, self.view
        if kind == _E.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED:
            view.cancelling = True
        elif kind in (_E.EVENT_TYPE_WORKFLOW_TASK_STARTED, _E.EVENT_TYPE_WORKFLOW_TASK_COMPLETED):
            # A failure does not end it: an older server shows the retry's start only once the retry is over.
            view.mid_task = kind == _E.EVENT_TYPE_WORKFLOW_TASK_STARTED
        elif kind == _E.EVENT_TYPE_WORKFLOW_TASK_FAILED:
            failed = event.workflow_task_failed_event_attributes
            if failed.cause == WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW:
                view.reset_from.append(failed.base_run_id)
                view.execution_id = self._execution_id or failed.new_run_id
        elif kind == _E.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW:
            view.continued(event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id)
        elif kind in _CLOSINGS:
            view.close(_CLOSINGS[kind], _why_closed(event), _time(event))

    async def _started(self, event: HistoryEvent) -> None:
        started = event.workflow_execution_started_event_attributes
        self.task_queue, self._marked = started.task_queue.name, MARK in started.memo.fields
        context = WorkflowSerializationContext(namespace=self._namespace, workflow_id=self._run_id)
        args = await decode_payloads(self._converter.with_context(context), started.input.payloads)
        self.decoded_bytes += sum(map(len, args))
        execution_id = self._execution_id or started.original_execution_run_id
        self.view = RunView(self._run_id, started.workflow_type.name, execution_id, _time(event), args, self._on_step)
        self.view.first_execution_id = started.first_execution_run_id
        self.view.skip_context = self._part_store is None
        if self._part_store:
            self.view.fetched = (
                await self._part_store.fetch(self._run_id, self.view.position.root.context.parts)
            ).copy()

    async def _signalled(self, event: HistoryEvent) -> None:
        signalled = event.workflow_execution_signaled_event_attributes
        context = WorkflowSerializationContext(namespace=self._namespace, workflow_id=self._run_id)
        try:
            args = await decode_payloads(self._converter.with_context(context), signalled.input.payloads)
        except Unreadable:
            args = []  # any program can send a signal, and one that cannot be decoded must not hide the run
        self.view.signalled(_time(event), signalled.signal_name, args)

    async def _marker(self, event: HistoryEvent) -> None:
        marker = event.marker_recorded_event_attributes
        if marker.marker_name != "core_local_activity":
            return
        about = from_json(marker.details["data"].payloads[0].data)
        self._ours = self._ours or about["activity_type"] == BEGIN
        if not self._ours or "result" not in marker.details:
            return
        activity = (about["activity_id"], about["activity_type"], True)
        if about["activity_type"] == RECORD:
            await self._page(activity, marker.details["result"].payloads[0], event)
        else:
            self._keep(activity, list(marker.details["result"].payloads))

    def _keep(self, activity: Activity, payloads: list[Payload]) -> None:
        if payloads:
            # A copy, so that the rest of the history's page can be freed.
            self._results[activity[0]] = activity, Payload.FromString(payloads[0].SerializeToString())

    async def _page(self, activity: Activity, payload: Payload, event: HistoryEvent) -> None:
        data, pages = json_map(await self._decode(activity, payload), self._run_id), self.view.pages
        for id in pages.results_for(data):
            pages.take_result(await self._decode(*self._results[id]))
        page = pages.read(data)
        named = [move.task for move in page.moves if isinstance(move, ResultApplied)]
        self.view.read(page, {id: await self._decode(*self._results.pop(id)) for id in named}, _time(event))

    async def _decode(self, activity: Activity, payload: Payload) -> bytes:
        converter = self._converter
        if converter.payload_codec:
            context = ActivitySerializationContext(
                namespace=self._namespace,
                workflow_id=self._run_id,
                workflow_type=self.view.graph,
                activity_id=activity[0],
                activity_type=activity[1],
                activity_task_queue=self.task_queue,
                is_local=activity[2],
            )
            converter = converter.with_context(context)
        [data] = await decode_payloads(converter, [payload])
        self.decoded_bytes += len(data)
        return data


def _time(event: HistoryEvent) -> datetime:
    return event.event_time.ToDatetime(UTC)


def _why_closed(event: HistoryEvent) -> str | None:
    if event.event_type == _E.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED:
        terminated = event.workflow_execution_terminated_event_attributes
        return (
            f"Terminated in Temporal by {terminated.identity or 'the server'}: {terminated.reason or 'no reason given'}"
        )
    if event.event_type == _E.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT:
        return "The workflow reached the timeout that it was started with."
    return event.workflow_execution_failed_event_attributes.failure.message or None
