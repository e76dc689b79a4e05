"""Matches what a reviewer types against a request: its values, whatever their case, accents or number format."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json

_NUMBER = re.compile(r"\d+(?:[.,'\u2019]\d+)*")
_NUMBER_FORMATS = [
    re.compile(r"(\d+|\d{1,3}(?:[,'\u2019]\d{3})+)(?:\.(\d+))?"),  # 12,500.00
    re.compile(r"(\d+|\d{1,3}(?:[.'\u2019]\d{3})+)(?:,(\d+))?"),  # 12.500,00
]
_SEPARATOR = re.compile(r"(?<=\d)[.,'\u2019](?=\d{3}(?!\d))")
_ACCENTS = re.compile("[\u0300-\u036f]")
# Unicode does not decompose these.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})


class Search:
    """A request matches if it has every word. One that is settled is also found by who voted, and what they said."""

    def __init__(self, query: str) -> None:
        self._words = {word: _readings(word) for word in map(_without_currency, _fold(query).split())}

    def matches(self, request: Request) -> bool:
        if not self._words:
            return True
        parts = [request.id, request.graph, request.action, request.reason, request.prompt, request.started_by]
        votes = [] if request.status.open else [[vote.by, vote.comment, vote.text, vote.data] for vote in request.votes]
        text = _fold(" ".join(_texts([*parts, request.params, votes, request.grant])))
        return all(
            word in text or _SEPARATOR.sub("", word) in text or _has_number(text, numbers)
            for word, numbers in self._words.items()
        )


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        # A field's name is the same in every call of an action. Other keys, such as addresses, are data.
        yield from (key for key in value if not key.isidentifier())
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)


def _fold(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN_LETTERS)


def _without_currency(word: str) -> str:
    bare = "".join(char for char in word if unicodedata.category(char) != "Sc")
    return bare if not bare or _NUMBER.fullmatch(bare) else word


def _readings(word: str) -> set[Decimal]:
    """The numbers that a word may stand for. `12,500` has two, and a search should miss neither."""
    found = filter(None, (pattern.fullmatch(word) for pattern in _NUMBER_FORMATS))
    return {Decimal(re.sub(r"\D", "", each[1]) + "." + (each[2] or "0")) for each in found}


def _has_number(text: str, numbers: set[Decimal]) -> bool:
    return bool(numbers) and any(numbers & _readings(found) for found in _NUMBER.findall(text))
