"""The dialog in which a vote is confirmed, with a comment."""

from typing import Literal

from gatepost.listeners.slack.api import Data
from gatepost.listeners.slack.blocks import line, plain, rich_text
from gatepost.listeners.slack.message import SUBJECT, Shown

CALLBACK = "vote"
COMMENT = "comment"
COMMENT_LENGTH = 3_000


class Ballot(Shown):
    """What a dialog was opened for. Slack hands it back with the submission."""

    decision: Literal["approve", "reject"]
    channel: str


def dialog_for(click: Data) -> Data:
    """It repeats what the clicked message showed, which needs no Temporal and cannot change while it is read."""
    button = click["actions"][0]
    shown = Shown.model_validate_json(button["value"])
    ballot = Ballot(**dict(shown), decision=button["action_id"], channel=click["container"]["channel_id"])
    subject = [block for block in click["message"]["blocks"] if block.get("block_id", "").startswith(SUBJECT)]
    field = {"type": "plain_text_input", "action_id": COMMENT, "multiline": True, "max_length": COMMENT_LENGTH}
    comment = {"type": "input", "block_id": COMMENT, "label": plain("Comment"), "optional": True, "element": field}
    verb = ballot.decision.capitalize()
    return {
        "type": "modal",
        "callback_id": CALLBACK,
        "private_metadata": ballot.model_dump_json(),
        "title": plain(f"{verb} this?"),
        "submit": plain(verb),
        "close": plain("Cancel"),
        "blocks": [*subject, comment],
    }


def still_sending() -> Data:
    """Takes the place of a dialog whose vote may not be stored yet, and would be lost with the server."""
    text = (
        "Your vote is not confirmed yet. You will be told in the channel whether it counted. "
        "If you hear nothing and the message does not show it, vote again."
    )
    blocks = [rich_text([line("", text)])]
    return {"type": "modal", "title": plain("Still sending"), "close": plain("Close"), "blocks": blocks}


def read_dialog(view: Data) -> tuple[Ballot, str | None]:
    comment = view["state"]["values"][COMMENT][COMMENT].get("value") or ""
    return Ballot.model_validate_json(view["private_metadata"]), comment.strip() or None
