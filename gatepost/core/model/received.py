"""An event that was sent to a run under a topic."""

from datetime import datetime
from typing import Annotated, TypeVar

from pydantic import AfterValidator, StrictStr

from gatepost.core.model import identity, limits
from gatepost.core.model.errors import Invalid
from gatepost.core.model.outcome import read_as
from gatepost.core.model.serialization import Json, Record

T = TypeVar("T")


def topic_name(topic: object) -> str:
    """Topics are compared as names are, without regard to letter case or extra spaces."""
    if not (isinstance(topic, str) and len(topic) <= limits.NAME_LENGTH and identity.fold(topic)):
        raise Invalid(f"a topic is text of 1 to {limits.NAME_LENGTH} characters")
    return identity.fold(topic)


def checked_topic(topic: str) -> str:
    topic_name(topic)
    return topic.strip()


Topic = Annotated[StrictStr, AfterValidator(checked_topic)]


class Received(Record):
    """The event that ended a node's wait. `topic` is spelled as the node spelled it, and `time` is when it came."""

    topic: str
    data: Json = None
    text: str | None = None
    by: str | None = None
    time: datetime

    def data_as(self, model: type[T]) -> T:
        """The data as the type that the node expected."""
        return read_as(model, self.data, "The event")
