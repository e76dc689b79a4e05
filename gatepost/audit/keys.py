"""Signs an export, and checks its signature."""

import base64
from collections.abc import Callable
from pathlib import Path

from gatepost.keys import read_key


def signer(path: Path) -> Callable[[bytes], str]:
    key = read_key(path, private=True)
    return lambda text: base64.b64encode(key.sign(text)).decode()


def checker(path: Path) -> Callable[[bytes, str], bool]:
    key = read_key(path, private=False)
    from cryptography.exceptions import InvalidSignature

    def check(text: bytes, signature: str) -> bool:
        try:
            key.verify(base64.b64decode(signature, validate=True), text)
        except (InvalidSignature, ValueError):
            return False
        return True

    return check
