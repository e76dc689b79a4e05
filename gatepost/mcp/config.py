"""Reads `gatepost.toml`. A mistake in it is `Invalid`, and names its entry."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError, model_validator

from gatepost.core.model.durations import Duration
from gatepost.core.model.errors import Invalid, describe, suggest
from gatepost.core.model.policy import LenientRisk
from gatepost.toml_file import read_toml

_SERVER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

Text = Annotated[str, Field(pattern=r"\S")]


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


E = TypeVar("E", bound=_Entry)


class ServerEntry(_Entry):
    """As it is written, with its variables unexpanded. `timeout` bounds one call."""

    command: Annotated[list[str], Field(min_length=1)] | None = None
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    timeout: Duration = timedelta(minutes=10)

    @model_validator(mode="before")
    @classmethod
    def _command_is_a_list(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(fields.get("command"), str):
            raise ValueError('command is a list, as in ["npx", "-y", "some-server"]. No shell splits it.')
        return fields

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either a command or a url.")
        if (self.command and self.headers) or (self.url and self.env):
            raise ValueError("env goes with a command, and headers with a url.")
        if self.command and (not self.command[0].strip() or "=" in self.command[0]):
            raise ValueError("a command starts with its program. Put variables in env.")
        if self.url is not None and not self.url.lower().startswith(("http://", "https://", "${")):
            raise ValueError("the url must start with http:// or https://.")
        for name in self.headers:
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not the name of a header.")
        return self


class RuleEntry(_Entry):
    tools: Annotated[list[Text], Field(min_length=1)]
    when: str | None = None
    risk: LenientRisk | None = None
    policy: dict[str, Any] | None = None
    idempotent: StrictBool = False
    deny: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _denial_is_text(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "deny" in fields and not (isinstance(fields["deny"], str) and fields["deny"].strip()):
            raise ValueError('deny takes the text that the caller is told, as in deny = "Agents may not do this."')
        if "deny" in fields and fields.keys() & {"risk", "policy", "idempotent"}:
            raise ValueError("a rule that denies takes no risk, policy or idempotent.")
        return fields


@dataclass(frozen=True)
class Config:
    path: Path
    servers: dict[str, ServerEntry]
    rules: list[RuleEntry]

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(".lock")


def read_config(path: Path) -> Config:
    document = read_toml(path)
    servers, rules = document.get("servers", {}), document.get("rules", [])
    with naming(path, "at its top"):
        _check_keys(document, ["servers", "rules"])
        if not isinstance(servers, dict) or not isinstance(rules, list):
            raise Invalid("Start each server with [servers.NAME], and each rule with [[rules]].")
    return Config(
        path,
        {name: _server(path, name, fields) for name, fields in servers.items()},
        [_entry(path, f"rule {number}", RuleEntry, fields) for number, fields in enumerate(rules, 1)],
    )


@contextmanager
def naming(path: Path, entry: str) -> Iterator[None]:
    """Says, of what is wrong in the block, where in the file it is."""
    try:
        yield
    except (Invalid, ValidationError) as error:
        raise Invalid(f"{path}, {entry}: {describe(error)}") from None


def _server(path: Path, name: str, fields: object) -> ServerEntry:
    if not _SERVER_NAME.fullmatch(name):
        raise Invalid(f"{path}: a server's name is 1 to 64 of A-Z, a-z, 0-9, _ and -, not {name!r}.")
    return _entry(path, f"servers.{name}", ServerEntry, fields)


def _entry(path: Path, name: str, kind: type[E], fields: object) -> E:
    with naming(path, name):
        if not isinstance(fields, dict):
            raise Invalid("It must be a table. Start each server with [servers.NAME], and each rule with [[rules]].")
        _check_keys(fields, list(kind.model_fields))
        return kind.model_validate(fields)


def _check_keys(fields: dict[str, object], known: list[str]) -> None:
    for key in fields:
        if key not in known:
            raise Invalid(f"There is no key {key!r}. {suggest(key, known)}")
