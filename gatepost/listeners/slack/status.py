"""Words how a request stands: its stage, votes and deadline, and what became of its action."""

from collections.abc import Iterator

from gatepost.core.model.chain import open_stage, whose_turn
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.outcome import Ending
from gatepost.core.model.request import Request, RequestStatus, Vote, kind_of, stage_policy, votes_in
from gatepost.core.model.times import in_words
from gatepost.listeners.slack.api import Data
from gatepost.listeners.slack.blocks import brief, line, size
from gatepost.listeners.slack.trail import Trail

VOTES_BYTES = 2_000
_VERDICTS = {"approve": "Approved by", "reject": "Rejected by", "answer": "Answered by"}
_UNKNOWN = "Nobody knows whether the action took effect."
_OUTCOMES: dict[str, str] = {
    EventKind.ACTION_SCHEDULED: "The action waits for its time.",
    EventKind.ACTION_STARTED: "The action has started.",
    EventKind.ACTION_DONE: "The action is done.",
    EventKind.ACTION_FAILED: "The action failed.",
    EventKind.ACTION_UNKNOWN: "The action was started, and did not report back. It may have taken effect.",
    EventKind.ACTION_WITHHELD: "The action has not run.",
    EventKind.ACTION_DENIED: "A rule now forbids the action.",
}


def status_lines(trail: Trail) -> Iterator[Data]:
    request = trail.request
    if request.started_by:
        yield line("Started by", brief(request.started_by))
    if request.risk:
        yield line("Risk", request.risk.value)
    if request.revision > 1:
        yield line("Edited", f"This is revision {request.revision}. Votes for earlier ones no longer count.")
    if stage := open_stage(request):
        yield line("Stage", stage.removeprefix("stage "))
    if request.status.open:
        yield from _terms(request)
    yield from _votes(request.votes)
    if request.grant:
        yield line("Standing approval", brief(request.grant))
    if outcome := _outcome(trail):
        yield line("Outcome", outcome)


def reviewers(request: Request) -> str:
    return brief(" and also ".join(", ".join(entries) for entries in whose_turn(request)) or "anyone", 200)


def _terms(request: Request) -> Iterator[Data]:
    yield line("Reviewers", reviewers(request) + (" (escalated)" if request.escalated else ""))
    if request.claimed_by and request.claimed_until:
        yield line("Claimed by", f"{brief(request.claimed_by)}, until {in_words(request.claimed_until)}")
    if request.deadline:
        yield line("Deadline", f"{in_words(request.deadline)}. After that {kind_of(request).on_expiry}.")
    if quorum := stage_policy(request).quorum:
        yield line("Approvals", f"{len(votes_in(request))} of {quorum}")


def _votes(votes: list[Vote]) -> Iterator[Data]:
    """The latest that fit."""
    shown: list[Data] = []
    for vote in reversed(votes):
        comment = f": “{brief(vote.comment, 200)}”" if vote.comment else ""
        more = [line(_VERDICTS[vote.decision], brief(vote.by or "someone") + comment), *shown]
        if size(more) > VOTES_BYTES:
            break
        shown = more
    if len(shown) < len(votes):
        yield line("Earlier votes", str(len(votes) - len(shown)))
    yield from shown


def _outcome(trail: Trail) -> str | None:
    if trail.request.status is RequestStatus.CANCELLED:
        return brief(trail.changes[-1][0].text or "", 200)
    return _of_action(trail.action) if trail.action else None


def _of_action(event: Event) -> str | None:
    """Results and errors stay out: a channel may have more readers than a run has."""
    if event.outcome and event.outcome.unknown:
        return _UNKNOWN
    if event.outcome:
        return _OUTCOMES[EventKind.ACTION_DONE if event.outcome.status is Ending.DONE else EventKind.ACTION_FAILED]
    if event.kind == EventKind.ACTION_WITHHELD and event.text:
        return f"{_OUTCOMES[event.kind]} {brief(event.text, 200)}"
    return _OUTCOMES.get(event.kind)
