"""Pages as a browser with no JavaScript has them."""

import re
from collections import defaultdict
from html import unescape
from html.parser import HTMLParser


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.found, self._select = defaultdict(list), None

    def handle_starttag(self, tag, pairs):
        given = dict(pairs)
        if tag == "select":
            self._select = given["name"]
        elif tag == "option" and "selected" in given:
            self.found[self._select].append(given["value"])
        elif (
            tag == "input"
            and "name" in given
            and (given.get("type") not in ("checkbox", "radio") or "checked" in given)
        ):
            self.found[given["name"]].append(given.get("value", "on"))


def fields(response):
    """What the page's forms would send as they are."""
    parser = _Fields()
    parser.feed(response.text)
    return dict(parser.found)


def words(response):
    main = response.text.partition("<main")[2].partition(">")[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", "", main)).split())
