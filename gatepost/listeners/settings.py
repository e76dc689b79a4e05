"""The worker's settings for webhooks and notifications."""

from pydantic import SecretStr

from gatepost.settings import Section


class ListenerSettings(Section):
    url: str = ""
    webhook_hosts: str = ""
    webhook_secret: SecretStr = SecretStr("")
    webhook_url: SecretStr = SecretStr("")
    webhook_kinds: str = ""
    notify_urls: SecretStr = SecretStr("")
