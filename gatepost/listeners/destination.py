"""What the built-in listeners have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from fnmatch import filter as matching

from gatepost.core.client.backend import Backend
from gatepost.core.model.errors import Invalid, suggest
from gatepost.core.model.events import Event


class Destination(ABC):
    """One place to send to, which says beforehand which events it takes, and whether it is set up to take any.

    Its `name` is written into histories and logs, so it holds no secret.
    """

    name: str
    kinds: frozenset[str] | None = None
    backend: Backend | None = None
    """Where the runs are, for one that needs more than the event. The dispatcher sets it."""

    @abstractmethod
    def check(self) -> None:
        """Raise `Invalid` if no delivery could succeed with this process's settings."""

    @abstractmethod
    async def send(self, event: Event) -> None: ...

    async def send_first(self, event: Event) -> None:
        """As `send`, for an event that has most likely not been tried before."""
        await self.send(event)

    def wants(self, event: Event) -> bool:
        return self.kinds is None or event.kind in self.kinds


class BuiltinListener(ABC):
    """A listener as its user holds it. Each of its destinations can fail by itself, and so gets its own queue."""

    @abstractmethod
    def _destinations(self) -> Sequence[Destination]: ...

    async def __call__(self, event: Event) -> None:
        for destination in self._destinations():
            if destination.wants(event):
                await destination.send(event)


def pick_kinds(patterns: str | Iterable[str], known: Iterable[str]) -> frozenset[str]:
    """The known kinds that match names or patterns such as `request.*`."""
    picked, names = set(), list(known)
    for pattern in patterns.replace(",", " ").split() if isinstance(patterns, str) else patterns:
        if not (found := matching(names, pattern.strip().lower())):
            raise Invalid(f"This listener can get no events of kind {pattern!r}. {suggest(pattern, names)}")
        picked.update(found)
    if not picked:
        raise Invalid("kinds= is empty, so the listener would get nothing. Name some, or leave it out.")
    return frozenset(picked)
