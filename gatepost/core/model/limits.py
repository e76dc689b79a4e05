"""The stated limits. Sizes are bytes of compact JSON, and keep every payload below Temporal's own limits."""

from datetime import timedelta

CONTEXT_BYTES = 1_000_000
STORED_CONTEXT_BYTES = 40_000_000
PARAMS_BYTES = 500_000
REQUEST_BYTES = 128_000
"""A question or an `allow` without its parameters and preview. Its text is in a request three times."""
SIGNAL_BYTES = 128_000
ACTION_RESULT_BYTES = 500_000
PREVIEW_BYTES = 500_000
NESTING = 32

NAME_LENGTH = 200
COMMENT_LENGTH = 4_000
GROUPS = 200

STAGES = 10
COMMENTS = 100
COMMENTS_BYTES = 100_000
REASSIGNMENTS = 100
BATCH = 100
CARRIED_SIGNATURES_BYTES = 400_000

CALLS_PER_STEP = 50
EACH_ITEMS = 5_000
OPEN_BRANCHES = 1_000
FORK_DEPTH = 10
TASKS_AT_ONCE = 100
BUFFERED_MESSAGES = 1_000

LONGEST_DURATION = timedelta(days=3650)
LONGEST_LEASE = timedelta(days=1)
PREVIEW_TIMEOUT = timedelta(seconds=20)
