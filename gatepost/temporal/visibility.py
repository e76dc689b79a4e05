"""Builds visibility queries.

A SQL store has one index for each attribute, on that attribute and then the close time, which is far in the future
while a workflow is open. SQLite has no statistics to choose among them, and must parse a row to test a search
attribute that the chosen index lacks. So a query that has to be quick leaves it only one index to use.
"""

from itertools import takewhile

_FAR = "'2200-01-01T00:00:00+00:00'"
CLOSED = f"CloseTime < {_FAR}"
"""Unlike a test of the status, it skips the open workflows without reading them."""


def in_any_division(*alternatives: str) -> str:
    """Any of the terms. Unless a query names the division, Temporal adds `IS NULL` for it, which has an index."""
    return f"({' OR '.join(alternatives)} OR TemporalNamespaceDivision = 'gatepost.none')"


STILL_OPEN = in_any_division(f"CloseTime > {_FAR}", "CloseTime IS NULL")
"""The first term is answered from whichever index is in use. The second is for stores that have no such close time."""


def quoted(text: str) -> str:
    """Text as a literal of a visibility query."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def exact(text: str) -> bool:
    """Whether a query can match it. The SQLite store finds no text with a backslash or a double quote."""
    return not {"\\", '"'} & set(text)


def narrowing(attribute: str, text: str, operator: str = "=") -> str:
    """A term that finds the text, and perhaps others: the caller compares again."""
    if exact(text):
        return f"{attribute} {operator} {quoted(text)}"
    start = "".join(takewhile(exact, text))
    return f"{attribute} STARTS_WITH {quoted(start)}" if start else f"{attribute} != ''"
