"""Tokens, between this release and 0.1.0."""

import pytest

from gatepost.server.app import create_app
from gatepost.server.settings import ServerSettings
from gatepost.testing import MemoryClient
from tests.server.shop import app
from tests.server.sites import calling

GATEPOST = ("-m", "gatepost.cli")
NAMES = "from gatepost.server.settings import *; print([o.name for o in ServerSettings.load().token_owners.values()])"


async def test_a_released_token_works_until_it_is_revoked(released, current, tmp_path, monkeypatch):
    made = await released.run(tmp_path, *GATEPOST, "token", "Chat Bot", "--scope", "review,delegate")
    await current.run(tmp_path, *GATEPOST, "token", "ana", "--scope", "review")
    assert (await released.run(tmp_path, "-c", NAMES)).out.strip() == "['Chat Bot', 'ana']"
    monkeypatch.chdir(tmp_path)
    api = create_app(MemoryClient(app), ServerSettings.load())
    bot = calling(api, made.out.strip(), headers={"Gatepost-User": "cfo", "Gatepost-Groups": "board"})
    assert (await bot.get("/api/approvals")).status_code == 200
    for name in ("ana", "chat bot"):
        await current.run(tmp_path, *GATEPOST, "token", name, "--revoke")
    assert (await bot.get("/api/approvals")).status_code == 401
    assert (await released.run(tmp_path, "-c", NAMES)).out.strip() == "['nobody']"


@pytest.mark.parametrize("limit", [("--expires", "1h"), ("--for", "ana")])
async def test_the_released_server_does_not_start_with_a_limit_that_it_would_ignore(released, current, tmp_path, limit):
    await current.run(tmp_path, *GATEPOST, "token", "bot", "--scope", "review,delegate", *limit)
    assert "GATEPOST_TOKENS: entry 1 is not" in (await released.run(tmp_path, "-c", NAMES, code=1)).err
