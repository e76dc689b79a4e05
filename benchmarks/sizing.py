"""What one run costs Temporal, counted from its history, and how long `gatepost --help` takes."""

import subprocess
import sys
from collections import Counter
from datetime import timedelta
from pathlib import Path
from statistics import median
from time import perf_counter
from uuid import uuid4

from temporalio.api.enums.v1 import EventType

from benchmarks.contenders.on_gatepost import gate_graph
from benchmarks.sizes import history_bytes
from gatepost import App, Client, Graph, Policy, Result, Worker, action

BILLED = {
    "WORKFLOW_EXECUTION_STARTED",
    "ACTIVITY_TASK_SCHEDULED",
    "WORKFLOW_EXECUTION_SIGNALED",
    "TIMER_STARTED",
    "UPSERT_WORKFLOW_SEARCH_ATTRIBUTES",
}
POLICY = Policy(reviewers=["group:finance"], timeout=timedelta(hours=4))


@action(policy=POLICY)
async def refund(order: str, amount: int) -> str:
    return "paid"


refunds = Graph("refunds").add_node("plan", lambda ctx: Result.propose(refund.call("A-17", 40)), actions=[refund])


async def sizing(server, options):
    print("| run | events | actions | KB |\n|---|---|---|---|")
    for label, graph in [("gate", gate_graph()), ("gate, local nodes", gate_graph(True)), ("refund", refunds)]:
        client = await Client.connect(server.address, task_queue=uuid4().hex)
        async with Worker(App(graph), client):
            await _row(client, label, (await client.invoke(graph.name, "Ship it?", by="sam")).requests[0])
    async with Worker(App(), client):
        await _row(client, "`allow`", await client.allow("Refund?", "refund", {"amount": 40}, policy=POLICY, by="sam"))
    print(f"gatepost --help: {1000 * median(_help_seconds() for _ in range(21)):.0f} ms, the median of 21")


async def _row(client, label, request):
    await client.approve(request.id, by="ana", groups=["finance"])
    assert (await client.wait(request.run_id)).status == "completed"
    handle = client.temporal.get_workflow_handle(request.run_id)
    await handle.result()
    events = (await handle.fetch_history()).events
    kinds = Counter(EventType.Name(event.event_type).removeprefix("EVENT_TYPE_") for event in events)
    # The local activities of one workflow task count once, and each of our actions sends one heartbeat.
    local = {event.marker_recorded_event_attributes.workflow_task_completed_event_id for event in events} - {0}
    beats = [event.kind for event in await client.audit(request.run_id)].count("action.started")
    actions = sum(kinds[kind] for kind in BILLED) + len(local) + beats
    print(f"| {label} | {len(events)} | {actions} | {await history_bytes(client.temporal, request.run_id) / 1e3:.1f} |")


def _help_seconds():
    start = perf_counter()
    subprocess.run([Path(sys.executable).with_name("gatepost"), "--help"], check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - start
