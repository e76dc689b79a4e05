from gatepost import App, Graph, Result, action
from tests.server.a2a.conftest import awaited, said
from tests.server.purchases import PURCHASE


@action(policy=PURCHASE)
async def buy(amount: int) -> None: ...


async def plan(ctx):
    return Result.propose(buy.call(5))


app = App(Graph("buying").add_node("plan", plan, actions=[buy]))


async def test_a_waiting_task_says_its_stage_and_passes_on_what_reviewers_ask(memory, serve):
    client = await memory.serve(app)
    agent = (await serve(client, app=app))("buying")
    task = await agent.send("Go")
    id = awaited(task)[0]["id"]
    assert "approval of buy (stage 1 of 3)" in said(task)

    await client.approve(id, by="mia", groups=["managers"])
    assert "(stage 2 of 3)" in said(await agent.get(task))
    await client.reassign(id, to="dee", by="cfo", comment="In hospital")
    await client.comment(id, "For whom?", by="dee")
    asked = await agent.get(task)
    assert said(asked).endswith("\n\nA reviewer wrote: For whom?")
    assert (awaited(asked)[0]["stage"], awaited(asked)[0]["comments"]) == (2, ["For whom?"])
    await client.comment(id, "Ops", by="sam")
    assert "wrote" not in said(await agent.get(task))
