"""Standing approvals as Temporal workflows, one for each action. `workflows/grants.py` is the other end."""

import asyncio
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowHandle,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import RawValue
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCError

from gatepost.core.model.errors import NotFound, Unavailable
from gatepost.core.model.grant import GRANTS, Grant
from gatepost.core.model.signals import WAKE
from gatepost.core.protocol.grant_records import Answer, Confirm, CounterView, Draw, GrantsInForce
from gatepost.core.protocol.lineage import Lineage
from gatepost.core.protocol.version import decode
from gatepost.temporal.codec import decode_payloads, json_map
from gatepost.temporal.grant_history import CounterParser
from gatepost.temporal.lineage import read_lineage
from gatepost.temporal.listing import Listing
from gatepost.temporal.rpc import ANSWER_SECONDS, backing_off, patiently, reaching
from gatepost.temporal.visibility import narrowing
from gatepost.temporal.workflows.grants import ASK, IN_FORCE
from gatepost.temporal.workflows.payloads import raw, unwrap, wrap

ASK_SECONDS = 25.0
ASKS_AT_ONCE = 8
"""Temporal lets a workflow have ten updates in flight."""
FOLLOW_SECONDS = 120.0


class TemporalGrants:
    def __init__(self, temporal: Client, task_queue: str) -> None:
        self._temporal, self._task_queue = temporal, task_queue
        self._prefix = f"{GRANTS}/{task_queue}/"
        self._slots: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(ASKS_AT_ONCE))
        self._granted: set[str] = set()

    @property
    def now(self) -> datetime:
        return datetime.now(UTC)

    async def send(self, action: str, name: str, payload: bytes) -> str:
        async with reaching(self._temporal, action, 2 * ANSWER_SECONDS):
            handle = await patiently(
                lambda: self._temporal.start_workflow(
                    GRANTS,
                    id=self._prefix + action,
                    task_queue=self._task_queue,
                    start_signal=name,
                    start_signal_args=[raw(payload)],
                    task_timeout=timedelta(seconds=5),
                )
            )
        assert handle.result_run_id
        return handle.result_run_id

    async def open(self, action: str) -> str:
        await self.send(action, WAKE, b"null")
        return (await self.lineage(action)).first

    async def lineage(self, action: str) -> Lineage:
        return await read_lineage(self._temporal, self._task_queue, self._prefix + action)

    async def judged(self, action: str, execution_id: str, digest: str) -> CounterView:
        parser = CounterParser(self._temporal, self._prefix + action)
        async with reaching(self._temporal, action, FOLLOW_SECONDS):
            async for event in self._handle(action, execution_id).fetch_history_events(wait_new_event=True):
                await parser.take(event)
                if verdict := parser.view.verdicts.get(digest):
                    self._granted |= {action} if verdict.grant else set()
                    return parser.view
        raise Unavailable(f"The workflow that counts the grants of {action} was ended in Temporal, and they with it.")

    async def in_force(self, action: str) -> Sequence[Grant]:
        temporal, id = self._temporal, self._prefix + action
        try:
            async with reaching(temporal, action):
                described = await self._handle(action).describe()
        except NotFound:
            return ()
        memo = described.raw_info.memo.fields
        if described.status is not WorkflowExecutionStatus.RUNNING or IN_FORCE not in memo:
            return ()
        context = WorkflowSerializationContext(namespace=temporal.namespace, workflow_id=id)
        [data] = await decode_payloads(temporal.data_converter.with_context(context), [memo[IN_FORCE]])
        return decode(GrantsInForce, json_map(data, id), f"The grants of {action}").grants

    async def ask(self, action: str, question: Draw | Confirm, first: str | None = None) -> Answer:
        """Asking again does no harm, so it outlasts a rollover, a full queue of updates and the loss of a worker."""
        async with reaching(self._temporal, action, ASK_SECONDS), self._slots[action]:
            while (answer := await self._try_asking(action, question, first)) is None:
                if not await self.in_force(action):
                    return Answer(time=self.now)
                await asyncio.sleep(random.uniform(0.05, 0.5))
            return answer

    async def actions(self, *, ended: bool) -> list[str]:
        terms = [f"WorkflowType = '{GRANTS}'", narrowing("TaskQueue", self._task_queue)]
        query = " AND ".join(
            [*terms, "ExecutionStatus != 'ContinuedAsNew'" if ended else "ExecutionStatus = 'Running'"]
        )

        async def ids() -> set[str]:
            return {each.id async for each in self._temporal.list_workflows(query)}

        names = {id.removeprefix(self._prefix) for id in await backing_off(self._temporal, ids)}
        # The listing may not have a counter yet that this client has just started.
        return sorted({name for name in names if "/" not in name} | self._granted)

    async def views(self, action: str, since: datetime | None = None) -> AsyncIterator[CounterView]:
        seen: set[str] = set()
        async for parser in self._executions(action, seen):
            seen.add(parser.execution_id)
            yield parser.view
            if since and parser.started_at and parser.started_at < since:
                return

    async def _executions(self, action: str, seen: set[str]) -> AsyncIterator[CounterParser]:
        """A rollover names the execution before it. Only a listing finds those before a counter last ended."""
        parser = await self._read(action, None)
        while parser:
            yield parser
            parser = await self._read(action, parser.previous) if parser.previous else None
        for id in await Listing(self._temporal, self._task_queue).executions(self._prefix + action) if seen else ():
            if id not in seen and (parser := await self._read(action, id)):
                yield parser

    async def _read(self, action: str, execution_id: str | None) -> CounterParser | None:
        parser = CounterParser(self._temporal, self._prefix + action)
        with suppress(NotFound):
            async with reaching(self._temporal, action, 3 * ANSWER_SECONDS):
                async for event in self._handle(action, execution_id).fetch_history_events():
                    await parser.take(event)
                return parser
        return None

    async def _try_asking(self, action: str, question: Draw | Confirm, first: str | None) -> Answer | None:
        handle = self._temporal.get_workflow_handle(self._prefix + action, first_execution_run_id=first)
        try:
            answer = await handle.execute_update(ASK, wrap(question), result_type=RawValue)
        except (RPCError, WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError):
            if (task := asyncio.current_task()) and task.cancelling():  # the SDK makes a cancel an error of its own
                raise asyncio.CancelledError from None
            return None
        return decode(Answer, unwrap(answer), f"An answer about the grants of {action}")

    def _handle(self, action: str, execution_id: str | None = None) -> WorkflowHandle[object, object]:
        return self._temporal.get_workflow_handle(self._prefix + action, run_id=execution_id)
