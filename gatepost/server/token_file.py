"""The tokens in `.env`: the commands change them, and a running server follows."""

import os
import secrets
from pathlib import Path

from dotenv import dotenv_values, set_key

from gatepost.core.model import identity
from gatepost.core.model.errors import Invalid, clip, describe, suggest
from gatepost.core.model.log import log
from gatepost.server.tokens import PREFIX, Token, entry_of, hashed, read_entries
from gatepost.settings import ENV_ENCODING, ENV_FILE, Section

SETTING = "GATEPOST_TOKENS"
NOBODY = Token(name="nobody", hash="0" * 64)
"""Takes the place of the last token, so that the server still asks for one. No token has this hash."""


class _Existing(Section):
    tokens: str = ""
    secret_key: str = ""


def listed() -> list[Token]:
    text = _Existing.load().tokens
    try:
        return [token for token in read_entries(text).values() if token != NOBODY]
    except Invalid as error:
        raise Invalid(f"A setting is not valid. {SETTING}: {error}") from None


def with_entry(entry: str) -> dict[str, str]:
    """The settings that let a new token in beside those there are."""
    settings = {SETTING: " ".join([*map(entry_of, listed()), entry])}
    return settings | ({} if _Existing.load().secret_key else {"GATEPOST_SECRET_KEY": secrets.token_hex(32)})


def without(which: str) -> tuple[list[Token], dict[str, str]]:
    """The tokens that have this name or id, or are this token, and the settings that let in only the rest."""
    tokens, which = listed(), which.strip()
    gone = [
        each
        for each in tokens
        if identity.same(each.name, which) or each.id == which.lower() or each.hash == hashed(which)
    ]
    if not gone and which.startswith(PREFIX):
        raise Invalid(f"That token is not in {SETTING}.")
    if not gone:
        names = [each.name or "" for each in tokens]
        raise Invalid(f"No token in {SETTING} has the name or id {clip(which, 80)!r}. {suggest(which[:80], names)}")
    return gone, {SETTING: " ".join(map(entry_of, [each for each in tokens if each not in gone] or [NOBODY]))}


def save(settings: dict[str, str]) -> None:
    if os.environ.get(SETTING):
        raise Invalid(f"{SETTING} is set in the environment, which wins over {ENV_FILE}. Use --print.")
    try:
        Path(ENV_FILE).touch(0o600)
        for key, value in settings.items():
            set_key(ENV_FILE, key, value)
    except OSError as error:
        raise Invalid(f"{ENV_FILE} cannot be written: {error.strerror}. Use --print.") from None
    if _Existing.load().tokens != settings[SETTING]:
        raise Invalid(f"{SETTING} is also set under another spelling, such as in lower case, which wins. Remove that.")


class KnownTokens:
    """A server's tokens. If they are those of `.env` at its start, they are always those that the file has now."""

    def __init__(self, tokens: dict[str, Token]) -> None:
        self._tokens, self._path = tokens, Path(ENV_FILE).absolute()
        self._version = self._file_version()
        try:
            self._follows = bool(tokens) and self._read() == tokens
        except (OSError, ValueError):
            self._follows = False

    def get(self, hash: str) -> Token | None:
        return self.current().get(hash)

    def current(self) -> dict[str, Token]:
        """By hash."""
        if self._follows and (version := self._file_version()) != self._version:
            self._version = version
            try:
                self._tokens = self._read()
            except (OSError, ValueError) as error:
                self._tokens = {}  # the edit may have been meant to revoke any of them
                log().error("no token counts until the file is corrected", file=str(self._path), error=describe(error))
        return self._tokens

    def _read(self) -> dict[str, Token]:
        with self._path.open(encoding=ENV_ENCODING) as file:
            values = {key.upper(): value for key, value in dotenv_values(stream=file).items()}
        return read_entries(values.get(SETTING) or "")

    def _file_version(self) -> tuple[int, ...] | None:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
