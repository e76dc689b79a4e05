"""The listeners that an operator turns on by settings alone."""

from dataclasses import replace

from gatepost.core.graph.app import Deployment, Listener
from gatepost.listeners import outbound
from gatepost.listeners.notify import Notify
from gatepost.listeners.settings import ListenerSettings
from gatepost.listeners.slack.listener import Slack
from gatepost.listeners.slack.settings import SlackSettings
from gatepost.listeners.webhook import Webhook, signing_secrets


def with_configured(app: Deployment) -> Deployment:
    """A copy of the app that has those listeners too. A setting that could never work raises `Invalid`."""
    settings = ListenerSettings.load()
    outbound.allowed()
    if settings.webhook_secret.get_secret_value():
        signing_secrets()
    more: list[Listener] = []
    if url := settings.webhook_url.get_secret_value().strip():
        more.append(Webhook(url, kinds=settings.webhook_kinds or None, name="GATEPOST_WEBHOOK_URL"))
    if urls := settings.notify_urls.get_secret_value().strip():
        more.append(Notify(urls))
    if (slack := SlackSettings.load()).slack_bot_token:
        more.append(Slack(slack))
    return replace(app, listeners=(*app.listeners, *more))
