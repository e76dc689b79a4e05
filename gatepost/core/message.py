"""One turn of a run's conversation."""

from typing import Literal

from pydantic import ConfigDict

from gatepost.core.data import Json, Record


class Message(Record):
    """`by` names the person who sent it; `data` is JSON for such things as tool calls."""

    model_config = ConfigDict(extra="forbid")

    role: Literal["user", "assistant", "system", "tool"]
    text: str = ""
    by: str | None = None
    data: Json = None
