"""Reads and makes key files: Ed25519 keys in the PEM that OpenSSL writes, and the TOML list of those that are trusted.

Whatever is wrong with a file is `Invalid`, and names it.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import ConfigDict, Field, ValidationError, field_validator
from pydantic_settings import SettingsConfigDict

from gatepost.core.model import identity
from gatepost.core.model.errors import Invalid, describe, suggest
from gatepost.core.model.identity import Name
from gatepost.core.model.serialization import Record
from gatepost.core.model.signing import SigningKey
from gatepost.core.model.times import Time
from gatepost.core.model.trust import ANYONE, TrustedKey, TrustedKeys
from gatepost.extras import need
from gatepost.settings import Section
from gatepost.toml_file import read_toml

if TYPE_CHECKING:
    from joserfc.jwk import OKPKey

KeyFile = str | os.PathLike[str]


class SigningSettings(Section):
    signing_key: str | None = None


class TrustSettings(Section):
    # A deploy script that expands an unset variable must not turn the checks off.
    model_config = SettingsConfigDict(env_ignore_empty=False)

    trusted_keys: str | None = None


class _Entry(Record):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    id: Name
    file: Annotated[str, Field(min_length=1)]
    speaks_for: tuple[Name, ...]
    retired: Time | None = None

    @field_validator("speaks_for", mode="before")
    @classmethod
    def _is_a_list(cls, entries: object) -> object:
        if not isinstance(entries, list):
            raise ValueError('write a list, such as ["*"] or ["ana", "group:finance"]')
        return entries

    @field_validator("speaks_for")
    @classmethod
    def _names_someone(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        if entries != (ANYONE,) and any(ANYONE in each for each in entries):
            raise ValueError('"*" stands alone, for every name and every group. There are no patterns')
        if any(identity.group_of(each) == "" for each in entries):
            raise ValueError("'group:' needs the group's name after it")
        if all(map(identity.group_of, entries)):
            raise ValueError('name a person, or "*". A group only says what those people may claim')
        return entries


def make_key(path: Path) -> Path:
    """Write a new private key that only its owner can read, and return the path of its public half."""
    need("cryptography", "signing")
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key, public = Ed25519PrivateKey.generate(), Path(f"{path}.pub")
    if taken := [each for each in (path, public) if each.exists()]:
        raise Invalid(f"{taken[0]} exists, and a key is never overwritten. Choose another name.")
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
        public.write_bytes(key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo))
    except OSError as error:
        raise Invalid(f"Cannot write {error.filename}: {error.strerror}.") from None
    return public


def read_key(path: Path, *, private: bool) -> Any:
    """As `cryptography` has it."""
    need("cryptography", "signing")
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

    data = _text_of(path).encode()
    if not private and b"PRIVATE KEY-----" in data:
        raise Invalid(f"{path} holds a private key, where an Ed25519 public key is wanted. Name its .pub file.")
    try:
        key = pem.load_pem_private_key(data, None) if private else pem.load_pem_public_key(data)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey | Ed25519PublicKey):
        wanted = "private key with no password" if private else "public key"
        raise Invalid(f"{path} is not an Ed25519 {wanted}, in PEM. `gatepost keygen FILE` makes a pair.")
    return key


def signing_key_of(given: KeyFile | None) -> SigningKey | None:
    """The key in the file given, or else in the one that the settings name, if they do."""
    path = SigningSettings.load().signing_key if given is None else given
    return None if path is None else SigningKey(_jose_key(_as_path(path, "The signing key"), private=True))


def trusted_keys_of(given: KeyFile | None = None) -> TrustedKeys | None:
    """As `signing_key_of`. Only if no file is named does nothing need a signature."""
    path = given
    if given is None and (path := TrustSettings.load().trusted_keys) == "":
        raise Invalid("GATEPOST_TRUSTED_KEYS is empty. Name the list of keys, or remove it to take unsigned decisions.")
    return None if path is None else read_trusted_keys(_as_path(path, "The list of trusted keys"))


def read_trusted_keys(path: Path) -> TrustedKeys:
    keys: list[TrustedKey] = []
    for number, fields in enumerate(_entries(path), 1):
        try:
            keys.append(_trusted_key(fields, path.parent, keys))
        except (Invalid, ValidationError) as error:
            raise Invalid(f"{path}, key {number}: {describe(error)}") from None
    return TrustedKeys(tuple(keys))


def _entries(path: Path) -> list[dict[str, object]]:
    document = read_toml(path, "It lists the trusted keys, each under [[keys]].")
    entries = document.pop("keys", [])
    if document or not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        found = f"has {next(iter(document))!r} at its top" if document else "has no list of keys"
        raise Invalid(f"{path} {found}. Start each key with [[keys]].")
    if not entries:
        raise Invalid(f"{path} lists no key, so nobody could decide anything. Start each key with [[keys]].")
    return entries


def _trusted_key(fields: dict[str, object], folder: Path, earlier: list[TrustedKey]) -> TrustedKey:
    for name in fields:
        if name not in _Entry.model_fields:
            raise Invalid(f"There is no field {name!r}. {suggest(name, _Entry.model_fields)}")
    entry = _Entry.model_validate(fields)
    key = _jose_key(folder / Path(entry.file).expanduser(), private=False)
    for each in earlier:
        if identity.same(each.id, entry.id):
            raise Invalid(f"The id {entry.id!r} is taken by an earlier key.")
        if each.key.raw_value == key.raw_value:
            raise Invalid(f"{entry.file} is the same key as {each.id!r}. List a key once, with all whom it speaks for.")
    return TrustedKey(entry.id, key, entry.speaks_for, entry.retired)


def _jose_key(path: Path, *, private: bool) -> OKPKey:
    need("joserfc", "signing")
    from joserfc.jwk import OKPKey

    key = read_key(path, private=private)
    return OKPKey(key, key)


def _as_path(given: object, what: str) -> Path:
    """A key that was given in place of its file's name must not end up in a log."""
    if not isinstance(given, str | os.PathLike) or not str(given).strip() or "-----BEGIN" in str(given):
        raise Invalid(f"{what} must be given as the path of its file.")
    return Path(given).expanduser()


def _text_of(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8, and a key in PEM.") from None
