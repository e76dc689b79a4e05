import os
import re
from pathlib import Path

import pytest

from gatepost import App, Invalid
from gatepost.cli.serve import http_server
from gatepost.listeners.configured import with_configured
from gatepost.listeners.dispatch import Dispatcher
from gatepost.listeners.slack.mapping import Mapping, read_mapping
from gatepost.testing import MemoryClient
from tests.conftest import pytest_configure
from tests.slack.stand_in import APP_TOKEN, FINANCE, MANIFEST, METHODS, SECRET

APP, SIGNING = "GATEPOST_SLACK_APP_TOKEN", "GATEPOST_SLACK_SIGNING_SECRET"


def start_worker():
    Dispatcher(with_configured(App()._deployment))


async def start_server():
    async with MemoryClient(App()) as client, http_server(client, None, host="127.0.0.1", port=0):
        pass


@pytest.mark.parametrize(
    ("changed", "error"),
    [
        ({"GATEPOST_SLACK_BOT_TOKEN": ""}, "Slack needs GATEPOST_SLACK_BOT_TOKEN"),
        ({"GATEPOST_SLACK_BOT_TOKEN": APP_TOKEN}, "GATEPOST_SLACK_BOT_TOKEN: must be the Bot User OAuth Token"),
        ({"GATEPOST_SLACK_CHANNEL": "#approvals"}, "GATEPOST_SLACK_CHANNEL: Give the channel's id"),
        ({"GATEPOST_SLACK_CHANNEL": "compliance"}, "GATEPOST_SLACK_CHANNEL: Give the channel's id"),
        ({"GATEPOST_SLACK_CHANNEL": "", "GATEPOST_SLACK_MAPPING": ""}, "Slack needs GATEPOST_SLACK_CHANNEL"),
        ({"GATEPOST_SLACK_MAPPING": "missing.toml"}, "GATEPOST_SLACK_MAPPING: missing.toml cannot be read"),
        ({"GATEPOST_SLACK_API_URL": "http://slack.invalid/api"}, "must begin with https://"),
        ({"GATEPOST_URL": ""}, "Slack needs GATEPOST_URL"),
    ],
)
def test_a_setting_that_cannot_work_stops_the_worker(monkeypatch, changed, error):
    for name, value in changed.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Invalid, match=error) as raised:
        start_worker()
    assert "stand-in" not in str(raised.value)


@pytest.mark.parametrize(
    ("changed", "error"),
    [
        ({}, "Slack's buttons need GATEPOST_SLACK_APP_TOKEN"),
        ({APP: APP_TOKEN, SIGNING: SECRET}, "and not both"),
        ({SIGNING: SECRET}, "a server with no authentication"),
        ({APP: "xapp-revoked"}, "GATEPOST_SLACK_APP_TOKEN does not work.*invalid_auth"),
        ({APP: APP_TOKEN, "GATEPOST_SLACK_BOT_TOKEN": "xoxb-revoked"}, "GATEPOST_SLACK_BOT_TOKEN does not work"),
        ({APP: APP_TOKEN, "GATEPOST_SLACK_CHANNEL": "C99999999"}, "channel C99999999 does not work.*invite the app"),
    ],
)
async def test_a_setting_that_cannot_work_stops_the_server(monkeypatch, changed, error):
    for name, value in changed.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Invalid, match=error):
        await start_server()


async def test_a_missing_scope_or_user_group_stops_the_server(slack, monkeypatch):
    monkeypatch.setenv(APP, APP_TOKEN)
    slack.user_groups = {"finance-teams": []}
    with pytest.raises(Invalid, match=r"no user group @finance-team\. Did you mean '@finance-teams'"):
        await start_server()
    slack.scopes.remove("groups:history")
    with pytest.raises(Invalid, match=f"{FINANCE} does not work.*missing_scope"):
        await start_server()
    slack.scopes.remove("users:read.email")
    with pytest.raises(Invalid, match=r"GATEPOST_SLACK_BOT_TOKEN lacks users:read\.email"):
        await start_server()


async def test_the_server_and_the_worker_start_while_slack_is_down(slack, monkeypatch):
    monkeypatch.setenv(APP, APP_TOKEN)
    slack.down = True
    start_worker()
    assert slack.calls == []
    await start_server()
    assert slack.times_of("auth.test")


def test_the_suite_does_not_start_beside_the_settings_of_a_real_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".env").write_text("GATEPOST_SLACK_BOT_TOKEN=xoxb-1", encoding="utf-8-sig")
    with pytest.raises(pytest.UsageError, match="sets GATEPOST_SLACK_BOT_TOKEN"):
        pytest_configure()


def test_the_manifest_asks_for_no_scope_that_is_not_used():
    used = {scope for scope, *_ in METHODS.values()} - {None, "history"}
    assert set(MANIFEST["oauth_config"]["scopes"]["bot"]) == {
        *used,
        "channels:history",
        "groups:history",
        "users:read.email",
    }


def test_a_mapping_is_read_as_people_type_and_save_it():
    path = Path(os.environ["GATEPOST_SLACK_MAPPING"])
    text = """
    [channels]
    " Group: Finance" = "https://acme.slack.com/archives/C0123456789/"
    CFO = " c0123456780 "
    [groups]
    "group:Finance" = "@Finance-Team"
    [users]
    "Ana@Example.com " = " Ana"
    """
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_mapping(path) == Mapping(
        {"group:finance": "C0123456789", "cfo": "C0123456780"},
        {"finance": {"@finance-team"}},
        {"ana@example.com": "Ana"},
    )


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "It is empty"),
        ("[channel]", "There is no table 'channel'. Did you mean 'channels'?"),
        ("channels = 1", "Start it with the line [channels]"),
        ('[channels]\ngroup:finance = "C0123456789"', "Put each key and each value in quotes"),
        ('[channels]\ncfo = "#money"', "'cfo' under [channels]: Give the channel's id"),
        ('[channels]\nana.lee = "C0123456789"', "Put a key that has a dot in quotes"),
        ('[groups]\nfinance = ["ana"]\nFinance = ["bob"]', "It is there twice"),
        ('[groups]\nfinance = "ana, bob"', "must name one person"),
        ('[groups]\nfinance = ["group:staff"]', "must name one person"),
        ("[groups]\nfinance = [1]", "1 is not a name"),
        ('[users]\nana = "U0123456789"', "A key is a member id"),
        ('[users]\nalexandria = "alex"', "A key is a member id"),
        ('[users]\nwilhelmina = "mina"', "A key is a member id"),
        ('[users]\nU0123456789 = " "', "is not a name"),
    ],
)
def test_a_mistake_in_the_mapping_names_the_file_and_the_entry(text, error):
    Path(path := os.environ["GATEPOST_SLACK_MAPPING"]).write_text(text)
    with pytest.raises(Invalid, match=f"{re.escape(path)}.*{re.escape(error)}"):
        start_worker()
