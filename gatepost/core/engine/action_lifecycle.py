"""The one table that says how a proposed call goes from phase to phase. `action_jobs` and `asking` trigger it."""

from enum import StrEnum

from gatepost.core.protocol.snapshot import Job, Phase


class Trigger(StrEnum):
    SEEK_GRANT = "seek a grant"
    EXPLAIN = "explain"
    PREVIEW = "preview"
    ASK = "ask"
    SKIP_REVIEW = "needs no review"
    FORBID = "a rule forbids it"
    APPROVE = "approve"
    REJECT = "reject"
    EXPIRE = "expire"
    SCHEDULE = "cleared for later"
    FALL_DUE = "its time comes"
    START = "start"
    STALL = "stall"
    WITHHOLD = "withhold"
    FINISH = "finish"
    FAIL = "fail"
    DOUBT = "may have run"
    CONFIRM = "it happened"
    DENY = "it did not happen"
    REPORT = "an earlier attempt finished"
    CANCEL = "the run ends"


_S, _T = Phase, Trigger
TRANSITIONS: dict[tuple[Phase, Trigger], Phase] = {
    (_S.PROPOSED, _T.SEEK_GRANT): _S.SEEKING_GRANT,
    (_S.PROPOSED, _T.EXPLAIN): _S.EXPLAINING,
    (_S.PROPOSED, _T.PREVIEW): _S.PREVIEWING,
    (_S.PROPOSED, _T.ASK): _S.IN_REVIEW,
    (_S.PROPOSED, _T.SKIP_REVIEW): _S.APPROVED,
    (_S.PROPOSED, _T.SCHEDULE): _S.SCHEDULED,
    (_S.PROPOSED, _T.DOUBT): _S.UNKNOWN,  # a retry or a fork took it over
    (_S.PROPOSED, _T.FORBID): _S.REJECTED,
    (_S.PROPOSED, _T.FAIL): _S.FAILED,
    (_S.PROPOSED, _T.REPORT): _S.DONE,
    (_S.PROPOSED, _T.CANCEL): _S.CANCELLED,
    (_S.SEEKING_GRANT, _T.EXPLAIN): _S.EXPLAINING,
    (_S.SEEKING_GRANT, _T.PREVIEW): _S.PREVIEWING,
    (_S.SEEKING_GRANT, _T.ASK): _S.IN_REVIEW,
    (_S.SEEKING_GRANT, _T.REPORT): _S.DONE,
    (_S.SEEKING_GRANT, _T.DOUBT): _S.UNKNOWN,  # here and below: a report that only a person can confirm
    (_S.SEEKING_GRANT, _T.CANCEL): _S.CANCELLED,
    (_S.EXPLAINING, _T.PREVIEW): _S.PREVIEWING,
    (_S.EXPLAINING, _T.ASK): _S.IN_REVIEW,
    (_S.EXPLAINING, _T.REPORT): _S.DONE,
    (_S.EXPLAINING, _T.DOUBT): _S.UNKNOWN,
    (_S.EXPLAINING, _T.CANCEL): _S.CANCELLED,
    (_S.PREVIEWING, _T.ASK): _S.IN_REVIEW,
    (_S.PREVIEWING, _T.REPORT): _S.DONE,
    (_S.PREVIEWING, _T.DOUBT): _S.UNKNOWN,
    (_S.PREVIEWING, _T.CANCEL): _S.CANCELLED,
    (_S.IN_REVIEW, _T.PREVIEW): _S.PREVIEWING,  # again, after a reset
    (_S.IN_REVIEW, _T.ASK): _S.IN_REVIEW,  # the same
    (_S.IN_REVIEW, _T.APPROVE): _S.APPROVED,
    (_S.IN_REVIEW, _T.SCHEDULE): _S.SCHEDULED,
    (_S.IN_REVIEW, _T.REJECT): _S.REJECTED,
    (_S.IN_REVIEW, _T.EXPIRE): _S.EXPIRED,
    (_S.IN_REVIEW, _T.FAIL): _S.FAILED,  # its policy cannot be met
    (_S.IN_REVIEW, _T.REPORT): _S.DONE,
    (_S.IN_REVIEW, _T.DOUBT): _S.UNKNOWN,
    (_S.IN_REVIEW, _T.CANCEL): _S.CANCELLED,
    (_S.SCHEDULED, _T.FALL_DUE): _S.APPROVED,
    (_S.SCHEDULED, _T.WITHHOLD): _S.PROPOSED,
    (_S.SCHEDULED, _T.REPORT): _S.DONE,
    (_S.SCHEDULED, _T.DOUBT): _S.UNKNOWN,
    (_S.APPROVED, _T.START): _S.RUNNING,
    (_S.APPROVED, _T.WITHHOLD): _S.PROPOSED,
    (_S.APPROVED, _T.REPORT): _S.DONE,
    (_S.APPROVED, _T.DOUBT): _S.UNKNOWN,
    (_S.APPROVED, _T.CANCEL): _S.CANCELLED,
    (_S.RUNNING, _T.FINISH): _S.DONE,
    (_S.RUNNING, _T.FAIL): _S.FAILED,
    (_S.RUNNING, _T.STALL): _S.APPROVED,  # the worker ran nothing, and the approval still holds
    (_S.RUNNING, _T.WITHHOLD): _S.PROPOSED,  # the worker ran nothing, and the approval is spent
    (_S.RUNNING, _T.DOUBT): _S.UNKNOWN,
    (_S.UNKNOWN, _T.DOUBT): _S.UNKNOWN,  # asked again, after a reset
    (_S.UNKNOWN, _T.CONFIRM): _S.DONE,
    (_S.UNKNOWN, _T.REPORT): _S.DONE,
    (_S.UNKNOWN, _T.DENY): _S.PROPOSED,
    (_S.UNKNOWN, _T.FAIL): _S.FAILED,
}


def advance(job: Job, trigger: Trigger) -> None:
    job.phase = TRANSITIONS[job.phase, trigger]
