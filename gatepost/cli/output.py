"""Printing. Whatever an agent or a user wrote stays text: it cannot move the cursor, restyle or reorder a line."""

import json
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"  # emoji and several scripts are written with them


def visible(text: str, keep: str = "") -> str:
    """The text with control and invisible characters spelled out, as in `\\x1b`."""
    return "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") and char not in keep + _JOINERS
        else char
        for char in text
    )


def say(text: str = "", *, err: bool = False) -> None:
    """Lines after the first are indented, so that they cannot pass for lines of ours."""
    _write(visible(text.replace("\r\n", "\n"), keep="\n").replace("\n", "\n    "), err=err)


def say_more(text: str) -> None:
    """As `say`, for a piece of a text: the line is left open."""
    _write(visible(text.replace("\r\n", "\n"), keep="\n\t").replace("\n", "\n    "), end="")


def print_json(value: object, *, indent: int | None = 2) -> None:
    """Records too. It is ASCII, and so safe at a terminal."""
    from pydantic_core import to_jsonable_python

    _write(json.dumps(to_jsonable_python(value), indent=indent))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line per row. No column but the last is ever cut, so ids can be copied; through a pipe, none is."""
    from shutil import get_terminal_size

    from rich.cells import cell_len, set_cell_size

    lines = [[visible("" if cell is None else str(cell)) for cell in row] for row in [headers, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)][:-1]
    room = max(get_terminal_size().columns - sum(widths) - 2 * len(widths), 40) if sys.stdout.isatty() else None
    for *cells, last in lines:
        if room and cell_len(last) > room:
            last = set_cell_size(last, room - 1) + "…"
        _write("  ".join([*map(set_cell_size, cells, widths), last]).rstrip())


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Labelled values, whole. Those that are None or empty are left out."""
    for label, value in fields:
        if value is not None and value != "":
            text = visible(str(value).replace("\r\n", "\n"), keep="\n")
            _write(f"{visible(label):<12} " + text.replace("\n", "\n" + " " * 11 + "| "))


def clock(time: datetime | None) -> str:
    """In the terminal's time zone."""
    return "" if time is None else time.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def due(time: datetime | None) -> str:
    """How far off a deadline is, as in `in 3h 59m`."""
    if time is None:
        return ""
    left = int((time - datetime.now(UTC)).total_seconds())
    parts = [(left // 86400, "d"), (left // 3600 % 24, "h"), (left // 60 % 60, "m"), (left % 60, "s")]
    first = next((at for at, (count, _) in enumerate(parts) if count), 0)
    return "in " + " ".join(f"{count}{unit}" for count, unit in parts[first : first + 2]) if left > 0 else "passed"


def _write(line: str, *, err: bool = False, end: str = "\n") -> None:
    stream = sys.stderr if err else sys.stdout
    print(line.encode(stream.encoding, "backslashreplace").decode(stream.encoding), end=end, file=stream, flush=True)
