"""Each graph as an A2A agent. A task is a run, so there is no task store, and any replica serves any task."""

from gatepost.server.a2a.routes import mount

__all__ = ["mount"]
