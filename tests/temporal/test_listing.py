"""Listings, on a server that allows as few a second as a production one does by default."""

import asyncio
import re
from pathlib import Path

import pytest

from gatepost import Client, Unavailable
from gatepost.server.app import create_app
from gatepost.temporal import listing, rpc
from gatepost.temporal.devserver import server as devserver
from tests.server.sites import calling, settings_for

LIMIT = "frontend.namespaceRPS.visibility"


@pytest.mark.slow
async def test_listings_over_temporals_rate_limit_wait_their_turn_but_not_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(devserver, "_TUNING", (*devserver._TUNING, f"--dynamic-config-value={LIMIT}=10"))
    async with devserver.DevServer(tmp_path, port=devserver.free_port(), ui_port=None) as server:
        client = await Client.connect(server.address)
        await client.start("refunds", run_id="r")
        http = calling(create_app(client, settings_for()[0]))
        responses = await asyncio.gather(*(http.get("/api/runs") for _ in range(50)))
        assert [response.status_code for response in responses].count(200) == 50

        monkeypatch.setattr(rpc, "RATE_LIMIT_SECONDS", 0)
        results = await asyncio.gather(*(anext(client.runs(), None) for _ in range(100)), return_exceptions=True)
        errors = [each for each in results if isinstance(each, Exception)]
        assert {type(error) for error in errors} == {Unavailable}
        assert LIMIT in str(errors[0])


async def test_a_listing_reads_one_page_ahead_and_a_page_that_fails_comes_after_those_before_it():
    async def pages():
        for number in range(2):
            asked.append(number)
            yield [number]
        raise Unavailable("down")

    asked, reading = [], listing._reading_ahead(pages())
    assert (await anext(reading), asked) == ([0], [0, 1])
    assert await anext(reading) == [1]
    with pytest.raises(Unavailable, match="down"):
        await anext(reading)


async def test_a_listing_that_is_given_up_stops_reading_ahead():
    async def pages():
        yield [0]
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    stopped, reading = asyncio.Event(), listing._reading_ahead(pages())
    assert await anext(reading) == [0]
    await reading.aclose()
    assert await asyncio.wait_for(stopped.wait(), 10)


def test_compose_raises_the_limit():
    config = (Path(__file__).parents[2] / "docker" / "dynamic-config.yaml").read_text()
    assert re.findall(rf"^{re.escape(LIMIT)}:\n  - value: (\d+)$", config, re.MULTILINE) == ["100"]
