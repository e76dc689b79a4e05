"""The loop as a graph: `model` asks and proposes, and `results` writes down what became of the calls."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, NonNegativeInt, create_model

from gatepost.agent.completion import Completion, Prompt
from gatepost.agent.inference import complete
from gatepost.agent.message_data import AssistantData, ToolCall, ToolData, read, result_message, to_json
from gatepost.agent.tool_calls import NAME, validate_calls
from gatepost.agent.trimming import conversation, with_trimmed
from gatepost.core.graph.action import Action
from gatepost.core.graph.context import Context
from gatepost.core.graph.graph import Graph
from gatepost.core.graph.result import Result
from gatepost.core.graph.state_model import typed
from gatepost.core.model import limits
from gatepost.core.model.changes import add
from gatepost.core.model.errors import GraphError, clip
from gatepost.core.model.message import Message
from gatepost.core.model.outcome import Ending

if TYPE_CHECKING:
    from pydantic_ai.models import Model

ATTEMPT_TIMEOUT = timedelta(minutes=10)
RETRIES = 9
"""With no word from the provider, they are spread over about four minutes."""
REFUSED = "Refused tool calls:"


class Usage(BaseModel):
    """The state keys in which a run's agents count what they have used, as the provider reports it."""

    model_calls: NonNegativeInt = 0
    input_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0


def agent(
    name: str,
    instructions: str = "",
    *,
    actions: Sequence[Action[..., Any]] = (),
    model: Model | str | None = None,
    settings: Mapping[str, Any] | None = None,
    budget: int | None = None,
    listen: bool = True,
    stream: bool = False,
    state: type[BaseModel] | None = None,
    max_steps: int = 50,
    timeout: timedelta | None = None,
    keep_messages: int | None = None,
) -> Graph:
    """A graph in which a model calls the actions as tools, each through its approval, until it has an answer.

    It then listens for the next message; with `listen=False` it is done, and can be a node of another graph.
    `model` is a pydantic-ai model or its name, by default `GATEPOST_MODEL`, and `settings` go with each request.
    Once the run has used `budget` tokens, it fails rather than ask again. With `stream`, the model's text goes
    to the run's stream as it is written. The other options are `Graph`'s.
    """
    graph = Graph(name, state=_with_usage(state), max_steps=max_steps, timeout=timeout, keep_messages=keep_messages)
    if not isinstance(instructions, str):
        raise GraphError(f"Agent {name!r}: the instructions are text. Give the tools as actions=[...].")
    if budget is not None and (type(budget) is not int or budget < 1):
        raise GraphError(f"Agent {name!r}: budget= is a number of tokens, from 1 up, not {budget!r}.")
    node = _ModelNode(instructions, model, settings, budget, listen, stream)
    graph.add_node("model", node.step, actions=actions, timeout=ATTEMPT_TIMEOUT, retry=RETRIES)
    for action in actions:
        if not NAME.fullmatch(action.name):
            raise GraphError(
                f"Agent {name!r}: a tool's name is 1 to 64 of A-Z, a-z, 0-9, _ and -, not {action.name!r}."
            )
    # `results` takes the outcomes off the context, so any other failure of `model` matches no edge, and ends the loop.
    return (
        graph.add_node("results", _results, local=True)
        .add_edge("model", "model", on="failed", when=_refused_calls)
        .add_edge("model", "results", on=list(Ending), when=_has_outcomes)
        .add_edge("results", "model", on="failed", when=_refused_calls)
        .add_edge("results", "model")
    )


def _with_usage(state: type[BaseModel] | None) -> type[BaseModel] | None:
    """The state model with the counts added. Whatever is no model is left for `Graph` to refuse."""
    if isinstance(state, type) and issubclass(state, BaseModel):
        return create_model(state.__name__, __base__=(state, Usage))
    return state


@dataclass(frozen=True)
class _ModelNode:
    instructions: str
    model: Model | str | None
    settings: Mapping[str, Any] | None
    budget: int | None
    listen: bool
    stream: bool

    async def step(self, ctx: Context[Any]) -> Result:
        usage = ctx.state if isinstance(ctx.state, Usage) else typed(Usage, ctx.state)
        assert isinstance(usage, Usage)
        spent = usage.input_tokens + usage.output_tokens
        if self.budget is not None and spent >= self.budget:
            return Result.failed(f"The run has used {spent:,} tokens, and its budget is {self.budget:,}.")
        if self.listen and all(each.role == "system" for each in ctx.messages):
            return Result.listen()
        on_text = ctx.stream if self.stream else None
        prompt = Prompt(self.model, self.instructions, conversation(ctx), ctx.actions, self.settings, on_text)
        return self._next(ctx, await complete(prompt))

    def _next(self, ctx: Context[Any], completion: Completion) -> Result:
        text = completion.text
        counts = {
            "model_calls": add(1),
            "input_tokens": add(completion.input_tokens),
            "output_tokens": add(completion.output_tokens),
        }
        if completion.error:
            return Result.failed(completion.error, state=counts)
        if not completion.data.tool_calls:
            if not text:
                return Result.failed("The model gave neither an answer nor a tool call.", state=counts)
            return (Result.listen if self.listen else Result.done)(text, state=counts)
        calls = validate_calls(ctx, completion.data.tool_calls)
        data = to_json(completion.data.model_copy(update={"tool_calls": calls.stored}))
        messages = with_trimmed(ctx, [Message(role="assistant", text=text, data=data), *calls.refusals])
        if not calls.valid:
            return Result.failed(_refusal_summary(calls.refusals, len(calls.stored)), messages=messages, state=counts)
        reason = clip(text, limits.COMMENT_LENGTH // 2) or "The model gave no reason."
        return Result.propose(calls.valid, reason=reason, messages=messages, state=counts)


async def _results(ctx: Context[Any]) -> Result:
    asked: dict[str, ToolCall] = {}
    refusals: list[Message] = []
    for message in conversation(ctx):
        if data := read(message, AssistantData):
            asked, refusals = {call.id: call for call in data.tool_calls}, []
        elif (result := read(message, ToolData)) and result.status == "invalid":
            refusals.append(message)
    messages = with_trimmed(ctx, [result_message(outcome, asked.get(outcome.id)) for outcome in ctx.outcomes])
    if refusals:
        return Result.failed(_refusal_summary(refusals, len(asked)), messages=messages)
    return Result.done(messages=messages)


def _refusal_summary(refusals: list[Message], total: int) -> str:
    """A step ends `failed` with this text, which puts it in the audit trail. The loop then goes on."""
    return f"{REFUSED} {len(refusals)} of {total}. {json.loads(refusals[0].text)['error']}"


def _refused_calls(ctx: Context[Any]) -> bool:
    return (ctx.error or "").startswith(REFUSED)


def _has_outcomes(ctx: Context[Any]) -> bool:
    """Whether the model's own calls have been settled. A node before the agent may have left outcomes too."""
    called = any(last.role == "tool" or read(last, AssistantData) for last in ctx.messages[-1:])
    return called and bool(ctx.outcomes)
