"""A request's preview as text. Each line is behind a label or a bar, so that none can pass for a line of ours."""

import json

from rich.cells import cell_len

from gatepost.cli.output import print_fields, visible
from gatepost.core.model.line_diff import LineDiff
from gatepost.core.model.preview import Block, Diff, Link, Table, Text, web_address
from gatepost.core.model.request import Request

WIDEST_COLUMN = 40


def print_preview(request: Request) -> None:
    """Nothing is cut. It prints nothing for a request that has no preview."""
    print_fields([("no preview", request.preview_error), *(("preview", _text(block)) for block in request.preview)])


def _text(block: Block) -> str:
    match block:
        case Text():
            return block.markdown.rstrip("\n")
        case Table():
            return _table(block)
        case Diff():
            diff = LineDiff(block.before, block.after)
            return "\n".join([diff.summary, *(diff.margin(line) + visible(line.text) for line in diff.lines())])
        case Link():
            address = web_address(block.url)
            return visible(f"{block.label} {block.url}".strip()) + (f" (on {address.host})" if address else "")


def _table(table: Table) -> str:
    """Cells are JSON, so that "42" is not taken for 42, nor one cell for two."""
    rows = [table.columns, *([json.dumps(cell, ensure_ascii=False) for cell in row] for row in table.rows)]
    rows = [[visible(cell) for cell in row] for row in rows]
    widths = [min(max(map(cell_len, column)), WIDEST_COLUMN) for column in zip(*rows, strict=False)]
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)
