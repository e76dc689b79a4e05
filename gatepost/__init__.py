"""Agent graphs that stop for a person and go on later, on Temporal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gatepost.core.action import Call, action
    from gatepost.core.app import App
    from gatepost.core.changes import add, append
    from gatepost.core.context import Context
    from gatepost.core.errors import (
        GatepostError,
        GraphError,
        Invalid,
        NotFound,
        Queued,
        Refused,
        RunExists,
        TimedOut,
        Unavailable,
        WrongStatus,
    )
    from gatepost.core.events import Event
    from gatepost.core.graph import Graph
    from gatepost.core.message import Message
    from gatepost.core.outcome import Outcome, Reply
    from gatepost.core.policy import Policy, Risk
    from gatepost.core.request import Request, RequestStatus
    from gatepost.core.result import Result
    from gatepost.core.run import Checkpoint, Run, RunStatus
    from gatepost.temporal.client import Client
    from gatepost.temporal.sync import SyncClient
    from gatepost.temporal.worker import Worker

__all__ = [
    "App",
    "Call",
    "Checkpoint",
    "Client",
    "Context",
    "Event",
    "GatepostError",
    "Graph",
    "GraphError",
    "Invalid",
    "Message",
    "NotFound",
    "Outcome",
    "Policy",
    "Queued",
    "Refused",
    "Reply",
    "Request",
    "RequestStatus",
    "Result",
    "Risk",
    "Run",
    "RunExists",
    "RunStatus",
    "SyncClient",
    "TimedOut",
    "Unavailable",
    "Worker",
    "WrongStatus",
    "action",
    "add",
    "append",
]

# Names are loaded when first used, so that the command line starts quickly.
_HOMES = {
    "core.action": "Call action",
    "core.app": "App",
    "core.changes": "add append",
    "core.context": "Context",
    "core.errors": "GatepostError GraphError Invalid NotFound Queued Refused RunExists TimedOut "
    "Unavailable WrongStatus",
    "core.events": "Event",
    "core.graph": "Graph",
    "core.message": "Message",
    "core.outcome": "Outcome Reply",
    "core.policy": "Policy Risk",
    "core.request": "Request RequestStatus",
    "core.result": "Result",
    "core.run": "Checkpoint Run RunStatus",
    "temporal.client": "Client",
    "temporal.sync": "SyncClient",
    "temporal.worker": "Worker",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(import_module(f"gatepost.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'gatepost' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
