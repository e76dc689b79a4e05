import asyncio
from contextlib import AsyncExitStack

import pytest

from gatepost.cli.serve import http_server
from gatepost.temporal.devserver.server import free_port
from tests.listeners.app import until
from tests.slack.app import app
from tests.slack.block_kit import words
from tests.slack.stand_in import APP_TOKEN, BOT_TOKEN, FINANCE, GENERAL, MANAGERS, SECRET, StandIn

INBOX = "https://gatepost.example.com"
GUEST, PARTNER = "U0GUEST01", "U0PARTNER"
MAPPING = f"""
[channels]
"group:managers" = "{MANAGERS}"
"group:finance" = "{FINANCE}"

[groups]
managers = ["max@example.com", "both@example.com"]
finance = ["@finance-team", "both@example.com", "auditor"]

[users]
{GUEST} = "auditor"
{PARTNER} = "partner"
"sam@example.com" = "sam"
"""
PROXIES = {name: "" for each in ("http_proxy", "https_proxy") for name in (each, each.upper())}


class Workspace(StandIn):
    """The stand-in, with the steps that a person takes in it."""

    async def message(self, saying="", channel=GENERAL):
        """The channel's one message, once it says so."""
        await until(lambda: any(saying in words(each) for each in self.messages(channel)))
        [message] = self.messages(channel)
        return message

    async def dialog(self, user, message, label="Approve", channel=GENERAL):
        assert await self.deliver(self.click(user, message, label, channel)) == 200
        return await asyncio.wait_for(self.views[user].get(), 60)

    async def submit(self, user, view, comment=None):
        """What the person is then told."""
        assert await self.deliver(self.submission(user, view, comment)) == 200
        return await self.heard(user)

    async def vote(self, user, message, label="Approve", channel=GENERAL, comment=None):
        return await self.submit(user, await self.dialog(user, message, label, channel), comment)

    async def heard(self, user):
        return await asyncio.wait_for(self.told[user].get(), 60)


@pytest.fixture(autouse=True)
async def slack(monkeypatch, tmp_path, no_outside_settings):
    """Every test here has it, so none can fall back on the address of the real Slack."""
    (tmp_path / "slack.toml").write_text(MAPPING)
    async with Workspace() as workspace:
        workspace.user_groups["finance-team"] = []
        workspace.settings = {
            "GATEPOST_SLACK_API_URL": workspace.url,
            "GATEPOST_SLACK_BOT_TOKEN": BOT_TOKEN,
            "GATEPOST_SLACK_CHANNEL": GENERAL,
            "GATEPOST_SLACK_MAPPING": str(tmp_path / "slack.toml"),
            "GATEPOST_URL": INBOX,
            **PROXIES,
        }
        for name, value in workspace.settings.items():
            monkeypatch.setenv(name, value)
        yield workspace


@pytest.fixture
async def client(temporal, slack):
    """With a worker that posts."""
    yield await temporal.serve(app)
    await temporal.stop()


@pytest.fixture
async def serve(slack, monkeypatch):
    """Starts the server that takes clicks, for a client, in one of the two modes."""
    async with AsyncExitStack() as stack:

        async def start(client, mode="socket"):
            port = free_port()
            for name, value in (access_settings() | settings_of(mode)).items():
                monkeypatch.setenv(name, value)
            await stack.enter_async_context(http_server(client, None, host="127.0.0.1", port=port))
            slack.request_url = f"http://127.0.0.1:{port}/slack/events" if mode == "http" else None

        yield start


@pytest.fixture(params=["socket", "http"])
def mode(request):
    return request.param


def access_settings():
    """Those of a server that authenticates. Nobody needs the token."""
    return {"GATEPOST_TOKENS": f"root:audit::{'0' * 64}", "GATEPOST_SECRET_KEY": SECRET}


def settings_of(mode):
    return {"GATEPOST_SLACK_APP_TOKEN": APP_TOKEN} if mode == "socket" else {"GATEPOST_SLACK_SIGNING_SECRET": SECRET}


async def propose(client, action, by="sam", reason=None, **params):
    [request] = (await client.propose(action, params, by=by, reason=reason)).requests
    return request
