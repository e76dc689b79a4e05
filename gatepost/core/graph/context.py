"""What a node, a predicate or an action is given."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Generic

from pydantic import BaseModel
from typing_extensions import TypeVar

from gatepost.core.graph.action import Action
from gatepost.core.graph.sink import current_sink
from gatepost.core.graph.state_model import typed
from gatepost.core.model.errors import Invalid, brief
from gatepost.core.model.message import Message, own_copy
from gatepost.core.model.outcome import Outcome, Reply
from gatepost.core.model.received import Received
from gatepost.core.model.serialization import Json, clone
from gatepost.core.protocol.context_data import ContextData

State = TypeVar("State", default=dict[str, Any])


class Context(Generic[State]):
    """A copy of the run as this branch sees it. Changing it changes nothing: return the changes in a `Result`.

    `run_id` names the run. `key` is the same on every retry of this step and on no other, so it suits an
    idempotency key. `deps` is what the app's lifespan yielded. `reply` is the answer to the node's own
    question, and `received` the event that it listened for: each is None on every other entry. `error` is why the
    step before failed or expired. `actions` are those that the node may propose.
    """

    def __init__(
        self,
        context: ContextData,
        model: type[BaseModel] | None,
        *,
        run_id: str,
        key: str,
        deps: Any,
        reply: Reply | None = None,
        received: Received | None = None,
        actions: tuple[Action[..., Any], ...] = (),
        keep_messages: int | None = None,
    ) -> None:
        self._load_context = context
        self._model = model
        self._keep_messages = keep_messages
        self.run_id = run_id
        self.key = key
        self.deps = deps
        self.reply = reply
        self.received = received
        self.error = context.error
        self.actions = actions
        self._sink = current_sink()

    def stream(self, text: str) -> None:
        """Show the text to whoever reads the run's stream. It returns at once, in any thread, and stores nothing."""
        if not isinstance(text, str):
            raise Invalid(f"ctx.stream takes a str, not {brief(text)}.")
        if text:
            self._sink.write(text)

    @cached_property
    def messages(self) -> list[Message]:
        """The conversation, oldest first."""
        return [each if each.data is None else own_copy(each) for each in self._load_context.messages]

    @cached_property
    def state(self) -> State:
        """The state bag: a map, or an instance of the graph's model."""
        state = self._load_context.state
        return typed(self._model, state) if self._model else clone(state)  # type: ignore[return-value]

    @cached_property
    def item(self) -> Json:
        """This branch's item, under an `each` edge."""
        return clone(self._load_context.item)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """What became of the calls that the step before proposed, in their order."""
        return [each.model_copy(deep=True) for each in self._load_context.outcomes]
