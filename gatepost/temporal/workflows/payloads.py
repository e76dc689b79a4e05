"""Payloads are plain JSON that we write ourselves, so a client's own converter cannot change their meaning."""

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from gatepost.core.model.serialization import dump
from gatepost.core.protocol.version import Versioned, encode


def raw(data: bytes) -> RawValue:
    payload = Payload(data=data)
    payload.metadata["encoding"] = b"json/plain"
    return RawValue(payload)


def wrap(value: object) -> RawValue:
    return raw(encode(value) if isinstance(value, Versioned) else dump(value))


def unwrap(value: RawValue) -> bytes:
    """The JSON in a payload. What is in another encoding comes out as something that is not JSON."""
    encoding = value.payload.metadata.get("encoding")
    if encoding == b"json/plain":
        return value.payload.data
    return b"null" if encoding == b"binary/null" else b""
