"""The input that starts a run: of a graph, of an approval outside any graph, or of a direct call."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

from pydantic import Field, StrictStr, TypeAdapter, ValidationError, field_validator

from gatepost.core.model import ids, limits
from gatepost.core.model.errors import Invalid, clip, describe
from gatepost.core.model.message import Message
from gatepost.core.model.policy import LenientRisk, Policy, Risk
from gatepost.core.model.serialization import Json, Record, canonical, digest, dump, parse_payload
from gatepost.core.model.signals import Sender
from gatepost.core.model.times import Time

_MESSAGES = TypeAdapter(list[Message])


class Start(Sender):
    """A graph's start input. A string by itself stands for `input`.

    `input` is the user's text, a list of messages, or a map, which becomes a message's `data`.
    """

    input: StrictStr | list[Message] | dict[str, Json] | None = None
    state: dict[str, Json] | None = None

    @field_validator("input", mode="before")
    @classmethod
    def _one_kind(cls, value: object) -> object:
        """Left to the union, an error would list what is wrong with the value as each of the three."""
        if not isinstance(value, str | list | dict | None):
            raise ValueError("must be text, a list of messages or a map")
        return _MESSAGES.validate_python(value) if isinstance(value, list) else value

    @property
    def messages(self) -> tuple[Message, ...]:
        if self.input is None or isinstance(self.input, list):
            return tuple(self.input or ())
        if isinstance(self.input, str):
            return (Message(role="user", text=self.input, by=self.by),)
        return (Message(role="user", text=dump(self.input).decode(), by=self.by, data=self.input),)


class AllowFields(Record):
    """What `allow` asks to have approved, however it is sent."""

    prompt: StrictStr
    action: Annotated[StrictStr, Field(min_length=1, max_length=limits.NAME_LENGTH)]
    params: dict[str, Json] | StrictStr = {}
    risk: LenientRisk = Risk.MEDIUM
    policy: Policy | None = None


class Allow(AllowFields, Sender):
    """The start input of `gatepost.approval`: the arguments of `allow`."""

    callback_url: Annotated[StrictStr, Field(max_length=2000)] | None = None
    run_id: StrictStr | None = Field(None, exclude=True, description="Ignored: the workflow id names the run.")


class DirectCall(Sender):
    """The start input of `gatepost.call`: the arguments of `call`."""

    action: Annotated[StrictStr, Field(min_length=1, max_length=limits.NAME_LENGTH)]
    params: dict[str, Json] | None = None
    prompt: StrictStr | None = None
    reason: StrictStr | None = None
    not_before: Time | None = None


StartInput = Start | Allow | DirectCall
Input = TypeVar("Input", Start, Allow, DirectCall)


def build(model: type[Input], fields: Json) -> Input:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        takes = ", ".join(sorted(model.model_fields.keys() - {"via", "unverified", "run_id"}))
        raise Invalid(f"The start input is not valid: {describe(error)}. It takes: {takes}.") from None


def read_start(graph: str, args: Sequence[bytes | str]) -> StartInput:
    if len(args) > 1:
        raise Invalid(f"A run takes one start input, and got {len(args)}.")
    value = parse_payload(args[0], "The start input") if args else None
    if graph == ids.APPROVAL:
        return build(Allow, value)
    if graph == ids.CALL:
        return build(DirectCall, value)
    if not isinstance(value, str | dict | None):
        raise Invalid(f"The start input must be a string or a map, not {clip(repr(value), 60)}.")
    return build(Start, value if isinstance(value, dict) else {"input": value})


def fingerprint(graph: str, start: StartInput) -> str:
    """Equal for two starts of the same run. A model that repeats a call seldom gives the same reason."""
    ignored = {*Sender.model_fields, *(("prompt", "reason") if isinstance(start, DirectCall) else ())}
    fields = start.model_dump(mode="json", exclude=ignored)
    return digest(graph.encode(), canonical({key: value for key, value in fields.items() if value}))
