"""Reads a TOML file that an operator has written."""

import tomllib
from pathlib import Path
from typing import Any

from gatepost.core.model.errors import Invalid


def read_toml(path: Path, syntax_advice: str = "") -> dict[str, Any]:
    """Raises `Invalid`, naming the file, if it cannot be read or parsed."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise Invalid(f"{path} is not valid TOML: {error}. {syntax_advice}".strip()) from None
