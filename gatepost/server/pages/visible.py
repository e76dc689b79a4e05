"""Other people's text as HTML, with nothing in it that a reader cannot see."""

import re

from markupsafe import Markup, escape

from gatepost.core.model.visible import as_json, code_of, invisible, prose, spelled

__all__ = ["as_json", "count_invisible", "exact", "has_invisible", "prose", "source", "spelled"]

_UNUSUAL = re.compile(r"[^\x20-\x7e\n]")
_UNUSUAL_OR_OUTER_SPACE = re.compile(r"[^\x20-\x7e\n]|\A[ \n]|[ \n]\Z")
_UNUSUAL_OR_LAST_SPACE = re.compile(r"[^\x20-\x7e\n]| \Z")


def has_invisible(text: str) -> bool:
    return any(map(invisible, _UNUSUAL.findall(text)))


def count_invisible(text: str) -> int:
    return sum(map(invisible, _UNUSUAL.findall(text)))


def exact(text: str) -> Markup:
    """For values that someone approves: every invisible character, and a space at either end, is shown by its code."""
    return Markup(_UNUSUAL_OR_OUTER_SPACE.sub(_mark, escape(text)))


def source(text: str, *, ends_line: bool = True) -> Markup:
    """For code: as `exact`, but indentation stays, and a tab is drawn as an arrow."""
    marked = (_UNUSUAL_OR_LAST_SPACE if ends_line else _UNUSUAL).sub(_mark, escape(text))
    return Markup(marked.replace(_marked("\t"), '<span class="tab">\t</span>'))


def _mark(found: re.Match[str]) -> str:
    return _marked(found[0]) if invisible(found[0]) else found[0]


def _marked(char: str) -> str:
    return f'<mark class="unseen">{code_of(char)}</mark>'
