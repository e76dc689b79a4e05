"""What Temporal stores for a request with many votes, and for one with large parameters and a large preview."""

from uuid import uuid4

from benchmarks.sizes import history_bytes
from gatepost import App, Client, Graph, Policy, Result, Worker, action
from gatepost.preview import Diff

NAMES = ("ana", "ben", "cleo")
PLAN, DIFFERENCE = "p" * 499_000, "d" * 400_000


@action(policy=Policy(stages=[Policy(reviewers=[name]) for name in NAMES]))
async def apply(plan: str) -> str:
    return "applied"


@apply.preview
async def show_difference():
    return Diff("", DIFFERENCE)


deploys = Graph("deploys").add_node("plan", lambda ctx: Result.propose(apply.call(PLAN)), actions=[apply])


async def stored_bytes(server, options):
    client = await Client.connect(server.address, task_queue=uuid4().hex)
    async with Worker(App(deploys), client):
        ten, hundred = await votes(client, 10), await votes(client, 100)
        plain, discussed = await _large_request(client, 0), await _large_request(client, 10)
    print("| request | KB |\n|---|---|")
    print(f"| 10 votes | {ten / 1e3:,.0f} |\n| 100 votes | {hundred / 1e3:,.0f} ({hundred / ten:.1f} times) |")
    print(f"| 499 KB of parameters and a 400 KB preview, in 3 stages | {plain / 1e3:,.0f} |")
    print(f"| the same, with 30 comments | {discussed / 1e3:,.0f} |")


async def votes(client, count):
    """The bytes of an `allow` that takes so many votes, given one at a time."""
    request = await client.allow("Merge?", "merge", {"branch": "main"}, policy=Policy(quorum=count))
    for number in range(count):
        await client.approve(request.id, by=f"voter-{number}")
    return await _bytes_at_end(client, request.run_id)


async def _large_request(client, comments_per_stage):
    [request] = (await client.invoke(deploys.name)).requests
    for name in NAMES:
        for _ in range(comments_per_stage):
            await client.comment(request.id, "Is this the right cluster?", by=name)
        await client.approve(request.id, by=name)
    return await _bytes_at_end(client, request.run_id)


async def _bytes_at_end(client, run_id):
    await client.temporal.get_workflow_handle(run_id).result()
    return await history_bytes(client.temporal, run_id)
