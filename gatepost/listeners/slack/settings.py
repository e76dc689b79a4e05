"""The settings for Slack, which the worker and the server both read."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, HttpUrl, SecretStr, model_validator

from gatepost.core.model.errors import Invalid
from gatepost.listeners.slack.mapping import ChannelId, Mapping, read_mapping
from gatepost.settings import Section


def _secret(pattern: str, what: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()):
            raise ValueError(f"must be {what}")
        return text.strip()

    return check


def _private(url: str) -> str:
    parsed = HttpUrl(url)
    if parsed.scheme != "https" and parsed.host not in ("localhost", "127.0.0.1", "[::1]"):
        raise ValueError("must begin with https://, unless it is on this machine")
    return f"{url.rstrip('/')}/"


_BOT_TOKEN = _secret(r"xoxb-[!-~]+", "the Bot User OAuth Token, which begins with xoxb-")
_APP_TOKEN = _secret(r"xapp-[!-~]+", "an app-level token, which begins with xapp-")
_SIGNING_SECRET = _secret(r"[0-9A-Za-z]{16,}", "the Signing Secret, from the app's page Basic Information")


class SlackSettings(Section):
    """The bot token turns Slack on. The server takes clicks with the app token, or else with the signing secret."""

    slack_bot_token: Annotated[SecretStr, BeforeValidator(_BOT_TOKEN)] | None = None
    slack_app_token: Annotated[SecretStr, BeforeValidator(_APP_TOKEN)] | None = None
    slack_signing_secret: Annotated[SecretStr, BeforeValidator(_SIGNING_SECRET)] | None = None
    slack_channel: ChannelId | None = None
    slack_mapping: Path | None = None
    slack_api_url: Annotated[str, AfterValidator(_private)] = "https://slack.com/api/"

    @model_validator(mode="after")
    def _whole(self) -> Self:
        others = self.slack_app_token or self.slack_signing_secret or self.slack_channel or self.slack_mapping
        if others and not self.slack_bot_token:
            raise ValueError("Slack needs GATEPOST_SLACK_BOT_TOKEN")
        if self.slack_app_token and self.slack_signing_secret:
            raise ValueError(
                "Set GATEPOST_SLACK_APP_TOKEN for Socket Mode or GATEPOST_SLACK_SIGNING_SECRET for HTTP, and not both"
            )
        return self

    def read_mapping(self) -> Mapping:
        try:
            return read_mapping(self.slack_mapping) if self.slack_mapping else Mapping()
        except Invalid as error:
            raise Invalid(f"GATEPOST_SLACK_MAPPING: {error}") from None

    def channels(self, mapping: Mapping) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.slack_channel, *mapping.channels.values()])))
