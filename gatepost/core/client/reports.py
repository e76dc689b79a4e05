"""The client's report of decisions."""

import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from datetime import datetime

from gatepost.core.client.calls import Calls
from gatepost.core.client.report_filter import ReportFilter
from gatepost.core.client.report_scan import Scan
from gatepost.core.model.decisions import DecisionRecord, Gap
from gatepost.core.model.request import RequestStatus
from gatepost.core.protocol.version import Unreadable


class ReportCalls(Calls):
    async def decisions(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        action: str | None = None,
        by: str | None = None,
        status: RequestStatus | str | None = None,
        on_gap: Callable[[Gap], None] | None = None,
    ) -> AsyncIterator[DecisionRecord]:
        """The requests settled from `since` to before `until`, the latest first. `by` is one of those who decided.

        `on_gap` is told of each run that cannot be read whole, and the report goes on. Without it, a history
        that is gone is a warning, and one that this client cannot read raises `Unavailable`.
        """
        scan = Scan(self._backend, ReportFilter.of(since, until, action, by, status), on_gap or _complain)
        async with aclosing(scan.steps()) as steps:
            async for _, row in steps:
                if row:
                    yield row


def _complain(gap: Gap) -> None:
    if gap.code == "unreadable":
        raise Unreadable(gap.text)
    warnings.warn(f"The report may lack decisions. {gap.text}", RuntimeWarning, stacklevel=1)
