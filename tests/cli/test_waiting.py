"""Events and scheduled calls on the command line, in a zone that is not UTC."""

import time

import pytest

from gatepost.cli.trail import print_trail
from gatepost.cli.views import print_inbox, print_request, print_run
from tests.server.waiting import EARLIER, LATER, app, ship

TOKYO = "JST-9"
IN_TOKYO = f"{LATER:%Y}-01-31 10:00:00 JST"


@pytest.fixture
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", TOKYO)
        time.tzset()
        yield
    time.tzset()


async def test_an_event_ends_the_wait_that_start_printed(gatepost, temporal, run_id):
    await temporal.serve(app)
    gatepost.env["TZ"] = TOKYO
    started = await gatepost("start", "goods", "--run-id", run_id)
    assert f"waiting for  the event 'goods', until {IN_TOKYO}" in started.out
    assert "needs --topic" in (await gatepost("send", run_id, "--data", "{}", code=2)).err
    assert "parcels" in (await gatepost("send", run_id, "--topic", "goods", "--data", "{}", code=3)).err
    send = "send", run_id, "--topic", " Goods", "--data", '{"parcels": 2}', "--by", "wes", "--id", "1", "--json"
    assert (await gatepost(*send)).json["text"] == "2 from wes"


async def test_a_call_is_approved_for_later(gatepost, temporal, run_id):
    client = await temporal.serve(app)
    gatepost.env["TZ"] = TOKYO
    call = "call", "ship", '{"image": "shop:2"}', "--run-id", run_id, "--not-before"
    assert "no time zone" in (await gatepost(*call, "2031-01-31 02:00", code=2)).err
    call = *call, f"{LATER:%Y}-01-31 02:00+01:00"
    assert f"not before   {IN_TOKYO} (in " in (await gatepost(*call, "--no-wait")).out
    await client.approve((await client.get(run_id)).requests[0].id, by="ana")
    assert f"waits for the time to run ship, at {IN_TOKYO}" in (await gatepost(*call, "--timeout", "3s", code=4)).err


@pytest.mark.usefixtures("in_tokyo")
async def test_every_view_of_a_request_has_its_time(memory, capsys):
    client = await memory.serve(app)
    run = await client.invoke("both")
    late = await client.propose(ship.call("shop:1").not_before(EARLIER))
    print_run(run, whole=True)
    shown = capsys.readouterr().out
    assert f"waiting for  the event 'goods', until {IN_TOKYO}\n" in shown
    assert f"not before   {IN_TOKYO} (in " in shown

    print_inbox([*run.requests, *late.requests])
    print_request(late.requests[0])
    await client.approve(run.requests[0].id, by="ana")
    await client.wait(run.run_id)
    print_trail(await client.audit(run.run_id))
    shown = capsys.readouterr().out
    for words in (f"[not before {IN_TOKYO}] ship", "JST, passed] ship", "runs as soon as", f"Not before {IN_TOKYO}."):
        assert words in shown
    assert "UTC" not in shown
