"""What a deploy would do to the open runs. It only reads."""

import asyncio
from collections.abc import AsyncIterator
from typing import Literal

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, GetSystemInfoRequest
from temporalio.client import WorkflowHistory

from gatepost.core.graph.app import App
from gatepost.core.model import ids
from gatepost.core.model.errors import NotFound, describe
from gatepost.core.model.serialization import Record
from gatepost.temporal import build_id
from gatepost.temporal.backend import TemporalBackend
from gatepost.temporal.client import Client
from gatepost.temporal.deploy_check import replay
from gatepost.temporal.deploy_check.questions import changed_questions
from gatepost.temporal.deploy_check.stalls import stalls
from gatepost.temporal.rpc import backing_off, reaching
from gatepost.temporal.visibility import narrowing

AT_ONCE = 4
HISTORY_SECONDS = 60.0

Kind = Literal["stall", "question", "replay", "unreadable"]


class Problem(Record):
    run_id: str
    graph: str
    kind: Kind
    reason: str


class Report(Record):
    """`workers` are those that have polled the task queue in the last minute or so.

    `worker_versions` has the version of gatepost that each runs, if it says. `old_workers` run an earlier one than
    this process: that is a warning, and leaves the report `ok`.
    """

    ok: bool
    address: str
    server_version: str
    namespace: str
    retention_days: float
    task_queue: str
    workers: list[str]
    worker_versions: dict[str, str | None]
    old_workers: list[str]
    open_runs: int
    problems: list[Problem]
    lock_drift: list[str] = []
    """How the MCP servers differ from `gatepost.lock`. The command fills it in, and the two below."""
    trusted_keys: list[str] = []
    key_problem: str | None = None


async def check(app: App, client: Client) -> Report:
    """Try `app`, and this release of gatepost, against every open run of the client's task queue."""
    temporal = client.temporal
    async with reaching(temporal):
        system = await temporal.workflow_service.get_system_info(GetSystemInfoRequest())
        namespace = await temporal.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace=temporal.namespace)
        )
    runs = {run_id: graph async for run_id, graph in _open_runs(client)}
    turns = asyncio.Semaphore(AT_ONCE)

    async def in_turn(run_id: str) -> list[Problem]:
        async with turns:
            return [
                Problem(run_id=run_id, graph=runs[run_id], kind=kind, reason=reason)
                async for kind, reason in _findings(app, client, run_id)
            ]

    problems = [problem for found in await asyncio.gather(*map(in_turn, sorted(runs))) for problem in found]
    pollers = await TemporalBackend(temporal, client.task_queue).pollers()
    versions = {poller.identity: build_id.version_of(poller) for poller in pollers}
    return Report(
        ok=not problems,
        address=temporal.service_client.config.target_host,
        server_version=system.server_version,
        namespace=temporal.namespace,
        retention_days=namespace.config.workflow_execution_retention_ttl.seconds / 86_400,
        task_queue=client.task_queue,
        workers=sorted(versions),
        worker_versions=versions,
        old_workers=sorted(worker for worker, version in versions.items() if version and build_id.is_older(version)),
        open_runs=len(runs),
        problems=problems,
    )


async def _open_runs(client: Client) -> AsyncIterator[tuple[str, str]]:
    found = client.temporal.list_workflows(
        f"{narrowing('TaskQueue', client.task_queue)} AND ExecutionStatus = 'Running'"
    )
    while True:
        execution = await backing_off(client.temporal, lambda: anext(found, None))
        if execution is None:
            return
        if execution.task_queue == client.task_queue and not execution.id.startswith(ids.RESERVED):
            yield execution.id, execution.workflow_type


async def _findings(app: App, client: Client, run_id: str) -> AsyncIterator[tuple[Kind, str]]:
    converter, namespace = client.temporal.data_converter, client.temporal.namespace
    try:
        history = await _history(client, run_id)
        view = await replay.read(history, converter, namespace)
    except NotFound:
        return  # deleted since it was listed
    except Exception as error:
        yield "unreadable", describe(error)
        return
    if view.following:
        async for finding in _findings(app, client, run_id):
            yield finding
    # What has worked without writing a journal is a workflow of the user's own, on the same task queue.
    if view.closed or (not view.begun and _worked(history)):
        return
    for reason in stalls(app._deployment, view):
        yield "stall", reason
    for reason in changed_questions(app._deployment, view):
        yield "question", reason
    try:
        differs = (
            replay.difference(view, await replay.replay(history, converter, namespace)) if _worked(history) else None
        )
    except Exception as error:
        differs = describe(error)
    if differs:
        yield "replay", differs


async def _history(client: Client, run_id: str) -> WorkflowHistory:
    async with reaching(client.temporal, run_id, HISTORY_SECONDS):
        return await client.temporal.get_workflow_handle(run_id).fetch_history()


def _worked(history: WorkflowHistory) -> bool:
    return any(event.HasField("workflow_task_completed_event_attributes") for event in history.events)
