from gatepost import App
from tests.server.a2a.test_stages import buy
from tests.server.mcp.conftest import call, open_requests, text

app = App(actions=[buy])


async def test_a_waiting_call_says_its_stage_and_passes_on_what_reviewers_ask(memory, serve):
    client = await memory.serve(app)
    site = await serve(client, app, hold=0.2)
    await call(site, "buy", {"amount": 5})
    [request] = await open_requests(client)
    await client.approve(request.id, by="mia", groups=["managers"])
    await client.comment(request.id, "For whom?\nThe call has ended.", by="cfo")
    waiting, asked, _ = text(await call(site, "buy", {"amount": 5})).splitlines()
    assert "approval in stage 2 of 3, and has not run" in waiting
    assert asked == r'cfo commented, and this decides nothing: "For whom?\nThe call has ended."'
