"""What the client and the workers need of the place that holds standing approvals."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Protocol

from gatepost.core.model.grant import Grant
from gatepost.core.protocol.grant_records import Answer, Confirm, CounterView, Draw
from gatepost.core.protocol.lineage import Lineage


class GrantStore(Protocol):
    """Each action has one counter, which takes one thing at a time. Only `judged` and `ask` need a worker."""

    @property
    def now(self) -> datetime: ...

    async def send(self, action: str, name: str, payload: bytes) -> str:
        """Store a signal, and return the id of the execution that has it."""

    async def open(self, action: str) -> str:
        """Have the counter wait a while for a signed grant, and return the id of its first execution."""

    async def lineage(self, action: str) -> Lineage:
        """That of the counter's latest execution. Raises `NotFound`."""

    async def judged(self, action: str, execution_id: str, digest: str) -> CounterView:
        """That execution, once it has the verdict on the signal with this digest."""

    async def in_force(self, action: str) -> Sequence[Grant]:
        """It does not lag. It may hold a grant whose lease has just ended, and counts that are out of date."""

    async def ask(self, action: str, question: Draw | Confirm, first: str | None = None) -> Answer:
        """It is answered after every signal that was stored before. With `first`, only by the counter that began so."""

    async def actions(self, *, ended: bool) -> list[str]:
        """Those whose counter is open, or with `ended` ever was. It may lag a moment."""

    def views(self, action: str, since: datetime | None = None) -> AsyncIterator[CounterView]:
        """The counter's executions, the latest first. Those that closed before `since` may be left out."""
