"""Signs a `resume` signal for the call that its sender saw."""

from dataclasses import dataclass

from gatepost.core.client.backend import Backend
from gatepost.core.client.run_view import RunView
from gatepost.core.model.receipt import Code, Refusal, Refused
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json
from gatepost.core.model.signals import Decision
from gatepost.core.model.signing import SigningKey, call_digest, needs_signature


@dataclass(frozen=True)
class Signer:
    """`seen` is the `call_digest` of the request as it was shown. Without it, the signal's revision says what was."""

    key: SigningKey | None = None
    seen: str | None = None

    def signed(self, backend: Backend, view: RunView, signal: Decision, fields: dict[str, Json]) -> dict[str, Json]:
        """The fields to send. A request that is not open refuses them, signed or not."""
        if (request := view.open.get(signal.request_id or "")) is None:
            return fields
        call = self._call(request, signal)
        if self.key is None or not needs_signature(request):
            return fields
        signature = self.key.sign(fields, backend.namespace, view.first_execution_id, call, backend.grants.now)
        return fields | {"signature": signature}

    def _call(self, request: Request, signal: Decision) -> str | None:
        """None for a vote on another revision: the run refuses that as stale, unless it rejects."""
        if signal.is_vote and signal.revision != request.revision:
            return None
        if self.key is None and self.seen is None:
            return None
        call = call_digest(request)
        if signal.decision != "reject" and self.seen not in (None, call):
            why = "The request is not what was shown, so nothing was sent. Look at it again."
            raise Refused(
                Refusal(Code.STALE, why).receipt(signal, request_id=request.id, status=request.status), request
            )
        return call
