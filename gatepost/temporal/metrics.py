"""gatepost's metrics. They go through Temporal's runtime, beside the SDK's own, and are not counted on replay."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from time import perf_counter

from temporalio import activity
from temporalio.common import MetricMeter

from gatepost.core.model import ids
from gatepost.core.model.errors import GatepostError
from gatepost.core.protocol.activities import ActionInput, ActivityInput, StepInput
from gatepost.temporal.client import Client
from gatepost.temporal.telemetry import STEP_SECONDS

GAUGE_INTERVAL = timedelta(seconds=30)


@contextmanager
def timing(task: ActivityInput) -> Iterator[None]:
    """Call it in the activity, around one attempt of a node or an action."""
    start, result = perf_counter(), "raised"
    try:
        yield
        result = "returned"
    finally:
        if isinstance(task, ActionInput) or (isinstance(task, StepInput) and task.route is None):
            histogram = activity.metric_meter().create_histogram_float(STEP_SECONDS, "One attempt of a node or action")
            histogram.record(perf_counter() - start, {"workflow_type": task.graph, "result": result})


async def gauge_open_requests(client: Client, graphs: Iterable[str]) -> None:
    """Every worker reports the whole task queue's number, so take the maximum over workers and not the sum."""
    runtime = client.temporal.service_client.config.runtime
    if runtime is None or (meter := runtime.metric_meter) is MetricMeter.noop:
        return
    gauge = meter.create_gauge("gatepost_open_requests", "Requests that wait for a person")
    known = set(graphs)
    while True:
        with suppress(GatepostError):
            open = await _open_requests(client, known)
            known |= open.keys()
            for graph in known:
                gauge.set(open[graph], {"workflow_type": graph})
        await asyncio.sleep(GAUGE_INTERVAL.total_seconds())


async def _open_requests(client: Client, graphs: set[str]) -> Counter[str]:
    """A long inbox is counted by Temporal and not listed, so there a run counts once whatever it has open."""
    if (index := await client._backend.long_inbox()) is None:
        return Counter([request.graph async for request in client.inbox()])
    return Counter({graph: await index.count_waiting(graph) for graph in graphs | {ids.APPROVAL, ids.CALL}})
