"""Reads the file that says which channel is whose, who is in a group, and which name an account stands for."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator

from gatepost.core.model import identity, limits
from gatepost.core.model.errors import Invalid, brief, suggest
from gatepost.toml_file import read_toml

T = TypeVar("T")

_CHANNEL = re.compile(r"(?:https://[\w.-]+/archives/)?([CG](?=[A-Z]*[0-9])[A-Z0-9]{8,})/?", re.IGNORECASE | re.ASCII)
_ACCOUNT = re.compile(r"[uw](?=[a-z]*[0-9])[a-z0-9]{8,}|[^@\s<>]+@[^@\s<>]+")


@dataclass(frozen=True)
class Mapping:
    """All is folded but channels' ids and the names in `users`, whose keys are member ids and email addresses.

    A group's members are names, addresses, member ids, and `@handle` for a user group in Slack.
    """

    channels: dict[str, str] = field(default_factory=dict)
    groups: dict[str, frozenset[str]] = field(default_factory=dict)
    users: dict[str, str] = field(default_factory=dict)


def read_mapping(path: Path) -> Mapping:
    document = read_toml(path, "Put each key and each value in quotes.")
    try:
        if not document:
            raise Invalid("It is empty. Add [channels], [groups] or [users], or unset GATEPOST_SLACK_MAPPING.")
        for name in document:
            if name not in (tables := ("channels", "groups", "users")):
                raise Invalid(f"There is no table {name!r}. {suggest(name, tables)}")
        return Mapping(
            _table(document, "channels", entry_key, channel_id),
            _table(document, "groups", _group, _members),
            _table(document, "users", _account, _person),
        )
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from None


def channel_id(value: object) -> str:
    """From the id, or from a link to the channel."""
    if not isinstance(value, str) or (found := _CHANNEL.fullmatch(value.strip())) is None:
        raise Invalid("Give the channel's id, such as C0123456789, or its link. A name will not do.")
    return found[1].upper()


ChannelId = Annotated[str, AfterValidator(channel_id)]


def entry_key(entry: str) -> str:
    """A reviewer's name or `group:<name>`, as a key of `channels`."""
    return identity.fold(entry) if (group := identity.group_of(entry)) is None else identity.GROUP + group


def _table(
    document: dict[str, object], name: str, read_key: Callable[[str], str], read_value: Callable[[object], T]
) -> dict[str, T]:
    table, read = document.get(name, {}), dict[str, T]()
    if not isinstance(table, dict):
        raise Invalid(f"{name} must be a table. Start it with the line [{name}].")
    for written, value in table.items():
        try:
            if isinstance(value, dict):
                raise Invalid("Put a key that has a dot in quotes.")
            if (key := read_key(_name(written))) in read:
                raise Invalid("It is there twice. Case and spaces make no difference.")
            read[key] = read_value(value)
        except Invalid as error:
            raise Invalid(f"{brief(written)} under [{name}]: {error}") from None
    return read


def _name(value: object) -> str:
    if not isinstance(value, str) or not identity.fold(value) or len(value) > limits.NAME_LENGTH:
        raise Invalid(f"{brief(value)} is not a name of 1 to {limits.NAME_LENGTH} characters.")
    return value.strip()


def _person(value: object) -> str:
    if identity.group_of(name := _name(value)) is not None or re.search("[,;]", name):
        raise Invalid(f"{brief(name)} must name one person.")
    return name


def _group(name: str) -> str:
    return identity.group_of(name) or identity.fold(name)


def _members(value: object) -> frozenset[str]:
    return frozenset(identity.fold(_person(each)) for each in (value if isinstance(value, list) else [value]))


def _account(key: str) -> str:
    if not _ACCOUNT.fullmatch(folded := identity.fold(key)):
        raise Invalid("A key is a member id, such as U0123456789, or an email address.")
    return folded
