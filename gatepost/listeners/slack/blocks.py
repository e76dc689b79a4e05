"""The parts of Slack's Block Kit that gatepost uses.

What a user or an agent wrote goes only into the text elements of rich text, in which Slack reads no formatting,
mention, link or emoji name.
"""

import json
import re

from gatepost.core.model.errors import clip
from gatepost.core.model.visible import code_of, prose, spelled
from gatepost.listeners.slack.api import Data

_MENTION = r"!(?:channel|here|everyone|group|subteam)\b|@[\w.-]+[|>]"
_LABELLED_LINK = r"(?:https?|mailto):[^\s<>|]*\|"
MARKUP = re.compile(f"<(?={_MENTION}|{_LABELLED_LINK})", re.IGNORECASE)
"""What would ping people or hide an address in Slack's other kinds of text. Even rich text is not trusted with it."""


def inert(text: str) -> str:
    """A sentence of someone else's, in which what misleads or could be markup is shown by its code."""
    return MARKUP.sub(lambda found: f"[{code_of(found[0])}]", prose(text))


def brief(text: str, length: int = 100) -> str:
    """On one line, so that it cannot pass for a line of gatepost's."""
    return clip(inert(spelled(clip(" ".join(text.split()), length))), length)


def line(label: str, text: str = "") -> Data:
    bold = [{"type": "text", "text": f"{label}: ", "style": {"bold": True}}] if label else []
    return {"type": "rich_text_section", "elements": [*bold, *([_text(text)] if text else [])]}


def link(label: str, url: str) -> Data:
    return {"type": "rich_text_section", "elements": [{"type": "link", "url": url, "text": label}]}


def quote(text: str) -> Data:
    return {"type": "rich_text_quote", "elements": [_text(text)]}


def code(text: str) -> Data:
    return {"type": "rich_text_preformatted", "elements": [_text(text)]}


def rich_text(parts: list[Data], block_id: str | None = None) -> Data:
    return {"type": "rich_text", "elements": parts, **({"block_id": block_id} if block_id else {})}


def plain(text: str) -> Data:
    """For gatepost's own words."""
    return {"type": "plain_text", "text": text, "emoji": False}


def size(parts: list[Data]) -> int:
    return len(json.dumps(parts, ensure_ascii=False, separators=(",", ":")).encode())


def _text(text: str) -> Data:
    return {"type": "text", "text": text}
