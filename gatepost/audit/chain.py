"""The JSON Lines export, version 1: a header, the events and an end, each line holding the hash of the one before.

A line's hash is over its own bytes, so checking one needs no canonical JSON. Files are ASCII, and outlive this code:
nothing here may change without a new version.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import TextIO

from gatepost.core.model.events import Event
from gatepost.core.model.serialization import Json

FORMAT = "gatepost.audit"
VERSION = 1
RELEASE = "gatepost"
"""The header's key for the release that wrote the file. 0.1.0 left it out."""
BODY = len('{"hash":"",') + 64
"""Where the hashed part of a line starts."""


def seal(fields: Mapping[str, Json]) -> tuple[str, str]:
    """A record's hash and its line."""
    body = json.dumps(fields, separators=(",", ":"))[1:]
    hash = hashlib.sha256(body.encode()).hexdigest()
    return hash, f'{{"hash":"{hash}",{body}'


def signed_text(hash: str) -> bytes:
    return f"{FORMAT}.{VERSION}:{hash}".encode()


class ChainWriter:
    """Without `end`, the file reads as cut off, which is right for an export that failed half way."""

    def __init__(self, out: TextIO, header: Mapping[str, Json], sign: Callable[[bytes], str] | None = None) -> None:
        self._out, self._sign = out, sign
        self._number, self._hash = 0, ""
        self._write(header={"format": FORMAT, "version": VERSION, RELEASE: version("gatepost"), **header})

    def add(self, event: Event) -> None:
        self._write(event=event.model_dump(mode="json"))

    def end(self) -> str:
        """The last hash, which stands for the whole file."""
        self._write(end={"signature": self._sign(signed_text(self._hash)) if self._sign else None})
        return self._hash

    def _write(self, **content: Json) -> None:
        self._number += 1
        self._hash, line = seal({"n": self._number, "prev": self._hash, **content})
        self._out.write(line + "\n")
