"""Which settled requests a report is of."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from gatepost.core.client.arguments import person
from gatepost.core.model import identity
from gatepost.core.model.errors import Invalid, clip, suggest
from gatepost.core.model.request import Request, RequestStatus

SETTLED = [status for status in RequestStatus if not status.open]


@dataclass(frozen=True)
class ReportFilter:
    """From `since` up to, and without, `until`. `also` is a further test, such as of what a caller may see."""

    since: datetime | None = None
    until: datetime | None = None
    action: str | None = None
    by: str | None = None
    status: RequestStatus | None = None
    also: Callable[[Request], bool] = lambda _: True

    @classmethod
    def of(
        cls, since: datetime | None, until: datetime | None, action: str | None, by: str | None, status: str | None
    ) -> Self:
        """From a caller's arguments. Raises `Invalid`."""
        _check_time("since", since)
        _check_time("until", until)
        if since and until and since > until:
            raise Invalid(f"The range is empty: since is {since}, which is after until, {until}.")
        if action is not None and not (isinstance(action, str) and action.strip()):
            raise Invalid(f"action must be an action's name, not {clip(repr(action), 60)}.")
        return cls(since, until, action, person(by), None if status is None else _status(status))

    def matches(self, request: Request, time: datetime) -> bool:
        return (
            (self.since is None or self.since <= time)
            and (self.until is None or time < self.until)
            and self.status in (None, request.status)
            and (self.action is None or identity.same(self.action, request.action))
            and (self.by is None or any(identity.same(self.by, name) for name in decided_by(request)))
            and self.also(request)
        )


def decided_by(request: Request) -> list[str]:
    """All who approved the request, or the one who rejected or answered it."""
    by_one = request.status in (RequestStatus.REJECTED, RequestStatus.ANSWERED)
    votes = request.votes if request.approved else request.votes[-1:] if by_one else []
    return [vote.by for vote in votes if vote.by]


def _check_time(name: str, time: datetime | None) -> None:
    if time is not None and not (isinstance(time, datetime) and time.utcoffset() is not None):
        raise Invalid(
            f"{name} must be a datetime with a time zone, such as datetime(2026, 3, 1, tzinfo=UTC), "
            f"not {clip(repr(time), 80)}."
        )


def _status(given: str) -> RequestStatus:
    name = str(given).strip().lower()
    if name not in SETTLED:
        raise Invalid(f"No settled request has the status {clip(name, 60)!r}. {suggest(name[:60], map(str, SETTLED))}")
    return RequestStatus(name)
