"""Calls user code, whether it is async or plain."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


async def call(fn: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """A plain function gets a thread of its own, so that one that blocks holds up nothing else."""
    if inspect.iscoroutinefunction(fn):
        return await fn(*args, **kwargs)
    return await settled(await _in_thread(lambda: fn(*args, **kwargs)))


async def settled(value: Any) -> Any:
    """A coroutine is truthy, so one left unawaited would pass for a yes."""
    return await value if inspect.isawaitable(value) else value


def _in_thread(work: Callable[[], Any]) -> asyncio.Future[Any]:
    # Not a pool: its threads would make calls queue behind blocked ones, and keep a stopped worker alive.
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except (StopIteration, SystemExit) as error:
            future.set_exception(RuntimeError(f"raised {error!r}"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return asyncio.wrap_future(future)
