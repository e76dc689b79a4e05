"""Stages, hand-overs, comments, previews, large values and standing approvals."""

from contextlib import suppress
from datetime import timedelta

from gatepost import Policy, Refused, Result, action
from gatepost.preview import Diff, Link, Table, Text
from tests.core.engine.parts import roll_over, wire
from tests.histories.features.recording import begin, ends, feature, proposing

MANAGER_THEN_FINANCE = [Policy(reviewers=["mia"], timeout="1h"), Policy(reviewers=["group:finance"], quorum=2)]


@feature
async def stages(stage, run_id):
    @action(policy=Policy(stages=MANAGER_THEN_FINANCE, timeout="1d", reassign=True, editable=True))
    async def buy(amount: int) -> str:
        return f"bought for {amount}"

    stage.rollover_events = 100
    [request] = (await begin(stage, run_id, proposing(buy.call(900)))).requests
    client, finance = stage.client, {"groups": ["finance"]}
    with suppress(Refused):
        await client.approve(request.id, by="fay", **finance)
    await client.comment(request.id, "Is there a quote?", by="fay", **finance)
    await client.approve(request.id, by="mia", comment="Needed")
    await client.reassign(request.id, to="oli", by="fay", comment="On leave", **finance)
    await roll_over(stage, run_id)
    await client.approve(request.id, by="oli", params={"amount": 800})
    await client.approve(request.id, by="mia", revision=2)
    await client.approve(request.id, by="oli", revision=2)
    await client.approve(request.id, by="finn", revision=2, **finance)
    await ends(stage, run_id)


@feature
async def question_whose_second_stage_expires(stage, run_id):
    second = Policy(reviewers=["bo"], escalate_after="1s", escalate_to=["cy"], timeout="3s")
    asked = Result.interrupted("Ship?", policy=Policy(stages=[Policy(reviewers=["ana"]), second]), preview=[Text("v2")])
    [request] = (await begin(stage, run_id, wire(nodes={"gate": lambda ctx: asked}))).requests
    await stage.client.approve(request.id, by="ana")
    await ends(stage, run_id, "expired")


@feature
async def preview(stage, run_id):
    @action(policy=Policy(quorum=2, editable=True))
    async def scale(replicas: int) -> None: ...

    @scale.preview
    def change(replicas: int):
        share = Table(["zone", "share"], [["a", 6 // replicas]])
        return [Text("**Production**"), Diff("2", str(replicas)), share, Link("https://example.com/runbook")]

    [request] = (await begin(stage, run_id, proposing(scale.call(0)))).requests
    await stage.client.approve(request.id, by="ana", params={"replicas": 3})
    await stage.client.approve(request.id, by="bo", revision=2)
    await ends(stage, run_id)


@feature
async def large_values(stage, run_id):
    @action(policy=Policy(quorum=2, editable=["note"]))
    async def apply(plan: str, note: str) -> str:
        return plan

    [request] = (await begin(stage, run_id, proposing(apply.call("resource\n" * 2_000, "")))).requests
    await stage.client.approve(request.id, by="ana", params={"note": "Read"})
    await stage.client.approve(request.id, by="bo", revision=2)
    await ends(stage, run_id)


@feature
async def large_values_across_a_rollover(stage, run_id):
    asked = Result.interrupted("Apply?", params={"plan": "resource\n" * 2_000})
    stage.rollover_events = 30
    await begin(stage, run_id, wire(nodes={"gate": lambda ctx: Result.done() if ctx.reply else asked}))
    await roll_over(stage, run_id)
    await stage.client.resume(run_id, "approve")
    await ends(stage, run_id)


@feature
async def many_votes(stage, run_id):
    client = await stage.serve()
    request = await client.allow("Adopt?", "adopt", {}, policy=Policy(quorum=14), run_id=run_id)
    for number in range(14):
        await client.approve(request.id, by=f"member {number}")
    await ends(stage, run_id)


@feature
async def standing_approval(stage, run_id):
    @action(policy=Policy(reviewers=["ana"], standing=timedelta(hours=1)))
    async def credit(amount: int) -> str:
        return f"credited {amount}"

    client = await stage.serve(actions=[credit])
    grant = await client.grant("credit", where="params.amount <= 50", lease="8s", budget={"amount": 70}, by="ana")
    assert (await client.call(credit.call(40), run_id=run_id, by="sam")).by == "ana"
    [past_the_budget] = (await client.propose(credit.call(40), run_id=f"{run_id}-2", by="sam")).requests
    await client.revoke(grant.id, by="ana")
    await client.reject(past_the_budget.id, by="ana")
