"""Takes the `message` signal: a message of a conversation, or an event of a topic."""

from dataclasses import dataclass
from datetime import datetime

from gatepost.core.engine.run_state import RunState
from gatepost.core.engine.waits import Waits, unfit
from gatepost.core.model import limits
from gatepost.core.model.errors import clip
from gatepost.core.model.events import EventKind
from gatepost.core.model.message import Message
from gatepost.core.model.receipt import Code, Refusal
from gatepost.core.model.received import Received
from gatepost.core.model.serialization import dump
from gatepost.core.model.signals import EventSignal, MessageSignal
from gatepost.core.protocol.activities import ActivityResult, ActivityTask, CheckResult, Failure
from gatepost.core.protocol.journal import EventBuffered, MessageBuffered
from gatepost.core.protocol.snapshot import Job


@dataclass(frozen=True)
class PendingMessage:
    """It waits for its `task`, which finds out when it came, or whether it fits what the `listener` expects."""

    task: ActivityTask
    signal: MessageSignal
    listener: Job | None
    seen: datetime


class MessageHandler:
    def __init__(self, run: RunState, waits: Waits) -> None:
        self._run, self._waits = run, waits

    def receive(self, signal: MessageSignal, index: int, seen: datetime) -> PendingMessage | None:
        """An event that a node already waits for is checked first, so that its sender hears if it does not fit."""
        waits, data = self._waits, signal.data if isinstance(signal, EventSignal) else None
        listener = waits.next_listener(signal.topic) if isinstance(signal, EventSignal) else None
        listener, late = listener if listener and waits.expects(listener) else None, waits.overdue(seen)
        if listener or late:
            task = waits.check(self._run.task_id(), listener, data, index if late else None)
            return PendingMessage(task, signal, listener, seen)
        self._buffer(signal, seen)
        return None

    def judge(self, pending: PendingMessage, result: ActivityResult | Failure) -> None:
        """One that could not be checked is kept, and is checked again when it is taken."""
        run, checked = self._run, result if isinstance(result, CheckResult) else CheckResult()
        if checked.arrival:
            # Not up to `seen`: signals that beat their deadlines may be queued behind this one.
            run.tick(checked.arrival.time)
        if checked.errors and pending.listener and pending.listener.key in run.jobs.waiting:
            run.requests.refuse(pending.signal, Refusal(Code.INVALID, f"The event {unfit(checked)}", checked.errors))
        else:
            self._buffer(pending.signal, checked.arrival.time if checked.arrival else pending.seen)

    def _buffer(self, signal: MessageSignal, time: datetime) -> None:
        run, topic = self._run, None
        move: EventBuffered | MessageBuffered
        if isinstance(signal, EventSignal):
            topic = signal.topic
            event = Received(topic=topic, data=signal.data, text=signal.text, by=signal.by, time=time)
            move, size, text = EventBuffered(move="arrived", event=event), len(dump(event)), _summary(signal)
        else:
            message = Message(role="user", text=signal.text, by=signal.by)
            move, size, text = MessageBuffered(move="buffered", message=message), len(dump(message)), signal.text
        if refusal := self._cannot_buffer(topic) or run.no_room(size):
            run.requests.refuse(signal, refusal)
            return
        receipt = run.receipts.accept(signal)
        run.journal.event(EventKind.MESSAGE_RECEIVED, signal, topic=topic, text=clip(text, 200), receipt=receipt)
        run.journal.judged(run.journal.seq)
        run.make(move)
        self._waits.deliver(topic)

    def _cannot_buffer(self, topic: str | None) -> Refusal | None:
        run = self._run
        if run.stopping:
            return Refusal(Code.NOTHING_OPEN, "The run has ended, and takes no more messages.")
        if len(run.position.events if topic else run.position.buffer) < limits.BUFFERED_MESSAGES:
            return None
        if topic and self._waits.next_listener(topic):
            return None  # or events that nobody wants would keep out the one that the run waits for
        unread = "unread" if run.upgrade(2) else "waiting to be heard"  # as older histories have it
        what = "events" if topic else "messages"
        return Refusal(Code.INVALID, f"{limits.BUFFERED_MESSAGES:,} {what} are {unread}, which is the limit.")


def _summary(signal: EventSignal) -> str:
    parts = [signal.text, None if signal.data is None else dump(signal.data).decode()]
    return " ".join([f"{signal.topic}:" if any(parts) else signal.topic, *filter(None, parts)])
