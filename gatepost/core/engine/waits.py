"""Waits for times, messages and events. None of them holds a worker."""

from datetime import datetime
from itertools import islice

from gatepost.core.engine.action_lifecycle import Trigger
from gatepost.core.engine.branch import Branch
from gatepost.core.engine.run_state import RunState
from gatepost.core.engine.waiting_for import DESCRIBED
from gatepost.core.model.errors import clip, format_errors
from gatepost.core.model.events import EventKind
from gatepost.core.model.outcome import Ending
from gatepost.core.model.receipt import Code
from gatepost.core.model.received import Received
from gatepost.core.model.serialization import Json
from gatepost.core.model.signals import Sender
from gatepost.core.model.times import in_words
from gatepost.core.protocol.activities import (
    CHECK,
    QUICK_TIMEOUT,
    ActivityResult,
    ActivityTask,
    CheckResult,
    EventCheckInput,
    Failure,
)
from gatepost.core.protocol.journal import EventTaken, MessageTaken, NodeEnded, SleepEnded
from gatepost.core.protocol.snapshot import Job, Phase
from gatepost.core.protocol.transitions import Listen, Retry, Sleep


class Waits:
    """The part of the scheduler that deals with jobs that sleep, listen or are scheduled."""

    def __init__(self, run: RunState) -> None:
        self._run = run

    def sleep(self, branch: Branch, sleep: Sleep) -> None:
        until = sleep.until.due(self._run.journal.now)
        self._run.jobs.put(Job(branch=branch.cursor.id, phase=Phase.SLEEP, until=until))
        self._run.journal.event(EventKind.RUN_SLEEPING, node=branch.node, until=until, text=f"Until {in_words(until)}.")

    def listen(self, branch: Branch, listen: Listen) -> None:
        run = self._run
        until = listen.timeout.due(run.journal.now) if listen.timeout else None
        run.jobs.put(job := Job(branch=branch.cursor.id, phase=Phase.LISTEN, until=until, topic=listen.topic))
        text = f"For {self._in_words(job)}." if until or job.topic else None
        run.journal.event(EventKind.RUN_LISTENING, node=branch.node, topic=job.topic, until=until, text=text)
        self.deliver(job.topic)

    def deliver(self, topic: str | None) -> None:
        """Give the oldest unread events of a topic, or with none the oldest messages, to those who listen longest."""
        if topic is None:
            self._deliver_messages()
        else:
            self._deliver_events(topic)

    def next_listener(self, topic: str) -> Job | None:
        """The job that a new event of the topic would go to at once."""
        return None if self._run.position.events.oldest(topic) else next(self._run.jobs.waiting.listeners(topic), None)

    def expects(self, job: Job) -> bool:
        return self._listen_of(job).form is not None

    def check(self, id: str, job: Job | None, data: Json, signal: int | None = None) -> ActivityTask:
        """The task that checks an event's data for a listener, and looks up when a signal came."""
        run = self._run
        about: Json = {"node": self._node(job), "listen": self._listen_of(job), "data": data} if job else {}
        asked = EventCheckInput(task="event", run_id=run.run_id, graph=run.graph, signal=signal, **about)
        return ActivityTask(id, CHECK, asked, True, QUICK_TIMEOUT, Retry(), "Check what was sent")

    def task(self, job: Job, id: str) -> ActivityTask:
        return self.check(id, job, self._event_for(job).data)

    def checked(self, job: Job, result: ActivityResult | Failure) -> None:
        """Take the result of the job's `task`. The event was accepted, so a check that fails does not discard it."""
        run = self._run
        if isinstance(result, Failure):
            run.jobs.stall(job, f"An event of {job.topic!r} could not be checked: {result.message}", self._node(job))
            return
        assert isinstance(result, CheckResult)
        run.jobs.clear_stall(job, self._node(job))
        job.phase = Phase.LISTEN
        if result.errors:
            self._refuse(job, result)
        else:
            self._take(job)
        self.deliver(job.topic)

    def due(self) -> tuple[datetime, str] | None:
        job = next((job for job in self._run.jobs.waiting if not (job.until and self._has_event(job))), None)
        return (job.until, f"Wait for {self._in_words(job)}") if job and job.until else None

    def ending_now(self) -> bool:
        """Whether a wait is over but for its timer, as one for a time in the past is from the start."""
        return not all(map(self._has_event, self._run.jobs.waiting.due_by(self._run.journal.now)))

    def overdue(self, now: datetime) -> bool:
        """Whether a node's time to listen has passed, so that it matters when a message or an event came."""
        return any(job.phase not in (Phase.SLEEP, Phase.SCHEDULED) for job in self._run.jobs.waiting.due_by(now))

    def tick(self, now: datetime) -> None:
        for job in list(self._run.jobs.waiting.due_by(now)):
            if not (self._run.stopping or self._has_event(job)):
                self._end(job)

    def in_words(self) -> tuple[str, ...]:
        """Those that end soonest, and how many more there are."""
        jobs = self._run.jobs.waiting
        more = [f"{len(jobs) - DESCRIBED} more"] if len(jobs) > DESCRIBED else []
        return (*map(self._in_words, islice(jobs, DESCRIBED)), *more)

    def _deliver_messages(self) -> None:
        run = self._run
        for job in list(run.jobs.by_key.values()) if run.position.buffer else ():
            if job.phase is Phase.LISTEN and job.topic is None and run.position.buffer and not run.stopping:
                run.jobs.drop(job)
                run.make(MessageTaken(move="heard", branch=job.branch))

    def _deliver_events(self, topic: str) -> None:
        """While one event of a topic is being checked, the later ones wait, so that they stay in order."""
        run = self._run
        while run.position.events.oldest(topic):
            job = next(filter(self._has_event, run.jobs.waiting.listeners(topic)), None)
            if job is None or job.phase is Phase.CHECKING_EVENT:
                return
            if self.expects(job):
                job.phase = Phase.CHECKING_EVENT
                run.jobs.put(job)
            else:
                self._take(job)

    def _refuse(self, job: Job, result: CheckResult) -> None:
        run, event = self._run, self._event_for(job)
        about: Json = {"node": self._node(job), "topic": job.topic, "attempt": "event"}
        text = f"The event of {in_words(event.time)} {unfit(result)}"
        run.journal.event(EventKind.SIGNAL_REFUSED, Sender(by=event.by), code=Code.INVALID, text=text, **about)
        run.make(EventTaken(move="taken", branch=job.branch, refused=True))

    def _take(self, job: Job) -> None:
        run, sender = self._run, Sender(by=self._event_for(job).by)
        run.journal.event(EventKind.MESSAGE_TAKEN, sender, node=self._node(job), topic=job.topic, text=job.topic)
        run.jobs.drop(job)
        run.make(EventTaken(move="taken", branch=job.branch), "the event")

    def _end(self, job: Job) -> None:
        run, node, until = self._run, self._node(job), job.until
        assert until
        if job.phase is Phase.SCHEDULED:
            run.jobs.stop_waiting(job)
            run.jobs.advance(job, Trigger.FALL_DUE)
            return
        run.jobs.drop(job)
        if job.phase is Phase.SLEEP:
            run.journal.event(EventKind.RUN_WOKE, node=node, code=Ending.DONE)
            run.make(SleepEnded(move="woke", branch=job.branch))
            return
        error = f"No {f'{job.topic!r} event' if job.topic else 'message'} came by {in_words(until)}."
        run.journal.event(EventKind.RUN_WOKE, node=node, code=Ending.EXPIRED, topic=job.topic, text=error)
        run.make(NodeEnded(move="ended", branch=job.branch, ending=Ending.EXPIRED, error=error))

    def _has_event(self, job: Job) -> bool:
        """Whether an unread event of its topic came in time for it."""
        event = self._run.position.events.oldest(job.topic) if job.topic else None
        return event is not None and event.time <= (job.until or event.time)

    def _event_for(self, job: Job) -> Received:
        event = self._run.position.events.oldest(job.topic or "")
        assert event
        return event

    def _listen_of(self, job: Job) -> Listen:
        listen = self._run.position.branches[job.branch].cursor.next
        assert isinstance(listen, Listen)
        return listen

    def _node(self, job: Job) -> str:
        return self._run.position.branches[job.branch].node

    def _in_words(self, job: Job) -> str:
        time = in_words(job.until) if job.until else None
        if job.call:
            return f"the time to run {job.call.action}, at {time}"
        if job.phase is Phase.SLEEP:
            return f"the end of the sleep after {self._node(job)}, at {time}"
        what = f"the event {clip(job.topic, 200)!r}" if job.topic else "the next message"
        return f"{what}, until {time}" if time else what


def unfit(result: CheckResult) -> str:
    return f"does not fit what the node expects: {format_errors(result.errors)}"
