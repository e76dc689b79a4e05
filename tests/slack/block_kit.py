"""Slack's published rules for the blocks that gatepost uses, as a JSON Schema, and what a reader would see of them.

The shapes and lengths are those of the Block Kit reference and of `@slack/types`. All else is refused, `mrkdwn` too.
"""

import json

from jsonschema import Draft202012Validator

BLOCKS_BYTES = 12_000
"""Slack publishes no total. Users of bolt-js report refusals from about this size on."""


def text(most=None):
    return {"type": "string", "minLength": 1, **({"maxLength": most} if most else {})}


def of_type(name, required, **optional):
    properties = {"type": {"const": name}, **required, **optional}
    return {"type": "object", "properties": properties, "required": ["type", *required], "additionalProperties": False}


def some(*kinds, most=1000):
    return {"type": "array", "items": {"anyOf": list(kinds)}, "minItems": 1, "maxItems": most}


def plain(most):
    return of_type("plain_text", {"text": text(most)}, emoji=FLAG)


def block(name, required, **optional):
    return of_type(name, required, block_id=text(255), **optional)


FLAG = {"type": "boolean"}
STYLE = {"type": "object", "properties": dict.fromkeys(["bold", "italic", "code"], FLAG), "additionalProperties": False}
INLINE = some(of_type("text", {"text": text()}, style=STYLE), of_type("link", {"url": text(3000)}, text=text()))
RICH = [of_type(f"rich_text_{name}", {"elements": INLINE}) for name in ("section", "quote", "preformatted")]
BUTTON = of_type(
    "button", {"text": plain(75)}, action_id=text(255), value=text(2000), style={"enum": ["primary", "danger"]}
)
FIELD = of_type(
    "plain_text_input", {}, action_id=text(255), multiline=FLAG, max_length={"type": "integer", "maximum": 3000}
)
BLOCKS = [
    block("header", {"text": plain(150)}),
    block("rich_text", {"elements": some(*RICH)}),
    block("actions", {"elements": some(BUTTON, most=25)}),
    block("input", {"label": plain(2000), "element": FIELD}, optional=FLAG),
]
MESSAGE = Draft202012Validator(some(*BLOCKS, most=50))
MODAL = Draft202012Validator(
    of_type(
        "modal",
        {"title": plain(24), "blocks": some(*BLOCKS, most=100)},
        submit=plain(24),
        close=plain(24),
        callback_id=text(255),
        private_metadata=text(3000),
    )
)


def error_in(blocks):
    ids = [each["block_id"] for each in blocks if "block_id" in each]
    if not MESSAGE.is_valid(blocks) or len(set(ids)) < len(ids):
        return "invalid_blocks"
    too_long = len(json.dumps(blocks, ensure_ascii=False, separators=(",", ":")).encode()) > BLOCKS_BYTES
    return "msg_blocks_too_long" if too_long else None


def elements(message, kind):
    """Of that type, at any depth."""
    children = message.get("blocks") or message.get("elements") or []
    return [found for each in children for found in ([each] if each["type"] == kind else elements(each, kind))]


def words(message):
    headers = [each["text"]["text"] for each in elements(message, "header")]
    parts = [part for each in elements(message, "rich_text") for part in each["elements"]]
    return "\n".join([*headers, *("".join(each["text"] for each in part["elements"]) for part in parts)])


def buttons(message):
    return {each["text"]["text"]: each for each in elements(message, "button")}
