"""How chunks get from a worker to readers: an attempt publishes a window of its latest ones, and readers poll it.

No workflow reads a window, so it is no part of the stored format. Readers skip the fields that they do not know.
"""

from dataclasses import dataclass

from gatepost.core.model.serialization import Record, digest


class _Task(Record):
    """What a window needs of the input of a node or an action."""

    node: str
    key: str
    action: str | None = None


class Window(Record):
    """Consecutive chunks of one attempt. `first` is the index of the first."""

    node: str
    action: str | None = None
    source: str
    attempt: int
    first: int = 0
    texts: tuple[str, ...] = ()

    @classmethod
    def empty(cls, activity_input: bytes, attempt: int) -> "Window":
        task = _Task.model_validate_json(activity_input)
        # A digest, since the key may be an idempotency key at a bank, and readers have no need of it.
        return cls(node=task.node, action=task.action, source=digest(task.key.encode())[:12], attempt=attempt)


@dataclass(frozen=True)
class Pace:
    """What publishers and readers agree on, in seconds. Both act once in an `interval`, at most.

    After `quiet_after` with no news, readers poll only once in a `quiet_interval`.
    """

    interval: float = 0.1
    quiet_interval: float = 0.5
    quiet_after: float = 10.0

    def exposure(self, silence: float) -> float:
        """How long a chunk must stay published for every reader to see it, if none came for so long before it."""
        polled_every = self.quiet_interval if silence > 0.8 * self.quiet_after else self.interval
        return polled_every + 1.5 * self.interval
