"""The app's messages in one channel. Slack itself is the record of what has been posted.

It takes no idempotency key, so whoever has posted a message looks for another like it: of two, everybody keeps the
older.
"""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from gatepost.core.model.log import log
from gatepost.listeners.slack.api import Api, Data, SlackError
from gatepost.listeners.slack.message import Message

MARGIN = timedelta(minutes=2)
"""How far Slack's clock may be behind Temporal's."""


class Posted(NamedTuple):
    ts: str
    mark: str


class Channel:
    def __init__(self, api: Api, id: str) -> None:
        self._api, self.id = api, id

    async def find(self, mark: str, since: datetime, thread: str | None = None) -> Posted | None:
        """The message whose mark begins so, which is no older than `since`. Any later copy of it is deleted."""
        found = await self._search(mark, since, thread)
        return await self._keep_oldest(found) if found else None

    async def sole(self, own: Posted, mark: str, since: datetime, thread: str | None = None) -> Posted:
        """As `find`, for one who has just posted it."""
        others = [each for each in await self._search(mark, since, thread) if each.ts != own.ts]
        return await self._keep_oldest([own, *others])

    async def post(self, message: Message, thread: str | None = None, *, broadcast: bool = False) -> Posted:
        quiet = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        where = {"thread_ts": thread, "reply_broadcast": broadcast} if thread else {}
        posted = await self._api.call("chat.postMessage", **self._fields(message), **quiet, **where)
        return Posted(posted["ts"], message.mark)

    async def update(self, posted: Posted, message: Message) -> Posted:
        await self._api.call("chat.update", ts=posted.ts, **self._fields(message))
        return Posted(posted.ts, message.mark)

    def _fields(self, message: Message) -> Data:
        return {"channel": self.id, "text": message.text, "blocks": message.blocks, "parse": "none"}

    async def _search(self, mark: str, since: datetime, thread: str | None) -> list[Posted]:
        """Nearly every message is posted within seconds, so it reads little of a busy channel, and then ever more."""
        bot, start, span = await self._api.bot(), since - MARGIN, 2 * MARGIN
        while True:
            end = None if thread or start + span + MARGIN > datetime.now(UTC) else start + span
            own = [each for each in await self._between(start, end, thread) if each.get("bot_id") == bot["bot_id"]]
            found = [Posted(each["ts"], _mark(each)) for each in own if _mark(each).startswith(mark)]
            if found or end is None:
                return found
            start, span = end, 8 * span

    async def _between(self, start: datetime, end: datetime | None, thread: str | None) -> list[Data]:
        method = "conversations.replies" if thread else "conversations.history"
        oldest, latest = (time and f"{time.timestamp():.6f}" for time in (start, end))
        try:
            return await self._api.messages(method, channel=self.id, ts=thread, oldest=oldest, latest=latest)
        except SlackError as error:
            # Slack's pages disagree on whether a bot may read a thread. Better a reply twice than none.
            if thread and error.lasting:
                return []
            raise

    async def _keep_oldest(self, found: list[Posted]) -> Posted:
        oldest, *copies = sorted(found, key=lambda each: Decimal(each.ts))
        for copy in copies:
            await self._delete(copy)
        return oldest

    async def _delete(self, copy: Posted) -> None:
        try:
            await self._api.call("chat.delete", channel=self.id, ts=copy.ts)
        except SlackError as error:
            if not error.lasting:
                raise
            if error.error != "message_not_found":
                log().warning("a second copy of a Slack message could not be deleted", error=str(error))


def _mark(message: Data) -> str:
    return str(message["blocks"][0].get("block_id", "")) if message.get("blocks") else ""
