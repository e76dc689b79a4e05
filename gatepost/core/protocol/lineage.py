"""What Temporal itself knows of an execution. Signatures are checked against this, and not against any input."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Lineage:
    """`first` is the execution that a client started, at `started_at`. A rollover and a reset keep both.

    It is `foreign` if the workflow is or began on another task queue than this worker's, where other code may run it.
    It is `repeated` if it has a retry policy or a cron schedule, by which Temporal runs its input again.
    """

    namespace: str
    workflow_id: str
    workflow_type: str
    first: str
    started_at: datetime
    foreign: bool = False
    repeated: bool = False
