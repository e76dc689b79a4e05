"""Sleeps, and calls that are approved now and run later."""

from datetime import UTC, datetime, timedelta

import pytest

from gatepost import App, Graph, Policy, Result, Risk, RunExists, action
from tests.core.engine.goods import for_each, sleeping
from tests.core.engine.parts import forecast, reaches, roll_over, wire
from tests.core.engine.shop import kinds, proposing, refunding

HOUR = timedelta(hours=1)


def nap(until, **options):
    return wire(("nap", "after"), nodes={"nap": sleeping(until)}, **options)


def words(time):
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


async def test_a_sleep_follows_its_edges_when_its_time_has_come(stage):
    client = await stage.serve(nap("1s"))
    run_id = (await client.start("g")).run_id
    await stage.elapse(1)
    assert (await reaches(client, run_id, "completed")).state["log"] == ["after"]
    slept, woke = [each for each in await client.audit(run_id) if each.kind in ("run.sleeping", "run.woke")]
    assert slept.until == slept.time + timedelta(seconds=1) <= woke.time


async def test_a_sleep_keeps_its_time_through_messages_a_rollover_and_a_deploy(memory):
    memory.rollover_events = 20
    client = await memory.serve(nap("2h"))
    run = await client.invoke("g")
    waiting_for = f"the end of the sleep after nap, at {words(client.now + 2 * HOUR)}"
    await client.advance(HOUR)
    await client.send(run.run_id, "Wake up")
    await roll_over(memory, run.run_id)
    await memory.serve(wire(("nap", "new"), nodes={"nap": sleeping("1s")}))
    await client.advance("59m 59s")
    run = await client.get(run.run_id)
    assert (run.status, run.waiting_for, run.listening) == ("waiting", waiting_for, False)
    await client.advance("1s")
    assert (await client.get(run.run_id)).state["log"] == ["new"]


@pytest.mark.parametrize("until", ["2001-01-01T00:00Z", timedelta(0)])
async def test_a_time_in_the_past_means_now(stage, until):
    client = await stage.serve(nap(until))
    assert (await client.invoke("g")).status == "completed"


@pytest.mark.parametrize(("until", "why"), [(datetime(2031, 1, 1), "has no time zone"), (-HOUR, "zero or more")])
async def test_a_bad_time_fails_its_node_and_the_run_goes_on(memory, until, why):
    nodes = {"nap": sleeping(until), "report": lambda ctx: Result.done(ctx.error)}
    client = await memory.serve(wire(("nap", "report", {"on": "failed"}), nodes=nodes))
    assert why in (await client.invoke("g")).text


async def test_branches_in_subgraphs_wake_each_at_its_time_and_then_join(memory):
    client = await memory.serve(for_each(nap(None, name="inner")))
    run = await client.invoke("g", state={"items": ["5h", "1h", "3h", "2h", "4h"]})
    soonest = [f"the end of the sleep after each/nap, at {words(client.now + n * HOUR)}" for n in (1, 2, 3)]
    assert run.waiting_for.split("; ") == [*soonest, "2 more"]
    for woken in range(1, 6):
        await client.advance(HOUR)
        run = await client.get(run.run_id)
        assert (len(run.state["log"]), run.status) == (woken, "completed" if woken == 5 else "waiting")


async def test_the_timeout_of_the_run_and_the_step_limit_bound_sleeps(memory):
    loop = wire(("nap", "nap"), nodes={"nap": sleeping(0)}, name="loop", max_steps=5)
    client = await memory.serve(nap("2h", timeout=HOUR), loop)
    run_id = (await client.invoke("g")).run_id
    await client.advance("3h")
    assert (await kinds(client, run_id))[-2:] == ["run.sleeping", "run.expired"]
    assert "took 5 steps" in (await client.invoke("loop")).error


async def test_a_retry_sleeps_a_duration_anew_and_keeps_a_time(memory):
    down = [True]

    def flaky(ctx):
        return Result.failed("down") if down and down.pop() else Result.done()

    at = datetime.now(UTC) + 9 * HOUR
    nodes = {"a": sleeping("2h"), "b": sleeping(at), "c": sleeping("1h"), "flaky": flaky}
    client = await memory.serve(wire(("split", [*"abc"]), ("c", "flaky"), nodes=nodes))
    run_id = (await client.invoke("g")).run_id
    await client.advance(HOUR)
    assert ((run := await client.get(run_id)).status, run.waiting_for) == ("failed", None)
    await client.retry(run_id)
    assert (await client.wait(run_id)).waiting_for.split("; ") == [
        f"the end of the sleep after a, at {words(client.now + 2 * HOUR)}",
        f"the end of the sleep after b, at {words(at)}",
    ]


async def test_a_deploy_without_the_node_is_forecast_and_stalls_only_when_the_sleep_ends(memory):
    client = await memory.serve(nap("1h"))
    run, other = await client.invoke("g"), wire(nodes={"other": None})
    assert await forecast(memory, run, nap("2h")) == []
    assert "has no node 'nap'" in (await forecast(memory, run, other))[0]
    await memory.serve(other)
    assert (await client.get(run.run_id)).status == "waiting"
    await client.advance(HOUR)
    assert (await client.get(run.run_id)).waiting_for.startswith("a deploy: ")
    await memory.serve(nap("2h"))
    await reaches(client, run.run_id, "completed")


async def approved_for(stage, delay, **options):
    refund, paid = refunding(**options)
    at = datetime.now(UTC) + delay
    client = await stage.serve(proposing(refund.call(order="A-17").not_before(at)))
    [request] = (await client.invoke("refunds")).requests
    assert request.not_before == at
    await client.approve(request.id, by="ana")
    return client, request, paid


async def test_a_call_is_approved_now_and_runs_at_its_time(stage):
    client, request, paid = await approved_for(stage, timedelta(seconds=2))
    await stage.elapse(4)
    await reaches(client, request.run_id, "completed")
    [started] = [each for each in await client.audit(request.run_id) if each.kind == "action.started"]
    assert (started.time >= request.not_before, started.request_id, len(paid)) == (True, request.id, 1)


async def test_a_cancel_before_its_time_stops_the_call_and_the_trail_says_so(stage):
    client, request, paid = await approved_for(stage, HOUR)
    run = await client.wait(request.run_id)
    assert (run.status, run.waiting_for) == ("waiting", f"the time to run refund, at {words(request.not_before)}")
    await client.cancel(run.run_id, by="olga")
    assert ((await client.wait(run.run_id)).status, paid) == ("cancelled", [])
    assert (await kinds(client, run.run_id))[-3:] == ["action.scheduled", "action.withheld", "run.cancelled"]


async def test_an_edit_a_rollover_and_new_code_leave_the_time_that_was_approved(memory):
    memory.rollover_events = 20
    refund, paid = refunding(policy=Policy(editable=True))
    at = datetime.now(UTC) + HOUR
    client = await memory.serve(proposing(refund.call(order="A-17").not_before(at)))
    [request] = (await client.invoke("refunds")).requests
    assert (await client.approve(request.id, by="ana", params={"amount": 30})).not_before == at
    await roll_over(memory, request.run_id)
    await memory.serve(proposing(refund.call(order="A-17")))
    await client.advance(at - client.now - timedelta(seconds=1))
    assert paid == []
    await client.advance("1s")
    assert paid == [("A-17", 30)]


async def test_the_deployed_code_judges_the_call_when_it_runs(memory):
    client, request, paid = await approved_for(memory, HOUR)
    run = await client.get(request.run_id)
    assert "has no action 'refund'" in (await forecast(memory, run, Graph("refunds").add_node("plan", sleeping(0))))[0]
    stricter, paid_now = refunding(risk=Risk.HIGH)
    await memory.serve(proposing(stricter.call(order="A-17")))
    await client.advance(2 * HOUR)
    [again] = (await client.get(run.run_id)).requests
    assert (again.id != request.id, again.not_before, paid + paid_now) == (True, request.not_before, [])


async def test_a_fork_asks_again_for_the_same_time(memory):
    client, request, paid = await approved_for(memory, HOUR)
    fork = await client.wait((await client.fork(request.run_id)).run_id)
    assert [each.not_before for each in fork.requests] == [request.not_before]
    await client.advance(2 * HOUR)
    assert len(paid) == 1


async def test_a_call_for_a_time_that_has_passed_runs_when_it_is_approved(memory):
    client, request, paid = await approved_for(memory, -HOUR)
    assert ((await client.wait(request.run_id)).status, len(paid)) == ("completed", 1)


async def test_a_direct_call_waits_for_its_time_which_is_part_of_what_its_id_names(memory):
    refund, paid = refunding(risk=Risk.LOW)
    client = await memory.serve(App(actions=[refund]))
    call, at = refund.call(order="A-17"), client.now + HOUR
    for _ in range(2):
        assert (await client.propose(call.not_before(at), run_id="tonight")).status == "waiting"
    with pytest.raises(RunExists):
        await client.propose(call, run_id="tonight")
    cancelled = await client.propose(call.not_before(at))
    await client.cancel(cancelled.run_id)
    assert ((await client.wait(cancelled.run_id)).outcome.status, paid) == ("failed", [])
    await client.advance(HOUR)
    assert ((await client.call(call.not_before(at), run_id="tonight")).status, len(paid)) == ("done", 1)


@pytest.mark.parametrize(("minutes", "revoked", "runs"), [(59, False, True), (60, False, False), (59, True, False)])
async def test_a_grant_covers_a_later_call_only_if_it_is_in_force_then(memory, minutes, revoked, runs):
    @action(policy=Policy(standing=HOUR))
    async def refund() -> None: ...

    client = await memory.serve(App(actions=[refund]))
    grant = await client.grant("refund", lease=HOUR, uses=1, by="ana")
    run = await client.propose(refund.call().not_before(client.now + timedelta(minutes=minutes)))
    assert bool(run.requests) == (minutes == 60)
    if revoked:
        await client.revoke(grant.id, by="ana")
    await client.advance(2 * HOUR)
    run = await client.get(run.run_id)
    assert (run.status, len(run.requests)) == (("completed", 0) if runs else ("waiting", 1))
