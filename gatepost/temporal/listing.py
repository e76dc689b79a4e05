"""Lists runs and open requests from Temporal's visibility store. A listing lags, so nothing is decided from one."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta

from pydantic import TypeAdapter
from temporalio.api.enums.v1 import WorkflowExecutionStatus as Execution
from temporalio.api.workflow.v1 import WorkflowExecutionInfo
from temporalio.api.workflowservice.v1 import ListWorkflowExecutionsRequest
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.converter import DataConverter, WorkflowSerializationContext

from gatepost.core.client.backend import Listed, Waiting
from gatepost.core.model import ids
from gatepost.core.model.errors import Invalid
from gatepost.core.model.request import Request
from gatepost.core.model.run import RunStatus, RunSummary
from gatepost.core.protocol.version import ENGINE, TooNew, decode
from gatepost.temporal.codec import decode_payloads
from gatepost.temporal.rpc import backing_off
from gatepost.temporal.visibility import CLOSED, exact, in_any_division, narrowing, quoted
from gatepost.temporal.workflows.attributes import INBOX, MARK, REQUESTS, STARTER, STATUS, WAITING_FOR, Settled, starter

Rows = AsyncIterator[WorkflowExecutionInfo]
Pages = AsyncGenerator[Sequence[WorkflowExecutionInfo]]

MAY_HAVE_SETTLED = f"(WorkflowType != '{ids.APPROVAL}' OR {INBOX.name} IS NULL)"
"""An approval outside a graph has one request, so while that is open it has settled nothing."""
_REQUESTS = TypeAdapter(list[Request])
_OPEN = "ExecutionStatus = 'Running'"
_NOT_OPEN = "ExecutionStatus != 'Running'"
_BY_STATUS = {
    None: "ExecutionStatus != 'ContinuedAsNew'",
    RunStatus.RUNNING: _OPEN,
    RunStatus.WAITING: f"{_OPEN} AND {STATUS.name} = 'waiting'",
    RunStatus.STALLED: f"{_OPEN} AND {STATUS.name} = 'stalled'",
    RunStatus.COMPLETED: f"{STATUS.name} = 'completed'",
    RunStatus.REJECTED: f"{STATUS.name} = 'rejected'",
    RunStatus.EXPIRED: f"({STATUS.name} = 'expired' OR ExecutionStatus = 'TimedOut')",
    RunStatus.FAILED: f"(ExecutionStatus = 'Failed' OR {STATUS.name} = 'failed')",
    RunStatus.CANCELLED: f"(ExecutionStatus IN ('Canceled', 'Terminated') OR {STATUS.name} = 'cancelled')",
}
_COMPLETED = Execution.WORKFLOW_EXECUTION_STATUS_COMPLETED
_AT_REST = (RunStatus.WAITING, RunStatus.STALLED)
_QUERYABLE = datetime(2000, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)
"""Temporal counts nanoseconds in 64 bits."""
_CLOSED = {
    Execution.WORKFLOW_EXECUTION_STATUS_FAILED: RunStatus.FAILED,
    Execution.WORKFLOW_EXECUTION_STATUS_CANCELED: RunStatus.CANCELLED,
    Execution.WORKFLOW_EXECUTION_STATUS_TERMINATED: RunStatus.CANCELLED,
    Execution.WORKFLOW_EXECUTION_STATUS_TIMED_OUT: RunStatus.EXPIRED,
}


class Listing:
    def __init__(self, temporal: Client, task_queue: str) -> None:
        self._temporal, self._task_queue = temporal, task_queue
        self._ours = narrowing("TaskQueue", task_queue)

    async def runs(self, graph: str | None, status: RunStatus | None, by: str | None) -> AsyncIterator[RunSummary]:
        terms = [self._ours, _BY_STATUS[status]]
        terms += [narrowing("WorkflowType", graph)] if graph else []
        terms += [f"{STARTER.name} = '{starter(by)}'"] if by else []
        seen: set[str] = set()
        async for page in self._pages(" AND ".join(terms), 200):
            found = [_summary(info) for info in page if self._holds(info) and graph in (None, info.type.name)]
            replaced = await self._replaced(found) if status and status.ended else set()
            for summary in found:
                if (
                    status in (None, summary.status)
                    and summary.run_id not in seen
                    and summary.execution_id not in replaced
                ):
                    seen.add(summary.run_id)
                    yield summary

    @property
    def waiting_query(self) -> str:
        return f"{self._ours} AND {_OPEN} AND {INBOX.name} = 'open'"

    def closed_query(self, since: datetime) -> str:
        return f"{self._ours} AND {CLOSED} AND CloseTime > '{since.isoformat()}'"

    async def rows(self, query: str, *, read_ahead: bool = False) -> AsyncIterator[WorkflowExecutionInfo]:
        """`read_ahead` is for a caller who will take them all."""
        pages = self._pages(query, 1000)
        async for page in _reading_ahead(pages) if read_ahead else pages:
            for info in filter(self._holds, page):
                yield info

    async def open_rows(self, key: str, term: str) -> AsyncGenerator[WorkflowExecutionInfo]:
        """The open runs that match both, at the cost of the open workflows that match `key`, an equality.

        Asked for open ones alone, a database would go on through every closed one. But it lists those last, so the
        first of them shows where to stop.
        """
        ours = narrowing("TaskQueue", self._task_queue, "STARTS_WITH")
        query = f"{key} AND {ours} AND {in_any_division(term, _NOT_OPEN)}"
        async with aclosing(self._pages(query, 1000, first=20)) as pages:
            async for page in pages:
                for info in page:
                    if info.HasField("close_time"):  # not the status: one that an operator has paused is still open
                        return
                    if info.status == Execution.WORKFLOW_EXECUTION_STATUS_RUNNING and self._holds(info):
                        yield info

    async def waiting(self, rows: Rows | None = None, seen: set[str] | None = None) -> AsyncIterator[Waiting]:
        """The runs of these rows, or all with an open request. Those in `seen` are left out, and the rest added."""
        seen = set() if seen is None else seen
        async for info in rows or self.rows(self.waiting_query, read_ahead=True):
            if (run_id := info.execution.workflow_id) not in seen:
                seen.add(run_id)
                yield Waiting(run_id, await self._requests(info))

    async def settling(self, rows: Rows | None = None) -> AsyncIterator[Listed]:
        """The executions of these rows, or all open ones, that may have settled a request."""
        async for info in rows or self.rows(f"{self._ours} AND {_OPEN} AND {MAY_HAVE_SETTLED}"):
            settled = await self._settled(info)
            if info.status != Execution.WORKFLOW_EXECUTION_STATUS_RUNNING:
                yield _listed(info, settled, info.close_time.ToDatetime(UTC))
            elif settled is None or _keyword(info, STATUS.name) not in _AT_REST:
                yield _listed(info, settled, None)
            elif settled.latest:
                yield _listed(info, settled, settled.latest)

    async def count(self, query: str) -> int:
        return (await backing_off(self._temporal, lambda: self._temporal.count_workflows(query))).count

    async def sample(self, query: str, attribute: str, size: int) -> list[str]:
        """The attribute's values in the executions that were started last."""
        async with aclosing(self._pages(query, size)) as pages:
            return [value for info in await anext(pages, []) if (value := _keyword(info, attribute))]

    async def closed_executions(
        self, since: datetime | None, until: datetime | None, margin: timedelta
    ) -> AsyncIterator[Listed]:
        terms = [self._ours, CLOSED]
        terms += [f"CloseTime >= '{_queryable(since, -margin)}'"] if since else []
        terms += [f"StartTime <= '{_queryable(until, margin)}'"] if until else []
        async for page in self._pages(" AND ".join(terms), 500, first=100):
            for info in filter(self._holds, page):
                yield _listed(info, await self._settled(info), info.close_time.ToDatetime(UTC))

    async def executions(self, run_id: str) -> list[str]:
        return [execution_id for id, execution_id in await self._by_id(run_id, "=") if id == run_id]

    async def starting_with(self, prefix: str) -> list[tuple[str, str]]:
        """The workflow id and execution id of each execution whose workflow id starts so."""
        return [each for each in await self._by_id(prefix, "STARTS_WITH") if each[0].startswith(prefix)]

    async def open_since_before(self, time: datetime) -> AsyncIterator[str]:
        """The ids of this task queue's open workflows that started before then."""
        async for page in self._pages(f"{self._ours} AND {_OPEN} AND StartTime < '{time.isoformat()}'", 1000):
            for info in page:
                yield info.execution.workflow_id

    async def closed_since(self, time: datetime) -> AsyncIterator[str]:
        """The ids of this task queue's workflows that have closed an execution since then."""
        async for page in self._pages(self.closed_query(time), 1000):
            for info in page:
                yield info.execution.workflow_id

    async def _by_id(self, text: str, operator: str) -> list[tuple[str, str]]:
        pages = self._pages(narrowing("WorkflowId", text, operator), 1000)
        return [(info.execution.workflow_id, info.execution.run_id) async for page in pages for info in page]

    def _holds(self, info: WorkflowExecutionInfo) -> bool:
        return info.task_queue == self._task_queue and _may_be_a_run(info)

    async def _requests(self, info: WorkflowExecutionInfo) -> list[Request] | None:
        if REQUESTS not in info.memo.fields:
            return None
        [memo] = await decode_payloads(self._converter(info), [info.memo.fields[REQUESTS]])
        listed = memo.startswith(b"[")  # else it is the note that they are too large
        return decode(_REQUESTS, memo, f"A request of run {info.execution.workflow_id}") if listed else None

    async def _settled(self, info: WorkflowExecutionInfo) -> Settled | None:
        if WAITING_FOR in info.memo.fields:
            # Whatever the codec raises, the history is then read, and that says what is wrong.
            with suppress(Exception):
                [value] = await self._converter(info).decode([info.memo.fields[WAITING_FOR]], [RawValue])
                return Settled.on(value)
        return None

    def _converter(self, info: WorkflowExecutionInfo) -> DataConverter:
        converter = self._temporal.data_converter
        if not converter.payload_codec:
            return converter
        namespace, run_id = self._temporal.namespace, info.execution.workflow_id
        return converter.with_context(WorkflowSerializationContext(namespace=namespace, workflow_id=run_id))

    async def _replaced(self, ended: Sequence[RunSummary]) -> set[str]:
        """The executions that a retry or a reset has followed with another."""
        if not ended:
            return set()
        ids = ", ".join(quoted(summary.run_id) for summary in ended)
        odd = {narrowing("WorkflowId", summary.run_id) for summary in ended if not exact(summary.run_id)}
        named = " OR ".join([f"WorkflowId IN ({ids})", *odd])
        latest: dict[str, str] = {}
        async for page in self._pages(f"({named}) AND {_BY_STATUS[None]}", 1000):
            for info in page:
                latest.setdefault(info.execution.workflow_id, info.execution.run_id)
        return {each.execution_id for each in ended if latest.get(each.run_id, each.execution_id) != each.execution_id}

    async def _pages(self, query: str, size: int, first: int = 0) -> Pages:
        """For a reader that may stop early, the pages grow to their size from that of the `first`."""
        temporal = self._temporal
        request = ListWorkflowExecutionsRequest(namespace=temporal.namespace, query=query, page_size=first or size)
        while True:
            try:
                response = await backing_off(
                    temporal, lambda: temporal.workflow_service.list_workflow_executions(request, retry=True)
                )
            except Invalid as error:
                if "search attribute" in str(error) and "Gatepost" in str(error):
                    return  # no worker has ever run here, so no run has ever paused
                raise
            yield response.executions
            if not response.next_page_token:
                return
            request.next_page_token, request.page_size = response.next_page_token, min(5 * request.page_size, size)


async def _reading_ahead(pages: Pages) -> Pages:
    """The server finds the next page while the caller parses this one."""
    following = asyncio.ensure_future(anext(pages, None))
    try:
        while (page := await following) is not None:
            following = asyncio.ensure_future(anext(pages, None))
            await asyncio.sleep(0)  # so that it is asked for now
            yield page
    finally:
        following.cancel()


def _may_be_a_run(info: WorkflowExecutionInfo) -> bool:
    """The app's own workflows may share the task queue. A run never completes without writing its status."""
    unsigned = info.status == _COMPLETED and STATUS.name not in info.search_attributes.indexed_fields
    return not unsigned and not info.execution.workflow_id.startswith(ids.RESERVED)


def _listed(info: WorkflowExecutionInfo, settled: Settled | None, latest: datetime | None) -> Listed:
    return Listed(
        info.execution.workflow_id,
        info.execution.run_id,
        earliest=settled.earliest if settled else info.start_time.ToDatetime(UTC),
        latest=latest,
        closed=info.status != Execution.WORKFLOW_EXECUTION_STATUS_RUNNING,
        surely_a_run=MARK in info.memo.fields or STATUS.name in info.search_attributes.indexed_fields,
    )


def _queryable(time: datetime, margin: timedelta) -> str:
    first, last = _QUERYABLE
    return (min(max(time, first), last).astimezone(UTC) + margin).isoformat()


def _keyword(info: WorkflowExecutionInfo, name: str) -> str | None:
    attributes = info.search_attributes.indexed_fields
    value: str | None = json.loads(attributes[name].data) if name in attributes else None
    return value


def _summary(info: WorkflowExecutionInfo) -> RunSummary:
    ended = info.status != Execution.WORKFLOW_EXECUTION_STATUS_RUNNING
    return RunSummary(
        run_id=info.execution.workflow_id,
        graph=info.type.name,
        status=_CLOSED.get(info.status) or _written_status(info),
        execution_id=info.execution.run_id,
        started_at=info.start_time.ToDatetime(UTC),
        ended_at=info.close_time.ToDatetime(UTC) if ended else None,
    )


def _written_status(info: WorkflowExecutionInfo) -> RunStatus:
    written = _keyword(info, STATUS.name)
    try:
        return RunStatus(written or "running")
    except ValueError:
        raise TooNew(f"Run {info.execution.workflow_id}", ENGINE, f"the status {written!r}") from None
