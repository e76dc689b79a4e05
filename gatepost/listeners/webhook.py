"""Posts events as Standard Webhooks, to hosts that the operator has allowed."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

from gatepost.core.data import digest, dump
from gatepost.core.errors import Invalid
from gatepost.core.events import Event
from gatepost.settings import Section


class WebhookSettings(Section):
    webhook_hosts: str = ""
    webhook_secret: str = ""


class Webhook:
    """A listener that posts each event to `url`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.name = f"webhook-{digest(url.encode())[:8]}"

    def check(self) -> None:
        settings = WebhookSettings.load()
        if urlsplit(self.url).hostname not in settings.webhook_hosts.lower().replace(",", " ").split():
            raise Invalid("The webhook's host is not in GATEPOST_WEBHOOK_HOSTS.")
        if not settings.webhook_secret:
            raise Invalid("Webhooks are signed. Set GATEPOST_WEBHOOK_SECRET.")

    async def __call__(self, event: Event) -> None:
        import httpx
        import standardwebhooks

        self.check()
        id, now = f"msg_{digest(dump(event))}", datetime.now(UTC)
        body = dump({"type": event.kind, "timestamp": event.time, "data": event}).decode()
        signature = standardwebhooks.Webhook(WebhookSettings.load().webhook_secret).sign(id, now, body)
        headers = {
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": signature,
        }
        async with httpx.AsyncClient() as http:
            response = await http.post(self.url, content=body, headers={"content-type": "application/json", **headers})
        response.raise_for_status()
