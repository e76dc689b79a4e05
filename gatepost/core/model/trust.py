"""The keys whose signatures count, and for whom. It needs no server, so an export is verified with it too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from pydantic import ValidationError

from gatepost.core.model import identity
from gatepost.core.model.errors import Invalid, clip, describe
from gatepost.core.model.grant import GrantSignal
from gatepost.core.model.receipt import Code, Refusal
from gatepost.core.model.serialization import canonical, parse
from gatepost.core.model.signals import RESUME, Decision, latest_model
from gatepost.core.model.signing import ALGORITHM, Claims
from gatepost.core.model.times import in_words

if TYPE_CHECKING:
    from joserfc.jwk import OKPKey
    from joserfc.jws import JWSRegistry

ANYONE = "*"


@dataclass(frozen=True)
class TrustedKey:
    """`speaks_for` holds names and `group:` entries, or only `ANYONE`. What came before it was `retired` stands."""

    id: str
    key: OKPKey
    speaks_for: tuple[str, ...]
    retired: datetime | None = None

    def require_speaks_for(self, by: str | None, groups: Sequence[str]) -> None:
        if ANYONE in self.speaks_for:
            return
        if not identity.among(self.speaks_for, by, ()):
            raise unsigned(f"The key {self.id!r} does not speak for {by or 'someone who gives no name'}.")
        for group in groups:
            if not identity.among(self.speaks_for, None, [group]):
                raise unsigned(f"The key {self.id!r} does not speak for the group {group}.")


@dataclass(frozen=True)
class Verified:
    """A `signal` as the trusted key with the id `key` signed it."""

    key: str
    claims: Claims
    signal: Decision | GrantSignal

    @property
    def signed_at(self) -> datetime:
        return datetime.fromtimestamp(self.claims.iat, UTC)

    def require_made_for(self, namespace: str, execution: str) -> None:
        if self.claims.namespace != namespace:
            raise unsigned(
                f"The signature is for the namespace {clip(self.claims.namespace, 100)!r}, not {namespace!r}."
            )
        if self.claims.execution != execution:
            theirs = clip(self.claims.execution, 100)
            raise unsigned(f"The signature is for the execution {theirs}, and the first of this one is {execution}.")

    def require_covers(self, sent: Decision | GrantSignal) -> None:
        signed, given = (each.model_dump(mode="json", exclude={"signature"}) for each in (self.signal, sent))
        if differ := [key for key in signed | given if canonical(signed.get(key)) != canonical(given.get(key))]:
            raise unsigned(f"The signature is for another signal: it differs in {', '.join(differ)}.")


@dataclass(frozen=True)
class TrustedKeys:
    """`source` is what a refusal calls the list."""

    keys: tuple[TrustedKey, ...]
    source: str = "GATEPOST_TRUSTED_KEYS"

    def verify(self, signature: str | None, received: datetime | None) -> Verified:
        """What a key signed that may speak for its sender, or else `Refusal`. The caller checks what it was made for.

        A thief can sign with any date, so retirement goes by when Temporal `received` it, wherever that is known.
        """
        if signature is None:
            raise unsigned("It has no signature, and the workers want one. Set GATEPOST_SIGNING_KEY where it is sent.")
        key, payload = self._signer_of(signature)
        verified = _read(key.id, payload)
        if key.retired and key.retired <= (received or verified.signed_at):
            raise unsigned(f"The key {key.id!r} was retired at {in_words(key.retired)}.")
        if verified.signal.unverified:
            raise unsigned("It is signed, but says that nobody verified the sender's name.")
        key.require_speaks_for(verified.signal.by, verified.signal.groups)
        return verified

    def _signer_of(self, signature: str) -> tuple[TrustedKey, bytes]:
        from joserfc import jws

        try:
            token = jws.extract_compact(signature.encode())
            signer = next(
                (each for each in self.keys if jws.validate_compact(token, each.key, registry=_registry())), None
            )
        except Exception as error:  # a header can be any JSON, and not all of joserfc's errors are its own
            raise unsigned(
                f"The signature is no compact JWS with alg {ALGORITHM}: {clip(describe(error), 200)}"
            ) from None
        if signer is None:
            raise unsigned(f"The signature is not that of any key in {self.source}.")
        return signer, token.payload


def unsigned(why: str) -> Refusal:
    return Refusal(Code.UNSIGNED, why)


def _read(key: str, payload: bytes) -> Verified:
    try:
        claims = Claims.model_validate(parse(payload, "It"))
        fields = {name: value for name, value in claims.signal.items() if value is not None}
        signal = (latest_model(RESUME, fields) if "request_id" in fields else GrantSignal).model_validate(fields)
    except (Invalid, ValidationError) as error:
        shape = "a resume signal with its request_id, or a grant"
        raise unsigned(f"The signature's payload must hold {shape}. {clip(describe(error), 500)}") from None
    assert isinstance(signal, Decision | GrantSignal)
    if signal.id is None:
        raise unsigned("A signed signal needs an id, so that it counts only once.")
    return Verified(key, claims, signal)


@cache
def _registry() -> JWSRegistry:
    from joserfc.jws import JWSRegistry

    class Registry(JWSRegistry):
        """RFC 9864 renamed the algorithm. Many libraries still write `EdDSA`, of which joserfc would warn each time."""

        def get_alg(self, name):  # type: ignore[no-untyped-def]
            return super().get_alg(ALGORITHM if name == "EdDSA" else name)

    return Registry(algorithms=[ALGORITHM], strict_check_header=False)
