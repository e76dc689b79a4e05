"""Long content on a page. Its start is shown, and the rest is in a fold that says how much it holds.

A browser's time goes by the number of elements, so drawing has a `budget` of them. What the budget does not cover is
plain text at the end of the fold. Nothing is ever left out.
"""

from collections.abc import Callable, Iterable

from markupsafe import Markup

from gatepost.server.pages import visible
from gatepost.server.pages.wording import counted

BUDGET = 8_000
_PIECE = 10_000


def join(parts: Iterable[Markup]) -> Markup:
    return Markup("").join(parts)


def fold(count: int, noun: str, hidden: Markup, note: str = "") -> Markup:
    if not count:
        return Markup("")
    label = counted(count, f"more {noun}") + note
    return Markup('<details class="fold"><summary>{}</summary>{}</details>').format(label, hidden)


def long_text(text: str, shown: int, draw: Callable[[str], Markup]) -> Markup:
    if len(text) <= shown * 1.2:
        return draw(text)
    return draw(text[:shown]) + fold(len(text) - shown, "character", draw(text[shown:]))


def plain(text: str, note: str = "The rest is too long to format, and follows as plain text.") -> Markup:
    """In pieces, so that the browser lays out only those in view."""
    if not text:
        return Markup("")
    pieces = (Markup("<pre>\n{}</pre>").format(piece) for piece in _pieces(visible.spelled(text)))
    return Markup('<p class="soft">{}</p><div class="unformatted">{}</div>').format(note, join(pieces))


def _pieces(text: str) -> Iterable[str]:
    start = 0
    while start < len(text):
        end = text.rfind("\n", start, start + _PIECE) + 1 or start + _PIECE
        yield text[start:end]
        start = end
