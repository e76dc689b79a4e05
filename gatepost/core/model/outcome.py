"""How a step or a call came out, and what a person replied."""

from enum import StrEnum
from typing import TypeVar

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from gatepost.core.model.errors import Invalid, describe, format_errors
from gatepost.core.model.guesses import guesses
from gatepost.core.model.serialization import Json, Record, dump

T = TypeVar("T")

NOT_KEPT = "The action did run, but its result could not be kept."


class Ending(StrEnum):
    """The values of an edge's `on`, from the one that wins when calls differ to the one that yields."""

    FAILED = "failed"
    REJECTED = "rejected"
    EXPIRED = "expired"
    DONE = "done"


class Outcome(Record):
    """What became of one proposed call. `params` are those that were approved, edits included.

    `unknown` marks a failed call that may have taken effect, or a late report that a person must confirm.
    `request_id` names its review, which has the votes.
    """

    id: str
    action: str
    params: Json
    status: Ending
    result: Json = None
    error: str | None = None
    by: str | None = None
    comment: str | None = None
    request_id: str | None = None
    unknown: bool = False


class Declined(Invalid):
    """A node wanted the data of a reply that is a rejection. Unless it is caught, the step ends `rejected`."""


class Unfit(Invalid):
    """A node read a reply as a type that it does not fit. If that is what the node now expects, it asks again."""


class Reply(Record):
    """A person's answer to the node's question."""

    text: str = ""
    data: Json = None
    by: str | None = None
    approved: bool = False
    rejected: bool = False

    def data_as(self, model: type[T]) -> T:
        """The answer as the type that the question expected."""
        try:
            return read_as(model, self.data, "The reply")
        except Unfit:
            if self.rejected and self.data is None:
                raise Declined(self.text) from None
            raise


def read_as(model: type[T], data: Json, what: str) -> T:
    try:
        value = TypeAdapter(model).validate_json(dump(data), by_name=True)
    except PydanticUserError:
        raise Invalid(f"data_as() takes a pydantic model or a JSON type, not {model!r}.") from None
    except ValidationError as error:
        raise Unfit(f"{what} does not fit {model!r}: {describe(error)}") from None
    if errors := guesses(data, value):
        raise Unfit(f"{what} does not fit {model!r}: {format_errors(errors)}")
    return value
