"""Tries the app's tokens, scopes, channels and user groups, so that a mistake shows before anyone clicks."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from gatepost.core.model.errors import Invalid, suggest
from gatepost.core.model.log import log
from gatepost.listeners.slack.api import SCOPES_ADVICE, Api, SlackError
from gatepost.listeners.slack.mapping import Mapping
from gatepost.listeners.slack.settings import SlackSettings
from gatepost.server.slack.people import handles_in, user_groups

SECONDS = 5
SCOPES = {"chat:write", "users:read", "users:read.email"}
"""The others depend on the channels and the mapping, and are tried."""


async def check_setup(settings: SlackSettings, api: Api, mapping: Mapping) -> None:
    """Raises `Invalid` for what Slack refuses. If Slack is down, the server starts all the same."""
    try:
        async with asyncio.timeout(SECONDS):
            await _try_all(settings, api, mapping)
    except (SlackError, TimeoutError) as error:
        log().warning("the Slack app could not be checked", error=str(error) or "Slack is slow to answer.")


async def _try_all(settings: SlackSettings, api: Api, mapping: Mapping) -> None:
    with _naming("GATEPOST_SLACK_BOT_TOKEN"):
        await api.bot()
    if api.scopes is not None and (lacking := sorted(SCOPES - api.scopes)):
        raise Invalid(f"GATEPOST_SLACK_BOT_TOKEN lacks {', '.join(lacking)}. {SCOPES_ADVICE}")
    if settings.slack_app_token:
        with _naming("GATEPOST_SLACK_APP_TOKEN"):
            await Api(settings, settings.slack_app_token.get_secret_value()).call("apps.connections.open")
    for channel in settings.channels(mapping):
        with _naming(f"The channel {channel}"):
            await api.call("conversations.history", channel=channel, limit=1)
    if handles := handles_in(mapping.groups):
        with _naming(f"A user group in {settings.slack_mapping}"):
            known = await user_groups(api.call)
        for handle in sorted(handles - known.keys()):
            raise Invalid(f"{settings.slack_mapping}: Slack has no user group {handle}. {suggest(handle, known)}")


@contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except SlackError as error:
        if error.lasting:
            raise Invalid(f"{what} does not work. {error}") from None
        raise
