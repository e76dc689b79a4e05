"""Brings a request's message up to date whenever something happens to the request.

An event only says that it is time to look. What is written is the request as Temporal has it then, so an event that
comes again or late can write nothing old.
"""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial

from gatepost.core.model.chain import named_entries, whose_turn
from gatepost.core.model.errors import Invalid
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.log import log
from gatepost.core.model.policy import stage_numbers
from gatepost.core.model.request import Request, is_waived, reviewer_lists, stage_policy
from gatepost.listeners.destination import BuiltinListener, Destination
from gatepost.listeners.outbound import Gone
from gatepost.listeners.settings import inbox_url
from gatepost.listeners.slack.api import Api, SlackError
from gatepost.listeners.slack.channel import Channel, Posted
from gatepost.listeners.slack.hints import Hints
from gatepost.listeners.slack.mapping import entry_key
from gatepost.listeners.slack.message import Message, mark_of, only_a_link, request_message
from gatepost.listeners.slack.replies import CALLS_FOR_VOTES, reply_to
from gatepost.listeners.slack.settings import SlackSettings
from gatepost.listeners.slack.trail import Trail, is_of_action, read_trail

_UNFIT = ("invalid_blocks", "msg_blocks_too_long", "msg_too_long")
_FORBIDDEN = (
    "edit_window_closed",
    "cannot_reply_to_message",
    "restricted_action_thread_locked",
    "restricted_action_non_threadable_channel",
)
"""These are about one message or its thread, and to try again would only hold up the run's later requests."""


class Slack(BuiltinListener):
    def __init__(self, settings: SlackSettings) -> None:
        assert settings.slack_bot_token
        mapping = settings.read_mapping()
        self._default, self._mapped, self._ids = settings.slack_channel, mapping.channels, settings.channels(mapping)
        if not self._ids:
            raise Invalid("Slack needs GATEPOST_SLACK_CHANNEL, or [channels] in the file GATEPOST_SLACK_MAPPING names.")
        self._api = Api(settings, settings.slack_bot_token.get_secret_value())

    def channels_of(self, request: Request) -> set[str]:
        """Those of the stage that is open, or in which the request was settled. A hand-over takes none away."""
        entries = [entry for each in [*reviewer_lists(request), *whose_turn(request)] for entry in each]
        return self._of_entries(entries) or set(filter(None, [self._default]))

    def may_have_message(self, request: Request, channel: str) -> bool:
        """An edit can undo hand-overs and change the policy, so after one it may be anywhere."""
        deputies = [
            entry for n in stage_numbers(request.policy) for entry in stage_policy(request, n).escalate_to or ()
        ]
        entries = [*named_entries(request), *deputies, *(each.to for each in request.reassignments)]
        return channel == self._default or request.revision > 1 or channel in self._of_entries(entries)

    def _of_entries(self, entries: Iterable[str]) -> set[str]:
        return {self._mapped[key] for key in map(entry_key, entries) if key in self._mapped}

    def _destinations(self) -> Sequence[Destination]:
        return [ChannelListener(self, Channel(self._api, id)) for id in self._ids]


class ChannelListener(Destination):
    def __init__(self, slack: Slack, channel: Channel) -> None:
        self._slack, self._channel = slack, channel
        self.name = f"slack-{channel.id}"
        self._hints = Hints()
        self._updating: set[asyncio.Task[None]] = set()

    def check(self) -> None:
        if not inbox_url():
            raise Invalid("Slack needs GATEPOST_URL, where reviewers reach the inbox: every message links to it.")

    def wants(self, event: Event) -> bool:
        if event.request is None:
            return event.request_id is not None and is_of_action(event)
        return not is_waived(event.request) and self._slack.may_have_message(event.request, self._channel.id)

    async def send(self, event: Event, *, first_try: bool = False) -> None:
        # An attempt that was given up may have a write on its way, and must stay to see whether that is still true.
        self._updating.add(task := asyncio.create_task(self._update(event, first_try)))
        task.add_done_callback(self._updating.discard)
        try:
            await asyncio.shield(task)
        except SlackError as error:
            if error.error in _FORBIDDEN:
                raise Gone(str(error)) from None
            raise

    async def send_first(self, event: Event) -> None:
        await self.send(event, first_try=True)

    async def _update(self, event: Event, first_try: bool) -> None:
        trail = await self._read(event)
        if trail is None or is_waived(trail.request) or (first := self._first_concern(trail)) is None:
            return
        mark, since = mark_of(trail.request.id), _earliest_post(trail, first)
        posted = self._hints.recall(trail)
        if posted is None and not (first_try and event.seq == first.seq):
            posted = await self._channel.find(mark, since)
        if posted is None:
            if not trail.request.status.open and event.seq > first.seq:
                return  # someone has deleted it, and nobody needs it any more
            own = await self._write(None, self._message(trail), trail.request)
            posted, trail = await self._channel.sole(own, mark, since), await self._read(event) or trail
        trail = await self._make_current(posted, trail, event)
        if self._belongs_in_thread(event, first, trail) and (reply := reply_to(event)):
            await self._reply(posted, reply, event)

    async def _make_current(self, posted: Posted, trail: Trail, event: Event) -> Trail:
        """Reads again after each write: another worker may have written a later state just before it arrived."""
        while (message := self._message(trail)).mark != posted.mark:
            self._hints.note(trail, posted, current=False)
            try:
                posted = await self._write(posted, message, trail.request)
            except SlackError as error:
                if error.lasting:  # It may have been deleted, so the next try searches.
                    self._hints.forget(trail)
                raise
            trail = await self._read(event) or trail
        self._hints.note(trail, posted, current=True)
        return trail

    async def _read(self, event: Event) -> Trail | None:
        assert self.backend
        return await read_trail(self.backend, event)

    def _concerns(self, request: Request) -> bool:
        return self._channel.id in self._slack.channels_of(request)

    def _asks(self, trail: Trail) -> bool:
        """The default channel keeps its turn when an escalation or a hand-over brings in someone who has another."""
        in_stage = (request for _, request in trail.changes if request.stage == trail.request.stage)
        return trail.request.status.open and any(map(self._concerns, in_stage))

    def _first_concern(self, trail: Trail) -> Event | None:
        return next((event for event, request in trail.changes if self._concerns(request)), None)

    def _message(self, trail: Trail) -> Message:
        return request_message(trail, inbox_url(), asks=self._asks(trail))

    async def _write(self, posted: Posted | None, message: Message, request: Request) -> Posted:
        write = partial(self._channel.update, posted) if posted else self._channel.post
        try:
            return await write(message)
        except SlackError as error:
            if error.error not in _UNFIT:
                raise
            log().warning("Slack refused a message, so it has only a link", request_id=request.id, error=error.error)
            return await write(only_a_link(message, request, inbox_url()))

    def _belongs_in_thread(self, event: Event, first: Event, trail: Trail) -> bool:
        """A call for votes is left out where it has brought the message itself, and when it is out of date."""
        if event.kind not in CALLS_FOR_VOTES:
            return event.seq >= first.seq
        later = {each.kind for each, _ in trail.changes if each.seq > event.seq}
        superseded = not later.isdisjoint({event.kind, EventKind.REQUEST_STAGE_OPENED})
        return event.seq > first.seq and not superseded and self._asks(trail)

    async def _reply(self, parent: Posted, reply: Message, event: Event) -> None:
        if await self._channel.find(reply.mark, event.time, parent.ts) is None:
            own = await self._channel.post(reply, parent.ts, broadcast=event.kind in CALLS_FOR_VOTES)
            await self._channel.sole(own, reply.mark, event.time, parent.ts)


def _earliest_post(trail: Trail, first: Event) -> datetime:
    whole = trail.changes[0][0].kind == EventKind.REQUEST_OPENED
    return first.time if whole else trail.request.opened_at
