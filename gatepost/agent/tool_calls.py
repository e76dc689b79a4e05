"""Turns the tool calls that a model wrote into calls to propose, and tells it what is wrong with the others."""

import re
from dataclasses import dataclass, field
from typing import Any

from gatepost.agent.message_data import AssistantData, ToolCall, read, refusal_message
from gatepost.agent.trimming import conversation
from gatepost.core.graph.action import Call
from gatepost.core.graph.context import Context
from gatepost.core.model import limits
from gatepost.core.model.errors import Invalid, clip, describe, suggest
from gatepost.core.model.message import Message
from gatepost.core.model.serialization import Json, check_size, digest, dump, parse, plain

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""What every provider takes as a tool's name."""

RESPONSE_BYTES = limits.CONTEXT_BYTES // 5
"""For the arguments of all of one response's calls. They are in the conversation, and again in the proposal."""
REFUSED_BYTES = 2_000
"""For the arguments, and for the error, that are kept of a refused call."""


@dataclass
class Validated:
    """`stored` holds every call. Each is also among the `valid`, or has one of the `refusals`."""

    stored: list[ToolCall] = field(default_factory=list)
    valid: list[Call] = field(default_factory=list)
    refusals: list[Message] = field(default_factory=list)


def validate_calls(ctx: Context[Any], written: list[ToolCall]) -> Validated:
    found = Validated()
    used = {call.id for each in conversation(ctx) if (data := read(each, AssistantData)) for call in data.tool_calls}
    for index, call in enumerate(written):
        # Small models number their calls from zero in every response, or give them all one id.
        fresh = call.id not in used and re.fullmatch(r"[!-~]{1,200}", call.id)
        id = call.id if fresh else f"call_{digest(f'{ctx.key}-{index}'.encode())}"
        used.add(id)
        try:
            found.valid.append(_validate(ctx, call, found.valid).with_id(id))
            found.stored.append(call.model_copy(update={"id": id, "arguments": found.valid[-1].params}))
        except Exception as error:  # a validator's own error too: raising it would pay for the response again
            name = call.name if NAME.fullmatch(call.name) else "unknown"
            found.stored.append(call.model_copy(update={"id": id, "name": name, "arguments": _refused_arguments(call)}))
            found.refusals.append(refusal_message(found.stored[-1], clip(describe(error), REFUSED_BYTES)))
    return found


def _validate(ctx: Context[Any], written: ToolCall, earlier: list[Call]) -> Call:
    if len(earlier) == limits.CALLS_PER_STEP:
        raise Invalid(f"Make at most {limits.CALLS_PER_STEP} calls at once.")
    actions = {action.name: action for action in ctx.actions}
    if written.name not in actions:
        name = clip(written.name, 80)
        raise Invalid(f"There is no tool {name!r}. {suggest(name, actions)}")
    call = actions[written.name].call(**_arguments(written))
    _check_nesting(call.params)
    check_size(len(dump(call.params)), RESPONSE_BYTES, f"The call of {written.name}", "Pass a reference to large data.")
    size = len(dump([each.params for each in (*earlier, call)]))
    check_size(size, RESPONSE_BYTES, "With the calls before it, this call", "Make it by itself.")
    return call


def _arguments(call: ToolCall) -> dict[str, Any]:
    given = call.arguments or {}
    value = parse(given.strip() or "{}", "The text of the arguments") if isinstance(given, str) else given
    if not isinstance(value, dict):
        raise Invalid("The arguments must be a JSON object.")
    return value


def _check_nesting(arguments: Json) -> None:
    """They are stored four levels down in a message."""
    plain([[[[arguments]]]], "As it is stored, the call")


def _refused_arguments(call: ToolCall) -> dict[str, Any]:
    """Always a JSON object, or servers refuse the conversation; and small, since every later request has it."""
    try:
        arguments = _arguments(call)
        _check_nesting(arguments)
    except Invalid:
        return {"unreadable": clip(str(call.arguments), 500)}
    text = dump(arguments)
    return arguments if len(text) <= REFUSED_BYTES else {"shortened": clip(text.decode(), 500)}
