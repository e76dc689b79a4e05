import gatepost.mcp
from gatepost import App
from gatepost.preview import Text
from tests.mcp.shops import rule


async def test_a_tools_action_takes_a_preview(memory, shop):
    shop.app(rule())
    tools = {each.name: each for each in gatepost.mcp.actions(shop.config)}
    tools["shop_refund"].preview(lambda amount: Text(f"It pays {amount}."))
    client = await memory.serve(App(actions=list(tools.values())))
    (request,) = (await client.propose("shop_refund", {"order": "A-17", "amount": 40})).requests
    assert request.preview == [Text("It pays 40.")]
