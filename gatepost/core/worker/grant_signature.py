"""Checks the signature of a grant: when it is made, and again before each call that it approves."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from gatepost.core.model.grant import Grant, GrantSignal, has_terms
from gatepost.core.model.signing import action_digest
from gatepost.core.model.times import in_words
from gatepost.core.model.trust import TrustedKeys, Verified, unsigned
from gatepost.core.protocol.lineage import Lineage

CLOCK_AHEAD = timedelta(minutes=1)


@dataclass(frozen=True)
class Trust:
    """A grant is signed for one `counter`. Sent to another, it would have all its uses again, revoked or not."""

    keys: TrustedKeys
    counter: Lineage

    def verify(self, action: str, signal: GrantSignal, received: datetime) -> Verified:
        """Raises `Refusal`."""
        verified = self.keys.verify(signal.signature, received)
        verified.require_covers(signal)
        self._require_made_for(action, verified)
        if verified.signed_at > received + CLOCK_AHEAD:
            raise unsigned(f"It was signed at {in_words(verified.signed_at)}, which is yet to come. Check that clock.")
        return verified

    def require_signed(self, grant: Grant, signature: str | None, now: datetime) -> None:
        """Raises `Refusal`."""
        verified = self.keys.verify(signature, None)
        self._require_made_for(grant.action, verified)
        if not (isinstance(verified.signal, GrantSignal) and has_terms(grant, verified.signal)):
            raise unsigned("The signature is for other terms.")
        if verified.signed_at + grant.lease <= now:
            raise unsigned("The lease that was signed has ended.")

    def _require_made_for(self, action: str, verified: Verified) -> None:
        verified.require_made_for(self.counter.namespace, self.counter.first)
        if verified.claims.call != action_digest(action):
            raise unsigned(f"The signature is for another action than {action}.")
        if self.counter.foreign or self.counter.repeated:
            raise unsigned(
                f"The workflow {self.counter.workflow_id} was not started by gatepost, so its counts cannot be "
                "trusted. Terminate it in Temporal."
            )
