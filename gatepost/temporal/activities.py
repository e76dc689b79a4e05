"""The dynamic activity that hands every task to the dispatcher. It heartbeats, and reports failures."""

import asyncio
import traceback
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from weakref import WeakValueDictionary

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from gatepost.core.graph.sink import writing_to
from gatepost.core.model.errors import clip
from gatepost.core.protocol.stream import Pace, Window
from gatepost.core.worker.dispatcher import dispatch
from gatepost.core.worker.failures import failure_of
from gatepost.core.worker.host import Host
from gatepost.core.worker.publisher import LocalSink, Publisher
from gatepost.core.worker.served_app import ServedApp
from gatepost.temporal.heartbeats import Heartbeats
from gatepost.temporal.workflows.payloads import raw, unwrap

HEARTBEAT = timedelta(seconds=2)
ERROR_LENGTH = 20_000


class Activities:
    def __init__(self, served: ServedApp, host: Host) -> None:
        self._served, self._host = served, host
        # Temporal takes a run's calls in turn, so a sign of life would queue behind the windows of all its branches.
        self._turns: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()

    @activity.defn(dynamic=True)
    async def run(self, args: Sequence[RawValue]) -> RawValue:
        info, data = activity.info(), unwrap(args[0]) if args else b""
        try:
            if info.is_local:
                with writing_to(LocalSink()):
                    return raw(await dispatch(self._served, info.activity_type, data, self._host))
            async with _heartbeating(info, data, self._turn(info)):
                return raw(await dispatch(self._served, info.activity_type, data, self._host))
        except Exception as error:
            if _fits_history(error):
                raise _reported(error) from error
            raise _reported(error).with_traceback(error.__traceback__) from None

    def _turn(self, info: activity.Info) -> asyncio.Lock:
        return self._turns.setdefault(info.workflow_run_id, asyncio.Lock())


@asynccontextmanager
async def _heartbeating(info: activity.Info, data: bytes, turn: asyncio.Lock) -> AsyncIterator[None]:
    empty_window = partial(Window.empty, data, info.attempt)
    heartbeats, queued = Heartbeats(HEARTBEAT), (info.started_time - info.scheduled_time).total_seconds()
    timeout = info.start_to_close_timeout
    beating = asyncio.create_task(heartbeats.keep_beating())
    try:
        async with Publisher(heartbeats.publish, empty_window, Pace(), timeout, queued=queued, turn=turn).serving():
            yield
    finally:
        beating.cancel()


def _fits_history(error: Exception) -> bool:
    """Temporal stores the whole chain of causes, and terminates a run whose local activity reports too much."""
    whole = "".join(traceback.format_exception(error))
    return clip(whole, ERROR_LENGTH) == whole


def _reported(error: Exception) -> ApplicationError:
    failure = failure_of(error)
    theirs = error if isinstance(error, ApplicationError) else None
    return ApplicationError(
        failure.message,
        "gatepost",
        failure.how,
        failure.code,
        failure.message,
        type=(theirs and theirs.type) or type(error).__name__,
        non_retryable=failure.final or failure.how == "fatal",
        next_retry_delay=theirs.next_retry_delay if theirs else None,
    )
