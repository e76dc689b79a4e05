"""JSON for people to read. Text and other values are set differently, so that "42" is not taken for 42."""

import re
from collections.abc import Callable, Iterable, Sequence

from markupsafe import Markup, escape
from pydantic import AnyHttpUrl

from gatepost.core.model.preview import web_address
from gatepost.core.model.serialization import Json
from gatepost.server.pages import visible
from gatepost.server.pages.fields import ABSENT
from gatepost.server.pages.folding import BUDGET, fold, join, long_text, plain

SHOWN_ITEMS = 25
SHOWN_KEYS = 100
SHOWN_CHARACTERS = 5_000
MOST_COLUMNS = 12

_LIKE_JSON = re.compile(r'true|false|null|\[]|{}|-?\d[\d.eE+-]*|".*', re.DOTALL)
_ROW = Markup('<tr><th scope="row">{}</th>{}</tr>')
_TABLE = Markup(
    '<div class="records" tabindex="0"><table><thead><tr><th scope="col">#</th>{}</tr></thead>'
    "<tbody>{}</tbody></table></div>"
)


def draw_value(value: Json, budget: int = BUDGET) -> Markup:
    if value is ABSENT:
        return Markup('<span class="soft">not set</span>')
    if isinstance(value, str):
        return _text(value, budget)
    if not isinstance(value, dict | list) or not value or budget < 2:
        return _literal(value)
    if isinstance(value, dict):
        return _members(value, budget)
    if columns := _columns(value):
        rows = [[record.get(column, ABSENT) for column in columns] for record in value]
        return draw_table(columns, rows, budget, originals=value)
    return _items(value, budget)


def draw_table(columns: list[str], rows: list[list[Json]], budget: int, originals: list[Json] | None = None) -> Markup:
    """Rows past the budget are shown as JSON: as their `originals`, if they have any."""
    if len(columns) > budget:
        return _literal([columns, *rows] if originals is None else originals)
    drawn = rows[: budget // max(len(columns), 1)]
    share = _share(budget, [*columns, *(cell for row in drawn for cell in row)])
    mixed = [
        any(not isinstance(cell, str) and cell is not ABSENT for cell in each) for each in zip(*drawn, strict=False)
    ]
    head = join(Markup('<th scope="col">{}</th>').format(_name(column, share)) for column in columns)
    lines = [
        _ROW.format(number, join(_cell(cell, share, among) for cell, among in zip(row, mixed, strict=False)))
        for number, row in enumerate(drawn, 1)
    ]
    rest = (originals or rows)[len(drawn) :]
    return _folded(lines, rest, SHOWN_ITEMS, "row", lambda part, _: _TABLE.format(head, join(part)))


def draw_link(address: AnyHttpUrl, label: Markup) -> Markup:
    return link_start(address) + label + link_end(address)


def link_start(address: AnyHttpUrl) -> Markup:
    """It leads to the address as it was parsed, so the browser cannot read another host from it than the one shown."""
    return Markup('<a href="{}" target="_blank" rel="noopener noreferrer nofollow">').format(str(address))


def link_end(address: AnyHttpUrl) -> Markup:
    port = "" if address.port == {"http": 80, "https": 443}[address.scheme] else f":{address.port}"
    return Markup('</a> <bdi class="host" dir="ltr">{}{}</bdi>').format(address.host, port)


def _text(text: str, budget: int) -> Markup:
    if not text:
        return Markup('<span class="soft">empty text</span>')
    if visible.count_invisible(text) > budget:
        return _literal(text)
    if len(text) <= SHOWN_CHARACTERS and (address := web_address(text)):
        return draw_link(address, _exact(text))
    return long_text(text, SHOWN_CHARACTERS, _exact)


def _exact(text: str) -> Markup:
    return Markup('<span class="value">{}</span>').format(visible.exact(text))


def _literal(value: Json) -> Markup:
    return long_text(
        visible.as_json(value, None), SHOWN_CHARACTERS, Markup('<span class="value literal">{}</span>').format
    )


def _name(key: str, budget: int) -> Markup:
    if key and visible.count_invisible(key) <= budget:
        return long_text(key, SHOWN_CHARACTERS, visible.exact)
    return long_text(visible.as_json(key), SHOWN_CHARACTERS, escape)


def _cell(value: Json, budget: int, among_other_types: bool) -> Markup:
    if among_other_types and isinstance(value, str) and _LIKE_JSON.fullmatch(value):
        value = f'"{value}"'
    return Markup("<td>{}</td>").format(draw_value(value, budget))


def _members(members: dict[str, Json], budget: int) -> Markup:
    pairs = list(members.items())
    share = _share(budget, (each for pair in pairs[:budget] for each in pair))
    member = Markup("<dt>{}</dt><dd>{}</dd>")
    drawn = [member.format(_name(key, share), draw_value(value, share)) for key, value in pairs[:budget]]
    rest = [dict(pairs[budget:])] if len(pairs) > budget else []
    whole = Markup('<dl class="values">{}</dl>')
    return _folded(drawn, rest, SHOWN_KEYS, "key", lambda part, _: whole.format(join(part)), len(pairs))


def _items(items: list[Json], budget: int) -> Markup:
    share = _share(budget, items[:budget])
    drawn = [Markup("<li>{}</li>").format(draw_value(item, share)) for item in items[:budget]]
    whole = Markup('<ol class="items" start="{}">{}</ol>')
    return _folded(drawn, items[budget:], SHOWN_ITEMS, "item", lambda part, start: whole.format(start, join(part)))


def _folded(
    drawn: list[Markup],
    rest: Sequence[Json],
    shown: int,
    noun: str,
    wrap: Callable[[list[Markup], int], Markup],
    total: int | None = None,
) -> Markup:
    """`wrap` gets some of what is `drawn`, and the number of the first."""
    head, tail = drawn[:shown], drawn[shown:]
    hidden = wrap(tail, shown + 1) if tail else Markup("")
    if rest:
        hidden += plain(visible.as_json(rest, None)[1:-1], "The rest is too long to format, and follows as JSON.")
    return wrap(head, 1) + fold((total or len(drawn) + len(rest)) - len(head), noun, hidden)


def _columns(items: list[Json]) -> list[str]:
    """There are none unless the items are records, and enough alike to fill half of a table."""
    if not all(isinstance(item, dict) for item in items):
        return []
    columns = list(dict.fromkeys(key for item in items for key in item))
    return columns if len(columns) <= MOST_COLUMNS and 2 * sum(map(len, items)) >= len(columns) * len(items) else []


def _share(budget: int, values: Iterable[Json]) -> int:
    """An even share for each that needs more than one element, so that a long list cannot crowd out what follows it."""
    needy = sum(
        isinstance(each, dict | list) or (isinstance(each, str) and visible.has_invisible(each)) for each in values
    )
    return (budget - 1) // max(needy, 1)
