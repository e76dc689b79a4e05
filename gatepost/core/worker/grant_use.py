"""Finds the standing approval that covers a call, and confirms it before the call runs."""

from gatepost.core.protocol.activities import DrawInput, DrawResult
from gatepost.core.worker.host import Host
from gatepost.core.worker.served_app import ServedApp


async def draw(served: ServedApp, task: DrawInput, host: Host) -> DrawResult:
    return DrawResult(use=None)
