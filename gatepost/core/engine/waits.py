"""Waits for times, messages and events. None of them holds a worker."""

from datetime import datetime
from heapq import nsmallest

from gatepost.core.engine.action_lifecycle import Trigger
from gatepost.core.engine.branch import Branch
from gatepost.core.engine.run_state import RunState
from gatepost.core.engine.waiting_for import DESCRIBED
from gatepost.core.model import identity
from gatepost.core.model.errors import clip, format_errors
from gatepost.core.model.events import EventKind
from gatepost.core.model.outcome import Ending
from gatepost.core.model.receipt import Code
from gatepost.core.model.received import Received, topic_name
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
        run = self._run
        if topic is None:
            self._deliver_messages()
        elif run.position.events.oldest(topic):
            self._deliver_events(self._listeners(topic))

    def next_listener(self, topic: str) -> Job | None:
        """The job that a new event of the topic would go to at once."""
        return None if self._run.position.events.oldest(topic) else next(iter(self._listeners(topic)), None)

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
        """Take the result of the job's `task`."""
        run, event, job.phase = self._run, self._event_for(job), Phase.LISTEN
        if isinstance(result, CheckResult) and not result.errors:
            self._take(job)
        else:
            why = f"could not be checked: {result.message}" if isinstance(result, Failure) else unfit(result)
            about: Json = {"node": self._node(job), "topic": job.topic, "attempt": "event"}
            text = f"The event of {in_words(event.time)} {why}"
            run.journal.event(EventKind.SIGNAL_REFUSED, Sender(by=event.by), code=Code.INVALID, text=text, **about)
            run.make(EventTaken(move="taken", branch=job.branch, refused=True))
        self.deliver(job.topic)

    def due(self) -> tuple[datetime, str] | None:
        timed = (job for job in self._run.jobs.waiting.values() if job.until and not self._has_event(job))
        job = min(timed, key=_soonest, default=None)
        return (job.until, f"Wait for {self._in_words(job)}") if job and job.until else None

    def overdue(self, now: datetime) -> bool:
        """Whether a node's time to listen has passed, so that it matters when a message or an event came."""
        jobs = self._run.jobs.waiting.values()
        return any(job.until and job.until <= now and job.phase not in (Phase.SLEEP, Phase.SCHEDULED) for job in jobs)

    def tick(self, now: datetime) -> None:
        run = self._run
        for job in sorted((job for job in run.jobs.waiting.values() if job.until and job.until <= now), key=_soonest):
            if not (run.stopping or self._has_event(job)):
                self._end(job)

    def in_words(self) -> tuple[str, ...]:
        """Those that end soonest, and how many more there are."""
        jobs = self._run.jobs.waiting.values()
        more = [f"{len(jobs) - DESCRIBED} more"] if len(jobs) > DESCRIBED else []
        return (*map(self._in_words, nsmallest(DESCRIBED, jobs, key=_soonest)), *more)

    def _deliver_messages(self) -> None:
        run = self._run
        for job in list(run.jobs.by_key.values()) if run.position.buffer else ():
            if job.phase is Phase.LISTEN and job.topic is None and run.position.buffer and not run.stopping:
                run.jobs.drop(job)
                run.make(MessageTaken(move="heard", branch=job.branch))

    def _deliver_events(self, listeners: list[Job]) -> None:
        """While one event of a topic is being checked, the later ones wait, so that they stay in order."""
        if any(job.phase is Phase.CHECKING_EVENT for job in listeners):
            return
        for job in listeners:
            if self._run.stopping or not self._has_event(job):
                continue
            if self.expects(job):
                job.phase = Phase.CHECKING_EVENT
                self._run.jobs.put(job)
                return
            self._take(job)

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

    def _listeners(self, topic: str) -> list[Job]:
        name = topic_name(topic)
        return [job for job in self._run.jobs.waiting.values() if job.topic and identity.fold(job.topic) == name]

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


def unfit(result: ActivityResult) -> str:
    assert isinstance(result, CheckResult)
    return f"does not fit what the node expects: {format_errors(result.errors)}"


def _soonest(job: Job) -> float:
    return job.until.timestamp() if job.until else float("inf")
