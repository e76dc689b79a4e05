"""Times and events while no worker is up, and across resets."""

import asyncio
from datetime import UTC, datetime, timedelta

from gatepost import App, Policy, Result, Risk
from gatepost.temporal.deploy_check.report import check
from tests.core.engine.goods import Parcel, deliver, signal_event, sleeping, taking
from tests.core.engine.parts import ask, reaches, wire
from tests.core.engine.shop import happened, kinds, proposing, refunding, send_raw
from tests.core.engine.test_sleeps import approved_for
from tests.stages import eventually
from tests.temporal.test_resets import reset, reset_points

TIMEOUT = timedelta(seconds=6)


async def until(time):
    await asyncio.sleep((time - datetime.now(UTC)).total_seconds() + 0.5)


async def test_with_every_worker_down_what_counts_is_when_the_server_received_it(temporal):
    def chat(ctx):
        return Result.done(state={"log": [1]}) if ctx.messages else Result.listen(timeout=TIMEOUT)

    nodes = {"any": taking(timeout=TIMEOUT), "typed": taking(timeout=TIMEOUT, expects=Parcel), "chat": chat}
    graphs = [wire(nodes={"wait": node}, name=name) for name, node in nodes.items()]
    both = {"wait": taking(expects=Parcel), "gate": ask("gate", policy=Policy(timeout=TIMEOUT))}
    graphs.append(wire(("split", ["wait", "gate"]), nodes=both, name="both"))
    client = await temporal.serve(*graphs)
    beside, *runs = await asyncio.gather(*map(client.invoke, ["both", *nodes, *nodes]))
    ends = [(await happened(client, run.run_id, "run.listening"))[0].until for run in runs]
    await temporal.stop()

    async def send(run):
        plain = run.graph == "chat"
        await (temporal.signal(run.run_id, b'"hi"', "message") if plain else signal_event(temporal, run.run_id, 1))

    early, late = runs[:3], runs[3:]
    await asyncio.gather(*map(send, [beside, *early]))
    # The event's check must not run the clocks past an answer that is queued behind it.
    await send_raw(temporal, beside.requests[0], text="yes")
    await until(max(*ends, beside.requests[0].deadline))
    await asyncio.gather(*map(send, late))
    await temporal.serve(*graphs)
    for run in [beside, *early]:
        assert 1 in (await client.wait(run.run_id)).state["log"]
        assert (await client.wait(run.run_id)).status == "completed"
    for run in late:
        assert (await client.wait(run.run_id)).status == "expired"


async def test_a_reset_asks_again_for_a_scheduled_call(temporal):
    client, request, paid = await approved_for(temporal, timedelta(hours=1))
    await client.send(request.run_id, "This makes a reset point after the approval.")
    await client.wait(request.run_id)
    await reset(client, request.run_id, (await reset_points(client, request.run_id))["before"][-1])
    await happened(client, request.run_id, "run.reset")
    run = await client.wait(request.run_id)
    [again] = run.requests
    assert (again.id != request.id, again.not_before, paid) == (True, request.not_before, [])
    assert "the time to run" not in run.waiting_for


async def test_a_reset_gives_each_event_once_to_the_run_as_it_goes_on(temporal):
    client = await temporal.serve(wire(nodes={"wait": taking(times=3, timeout="1h")}))
    run_id = (await client.invoke("g")).run_id
    point = (await reset_points(client, run_id))["before"][-1]
    await deliver(client, run_id, 1)
    await deliver(client, run_id, 2)
    await reset(client, run_id, point)
    await happened(client, run_id, "run.reset")
    assert (await client.wait(run_id)).waiting_for.startswith("the event 'goods', until")
    await deliver(client, run_id, 3)
    assert (await reaches(client, run_id, "completed")).state["log"] == [1, 2, 3]
    assert (await kinds(client, run_id)).count("run.reset") == 1


async def test_check_replays_runs_that_wait_and_names_those_that_a_deploy_would_stall(temporal):
    refund, _ = refunding(risk=Risk.LOW)
    graphs = [
        wire(nodes={"wait": taking(times=2, expects=Parcel, timeout="1h")}),
        wire(("short", "long"), nodes={"short": sleeping(0), "long": sleeping("1h")}, name="nap"),
        proposing(refund.call(order="A-17").not_before(datetime.now(UTC) + timedelta(hours=1))),
    ]
    client = await temporal.serve(*graphs)
    ids = [(await client.invoke(graph.name)).run_id for graph in graphs]
    await deliver(client, ids[0], 1)
    emptied = App(*(wire(nodes={"other": None}, name=graph.name) for graph in graphs))

    async def names_them_all():
        return {each.run_id for each in (await check(emptied, client)).problems} == set(ids)

    await eventually(names_them_all)
    assert not (await check(App(*graphs), client)).problems
