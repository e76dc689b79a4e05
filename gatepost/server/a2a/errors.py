"""Our errors as A2A's. The SDK would send the text of any other exception to the caller."""

from collections.abc import Iterator
from contextlib import contextmanager

from a2a.utils.errors import (
    A2AError,
    InternalError,
    InvalidParamsError,
    InvalidRequestError,
    TaskNotFoundError,
    UnsupportedOperationError,
)

from gatepost.core.errors import GatepostError, Invalid, NotFound, Queued, Refused, RunExists, TimedOut, Unavailable
from gatepost.core.log import log
from gatepost.core.signals import Code
from gatepost.server.problems import Denied

QUEUED = "It is stored, but no worker has taken it yet. To learn what came of it, send the same request again."


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except A2AError:
        raise
    except Exception as error:
        raise _as_a2a(error) from None


def _as_a2a(error: Exception) -> A2AError:
    """The SDK knows an error by its exact class, so the finer `code` goes in its data."""
    data = {"code": error.code} if isinstance(error, GatepostError) else None
    match error:
        case Refused() if error.code != Code.INVALID:
            return UnsupportedOperationError(str(error), data)
        case Refused() if _quotes_exception(str(error)):
            return InvalidParamsError("The answer could not be checked. The cause is in the run's audit trail.", data)
        case Refused() | Invalid() | RunExists():
            return InvalidParamsError(str(error), data)
        case NotFound():
            return TaskNotFoundError(data=data)
        case Denied():
            return InvalidRequestError(str(error), data)
        case Queued():
            return InternalError(QUEUED, data)
        case Unavailable() | TimedOut():
            log().warning("an A2A call could not be served", error=str(error))
            return InternalError("The agent's store cannot be reached. Try again.", data)
    log().error("an A2A call failed", exc_info=error)
    return InternalError("The server failed, and its log says how. The call may or may not have counted.")


def _quotes_exception(refusal: str) -> bool:
    """A refusal is stored as text, so only its words tell that a validator or a worker crashed."""
    return "a validator raised" in refusal or "could not be checked" in refusal
