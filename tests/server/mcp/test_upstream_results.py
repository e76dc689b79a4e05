"""What a client gets of an upstream's tool."""

import asyncio

import pytest

from tests.mcp.shops import LOW, Shop, rule, tool
from tests.server.mcp.conftest import call, connected, decide_in_the_inbox, link_in, rpc, text
from tests.stages import eventually

IMAGE = {"type": "image", "data": "aGk=", "mimeType": "image/png", "annotations": {"priority": 0.5}}
COUNTED = tool("stock") | {"outputSchema": {"type": "object", "required": ["left"]}}
MARKUP = "<script>alert(1)</script> **now** \x1b[2J"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def gate(memory, serve, shop):
    async def start(*rules, **options):
        app = shop.app(*rules)
        return await serve(await memory.serve(app), app, **options)

    return start


async def told(site, words, arguments=None):
    async def look():
        said = text(await call(site, "shop_refund", arguments))
        return words in said and said

    return await eventually(look, 60)


@pytest.mark.parametrize(
    "reply",
    [
        {"content": [{"type": "text", "text": MARKUP}, IMAGE], "structuredContent": {"left": None}, "isError": False},
        {"content": [{"type": "text", "text": "Sold out"}], "isError": True},
    ],
)
async def test_a_result_arrives_intact(gate, shop, protocol, reply):
    shop.set(tools=[COUNTED], reply={"result": reply})
    result = await call(await gate(LOW), "shop_stock", protocol=protocol)
    assert result.model_dump(by_alias=True, exclude_none=True, exclude={"meta", "result_type"}) == reply


async def test_a_result_too_large_to_keep_says_that_the_tool_ran(gate, shop):
    shop.set(tools=[COUNTED], reply={"result": {"content": [], "structuredContent": {"left": "x" * 600_000}}})
    said = text(await call(await gate(LOW), "shop_stock"))
    assert (said.startswith("shop_stock ran."), said.endswith("Do not repeat it."), len(shop.calls)) == (True, True, 1)


async def test_a_denied_call_gets_the_rules_text(gate, shop):
    result = await call(await gate(rule(deny="Not on Fridays.")), "shop_refund")
    assert (result.is_error, text(result).endswith("Not on Fridays."), shop.calls) == (True, True, [])


async def test_markup_in_a_description_or_an_argument_stays_text(gate, shop):
    shop.set(tools=[tool("refund", MARKUP, order={"type": "string"})])
    site = await gate(hold=0.05)
    async with connected(site) as agent:
        assert [each.description for each in (await agent.list_tools()).tools] == [MARKUP]
    page = await decide_in_the_inbox(link_in(await told(site, "approval", {"order": MARKUP})), "approve")
    assert ("&lt;script&gt;alert" in page, "<script>alert" in page, "\x1b" in page) == (True, False, False)
    await shop.called()
    assert shop.calls == [["refund", {"order": MARKUP}]]


async def test_a_call_whose_upstream_died_is_of_unknown_outcome_and_is_not_sent_again(gate, shop):
    shop.set(slow="refund")
    site = await gate(LOW, hold=0.05)
    await asyncio.gather(told(site, "running"), shop.called())
    shop.kill()
    assert "/requests/" in await told(site, "The outcome of the call is unknown")
    assert len(shop.calls) == 1


async def test_a_task_whose_upstream_gave_no_result_has_failed(gate, shop):
    shop.set(slow="refund", reply={"error": {"code": -32602, "message": "No such order"}})
    site = await gate(LOW, hold=0.05)
    id = (await rpc(site, "tools/call", name="shop_refund"))["taskId"]
    shop.set(slow=None)

    async def failed():
        return (await rpc(site, "tasks/get", taskId=id)).get("error")

    assert "No such order" in (await eventually(failed, 60))["message"]
