"""The worker's settings for webhooks and notifications."""

import re

from pydantic import SecretStr

from gatepost.core.model.errors import Invalid
from gatepost.settings import Section


class ListenerSettings(Section):
    url: str = ""
    webhook_hosts: str = ""
    webhook_secret: SecretStr = SecretStr("")
    webhook_url: SecretStr = SecretStr("")
    webhook_kinds: str = ""
    notify_urls: SecretStr = SecretStr("")


def inbox_url() -> str:
    """With no slash at its end. It is empty if it is not set."""
    url = ListenerSettings.load().url.rstrip("/")
    if url and not re.fullmatch(r"https?://[^\s?#]+", url, re.IGNORECASE):
        raise Invalid("GATEPOST_URL must be where reviewers reach the inbox, such as https://gatepost.example.com.")
    return url
