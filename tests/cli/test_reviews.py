"""Stages, comments, hand-overs and approving several, on the command line."""

import re
from datetime import timedelta

from gatepost import Policy
from gatepost.cli.trail import print_trail
from gatepost.cli.views import print_inbox, print_request
from tests.cli.shell import GATEPOST
from tests.server.pages.graphs import app
from tests.server.purchases import PURCHASE


async def test_a_request_its_row_and_its_trail_show_stages_comments_and_hand_overs(memory, capsys):
    client = await memory.serve()
    request = await client.allow("Laptops", "buy", {"amount": 5}, policy=PURCHASE, by="sam")
    await client.approve(request.id, by="mia", groups=["managers"], comment="Fine")
    await client.comment(request.id, "Why?\nstage 3      approved", by="cfo")
    request = await client.reassign(request.id, to="dee", instead_of="cfo", by="pat", groups=["office"], comment="Ill")
    capsys.readouterr()

    print_request(request)
    shown = capsys.readouterr().out
    assert re.findall(r"^(?:stage \d|vote|handed over) .*", shown, re.M) == [
        "stage 1      approved, 1 of 1: group:managers",
        "vote         mia: approve (Fine)",
        "stage 2      open, 0 of 1: group:finance",
        "stage 3      to come, 0 of 1: cfo",
        "handed over  from cfo to dee, by pat (Ill)",
    ]
    assert re.findall(r"^comment +(\w+) \(.*\): (.*)", shown, re.M) == [("cfo", "Why?")]

    print_inbox([request])
    assert "stage 2 of 3, 0 of 1" in capsys.readouterr().out
    print_trail(await client.audit(request.run_id))
    trail = capsys.readouterr().out
    for detail in ("Fine; stage 1 of 3, 1 of 1", "stage 2 of 3: group:finance\n", "from cfo to dee; Ill"):
        assert detail in trail


async def test_the_whole_requests_deadline_is_shown_only_if_it_is_not_the_stages(memory, capsys):
    client = await memory.serve()
    for timeout, labels in [(None, ["expires"]), (timedelta(days=1), ["expires", "all due"])]:
        policy = Policy(stages=[Policy(timeout=timeout), Policy()], timeout=timedelta(days=7))
        print_request(await client.allow("Laptops", "buy", {}, policy=policy))
        assert re.findall(r"^(?:expires|all due)", capsys.readouterr().out, re.M) == labels


async def test_comment_and_reassign(gatepost, temporal):
    client = await temporal.serve()
    request = await client.allow("Laptops", "buy", {}, policy=PURCHASE, by="sam")
    asked = await gatepost("comment", request.id, "For whom?", "--by", "fin", "--group", "finance", "--json")
    assert [(each["by"], each["text"]) for each in asked.json["comments"]] == [("fin", "For whom?")]
    mover = ("--by", "pat", "--group", "office", "--comment", "Ill")
    moved = await gatepost("reassign", request.id, "--to", "dee", "--instead-of", "cfo", *mover)
    assert "from cfo to dee, by pat (Ill)" in moved.out


async def test_a_script_approves_several_and_is_told_of_each(gatepost, temporal):
    client = await temporal.serve(app)
    one, two, *_ = (await client.invoke("payments")).requests
    edited = await client.allow("Pay", "pay", {"n": 2}, policy=Policy(quorum=2, editable=True))
    await client.approve(edited.id, by="ben", params={"n": 1})
    command = ("approve", one.id, edited.id, two.id, f" {one.id}", "--by", "ana", "--id", "monday")

    lines = (await gatepost(*command, code=3)).out.splitlines()
    assert [line.split()[:2] for line in lines] == [[one.id, "approved"], [edited.id, "stale:"], [two.id, "approved"]]
    again = (await gatepost(*command, "--json", code=3)).json
    assert [each.get("status") or each["error"]["code"] for each in again] == ["approved", "stale", "approved"]
    assert "one request" in (await gatepost(*command, "--params", "{}", code=2)).err


async def test_a_terminal_shows_several_asks_once_and_votes_for_what_it_showed(gatepost, temporal):
    client = await temporal.serve()
    policy = Policy(quorum=3, editable=True)
    before, after = [await client.allow("Pay", "pay", {"n": 9}, policy=policy) for _ in range(2)]
    await client.approve(before.id, by="ben", params={"n": 8})
    command = (*GATEPOST, "approve", before.id, after.id, "no~such", "--by", "ana")
    async with gatepost.open(*command, terminal=True) as session:
        await session.shows("Approve these 2? [y/N]")
        await client.approve(after.id, by="ben", params={"n": 7})
        session.type("y")
        assert await session.exited() == 3
        assert '{"n": 8}' in session.screen
        assert f"{before.id}  counted: 2 of 3" in session.screen
        assert f"{after.id}  stale" in session.screen
        assert "no~such  " in session.screen
