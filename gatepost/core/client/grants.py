"""The client's calls for standing approvals."""

from gatepost.core.client.calls import Calls


class GrantCalls(Calls):
    pass
