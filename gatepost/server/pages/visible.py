"""Other people's text, with nothing in it that a reader cannot see."""

import json
import re
import unicodedata
from functools import lru_cache

from markupsafe import Markup, escape

from gatepost.core.model.serialization import Json

# Controls, the marks that reorder text, and tag characters, which can spell out a hidden sentence.
_MISLEADING = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
# Letters and marks by category, which are drawn as nothing all the same: fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_UNUSUAL = re.compile(r"[^\x20-\x7e\n]")
_UNUSUAL_OR_OUTER_SPACE = re.compile(r"[^\x20-\x7e\n]|\A[ \n]|[ \n]\Z")
_UNUSUAL_OR_LAST_SPACE = re.compile(r"[^\x20-\x7e\n]| \Z")
_LONGEST_INDENTED = 50_000


@lru_cache(maxsize=4096)
def invisible(char: str) -> bool:
    return unicodedata.category(char)[0] in "CZ" or bool(_BLANK.match(char))


def has_invisible(text: str) -> bool:
    return any(map(invisible, _UNUSUAL.findall(text)))


def count_invisible(text: str) -> int:
    return sum(map(invisible, _UNUSUAL.findall(text)))


def prose(text: str) -> str:
    """For sentences. Joiners stay, since emoji and several scripts need them."""
    return _MISLEADING.sub(lambda found: f"[{_code(found[0])}]", text)


def exact(text: str) -> Markup:
    """For values that someone approves: every invisible character, and a space at either end, is shown by its code."""
    return Markup(_UNUSUAL_OR_OUTER_SPACE.sub(_mark, escape(text)))


def source(text: str, *, ends_line: bool = True) -> Markup:
    """For code: as `exact`, but indentation stays, and a tab is drawn as an arrow."""
    marked = (_UNUSUAL_OR_LAST_SPACE if ends_line else _UNUSUAL).sub(_mark, escape(text))
    return Markup(marked.replace(_marked("\t"), '<span class="tab">\t</span>'))


def spelled(text: str) -> str:
    """For text too long to mark up: every invisible character but a tab is its code in brackets."""
    return text.translate({ord(char): f"[{_code(char)}]" for char in _invisible_in(text) - {"\t"}})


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


def _mark(found: re.Match[str]) -> str:
    return _marked(found[0]) if invisible(found[0]) else found[0]


def _marked(char: str) -> str:
    return f'<mark class="unseen">{_code(char)}</mark>'


def _code(char: str) -> str:
    return f"U+{ord(char):04X}"
