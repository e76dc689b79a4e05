"""The main loop of one execution. The Temporal workflow and the in-memory client fill in how to wait and run."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import cast

from gatepost.core.engine.journal import PAGE_BYTES
from gatepost.core.engine.payload_writer import PayloadWriter
from gatepost.core.engine.run_state import ExecutionInfo
from gatepost.core.engine.scheduler import Scheduler
from gatepost.core.engine.signal_handler import IncomingSignal, read_report
from gatepost.core.model.events import SETTLING, Event
from gatepost.core.model.push_config import status_changed
from gatepost.core.model.run import RunStatus
from gatepost.core.model.serialization import dump
from gatepost.core.model.signals import Sender
from gatepost.core.protocol.activities import (
    RESULTS,
    TOO_NEW,
    ActivityResult,
    ActivityTask,
    BeginResult,
    EventBatch,
    Failure,
    ResetResult,
)
from gatepost.core.protocol.context_data import ContextData
from gatepost.core.protocol.journal import Page
from gatepost.core.protocol.offload import Part
from gatepost.core.protocol.packing import SINCE, is_packed
from gatepost.core.protocol.snapshot import Snapshot, read_snapshot
from gatepost.core.protocol.values import Values
from gatepost.core.protocol.version import Unreadable, decode

UNWRITTEN_ENTRIES = 100
ROLLOVER_BYTES = 8_000_000
OVERDUE = 4
"""At this many times the rollover's size, new work is held back until what is running has finished."""
LOCAL_STRETCH = timedelta(seconds=1)
"""While a request is open, local nodes run for this long, and the next is then an ordinary activity."""
URGENT_ROLLOVER_BYTES = 40_000_000
URGENT_ROLLOVER_SIGNALS = 9_000
"""Near Temporal's own limits a rollover no longer waits for nodes, which then run again."""
FLOOD_SIGNALS = 2_000
FLOOD_BYTES = 12_000_000
"""After this much of signals in one execution, a rollover waits for no action and no listener either."""
CARRIED_OUTBOX_BYTES = 200_000


@dataclass(frozen=True)
class Finished:
    task: ActivityTask
    result: bytes | Failure


@dataclass(frozen=True)
class Published:
    """The last batch of events has been queued for delivery."""


Input = IncomingSignal | Finished | Published | datetime
"""A time says that a timer fired, and that every signal received before then is ahead of it in the queue."""


class Driver(ABC):
    """Handlers only append to `inputs`, or set `cancelled` or `was_reset`. Nothing else happens outside `drive`.

    Local tasks run one at a time, in line. That keeps the order of commands the same on every replay, however
    Temporal groups their results, and bounds what one workflow task can write.
    """

    def __init__(self, info: ExecutionInfo, snapshot: Snapshot | None, values: Values) -> None:
        """`values` are those of the snapshot."""
        self.run = Scheduler(info, snapshot)
        self.writer = PayloadWriter(values, self.run.requests.listed, self.run.upgrade)
        self.inputs: deque[Input] = deque()
        self.cancelled: tuple[Sender, str] | None = None
        self.was_reset = False
        self.history_events = 0
        self.history_bytes = 0
        self._outbox: deque[Event] = deque(snapshot.outbox if snapshot else ())
        self._publishing = False
        self._offloaded = False
        self._signals_taken = self._signal_bytes = 0
        self._flooded = False
        self._woke_at = info.started_at
        self._notified: tuple[object, ...] = ()

    @abstractmethod
    def now(self) -> datetime: ...

    @abstractmethod
    async def call(self, task: ActivityTask) -> bytes | Failure:
        """Run a local task."""

    @abstractmethod
    async def start(self, task: ActivityTask, page: Page | None) -> None:
        """Store the page and start the task, both or neither. Its end is a `Finished` input."""

    @abstractmethod
    def abandon(self, task: ActivityTask) -> None: ...

    @abstractmethod
    async def record(self, page: Page) -> None: ...

    @abstractmethod
    async def publish(self, batch: EventBatch) -> None:
        """Start queueing the events for delivery. Its end is a `Published` input."""

    @abstractmethod
    async def read_reset(self) -> ResetResult:
        """After a reset: find out what it cut off."""

    @abstractmethod
    async def idle(self) -> None:
        """Show the run in listings, and wait until `has_input`, with a timer set for `run.due()`."""

    async def make_room(self) -> None:  # noqa: B027
        """A chance to store what has been written so far, before it is too much to store at once."""

    async def offload(self, context: ContextData) -> tuple[Part, ...]:
        """Put the context's full parts in the payload store. Without them, the snapshot carries it all."""
        return ()

    def has_input(self) -> bool:
        return bool(self.inputs) or self.was_reset or (self.cancelled is not None and not self.run.stopping)

    async def drive(self, args: Sequence[bytes]) -> Snapshot | None:
        """Go on until the run has ended, or should roll over with the snapshot that this returns."""
        if latest := await self._begin(args):
            reports = (read_report(each) for each in self.inputs if isinstance(each, IncomingSignal))
            return self.run.superseded(latest, tuple(filter(None, reports)))
        run = self.run
        while True:
            await self.make_room()
            await self._interrupts()
            if self.inputs:
                await self._take(self.inputs.popleft())
            elif self._must_write():
                await self._write()
            elif self._outbox and not self._publishing and not self._carries_outbox():
                await self._publish()
            elif self._near_limits() and (tasks := run.jobs.take_back_nodes()):
                run.abandoned += tasks
            elif self._flooded and run.stopping and run.jobs.with_workers:
                run.give_up_actions("a flood of signals left the ending run no time to wait for it.")
            elif not self._holding() and (task := run.take(locally=not self._keeps_people_waiting())):
                await self._launch(task)
            elif run.journal.behind(*run.status):
                await self._write()
            elif not self._may_close():
                await self.idle()
                self._woke_at = self.now()
                await self._look_behind_signal()
            elif self._should_offload():
                self._offloaded, root = True, run.position.root
                root.context = root.context.without(await self.offload(root.context))
            else:
                return None if run.stopping else run.snapshot().model_copy(update={"outbox": tuple(self._outbox)})

    async def _look_behind_signal(self) -> None:
        """Temporal wakes a run for a signal before it tells of a reset or a cancel that came with it, and nothing
        may happen in between. Any local task lets those catch up: the signal's check, or else an empty page.
        """
        first = self.inputs[0] if self.inputs else None
        if isinstance(first, IncomingSignal) and not self.run.signals.needs_check(first):
            await self.record(self._empty_page())

    def _empty_page(self) -> Page:
        status, error = self.run.journal.written
        return Page(journal=self.run.journal.version, status=status, error=error)

    async def _begin(self, args: Sequence[bytes]) -> Snapshot | None:
        """Returns the run's latest ending, if this execution was started from an earlier one."""
        after = self.predecessor()
        task = self.run.opening(args, reset=self.restarted(), after=after)
        result = await self._call(task)
        if (
            after
            and isinstance(result, Failure)
            and not (result.final or result.how == "fatal")
            and self.run.upgrade(2)
        ):
            # To end now could hide an execution that came between. This fails the workflow task, which is retried.
            raise RuntimeError(f"It is not known whether the run has moved on meanwhile: {result.message}")
        if isinstance(result, BeginResult) and result.superseded_by:
            return read_snapshot(self.run.run_id, [dump(result.superseded_by)])
        if isinstance(result, BeginResult) and result.reset:
            await self._reset()
        self.run.begin(task, result)
        return None

    def predecessor(self) -> str | None:
        """The closed execution that a client started this one after, if the backend could not check that it did."""
        return None

    def restarted(self) -> bool:
        """Whether this execution came of a reset. Only a recorded result may depend on it."""
        return False

    async def _interrupts(self) -> None:
        """A reset and a cancel go before all that is queued, so that nothing queued can start an action."""
        run = self.run
        if self.was_reset:
            await self._reset()
        run.journal.now = self.now()
        if self.cancelled:
            sender, reason = self.cancelled
            run.stop(RunStatus.CANCELLED, reason, sender=sender)
        while run.abandoned:
            self.abandon(run.abandoned.pop())

    async def _reset(self) -> None:
        cut_off = await self.read_reset()
        self.was_reset = False
        self.run.journal.now = self.now()
        self.run.reset(cut_off.seq, cut_off.note)

    async def _take(self, input: Input) -> None:
        run = self.run
        if isinstance(input, Finished):
            run.finish(input.task, self._read(input.task, input.result))
        elif isinstance(input, Published):
            self._publishing = False
        elif isinstance(input, datetime):
            run.tick(input)
        else:
            self._count(input)
            if check := run.signals.receive(input):
                result = await self._call(check.task)
                await self._interrupts()
                run.signals.judge(check, result)

    def _count(self, signal: IncomingSignal) -> None:
        self._signals_taken += 1
        self._signal_bytes += sum(map(len, signal.args))
        most = min(FLOOD_SIGNALS, 2 * self.run.position.rules.rollover_events)
        if self._signals_taken >= most or self._signal_bytes >= FLOOD_BYTES:
            self._flooded = self.run.upgrade(2)

    def _carries_outbox(self) -> bool:
        """In a flood, more signals come during each publishing, and their events would need another."""
        small = self._flooded and sum(len(dump(event)) for event in self._outbox) <= CARRIED_OUTBOX_BYTES
        return small and not self.run.stopping

    def _may_close(self) -> bool:
        run = self.run
        if self._publishing or (run.jobs.running and not self._flooded):
            return False
        return run.status[0].ended or (self._full(1) and not run.stopping)

    def _must_write(self) -> bool:
        """A task's input may refer to a value in a result, so readers are told of that first."""
        journal = self.run.journal
        return len(journal) > UNWRITTEN_ENTRIES or journal.size > PAGE_BYTES or bool(self.writer.unnamed_results)

    async def _launch(self, task: ActivityTask) -> None:
        if task.local:
            result = await self._call(task)
            self.run.finish(task, result)
        else:
            await self.start(task, self._page())

    async def _call(self, task: ActivityTask) -> ActivityResult | Failure:
        result = await self.call(task)
        self.run.journal.now = self.now()
        return self._read(task, result)

    def _read(self, task: ActivityTask, data: bytes | Failure) -> ActivityResult | Failure:
        """What a later release wrote raises, which fails the workflow task and leaves it to a newer worker."""
        if isinstance(data, Failure):
            if data.code == TOO_NEW:
                raise Unreadable(data.message)
            return data
        model, what = RESULTS[task.input.task], f"The result of activity {task.name!r}"
        result = cast(ActivityResult, decode(model, data, what, self._values_for(task, data)))
        if isinstance(result, BeginResult):
            self.run.engine = max(self.run.engine, result.engine)
        # A worker of the first release may have taken this result, and skipped what it did not know.
        self.run.upgrade(result.needs_engine)
        return result

    def _values_for(self, task: ActivityTask, result: bytes) -> Values:
        """Where a result's values go: nowhere, if a worker of the first release took it and named it to no reader."""
        if not (is_packed(result) and self.run.upgrade(SINCE)):
            return Values()
        self.writer.unnamed_results.append(task.id)
        return self.writer.values

    async def _write(self) -> None:
        await self.record(self._page() or self._empty_page())

    def _page(self) -> Page | None:
        run, page = self.run, self.run.page()
        if page and run.position.rules.listeners:
            self._outbox += page.events
        elif page and run.origin.callback_url:
            self._outbox += (event for event in page.events if event.kind in SETTLING)
        if page and run.origin.watched:
            self._notify(page.status)
        return page

    def _notify(self, status: RunStatus) -> None:
        """Queue a push notification wherever a reader finds a `StatusChange`."""
        run = self.run
        requests = ((each.id, each.stage, len(each.comments)) for each in run.requests.listed)
        key = (status, run.position.step, *requests) if status is RunStatus.WAITING else (status,)
        if key != self._notified:
            self._notified = key
            self._outbox.append(status_changed(run.run_id, run.graph, run.journal.seq, self.now()))

    async def _publish(self) -> None:
        run, events, size = self.run, [], 0
        while self._outbox and size < PAGE_BYTES:
            events.append(self._outbox.popleft())
            size += len(dump(events[-1]))
        self._publishing = True
        await self.publish(EventBatch(run_id=run.run_id, events=tuple(events), callback_url=run.origin.callback_url))

    def _full(self, times: int) -> bool:
        """With a payload store large values are not in the history, but workers and readers still hold them."""
        most, size = self.run.position.rules.rollover_events, max(self.history_bytes, self.writer.values.size)
        return self.history_events >= times * most or size >= times * ROLLOVER_BYTES or self._near_limits()

    def _should_offload(self) -> bool:
        """Once, when no task will run before the rollover. Signals may come meanwhile, so not near the limits."""
        position = self.run.position
        too_late = self._offloaded or self.run.status[0].ended or self._near_limits()
        return not too_late and position.rules.offload_bytes is not None and position.root.context.bulky

    def _keeps_people_waiting(self) -> bool:
        """During a chain of local nodes nothing is stored, no timer fires and no signal is read."""
        return bool(self.run.requests.reviews) and self.now() - self._woke_at > LOCAL_STRETCH

    def _near_limits(self) -> bool:
        urgent = self.history_bytes >= URGENT_ROLLOVER_BYTES or self._signals_taken >= URGENT_ROLLOVER_SIGNALS
        return urgent or self._flooded

    def _holding(self) -> bool:
        """Nothing starts past the run's timeout. A rollover waits for a moment with no task running."""
        return self.run.out_of_time(self.now()) or self._full(OVERDUE if self.run.jobs.running else 1)
