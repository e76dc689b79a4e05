"""Lets activities use the context and the large values of a workflow in this process, with no read of the history."""

from weakref import WeakValueDictionary

from gatepost.core.model.signals import Sender
from gatepost.core.protocol.context_data import ContextData
from gatepost.core.protocol.values import Values

_contexts: WeakValueDictionary[tuple[str, str], ContextData] = WeakValueDictionary()
_values: WeakValueDictionary[str, Values] = WeakValueDictionary()
_senders: WeakValueDictionary[str, Sender] = WeakValueDictionary()


def share(execution_id: str, context: ContextData | None, sender: Sender | None = None) -> None:
    """Let this process's activities use a workflow's context for as long as the workflow holds it."""
    if sender is not None:
        _senders[execution_id] = sender
    if context is not None:
        _contexts[execution_id, context.digest] = context


def shared(execution_id: str, digest: str) -> ContextData | None:
    return _contexts.get((execution_id, digest))


def share_values(execution_id: str, values: Values) -> None:
    _values[execution_id] = values


def shared_values(execution_id: str) -> Values | None:
    return _values.get(execution_id)


def shared_sender(execution_id: str) -> Sender | None:
    """Who started the run. A local activity may need it before the history has it."""
    return _senders.get(execution_id)
