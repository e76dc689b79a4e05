"""Checks the signature of a `resume` signal, as it arrives."""

from datetime import datetime

from gatepost.core.model.request import Request
from gatepost.core.model.signals import Decision, ReassignSignal
from gatepost.core.model.signing import FRESH, call_digest, needs_signature
from gatepost.core.model.times import in_words
from gatepost.core.model.trust import TrustedKeys, unsigned
from gatepost.core.worker.host import Host


async def signing_key(
    keys: TrustedKeys, signal: Decision, request: Request, received: datetime | None, host: Host
) -> str | None:
    """The key's id, or `Refusal`. A signature that was not needed must be good too, since the trail will have it."""
    if signal.signature is None and not needs_signature(request):
        return None
    verified = keys.verify(signal.signature, received)
    verified.require_covers(signal)
    if received and abs(received - verified.signed_at) > FRESH:
        times = f"It was signed at {in_words(verified.signed_at)}, and came at {in_words(received)}."
        raise unsigned(f"{times} A signature is good for five minutes: check the signer's clock, and sign it anew.")
    lineage = await host.lineage()
    verified.require_made_for(lineage.namespace, lineage.first)
    if _is_about_the_call(signal, request) and verified.claims.call != (digest := call_digest(request)):
        raise unsigned(f"The signature is for another call than this request has now, whose digest is {digest}.")
    return verified.key


def _is_about_the_call(signal: Decision, request: Request) -> bool:
    """A vote on another revision is refused as stale, unless it rejects. A claim or a comment approves nothing."""
    return signal.revision == request.revision if signal.is_vote else isinstance(signal, ReassignSignal)
