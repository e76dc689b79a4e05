"""What the counter of an action's grants takes, writes into its history, and carries over a rollover."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from pydantic import ConfigDict

from gatepost.core.model.events import Event, taken_by
from gatepost.core.model.grant import Grant, GrantSignal, RevokeSignal
from gatepost.core.model.receipt import Code, Receipt
from gatepost.core.model.serialization import Record, digest
from gatepost.core.protocol.version import ActivityRecord


class SignalInput(ActivityRecord):
    """The execution's signal number `index`, as it came. This is a local activity's input, so no history holds it."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    action: str
    name: str
    payload: bytes
    index: int


class SignalCheck(ActivityRecord):
    """What a worker made of a signal, which the server `received` then.

    With no `code` it counts. `signal` is as it was read, and None if it is malformed. If a trusted key has
    signed it, that is `signed_with`.
    """

    received: datetime
    id: str | None = None
    signal: GrantSignal | RevokeSignal | None = None
    reviewers: list[str] | None = None
    signed_with: str | None = None
    signed_at: datetime | None = None
    code: Code | None = None
    message: str = ""
    errors: dict[str, str] = {}


class Draw(ActivityRecord):
    """Use the first of the `grants` that has room for the `amounts`. `call` is the digest of a request and its call."""

    request_id: str
    call: str
    grants: tuple[str, ...]
    amounts: dict[str, Decimal] = {}


class Confirm(ActivityRecord):
    """Whether the grant approved this call, and is still in force. A signed one must have given it these `amounts`."""

    grant: str
    call: str
    amounts: dict[str, Decimal] = {}


class Answer(ActivityRecord):
    """To a `Draw` or a `Confirm`: the grant, or None for no. `signature` is its maker's, if that was verified."""

    grant: Grant | None = None
    time: datetime
    signature: str | None = None


class Verdict(Record):
    """On a signal. `grant` is the id of the one that it made or revoked."""

    receipt: Receipt
    grant: str | None = None


class CounterPage(ActivityRecord):
    events: tuple[Event, ...] = ()
    verdicts: tuple[Verdict, ...] = ()


class HeldGrant(Record):
    """`message` is the maker's signal as it was sent, `seq` the grant's last event, and `calls` those it approved."""

    grant: Grant
    message: str
    receipt: Receipt
    seq: int = 0
    calls: tuple[str, ...] = ()
    signature: str | None = None


class CounterState(ActivityRecord):
    """`signed_ids` are those of the signed grants that were made, each until its lease ends."""

    held: tuple[HeldGrant, ...] = ()
    signed_ids: dict[str, datetime] = {}


class GrantsInForce(ActivityRecord):
    """Their terms, for a worker to match calls against. What is left of each may be out of date."""

    grants: tuple[Grant, ...] = ()


@dataclass
class CounterView:
    """One execution of a counter, as its history has it. `verdicts` are by the digest of their signal."""

    grants: dict[str, Grant] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)

    def read(self, page: CounterPage, first_execution: str) -> None:
        self.events += (taken_by(event, first_execution) for event in page.events)
        self.grants |= {event.grant.id: event.grant for event in page.events if event.grant}
        self.verdicts |= {verdict.receipt.digest: verdict for verdict in page.verdicts}


def digest_of(name: str, payload: bytes) -> str:
    """Tells a resend of a signal from another one."""
    return digest(name.encode(), payload)
