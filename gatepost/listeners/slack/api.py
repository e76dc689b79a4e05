"""Calls Slack's Web API, once for each call, and calls no method before its `Retry-After` is over."""

from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING, Any

from gatepost.extras import need
from gatepost.listeners.outbound import Undelivered, read_retry_after
from gatepost.listeners.slack.settings import SlackSettings

if TYPE_CHECKING:
    from slack_sdk.web.async_client import AsyncWebClient

Data = dict[str, Any]
"""An object of Slack's."""

SECONDS = 10
AFTER_SILENCE = timedelta(seconds=30)
"""Slack may still act on a call that it has not answered, and the next try must see that."""
RATE_LIMITED = "ratelimited"
_JSON_METHODS = ("chat.", "views.")
_PASSING = {
    *(RATE_LIMITED, "rate_limited", "fatal_error", "internal_error", "request_timeout", "service_unavailable"),
    *("team_added_to_org", "org_login_required"),  # while a workspace moves into an Enterprise organization
}
_NOT_A_MEMBER = "Check the channel's id, and invite the app to it."
SCOPES_ADVICE = "Give the app the scopes of gatepost's manifest, and install it again."
_ADVICE = {
    "channel_not_found": _NOT_A_MEMBER,
    "not_in_channel": _NOT_A_MEMBER,
    "invalid_auth": "Check the token.",
    "missing_scope": SCOPES_ADVICE,
}


class SlackError(Undelivered):
    """`error` is Slack's own code, or None if it gave none."""

    def __init__(self, message: str, error: str | None = None, retry_after: timedelta | None = None) -> None:
        super().__init__(message)
        self.error, self.retry_after = error, retry_after

    @property
    def lasting(self) -> bool:
        """Whether Slack would say the same again."""
        return self.error is not None and self.error not in _PASSING


def web_client(settings: SlackSettings, token: str | None = None) -> "AsyncWebClient":
    need("slack_bolt", "slack")
    from slack_sdk.web.async_client import AsyncWebClient

    # The SDK's own retries would post again after a lost answer.
    return AsyncWebClient(token, base_url=settings.slack_api_url, timeout=SECONDS, retry_handlers=[])


class Api:
    """`scopes` are the token's, once an answer has named them."""

    def __init__(self, settings: SlackSettings, token: str) -> None:
        self._client = web_client(settings, token)
        self._not_before: dict[tuple[str, str | None], float] = {}
        self._bot: Data | None = None
        self.scopes: set[str] | None = None

    async def bot(self) -> Data:
        """Who the token stands for: its `bot_id` and `team_id`."""
        self._bot = self._bot or await self.call("auth.test")
        return self._bot

    async def call(self, method: str, **fields: Any) -> Data:
        """Raises `SlackError` unless Slack says that it is done."""
        if (wait := self._not_before.get(_limited(method, fields), 0) - monotonic()) > 0:
            raise SlackError(f"Slack has asked for a pause in {method}.", RATE_LIMITED, timedelta(seconds=wait))
        return await self._send(method, {key: value for key, value in fields.items() if value is not None})

    async def messages(self, method: str, **fields: Any) -> list[Data]:
        """Those of every page, with both ends of the range."""
        messages, cursor = [], None
        while True:
            page = await self.call(method, **fields, inclusive="true", limit=999, cursor=cursor)
            messages += page["messages"]
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return messages

    async def _send(self, method: str, fields: Data) -> Data:
        from slack_sdk.errors import SlackApiError

        body: Data = {"json" if method.startswith(_JSON_METHODS) else "data": fields}
        try:
            response = await self._client.api_call(method, **body)
        except SlackApiError as error:
            if (refusal := _refusal(method, error.response)).retry_after:
                self._pause(_limited(method, fields), refusal.retry_after)
            raise refusal from None
        except Exception as error:  # aiohttp's, or the SDK's on an answer that it cannot read
            wait = AFTER_SILENCE if isinstance(error, TimeoutError) else None
            raise SlackError(f"Slack did not answer {method} ({type(error).__name__}).", None, wait) from None
        if scopes := response.headers.get("X-OAuth-Scopes"):
            self.scopes = set(scopes.replace(",", " ").split())
        assert isinstance(response.data, dict)
        return response.data

    def _pause(self, limited: tuple[str, str | None], wait: timedelta) -> None:
        """Calls that were under way together may be asked for different pauses, and the longest holds."""
        self._not_before[limited] = max(self._not_before.get(limited, 0), monotonic() + wait.total_seconds())


def _limited(method: str, fields: Data) -> tuple[str, str | None]:
    """Slack counts posts for each channel, and other calls for each method."""
    return method, fields["channel"] if method == "chat.postMessage" else None


def _refusal(method: str, response: Any) -> SlackError:
    """A proxy on the way may answer with anything, and the SDK then gives aiohttp's response in place of its own."""
    status, data = getattr(response, "status_code", None) or response.status, getattr(response, "data", None)
    error = RATE_LIMITED if status == 429 else data.get("error") if isinstance(data, dict) else None
    message = f"Slack answered {method} with {error or f'status {status}'}. {_ADVICE.get(error or '', '')}"
    refusal = SlackError(message.strip(), error, read_retry_after(response.headers.get("Retry-After", "")))
    if refusal.retry_after and not refusal.lasting:  # as in an outage: it is a pause like any other
        refusal.error = RATE_LIMITED
    return refusal
