"""What a model is sent, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gatepost.agent.message_data import AssistantData
from gatepost.core.graph.action import Action
from gatepost.core.model.message import Message

if TYPE_CHECKING:
    from pydantic_ai.models import Model


@dataclass(frozen=True)
class Prompt:
    """With `on_text` the response is streamed, and it gets the text as it comes."""

    model: Model | str | None
    instructions: str
    messages: Sequence[Message]
    tools: Sequence[Action[..., Any]] = ()
    settings: Mapping[str, Any] | None = None
    on_text: Callable[[str], None] | None = None


@dataclass(frozen=True)
class Completion:
    """The calls in `data` have not been validated. If `error` says why it is not whole, only its counts may be used."""

    text: str
    data: AssistantData
    input_tokens: int
    output_tokens: int
    error: str | None
