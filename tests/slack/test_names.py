"""One person is one name, in Slack and everywhere else."""

import os
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from gatepost import Policy
from gatepost.listeners.slack.mapping import Mapping
from gatepost.server.settings import ServerSettings
from gatepost.server.slack.second_names import warn_of_second_names
from tests.slack.conftest import propose
from tests.slack.stand_in import SECRET


def write_mapping(text):
    Path(os.environ["GATEPOST_SLACK_MAPPING"]).write_text(text)


@pytest.mark.parametrize(("starter", "user"), [("Ana", "ana"), ("sam@example.com", "sam")], ids=["unmapped", "mapped"])
async def test_a_starter_cannot_approve_under_a_second_name_but_can_reject(slack, client, serve, starter, user):
    await serve(client)
    request, user = await propose(client, "refund", by=starter, amount=40), slack.add_user(user)
    told = await slack.vote(user, message := await slack.message())
    assert told.startswith(f"Not counted: You may also be {starter} here")
    assert "[users]" in told
    assert (await client.request(request.id)).votes == []
    assert await slack.vote(user, message, "Reject") == "Counted: The request is rejected."


async def test_a_voter_does_not_count_again_under_a_second_name(slack, client, serve):
    await serve(client)
    request = await client.allow("Ship it?", "deploy", {}, policy=Policy(quorum=2))
    await client.approve(request.id, by="ana")
    assert "You may also be ana" in await slack.vote(slack.add_user("ana"), await slack.message())
    assert len((await client.request(request.id)).votes) == 1


def give_ana_a_token(monkeypatch, limit=""):
    settings = {"GATEPOST_TOKENS": f"ana:review::{'1' * 64}{limit}", "GATEPOST_SECRET_KEY": SECRET}
    monkeypatch.setattr("tests.slack.conftest.access_settings", lambda: settings)


@pytest.mark.parametrize(("quorum", "limit"), [(1, ""), (2, ":expires=20200101T000000Z")], ids=["one vote", "expired"])
async def test_a_token_that_could_add_no_second_vote_stops_nobody(slack, client, serve, monkeypatch, quorum, limit):
    give_ana_a_token(monkeypatch, limit)
    await serve(client)
    await client.allow("Ship it?", "deploy", {}, policy=Policy(quorum=quorum))
    assert (await slack.vote(slack.add_user("ana"), await slack.message())).startswith("Counted")


@pytest.mark.parametrize("name", [None, "ana", "ana@example.com"])
async def test_one_who_may_have_a_token_counts_only_once_the_mapping_says_who_she_is(
    slack, client, serve, monkeypatch, name
):
    give_ana_a_token(monkeypatch)
    if name:
        write_mapping(f'[users]\n"ana@example.com" = "{name}"')
    await serve(client)
    request = await client.allow("Ship it?", "deploy", {}, policy=Policy(quorum=2))
    await slack.vote(slack.add_user("ana"), await slack.message())
    assert [vote.by for vote in (await client.request(request.id)).votes] == ([name] if name else [])


@pytest.mark.parametrize("member", ["ana", "Ana@example.com", "U0000ANA1"])
async def test_a_group_has_its_member_by_name_address_or_id(slack, client, serve, member):
    write_mapping(f'[groups]\nstaff = ["{member}"]\n[users]\n"ana@example.com" = "ana"')
    await serve(client)
    await client.allow("Ship it?", "deploy", {}, policy=Policy(reviewers=["group:staff"]))
    told = await slack.vote(slack.add_user("ana", id="U0000ANA1"), await slack.message())
    assert told.startswith("Counted")


@pytest.mark.parametrize(
    ("claim", "name", "warned"),
    [("email", "Ana@example.com", False), ("email", "ana", True), ("preferred_username", "ana", True)],
)
def test_the_server_warns_where_its_provider_may_name_people_otherwise(claim, name, warned):
    provider = {"oidc_issuer": "https://id.example.com", "oidc_audience": "gatepost", "oidc_reviewers": "*"}
    settings = ServerSettings(**provider, oidc_name_claim=claim, secret_key=SECRET)
    with capture_logs() as logs:
        warn_of_second_names(settings, Mapping(users={"ana@example.com": name}))
    assert bool(logs) == warned
