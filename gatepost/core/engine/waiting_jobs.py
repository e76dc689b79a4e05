"""The jobs that wait for a time or an event, indexed so that a thousand of them cost no more each than one."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count, takewhile

from gatepost.core.model.received import topic_name
from gatepost.core.protocol.snapshot import Job

_NEVER = datetime.max.replace(tzinfo=UTC)
_Entry = tuple[datetime, int, Job]


class WaitingJobs:
    """Iterates over those that end soonest first. Among equals, the one that has waited longest is first."""

    def __init__(self) -> None:
        self._by_key: dict[str, _Entry] = {}
        self._by_time: list[_Entry] = []
        self._by_topic: dict[str, dict[str, Job]] = {}
        self._numbers = count()

    def __len__(self) -> int:
        return len(self._by_key)

    def __contains__(self, key: str) -> bool:
        return key in self._by_key

    def __iter__(self) -> Iterator[Job]:
        return (job for _, _, job in self._by_time)

    def add(self, job: Job) -> None:
        """One that waits already keeps its place."""
        if job.key in self._by_key:
            return
        self._by_key[job.key] = entry = job.until or _NEVER, next(self._numbers), job
        insort(self._by_time, entry)
        if job.topic:
            self._by_topic.setdefault(topic_name(job.topic), {})[job.key] = job

    def discard(self, job: Job) -> None:
        if (entry := self._by_key.pop(job.key, None)) is None:
            return
        del self._by_time[bisect_left(self._by_time, entry[:2])]
        if job.topic:
            del self._by_topic[name := topic_name(job.topic)][job.key]
            if not self._by_topic[name]:
                del self._by_topic[name]

    def due_by(self, time: datetime) -> Iterator[Job]:
        return takewhile(lambda job: job.until is not None and job.until <= time, self)

    def listeners(self, topic: str) -> Iterator[Job]:
        """The one that has waited longest is first."""
        return iter(self._by_topic.get(topic_name(topic), {}).values())
