"""Stages in the rules of gatepost.toml."""

import pytest

from gatepost import Invalid
from gatepost.cli.mcp import explain
from tests.core.engine.office import Desk
from tests.mcp.shops import rule

MANAGER = "{ reviewers = ['group:managers'], timeout = '1d' }"
STAGED = rule(policy=f"{{ stages = [{MANAGER}, {{ reviewers = ['cfo'] }}], reassign = true }}")


async def test_a_tool_runs_once_every_stage_has_approved(memory, shop):
    client = await memory.serve(shop.app(STAGED))
    desk = Desk(client, *(await client.propose("shop_refund", {"amount": 5}, by="bot")).requests)
    assert await desk.approve("cfo") == "not_eligible"
    await desk.approve_in_turn("max")
    assert (await desk.hand("cfo", "tom"), shop.calls) == (None, [])
    await desk.approve_in_turn("tom")
    assert ((await client.result(desk.request.run_id)).outcome.status, len(shop.calls)) == ("done", 1)


def test_explain_gives_each_stage_a_line(shop, capsys):
    shop.write(STAGED)
    explain("shop_refund", config_path=shop.config)
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()][-4:] == [
        "Approvals 2",
        "Stage 1 reviewers = ['group:managers']; timeout = 1d",
        "Stage 2 reviewers = ['cfo']",
        "Reassign True",
    ]


@pytest.mark.parametrize(
    ("stages", "cause"),
    [
        ("[]", "there must be 1 to 10, not 0"),
        (f"[{{ stages = [{MANAGER}] }}]", "stages do not nest"),
        ("[{ reviewers = ['cfo'] }, { reviewers = ['cfo'] }]", "Stage 2 of the policy cannot be met"),
        (f"[{MANAGER}, {{ timeout = 'soon' }}]", "in stage 2, timeout"),
        ("[{ editable = ['amont'] }]", "amont"),
    ],
)
def test_bad_stages_are_refused_when_the_file_is_read(shop, stages, cause):
    with pytest.raises(Invalid, match=cause):
        shop.app(rule(policy=f"{{ stages = {stages} }}"))
