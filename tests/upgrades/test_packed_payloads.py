"""The first release meets payloads that refer to large values, and this one a large run that the first paused."""

from gatepost import App, Policy
from tests.core.engine.parts import reaches
from tests.upgrades.raw_run import RawRun
from tests.upgrades.test_side_by_side import READ_RUNS

ITEM = "i" * 100_000
LARGE_APP = """
from gatepost import App, Graph, Policy, Result, action

@action(policy=Policy(quorum=2))
async def ship(item: str | None = None) -> int:
    return len(item or "")

async def plan(ctx):
    return Result.propose(ship.call("i" * 100_000))

app = App(Graph("ship").add_node("plan", plan, actions=[ship], local=True))
"""


def worker_of(release, client, directory, **options):
    (directory / "large_app.py").write_text(LARGE_APP)
    return release.worker(client, "large_app:app", cwd=directory, **options)


async def results(client, run_id):
    return [event.outcome.result for event in await client.audit(run_id) if event.outcome]


async def test_a_client_of_the_release_stops_at_a_packed_page(temporal, released, tmp_path):
    client = await temporal.serve(App())
    small, large, busy = [
        await client.allow("Ship?", "ship", {"item": item}, policy=Policy(quorum=20)) for item in ("pen", ITEM, "pen")
    ]
    for number in range(13):
        await client.approve(busy.id, by=f"voter-{number}")
    await released.run(tmp_path, "-c", READ_RUNS, small.run_id, client=client)
    for request in (large, busy):
        finished = await released.run(tmp_path, "-c", READ_RUNS, request.run_id, client=client, code=1)
        assert (finished.out, "journal" in finished.err) == ("", True)


async def test_a_large_call_that_the_release_paused_goes_on_and_its_worker_stalls_on_the_packed_input(
    temporal, released, current, tmp_path
):
    client = temporal.client
    async with worker_of(released, client, tmp_path) as old:
        run = await (await RawRun.start(client, "ship")).waiting()
        [request] = (await client.get(run.id)).requests
        await client.approve(request.id, by="ana")
        await old.terminate()

        async with worker_of(current, client, tmp_path, no_remote_activities=True) as new:
            assert (await client.approve(request.id, by="ben")).params == {"item": ITEM}
            await old.start()
            await run.has_written("does not take what was approved")
            await old.terminate()
            await new.terminate()
            new.options = {}
            await new.start()
            await reaches(client, run.id, "completed")
    assert await results(client, run.id) == [len(ITEM)]
