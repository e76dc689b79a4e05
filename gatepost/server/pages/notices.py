"""What a page says in place of a request, when a decision or a reading did not get through."""

from itertools import takewhile

from gatepost.core.model.errors import GatepostError, clip
from gatepost.core.model.request import kind_of
from gatepost.server.access import Case
from gatepost.server.pages.draft import Notice
from gatepost.server.problems import unsigned_advice

MISTYPED = Notice("bad", "Nothing was sent", "Correct what is marked, and try again.")
UNSURE = Notice(
    "bad",
    "Cannot reach the server",
    "What you sent may not have arrived. It is kept on this page, and trying again never makes it count twice.",
)
UNREACHABLE = Notice(
    "bad",
    "Cannot reach the server",
    "Requests may be waiting, but they cannot be read just now. This page keeps trying.",
)
SIGNED_OUT = Notice(
    "warn",
    "You are signed out",
    "Nothing was sent, and what you typed is kept on this page. Sign in, then come back to this tab and try again.",
)


def stale(what_now: str) -> Notice:
    return Notice("warn", "Someone edited this request while you had it open", what_now)


def unsigned(refused: GatepostError) -> Notice:
    return Notice("bad", "That did not count: it lacks a trusted signature", unsigned_advice(refused))


def other_person(named: str, signed_in: str | None) -> Notice:
    named = clip(named, 200)
    return Notice(
        "warn",
        "Nothing was sent",
        f"That page was opened by {named}, and {signed_in} is signed in now. It counts only for {named}.",
    )


def queued(case: Case, signal_id: str) -> Notice:
    """For the sender of a decision that no worker has judged. One that is queued ahead of it may decide first."""
    ahead = list(takewhile(lambda each: each.decision.id != signal_id, case.queued))
    if not ahead:
        return Notice(
            "info",
            "Queued: stored, but not judged yet",
            "No worker has taken it up. It is judged as of now once one does, and until then it has not counted. "
            "Checking again never makes it count twice.",
        )
    may_run = kind_of(case.request).runs_action and any(each.may_approve for each in ahead)
    return Notice(
        "warn",
        "Queued behind another decision",
        "Decisions are judged in the order that they arrived, once a worker takes them up. If an earlier one settles "
        f"the request, yours does not count{', and the action may run' if may_run else ''}.",
    )
