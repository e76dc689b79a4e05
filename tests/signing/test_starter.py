"""An activity knows who started its run, even if no local activity came between the start and it."""

from gatepost import Policy
from tests.mcp.conftest import shop  # noqa: F401
from tests.mcp.shops import rule
from tests.signing.parts import bank, withheld


async def test_a_rule_about_the_starter_holds_when_the_action_is_due(temporal, keys, shop):  # noqa: F811
    client = await temporal.serve(shop.app(rule(when="by == 'bot'", risk="low"), rule(risk="high")))
    run = await client.propose("shop_refund", {"amount": 1}, by="bot")
    assert run.status == "completed", await withheld(temporal, run.run_id)


async def test_a_grant_about_the_starter_is_confirmed(temporal, keys, paid):
    await temporal.serve(bank(paid, Policy(standing="1h")))
    await keys.client(temporal).grant("refund", lease="1h", where="by == 'sam'", by="ana")
    await temporal.client.propose("refund", {"order": "A-17", "amount": 40}, by="sam")
    assert paid == [("A-17", 40)]
