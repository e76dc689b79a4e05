"""What follows a click or a submission. The person is told how it went."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from gatepost.core.model.chain import named_entries, open_stage
from gatepost.core.model.errors import GatepostError, NotFound, Queued, Unavailable
from gatepost.core.model.log import log
from gatepost.core.model.receipt import Code, Refused
from gatepost.core.model.request import Request, has_voted, progress
from gatepost.listeners.slack.api import RATE_LIMITED, Api, Data, SlackError
from gatepost.listeners.slack.blocks import brief, inert, line, quote, rich_text
from gatepost.listeners.slack.mapping import Mapping
from gatepost.listeners.slack.message import APPROVE
from gatepost.listeners.slack.subject import may_approve, may_reject
from gatepost.server.problems import Denied, unsigned_advice
from gatepost.server.site import Site
from gatepost.server.slack.dialog import Ballot, dialog_for, read_dialog, still_sending
from gatepost.server.slack.people import People
from gatepost.server.slack.second_names import require_one_name
from gatepost.server.voting import Voting

Ack = Callable[..., Awaitable[object]]

ACK_SECONDS = 1.5
"""How long a dialog waits for its vote, of the three seconds that Slack allows."""
PAUSE_SECONDS = 90
"""How long a vote waits when Slack asks for a pause."""
COUNTED, NOT_COUNTED, STORED, UNSURE = "Counted", "Not counted", "Stored", "Not confirmed"


class Clicks:
    def __init__(self, site: Site, api: Api, mapping: Mapping) -> None:
        self._site, self._api, self._people = site, api, People(self._patiently, mapping)

    async def open_dialog(self, ack: Ack, click: Data) -> None:
        """Slack allows three seconds to open it, so nothing is looked up first."""
        await ack()
        try:
            await self._api.call("views.open", trigger_id=click["trigger_id"], view=dialog_for(click))
        except SlackError as error:
            if error.error != "exchanged_trigger_id":  # an earlier copy of this click has opened it
                why = "The click came too late for Slack." if error.error == "expired_trigger_id" else str(error)
                await self._tell(
                    click["container"]["channel_id"], click["user"]["id"], NOT_COUNTED, f"{why} Click again."
                )

    async def submit(self, ack: Ack, submission: Data) -> None:
        """The acknowledgement closes the dialog. Until then, Slack keeps it open if this process dies."""
        user_id, view = submission["user"]["id"], submission["view"]
        ballot, comment = read_dialog(view)
        voting = asyncio.create_task(self._vote(user_id, ballot, comment, key=f"{view['id']} {comment}"))
        await asyncio.wait([voting], timeout=ACK_SECONDS)
        await (ack() if voting.done() else ack(response_action="update", view=still_sending()))
        try:
            request = await voting
        except GatepostError as error:
            verdict, why = _explained(error)
            if verdict != STORED:
                log().warning("Slack vote refused", request_id=ballot.request_id, slack_user=user_id, code=error.code)
            await self._tell(ballot.channel, user_id, verdict, why, None if verdict == STORED else comment)
        except Exception:  # If it were raised, Bolt would put its own error in place of the acknowledgement.
            log().error("Slack vote failed", request_id=ballot.request_id, slack_user=user_id, exc_info=True)
            await self._tell(ballot.channel, user_id, UNSURE, "The server failed, and its log says how.", comment)
        else:
            await self._tell(ballot.channel, user_id, COUNTED, _standing(request))

    async def _vote(self, user_id: str, ballot: Ballot, comment: str | None, key: str) -> Request:
        """The `key` makes one signal of a submission that comes twice."""
        request = await self._site.client.request(ballot.request_id)
        member = await self._people.member(user_id, (await self._api.bot())["team_id"], named_entries(request))
        if request.status.open:
            if ballot.decision == APPROVE and not has_voted(request, member.caller.name):
                _require_same_stage(request, ballot)
                require_one_name(member, request, self._site.credentials.reviewers_with_tokens())
            _require_offered(request, ballot)
        return await Voting(self._site, member.caller).decide(
            request.id, ballot.decision, comment=comment, revision=ballot.revision, key=key, seen=ballot.call
        )

    async def _tell(self, channel: str, user_id: str, verdict: str, text: str, comment: str | None = None) -> None:
        """A comment that did not count is handed back, since its dialog has closed."""
        kept = [line("Your comment"), quote(inert(comment))] if comment else []
        blocks = [rich_text([line(verdict, brief(text, 1_000)), *kept])]
        try:
            await self._post_privately(channel, user_id, text=verdict, blocks=blocks)
        except SlackError as error:
            log().warning("a Slack user could not be told", slack_user=user_id, verdict=verdict, error=str(error))

    async def _post_privately(self, channel: str, user_id: str, **message: Any) -> None:
        """An ephemeral message reaches only the channel's members, so anyone else gets a direct one."""
        try:
            await self._patiently("chat.postEphemeral", channel=channel, user=user_id, **message)
        except SlackError as error:
            if error.error != "user_not_in_channel":
                raise
            await self._patiently("chat.postMessage", channel=user_id, **message)

    async def _patiently(self, method: str, **fields: Any) -> Data:
        until = monotonic() + PAUSE_SECONDS
        while True:
            try:
                return await self._api.call(method, **fields)
            except SlackError as error:
                wait = max(error.retry_after.total_seconds() if error.retry_after else 0, 1)
                if error.error != RATE_LIMITED or monotonic() + wait > until:
                    raise
            await asyncio.sleep(wait)


def _require_same_stage(request: Request, ballot: Ballot) -> None:
    """The run checks the revision, but a signal names no stage."""
    if ballot.revision == request.revision and ballot.stage != request.stage:
        raise Denied(Code.STALE, f"That button was for stage {ballot.stage}, and it is now {open_stage(request)}.")


def _require_offered(request: Request, ballot: Ballot) -> None:
    """Whether this request could have had that button. The run refuses the approval of an earlier revision."""
    if ballot.decision == APPROVE:
        offered = ballot.revision < request.revision or (ballot.revision == request.revision and may_approve(request))
    else:
        offered = may_reject(request)
    if not offered:
        raise Denied("forbidden", "Slack cannot show all that this request needs. Decide in the inbox.")


def _standing(request: Request) -> str:
    return f"Approvals: {progress(request)}." if request.status.open else f"The request is {request.status}."


def _explained(error: GatepostError) -> tuple[str, str]:
    if isinstance(error, Queued):
        return (
            STORED,
            "No worker has judged your vote yet. One will, as of now, and the message will show if it counts.",
        )
    if isinstance(error, Unavailable):
        return UNSURE, "gatepost cannot reach Temporal. Vote again later, unless the message shows your vote by then."
    if isinstance(error, SlackError):
        return NOT_COUNTED, f"gatepost could not find out who you are. {error} Try again."
    if isinstance(error, Refused) and error.code == Code.STALE:
        return NOT_COUNTED, "The request has been edited since that button was drawn. Read it again, and vote anew."
    if isinstance(error, Refused) and error.code == Code.UNSIGNED:
        return NOT_COUNTED, unsigned_advice(error)
    return NOT_COUNTED if isinstance(error, Refused | Denied | NotFound) else UNSURE, str(error)
