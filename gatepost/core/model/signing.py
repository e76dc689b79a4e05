"""What a signature covers, and the key that makes one. docs/signing.md has the format."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated

from pydantic import ConfigDict, Field, StrictStr

from gatepost.core.model.canonical_json import canonical_json
from gatepost.core.model.request import Request, for_starter, kind_of
from gatepost.core.model.serialization import Json, Record, dump

if TYPE_CHECKING:
    from joserfc.jwk import OKPKey

ALGORITHM = "Ed25519"
FRESH = timedelta(minutes=5)
"""A history keeps the signals that were refused too. Nobody may send one again on a day when it would count."""


class Claims(Record):
    """The payload of a signature.

    `execution` is the first execution of the workflow that the `signal` is sent to. Temporal makes that id, so nobody
    can start another workflow that has it. `call` is the digest of what the signer was shown.
    """

    model_config = ConfigDict(extra="forbid")

    namespace: StrictStr
    execution: StrictStr
    call: StrictStr | None = None
    iat: Annotated[int, Field(strict=True, ge=0, lt=2**37)]
    signal: dict[str, Json]


@dataclass(frozen=True)
class SigningKey:
    key: OKPKey

    def sign(
        self, fields: dict[str, Json], namespace: str | None, execution: str, call: str | None, now: datetime
    ) -> str:
        """The `signature` of a signal with these other fields. Runs in memory have no namespace."""
        from joserfc import jws

        claims = Claims(namespace=namespace or "", execution=execution, call=call, iat=_seconds(now), signal=fields)
        return jws.serialize_compact({"alg": ALGORITHM}, dump(claims), self.key, algorithms=[ALGORITHM])


def needs_signature(request: Request) -> bool:
    """Where keys are trusted, all that is sent to it must be signed. Anyone may answer a plain question."""
    return not for_starter(request)


def call_digest(request: Request) -> str:
    """Of what the request asks, at its revision."""
    if kind_of(request).runs_action:
        return action_digest(request.action, request.params, request.not_before)
    return _sha256({"question": request.reason, "params": request.params})


def action_digest(action: str | None, params: Json = None, not_before: datetime | None = None) -> str:
    return _sha256({"action": action, "params": params, "not_before": not_before and _seconds(not_before)})


def _sha256(value: Json) -> str:
    return hashlib.sha256(canonical_json(value).encode()).hexdigest()


def _seconds(time: datetime) -> int:
    return math.floor(time.timestamp())
