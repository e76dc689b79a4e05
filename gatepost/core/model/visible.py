"""Other people's text, with nothing in it that a reader cannot see."""

import json
import re
import unicodedata
from functools import lru_cache

from gatepost.core.model.serialization import Json

# Controls, the marks that reorder text, and tag characters, which can spell out a hidden sentence.
_MISLEADING = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
# Letters and marks by category, which are drawn as nothing all the same: fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_LONGEST_INDENTED = 50_000


@lru_cache(maxsize=4096)
def invisible(char: str) -> bool:
    return unicodedata.category(char)[0] in "CZ" or bool(_BLANK.match(char))


def prose(text: str) -> str:
    """For sentences. Joiners stay, since emoji and several scripts need them."""
    return _MISLEADING.sub(lambda found: f"[{code_of(found[0])}]", text)


def spelled(text: str) -> str:
    """For text too long to mark up: every invisible character but a tab is its code in brackets."""
    return text.translate({ord(char): f"[{code_of(char)}]" for char in _invisible_in(text) - {"\t"}})


def as_json(value: Json, indent: int | None = 2) -> str:
    """JSON in which invisible characters are escapes, and all other letters are themselves.

    A large value is not indented: that is slow, and can make it thirty times as long.
    """
    text = json.dumps(value, ensure_ascii=False)
    if indent is not None and len(text) <= _LONGEST_INDENTED:
        text = json.dumps(value, ensure_ascii=False, indent=indent)
    escapes = {ord(char): json.dumps(char)[1:-1] for char in _invisible_in(text)}
    return text.translate(escapes) if escapes else text


def _invisible_in(text: str) -> set[str]:
    return set(filter(invisible, set(text) - {" ", "\n"}))


def code_of(char: str) -> str:
    return f"U+{ord(char):04X}"
