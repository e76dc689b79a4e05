"""The blocks of evidence that a reviewer is shown with a request."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AnyHttpUrl, Field, StrictStr, ValidationError

from gatepost.core.model.errors import Invalid, brief, describe
from gatepost.core.model.serialization import Json, Record, plain


class _Block(Record):
    def __init_subclass__(cls) -> None:
        # Keeps pydantic from calling a block's constructor for each one that it reads back.
        cls.__init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    def _fill(self, **fields: Any) -> None:
        fields["kind"] = type(self).__name__.lower()
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise Invalid(f"The {type(self).__name__} is not valid: {describe(error)}") from None


class Text(_Block):
    """Markdown. Raw HTML and images in it are shown as text."""

    kind: Literal["text"]
    markdown: StrictStr

    def __init__(self, markdown: str) -> None:
        self._fill(markdown=plain(markdown, "The Text"))


class Table(_Block):
    """A row is its cells in order, or a map by column. A cell is any JSON value."""

    kind: Literal["table"]
    columns: list[StrictStr]
    rows: list[list[Json]]

    def __init__(self, columns: Sequence[str], rows: Iterable[Sequence[object] | Mapping[str, object]]) -> None:
        if not isinstance(columns, list | tuple) or not columns or not isinstance(rows, Iterable):
            raise Invalid('A Table takes the names of its columns and its rows, as in Table(["item"], [["pen"]]).')
        cells = [_cells(number, row, columns) for number, row in enumerate(rows, 1)]
        self._fill(columns=plain(columns, "The Table"), rows=plain(cells, "The Table"))


class Diff(_Block):
    """The lines that differ between two texts. Any other value is compared as indented JSON."""

    kind: Literal["diff"]
    before: StrictStr
    after: StrictStr

    def __init__(self, before: object, after: object) -> None:
        self._fill(before=_as_text(before), after=_as_text(after))


class Link(_Block):
    """It is shown with its host. One that is not http or https reaches the reviewer as text."""

    kind: Literal["link"]
    url: StrictStr
    label: StrictStr = ""

    def __init__(self, url: str, label: str = "") -> None:
        self._fill(**plain({"url": url, "label": label}, "The Link"))


Block = Annotated[Text | Table | Diff | Link, Field(discriminator="kind")]


def web_address(text: str) -> AnyHttpUrl | None:
    """The text as a browser would read it, if it is an http or https address and nothing more."""
    if not text.lower().startswith(("http://", "https://")) or not text.isprintable() or " " in text:
        return None
    try:
        return AnyHttpUrl(text)
    except ValidationError:
        return None


def _cells(number: int, row: object, columns: Sequence[str]) -> list[object]:
    if isinstance(row, Mapping):
        return [row.get(column) for column in columns]
    if not isinstance(row, list | tuple) or len(row) != len(columns):
        raise Invalid(f"Row {number} of the Table must be a map or a list of {len(columns)} cells, not {brief(row)}.")
    return list(row)


def _as_text(value: object) -> str:
    copy = plain(value, "The Diff")
    if copy is None or isinstance(copy, str):
        return copy or ""
    return json.dumps(copy, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
