"""What a run writes for listings: three search attributes, a bounded memo, and if asked the inbox's index."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple, Self

from temporalio.common import RawValue, SearchAttributeKey

from gatepost.core.model import identity
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import digest, dump
from gatepost.core.model.urgency import ANYONE, NEVER, audience, rank, urgency

STATUS = SearchAttributeKey.for_keyword("GatepostStatus")
"""The run's status. It is not set until the run first pauses or ends."""
INBOX = SearchAttributeKey.for_keyword("GatepostInbox")
"""`open` while the run has open requests, which it may also have while it is running."""
STARTER = SearchAttributeKey.for_keyword("GatepostStarter")
"""A digest of who started the run."""
ATTRIBUTES = (STATUS, INBOX, STARTER)
URGENCY = SearchAttributeKey.for_keyword("GatepostUrgency")
"""The `sortable` rank of the most urgent open request."""
AUDIENCE = SearchAttributeKey.for_keyword_list("GatepostAudience")
"""A `token` for each entry in the audience of an open request, and `SPREAD` if the requests differ in rank."""
SETTLED = SearchAttributeKey.for_keyword("GatepostSettled")
"""While the run waits or is stalled: the `sortable` `age` of its last decision, or `NOTHING`."""
INDEX: tuple[SearchAttributeKey[Any], ...] = (URGENCY, AUDIENCE, SETTLED)
SPREAD, NOTHING = "spread", "nothing"
AUDIENCE_ENTRIES = 100
"""A value over 2,048 bytes would terminate the run. One with more entries is listed for anyone."""
LAST_RANK = 10**15 - 1
REQUESTS = "requests"
WAITING_FOR = "waiting_for"
STOPPING = "stopping"
"""In the memo of a run that is ending, so that an action which no worker has started yet never is."""
MEMO_BYTES = 16_000
MEMO_ENTRIES = 10
"""The memo is written anew at each change, so a request with more votes, comments and hand-overs is left out."""
_SETTLED = "gatepost-settled"
TOO_LARGE = b'"too large to list: see the history"'


class Settled(NamedTuple):
    """When an execution has settled requests, so that a report need not read the history of every open run.

    None was settled before `earliest`, which stays true. `latest` is None if none has been, and is up to date only
    while the run is waiting or stalled. It travels in the metadata of a memo value that every release writes: under
    a key of its own, it would be left behind, out of date, by a worker that does not know it.
    """

    earliest: datetime
    latest: datetime | None

    def attach(self, value: RawValue) -> RawValue:
        value.payload.metadata[_SETTLED] = " ".join(time.isoformat() for time in self if time).encode()
        return value

    @classmethod
    def on(cls, value: RawValue) -> Self | None:
        times = [datetime.fromisoformat(each) for each in value.payload.metadata.get(_SETTLED, b"").decode().split()]
        return cls(times[0], times[1] if len(times) > 1 else None) if times else None


def starter(by: str) -> str:
    return digest(identity.fold(by).encode())


def token(text: str) -> str:
    """One word, whatever the text: SQLite keeps lists in a full-text index."""
    return digest(text.encode())[:12]


def sortable(task_queue: str, number: int) -> str:
    """A keyword that sorts as the number does, among those of one task queue."""
    return f"{token(task_queue)}{min(max(number, 0), LAST_RANK):015d}"


def number_of(keyword: str) -> int:
    return int(keyword[-15:])


def age(time: datetime) -> int:
    """A number that is the lower the later the time."""
    return int(1000 * (NEVER - time.timestamp()))


def ranks(requests: Iterable[Request]) -> set[int]:
    return {rank(*urgency(each)) for each in requests}


def audience_of(requests: Collection[Request]) -> list[str]:
    entries = {entry for each in requests for entry in audience(each)}
    tokens = sorted(map(token, entries if len(entries) <= AUDIENCE_ENTRIES else [ANYONE]))
    return [*tokens, SPREAD] if len(ranks(requests)) > 1 else tokens


def memo_of(requests: Iterable[Request]) -> bytes:
    """The open requests whole, or not at all: a reviewer must never be shown a part of one."""
    dumped, size = [], 0
    for request in requests:
        if len(request.votes) + len(request.comments) + len(request.reassignments) > MEMO_ENTRIES:
            return TOO_LARGE
        dumped.append(dump(request))
        if (size := size + len(dumped[-1])) > MEMO_BYTES:
            return TOO_LARGE
    return b"[%s]" % b",".join(dumped)


AFTER = "after"
"""In the memo: the closed execution that a client started this one after."""
MARK = "gatepost"
"""A key of the memo, on the runs that our client starts."""
