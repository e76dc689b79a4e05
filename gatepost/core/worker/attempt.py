"""The one attempt of an action that is not idempotent. Its end is reported, however late it comes."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from datetime import timedelta
from time import time

from gatepost.core.graph.action import ActionDefinition
from gatepost.core.graph.sink import current_sink
from gatepost.core.model.log import log
from gatepost.core.model.serialization import Json
from gatepost.core.protocol.activities import NODE_TIMEOUT, ActionInput, ActionResult, AttemptReport
from gatepost.core.worker.failures import Lost, failure_of
from gatepost.core.worker.host import Host

SURELY_AWAITED = timedelta(seconds=1)
"""Temporal accepted a heartbeat just before the start, so an attempt that is over this soon need not ask again."""
REPORT_SECONDS = 10.0

Call = Callable[[], Awaitable[ActionResult]]


async def run_once(call: Call, action: ActionDefinition, task: ActionInput, host: Host, since: float) -> ActionResult:
    """A coroutine is cancelled at its timeout. A thread cannot be, so the run waits for it and asks nobody.

    `since` is a time before Temporal last confirmed the attempt. The worker may have stood still at any point after it.
    """
    timeout = action.timeout or NODE_TIMEOUT
    stoppable = inspect.iscoroutinefunction(inspect.unwrap(action.fn))
    attempt = asyncio.create_task(_stop_after(timeout, call) if stoppable else _warn_after(timeout, call))
    try:
        await asyncio.wait([attempt])
        undisturbed = await current_sink().flush()  # before the check, so that no time passes after that
        quick = undisturbed and time() - since < min(SURELY_AWAITED, timeout / 2).total_seconds()
        if not quick and not await host.still_awaited():
            host.detach(_report(attempt, task, host, carried=False))
    except asyncio.CancelledError:
        carried = await host.carried_over()
        host.detach(_report(attempt, task, host, carried=carried))
        if stoppable and not carried:
            attempt.cancel()
            await asyncio.wait([attempt])
        raise
    if attempt.cancelled():
        raise Lost("its worker was lost (it was cancelled).")
    return attempt.result()


async def _stop_after(timeout: timedelta, call: Call) -> ActionResult:
    limit = asyncio.timeout(timeout.total_seconds())
    try:
        async with limit:
            return await call()
    except Exception:
        if limit.expired():
            raise Lost(f"it did not finish within its timeout of {timeout}.") from None
        raise


async def _warn_after(timeout: timedelta, call: Call) -> ActionResult:
    warning = "an action is past its timeout, and a plain function cannot be stopped; the run waits for it"
    timer = asyncio.get_running_loop().call_later(timeout.total_seconds(), log().warning, warning)
    try:
        return await call()
    finally:
        timer.cancel()


async def _report(attempt: asyncio.Task[ActionResult], task: ActionInput, host: Host, *, carried: bool) -> None:
    """A run that was `carried` over waits only for as long as it hears that the attempt is running."""
    report = AttemptReport(
        key=task.key, node=task.node, action=task.action, params=None, request_id=task.request_id, how="running"
    )
    while not (await asyncio.wait([attempt], timeout=REPORT_SECONDS if carried else None))[0]:
        await host.report(report)
    if attempt.cancelled() or isinstance(error := attempt.exception(), Lost):
        return
    if isinstance(error, Exception):
        ending: dict[str, Json] = {"how": "failed", "error": failure_of(error).message}
    else:
        ending = {"how": "done", "result": attempt.result().result, "error": attempt.result().reason}
    if not carried:
        log().warning("an action came to its end after it had been given up", how=ending["how"])
    await host.report(report.model_copy(update=ending | {"params": task.params}))
