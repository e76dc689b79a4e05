"""The events that were sent to a run, and that no node has taken yet."""

from collections import deque
from collections.abc import Iterable, Iterator

from gatepost.core.model.received import Received, topic_name
from gatepost.core.model.serialization import dump


class UnreadEvents:
    """A queue for each topic. `size` is their bytes."""

    def __init__(self, events: Iterable[Received]) -> None:
        self._by_topic: dict[str, deque[Received]] = {}
        self._count = self.size = 0
        for event in events:
            self.add(event)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Received]:
        return (event for queue in self._by_topic.values() for event in queue)

    def add(self, event: Received) -> None:
        self._by_topic.setdefault(topic_name(event.topic), deque()).append(event)
        self._count, self.size = self._count + 1, self.size + len(dump(event))

    def oldest(self, topic: str) -> Received | None:
        queue = self._by_topic.get(topic_name(topic))
        return queue[0] if queue else None

    def take(self, topic: str) -> Received:
        event = self._by_topic[name := topic_name(topic)].popleft()
        if not self._by_topic[name]:
            del self._by_topic[name]
        self._count, self.size = self._count - 1, self.size - len(dump(event))
        return event
