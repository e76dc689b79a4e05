"""A request's preview as HTML."""

from collections.abc import Sequence

from markupsafe import Markup, escape

from gatepost.core.model.line_diff import SEARCH_STEPS, Line, LineDiff
from gatepost.core.model.preview import Block, Diff, Link, Table, Text, web_address
from gatepost.server.pages import visible
from gatepost.server.pages.folding import BUDGET, fold, join, long_text, plain
from gatepost.server.pages.markdown import draw_markdown
from gatepost.server.pages.values import draw_link, draw_table

SHOWN_BLOCKS = 12
MOST_BLOCKS = 200
SHOWN_LINES = 40
SHOWN_OF_A_LINE = 400
SHOWN_OF_A_TEXT = 3_000
MARKDOWN_CHARACTERS = 20_000
"""How much Markdown of one preview is formatted. The parser is slow on some input."""

_LINES_PER_PIECE = 100
_LINE = {
    " ": '<div><span class="margin">{}</span><div>{}</div></div>',
    "-": '<div class="bad"><span class="margin">{}</span><del>{}</del></div>',
    "+": '<div class="good"><span class="margin">{}</span><ins>{}</ins></div>',
    "…": '<div class="left-out"><span class="margin">{}</span><div>{}</div></div>',
}


def draw_preview(blocks: Sequence[Block], among: int = 1) -> Markup:
    """`among` is how many previews the page shows. They share its budget."""
    most = max(MOST_BLOCKS // among, SHOWN_BLOCKS)
    first, rest = blocks[:most], blocks[most:]
    sizes = [_size(block) for block in first]
    totals = {block.kind: 0 for block in first}
    for block, size in zip(first, sizes, strict=True):
        totals[block.kind] += size
    drawn = [_block(block, size / totals[block.kind] / among) for block, size in zip(first, sizes, strict=True)]
    hidden = join(drawn[SHOWN_BLOCKS:]) + plain("\n".join(block.model_dump_json() for block in rest))
    return join(drawn[:SHOWN_BLOCKS]) + fold(max(len(blocks) - SHOWN_BLOCKS, 0), "block", hidden)


def _size(block: Block) -> int:
    return len(block.model_dump_json())


def _block(block: Block, share: float) -> Markup:
    """Each kind has a budget, of which this block may use a `share`. The smallest share is enough for a short one."""
    budget = max(int(BUDGET * share), 2 * SHOWN_LINES)
    match block:
        case Text():
            drawn = _text(block.markdown, max(int(MARKDOWN_CHARACTERS * share), 200))
        case Table():
            drawn = draw_table(block.columns, block.rows, budget)
        case Diff():
            drawn = _diff(LineDiff(block.before, block.after, int(SEARCH_STEPS * share)), budget // 2)
        case Link():
            drawn = _link(block)
    return Markup('<div class="block {}">{}</div>').format(f"of-{block.kind}", drawn)


def _link(link: Link) -> Markup:
    label = escape(visible.prose(link.label.strip() or link.url))
    if address := web_address(link.url):
        return draw_link(address, label)
    return escape(visible.prose(f"{link.label} {link.url}"))


def _text(markdown: str, formatted: int) -> Markup:
    """A long first part, such as a plan in a code block, is cut short so that there is something to show."""
    end = _line_end(markdown, formatted)
    parts, shown, size = draw_markdown(markdown[:end]), 0, 0
    while shown < len(parts) and (size := size + len(parts[shown])) <= SHOWN_OF_A_TEXT:
        shown += 1
    if shown == len(parts) and end == len(markdown):
        return join(parts)
    start = join(parts[:shown]) if shown else join(draw_markdown(markdown[: _line_end(markdown[:end], 1_000)]))
    whole = join(parts[shown:]) + plain(markdown[end:])
    label = f"{'The rest' if shown else 'The whole'} of this text, which has {len(markdown):,} characters"
    return Markup('<div{}>{}</div><details class="fold"><summary>{}</summary>{}</details>').format(
        Markup("" if shown else ' class="opening"'), start, label, whole
    )


def _line_end(text: str, most: int) -> int:
    return len(text) if len(text) <= most else text.rfind("\n", most // 2, most) + 1 or most


def _diff(diff: LineDiff, budget: int) -> Markup:
    drawn, rest, signs = [], [], []
    for line in diff.lines():
        signs.append(line.sign)
        if budget > 0 and (budget := budget - 1 - visible.count_invisible(line.text)) >= 0:
            drawn.append(Markup(_LINE[line.sign].format(diff.margin(line), _line_text(line))))
        else:
            rest.append(diff.margin(line) + line.text)
    head, tail = drawn[:SHOWN_LINES], drawn[SHOWN_LINES:]
    pieces = join(_lines(tail[at : at + _LINES_PER_PIECE]) for at in range(0, len(tail), _LINES_PER_PIECE))
    folded = signs[len(head) :]
    note = f": {folded.count('-'):,} removed, {folded.count('+'):,} added"
    more = fold(len(folded), "line", pieces + plain("\n".join(rest)), note)
    return Markup('<p class="soft">{}</p>').format(diff.summary) + _lines(head) + more


def _lines(drawn: list[Markup]) -> Markup:
    return Markup('<div class="lines">{}</div>').format(join(drawn)) if drawn else Markup("")


def _line_text(line: Line) -> Markup:
    """Where a line is much like its counterpart, the part that differs stands out, however far along it is."""
    text, other = line.text, line.counterpart or ""
    start = _alike(text, other)
    end = len(text) - _alike(text[start:][::-1], other[start:][::-1])
    if 2 * (end - start) >= len(text):
        return _code(text, ends_line=True)
    changed = _code(text[start:end], ends_line=end == len(text))
    return Markup(f"{_code(text[:start])}<b>{changed}</b>{_code(text[end:], ends_line=True)}")


def _alike(one: str, other: str) -> int:
    """How many characters they begin with in common."""
    unlike = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unlike, min(len(one), len(other)))


def _code(text: str, *, ends_line: bool = False) -> Markup:
    return long_text(text, SHOWN_OF_A_LINE, lambda part: visible.source(part, ends_line=ends_line))
