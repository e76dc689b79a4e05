"""Reads a line from the person while the event loop goes on."""

import asyncio
import os
import sys
from concurrent.futures import Future
from threading import Thread

from gatepost.cli.output import visible


async def ask(prompt: str) -> str | None:
    """The next line without its end, or None once the input is over. Ctrl-C ends the wait."""
    print(visible(prompt), end="", flush=True)
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()
    # A daemon, and unbuffered: the process must be able to end while the thread still waits.
    stdin = os.fdopen(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
    Thread(target=lambda: line.set_result(stdin.readline()), daemon=True).start()
    read = await asyncio.wrap_future(line)
    return read.decode("utf-8-sig", "replace").rstrip("\r\n") if read else None
