"""Standing approvals as Temporal workflows."""

from temporalio.client import Client


class TemporalGrants:
    def __init__(self, temporal: Client, task_queue: str) -> None:
        self._temporal, self._task_queue = temporal, task_queue
