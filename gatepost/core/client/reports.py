"""The client's report of decisions."""

from gatepost.core.client.calls import Calls


class ReportCalls(Calls):
    pass
