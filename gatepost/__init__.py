"""Agent graphs that stop for a person and go on later, on Temporal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gatepost.core.graph.action import Action, Call
    from gatepost.core.graph.app import App
    from gatepost.core.graph.context import Context
    from gatepost.core.graph.decorator import action
    from gatepost.core.graph.graph import Graph
    from gatepost.core.graph.result import Result
    from gatepost.core.model.changes import add, append
    from gatepost.core.model.chunk import Chunk
    from gatepost.core.model.decisions import DecisionRecord, Gap
    from gatepost.core.model.errors import (
        GatepostError,
        GraphError,
        Invalid,
        NotFound,
        Queued,
        RunExists,
        TimedOut,
        Unavailable,
        WrongStatus,
    )
    from gatepost.core.model.events import Event
    from gatepost.core.model.grant import Grant
    from gatepost.core.model.message import Message
    from gatepost.core.model.outcome import Ending, Outcome, Reply
    from gatepost.core.model.policy import Policy, Risk
    from gatepost.core.model.receipt import Receipt, Refused
    from gatepost.core.model.received import Received
    from gatepost.core.model.request import Comment, Reassignment, Request, RequestStatus, Vote
    from gatepost.core.model.run import Checkpoint, Run, RunStatus, RunSummary
    from gatepost.temporal.client import Client
    from gatepost.temporal.plugin import Plugin
    from gatepost.temporal.sync import SyncClient
    from gatepost.temporal.worker import Worker

__all__ = [
    "Action",
    "App",
    "Call",
    "Checkpoint",
    "Chunk",
    "Client",
    "Comment",
    "Context",
    "DecisionRecord",
    "Ending",
    "Event",
    "Gap",
    "GatepostError",
    "Grant",
    "Graph",
    "GraphError",
    "Invalid",
    "Message",
    "NotFound",
    "Outcome",
    "Plugin",
    "Policy",
    "Queued",
    "Reassignment",
    "Receipt",
    "Received",
    "Refused",
    "Reply",
    "Request",
    "RequestStatus",
    "Result",
    "Risk",
    "Run",
    "RunExists",
    "RunStatus",
    "RunSummary",
    "SyncClient",
    "TimedOut",
    "Unavailable",
    "Vote",
    "Worker",
    "WrongStatus",
    "action",
    "add",
    "append",
]

# Names are loaded when first used, so that the command line starts quickly.
_HOMES = {
    "core.graph.action": "Action Call",
    "core.graph.decorator": "action",
    "core.model.receipt": "Receipt Refused",
    "core.graph.app": "App",
    "core.model.changes": "add append",
    "core.model.chunk": "Chunk",
    "core.model.decisions": "DecisionRecord Gap",
    "core.graph.context": "Context",
    "core.model.errors": "GatepostError GraphError Invalid NotFound Queued RunExists TimedOut Unavailable WrongStatus",
    "core.model.events": "Event",
    "core.graph.graph": "Graph",
    "core.model.grant": "Grant",
    "core.model.message": "Message",
    "core.model.outcome": "Ending Outcome Reply",
    "core.model.policy": "Policy Risk",
    "core.model.received": "Received",
    "core.model.request": "Comment Reassignment Request RequestStatus Vote",
    "core.graph.result": "Result",
    "core.model.run": "Checkpoint Run RunStatus RunSummary",
    "temporal.client": "Client",
    "temporal.plugin": "Plugin",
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
