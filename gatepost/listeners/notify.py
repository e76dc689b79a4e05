"""Tells people about requests through apprise: mail, Slack, Teams and the rest."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gatepost.core.graph.invoke import invoke
from gatepost.core.model import identity
from gatepost.core.model.errors import Invalid
from gatepost.core.model.events import Event
from gatepost.core.model.request import is_waived
from gatepost.core.model.serialization import digest
from gatepost.extras import need
from gatepost.listeners.audience import audience
from gatepost.listeners.destination import BuiltinListener, Destination, pick_kinds
from gatepost.listeners.notification import HEADINGS, Notification
from gatepost.listeners.outbound import Undelivered
from gatepost.listeners.recipients import MAIL, Recipient, narrow, recipients_of
from gatepost.listeners.settings import inbox_url

Urls = str | Iterable[str]
EVERY = ""
_SCHEME = r"[A-Za-z][A-Za-z0-9+]*://"


class Notify(BuiltinListener):
    """A listener that sends a message on a new request or stage, reminder, escalation, comment, hand-over or decision.

    The apprise `urls` hear of every request. `reviewers` maps names and `group:<name>` entries to the URLs that hear
    of the requests whose open stage has that entry; those in `escalate_to` hear from the escalation on.
    """

    def __init__(
        self, urls: Urls = (), *, reviewers: Mapping[str, Urls] | None = None, kinds: str | Iterable[str] | None = None
    ) -> None:
        picked = pick_kinds(HEADINGS if kinds is None else kinds, map(str, HEADINGS))
        audiences: dict[str, list[str]] = {}
        for entry, given in [(EVERY, urls), *((_entry(key), each) for key, each in (reviewers or {}).items())]:
            for url in _split(given):
                audiences.setdefault(url, []).append(entry)
        if not audiences:
            raise Invalid("Notify needs an apprise URL, as in Notify('mailtos://...') or Notify(reviewers={...}).")
        self._channels = [Channel(url, entries, picked) for url, entries in audiences.items()]

    def _destinations(self) -> Sequence[Destination]:
        return [each for channel in self._channels for each in channel.by_recipient()]


class Channel(Destination):
    """One apprise URL or one of its recipients, and the reviewer entries that it stands for."""

    def __init__(self, url: str, entries: list[str], kinds: frozenset[str], recipient: Recipient | None = None) -> None:
        if not re.match(_SCHEME, url):
            raise Invalid("An apprise URL starts with its service, as in mailtos://... or slack://...")
        self._url, self._entries, self._kinds, self._recipient = url, entries, kinds, recipient
        self.kinds = kinds
        scheme, _, rest = url.partition("://")
        self._scheme = scheme.lower()
        # Without the password and the query, so that a new password keeps the queue and no name gives one away.
        place = rest.partition("?")[0].rpartition("@")[2]
        self.name = f"notify-{self._scheme}-{digest(place.encode(), entries[0].encode())[:6]}"
        self.name += f"-{recipient.id}" if recipient else ""

    def by_recipient(self) -> list["Channel"]:
        """A channel for each recipient of the URL, so that one who cannot be reached is retried alone."""
        recipients = {each.id: each for each in recipients_of(self._service(), self._scheme)}
        if len(recipients) < 2:
            return [self]
        # It takes no new events, and is there for those that were queued for the URL as a whole.
        whole = Channel(self._url, self._entries, frozenset())
        return [whole, *(Channel(self._url, self._entries, self._kinds, each) for each in recipients.values())]

    def wants(self, event: Event) -> bool:
        request = event.request
        if request is None or not super().wants(event) or is_waived(request) or request.grant:
            return False
        return not {EVERY, *map(_entry, audience(event, request))}.isdisjoint(self._entries)

    def check(self) -> None:
        inbox_url()
        self._service()

    async def send(self, event: Event) -> None:
        await invoke(self._send, event)

    def _send(self, event: Event) -> None:
        service = self._service()
        notification = Notification(event, inbox_url(), chat=self._scheme not in MAIL)
        title = notification.title()
        body = notification.body(service.body_maxlen - (0 if service.title_maxlen > 0 else len(title) + 2))
        if not _notify(service, title, body):
            raise Undelivered(f"{service.service_name} did not take the message. The 'apprise' logger says why.")

    def _service(self) -> Any:
        need("apprise", "notify")
        import apprise

        if (service := apprise.Apprise.instantiate(self._url)) is None:
            whose = f" of {self._entries[0]}" if self._entries[0] else ""
            raise Invalid(f"apprise cannot use the {self._scheme}:// URL{whose}. Check it with `apprise --dry-run`.")
        if self._recipient:
            narrow(service, self._scheme, self._recipient)
        return service


def _notify(service: Any, title: str, body: str) -> bool:
    """The text has no markup, so it passes for Markdown. Converting it would put backslashes into the link."""
    import apprise

    format = apprise.NotifyFormat.TEXT
    if service.resolve_format(format) == apprise.NotifyFormat.MARKDOWN:
        format = apprise.NotifyFormat.MARKDOWN
        # On the way to a dialect such as Google Chat's, apprise takes a backslash off any character.
        if type(service).dialect_convert is not apprise.NotifyBase.dialect_convert:
            body = body.replace("\\", "\\\\")
            title = title if service.title_maxlen > 0 else title.replace("\\", "\\\\")
    return bool(apprise.Apprise(service).notify(body, title, body_format=format))


def _split(urls: Urls) -> list[str]:
    """A comma or a space parts two URLs only before a scheme: one URL may list several recipients."""
    given = [urls] if isinstance(urls, str) else list(urls)
    return [url for each in given for url in re.split(rf"[\s,]+(?={_SCHEME})", each.strip()) if url]


def _entry(entry: str) -> str:
    if not identity.fold(entry):
        raise Invalid("The keys of reviewers= are names or group:<name> entries, and cannot be empty.")
    return identity.fold(entry) if (group := identity.group_of(entry)) is None else identity.GROUP + group
