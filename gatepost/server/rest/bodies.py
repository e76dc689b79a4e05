"""What the API takes and gives."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, StrictStr, model_validator

from gatepost.core.model import limits
from gatepost.core.model.durations import Duration
from gatepost.core.model.events import Event
from gatepost.core.model.identity import Name
from gatepost.core.model.policy import Risk
from gatepost.core.model.received import Topic
from gatepost.core.model.request import Request
from gatepost.core.model.run import RunSummary
from gatepost.core.model.serialization import ONLY_IF_SET, Json, Record
from gatepost.core.model.start_input import AllowFields
from gatepost.core.model.times import Time

Comment = Annotated[StrictStr, Field(max_length=limits.COMMENT_LENGTH)]
Revision = Annotated[int, Field(strict=True, ge=1, description="The revision of the request that you saw.")]
Digest = Annotated[
    StrictStr, Field(pattern=r"^[0-9a-f]{64}$", description="The `call_digest` of the request that you saw.")
]


class Body(Record):
    model_config = ConfigDict(extra="forbid", defer_build=False)  # built late, FastAPI makes pydantic warn

    @model_validator(mode="before")
    @classmethod
    def _nameless(cls, fields: Json) -> Json:
        if isinstance(fields, dict) and fields.keys() & {"by", "groups", "via", "unverified"}:
            raise ValueError(
                "a name and groups come from the credential, never from the body. "
                "To act for someone, send the headers Gatepost-User and Gatepost-Groups"
            )
        return fields


class Allow(AllowFields, Body):
    callback_url: StrictStr | None = None
    run_id: StrictStr | None = None


class Claim(Body):
    lease: Duration | None = None


class Release(Body):
    pass


class Reject(Body):
    comment: Comment | None = None
    revision: Revision = 1
    call_digest: Digest | None = None

    @property
    def arguments(self) -> dict[str, Json]:
        """As `Voting` takes them."""
        return {"seen" if name == "call_digest" else name: value for name, value in self}


class Approve(Reject):
    params: dict[str, Json] | StrictStr | None = None


class Answer(Reject):
    text: StrictStr | None = None
    data: Json = None


class AddComment(Body):
    text: Comment


class Reassign(Body):
    to: Name
    instead_of: Name | None = None
    comment: Comment | None = None


class Turn(Body):
    role: Literal["user", "assistant", "system", "tool"]
    text: StrictStr = ""
    data: Json = None


class Start(Body):
    graph: StrictStr
    input: StrictStr | list[Turn] | dict[str, Json] | None = None
    run_id: StrictStr | None = None
    state: dict[str, Json] | None = None


class DirectCall(Body):
    params: dict[str, Json] | None = None
    prompt: StrictStr | None = None
    reason: StrictStr | None = None
    not_before: Time | None = None
    run_id: StrictStr | None = None


class Resume(Body):
    text: StrictStr | None = None
    data: Json = None
    request_id: StrictStr | None = None


class Send(Body):
    text: StrictStr | None = None
    topic: Topic | None = None
    data: Json = None

    @model_validator(mode="after")
    def _message_or_event(self) -> Self:
        if self.topic is None and self.data is not None:
            raise ValueError("data belongs to an event, so it needs a topic")
        if self.topic is None and self.text is None:
            raise ValueError("give a message's text, or an event's topic")
        return self


class Cancel(Body):
    reason: Annotated[StrictStr, Field(max_length=1000)] | None = None


class Linked(Request):
    """A request, and the `url` of its page. A server that signs gives its `call_digest`, to send with a vote."""

    url: str
    call_digest: Annotated[str | None, ONLY_IF_SET] = None


class RequestPage(Record):
    items: list[Linked]
    next: str | None
    total: int


class RunPage(Record):
    items: list[RunSummary]
    next: str | None


class EventPage(Record):
    items: list[Event]
    next: str | None


class ActionInfo(Record):
    """`schema` is the JSON Schema of the parameters. An action under rules has no `risk` of its own."""

    model_config = ConfigDict(serialize_by_alias=True)

    name: str
    description: str
    risk: Risk | None
    params_schema: dict[str, Json] = Field(serialization_alias="schema")


class ActionPage(Record):
    items: list[ActionInfo]
