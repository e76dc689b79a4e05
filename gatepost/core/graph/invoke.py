"""Calls user code, whether it is async or plain."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any


async def invoke(fn: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """A plain function gets a thread of its own, so that one that blocks holds up nothing else."""
    try:
        if inspect.iscoroutinefunction(fn):
            return await fn(*args, **kwargs)
        return await awaited(await _in_thread(lambda: fn(*args, **kwargs)))
    except SystemExit as error:  # it would take the worker down, and then each worker that tried again
        raise RuntimeError(f"raised {error!r}") from error
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("something that it awaited was cancelled") from error


async def invoke_by_name(fn: Callable[..., Any], values: Mapping[str, object]) -> Any:
    """Call it with those of the values that it names, or all if it takes `**`."""
    wanted = inspect.signature(fn).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
    return await invoke(fn, **{name: values[name] for name in values if takes_all or name in wanted})


def takes(fn: Callable[..., object], count: int) -> bool:
    """Whether it can be called with that many arguments."""
    try:
        inspect.signature(fn).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # some built-ins have no signature to read
        pass
    return True


async def awaited(value: Any) -> Any:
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
