"""The CSV export, version 1. Later releases may add columns at the end."""

import csv
import json
import re
from typing import TextIO

from gatepost.core.model.events import Event
from gatepost.core.model.request import answer_of
from gatepost.core.model.serialization import Json

VERSION = 1
_EVENT = "run_id graph seq time kind by via unverified groups node step request_id revision action code text attempt"
_REQUEST = "status reason explanation params deadline"
_REST = "outcome answer grant signed_with"
COLUMNS = ["format_version", *_EVENT.split(), "received_at", *_REQUEST.split(), *_REST.split()]
# A formula, or what a spreadsheet would take for a number or a date and so rewrite, such as 007 or a 20-digit id.
_NOT_TEXT = re.compile(r"\s*[=+\-@'\uff1d\uff0b\uff0d\uff20]|\s*\.?\d[\d\s.,:/%eE+-]*$")
# Where the list separator is a semicolon, a spreadsheet starts a new cell there, whatever the quotes.
_INNER_FORMULA = re.compile(r"(?<=;)(?=[\s\"]*[=+\-@])")


class SheetWriter:
    """The byte order mark makes spreadsheets read UTF-8."""

    def __init__(self, out: TextIO) -> None:
        out.write("\ufeff")
        self._rows = csv.writer(out)
        self._rows.writerow(COLUMNS)

    def add(self, event: Event) -> None:
        fields = event.model_dump(mode="json")
        fields = {**(fields["request"] or {}), **fields, "format_version": VERSION}
        # `text` has the comment, if one came with the answer.
        fields["answer"] = None if event.request is None else answer_of(event.request)
        if event.grant:  # else it is the one that settled the request, if any
            fields["grant"] = event.grant.id
        self._rows.writerow(cell(fields.get(column)) for column in COLUMNS)

    def end(self) -> None:
        """A sheet has no last line of its own."""


def cell(value: Json) -> str:
    if value is None:
        return ""
    if type(value) is int and 0 <= value < 10**15:  # a spreadsheet keeps 15 digits
        return str(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    shown = "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)
    return "'" * bool(_NOT_TEXT.match(shown)) + _INNER_FORMULA.sub("'", shown)
