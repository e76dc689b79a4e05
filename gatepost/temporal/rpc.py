"""Turns Temporal's connection errors into ours, waits out its rate limits, and keeps a call from hanging."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from time import monotonic
from typing import TypeVar

from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from gatepost.core.model.errors import Invalid, NotFound, Unavailable

ANSWER_SECONDS = 10.0
CLOSING_TRIES = 3
RATE_LIMIT_SECONDS = 30.0
"""How long a listing keeps trying while Temporal rate-limits it."""

T = TypeVar("T")


async def patiently(send: Callable[[], Awaitable[T]]) -> T:
    """Send a signal. A workflow takes none while it closes or rolls over, which on a busy worker takes seconds."""
    for _ in range(CLOSING_TRIES):
        try:
            return await send()
        except RPCError as error:
            if error.status is not RPCStatusCode.RESOURCE_EXHAUSTED:
                raise
            await asyncio.sleep(0.5)
    return await send()


async def backing_off(temporal: Client, query: Callable[[], Awaitable[T]]) -> T:
    """Temporal allows ten listings a second by default, and its client gives up before a burst has drained."""
    deadline, longest = monotonic() + RATE_LIMIT_SECONDS, 0.5
    while True:
        async with reaching(temporal):
            try:
                return await query()
            except RPCError as error:
                if error.status is not RPCStatusCode.RESOURCE_EXHAUSTED:
                    raise
                if monotonic() >= deadline:
                    raise Unavailable(
                        f"Temporal keeps refusing listings ({error.message}). List less often or, on a server of "
                        "your own, raise frontend.namespaceRPS.visibility."
                    ) from error
        await asyncio.sleep(random.uniform(0, longest))  # at random, or those refused together would return together
        longest = min(2 * longest, 4.0)


@asynccontextmanager
async def reaching(temporal: Client, run_id: str = "", seconds: float = ANSWER_SECONDS) -> AsyncIterator[None]:
    """Around calls to the server. What it cannot find is taken to be the run."""
    where = f"Temporal at {temporal.service_client.config.target_host}"
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Unavailable(f"{where} did not answer within {seconds:.0f} seconds. Is it running?") from None
    except RuntimeError as error:  # how a lazy client fails to connect
        raise Unavailable(f"{where} cannot be reached. Is it running? `gatepost check` gives the cause.") from error
    except RPCError as error:
        if any(detail.Is(NamespaceNotFoundFailure.DESCRIPTOR) for detail in error.grpc_status.details):
            raise Unavailable(f"{where} has no namespace {temporal.namespace!r}. Check TEMPORAL_NAMESPACE.") from error
        if error.status is RPCStatusCode.NOT_FOUND:
            raise NotFound(f"There is no run {run_id!r}, or it is past the namespace's retention.") from error
        if error.status is RPCStatusCode.INVALID_ARGUMENT:
            raise Invalid(f"{where} refused the call: {error.message}") from error
        raise Unavailable(f"{where} cannot serve the call ({error.status.name.lower()}): {error.message}") from error
