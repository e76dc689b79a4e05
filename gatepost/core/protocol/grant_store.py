"""What the client and the workers need of the place that holds standing approvals."""

from typing import Protocol


class GrantStore(Protocol):
    pass
