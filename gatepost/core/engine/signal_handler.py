"""Takes a run's signals, one at a time and in the order that the server received them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from gatepost.core.engine.message_handler import MessageHandler, PendingMessage
from gatepost.core.engine.review import Review
from gatepost.core.engine.run_state import RunState
from gatepost.core.engine.signal_parser import read_signal
from gatepost.core.engine.waits import Waits
from gatepost.core.model.errors import clip
from gatepost.core.model.receipt import Code, Refusal, is_receipt_of
from gatepost.core.model.request import kind_of
from gatepost.core.model.serialization import Json, dump
from gatepost.core.model.signals import (
    REPORT,
    WAKE,
    WATCH,
    CommentSignal,
    Decision,
    MalformedSignal,
    MessageSignal,
    ReassignSignal,
    Signal,
)
from gatepost.core.protocol.activities import (
    CHECK,
    QUICK_TIMEOUT,
    ActivityResult,
    ActivityTask,
    AttemptReport,
    CheckInput,
    CheckResult,
    Failure,
    ReportCheckInput,
    ReportCheckResult,
)
from gatepost.core.protocol.transitions import Propose, Retry
from gatepost.core.protocol.version import Unreadable, decode


@dataclass(frozen=True)
class IncomingSignal:
    """Signal number `index` of this execution. The server received it at `seen` or before, perhaps long before."""

    name: str
    args: tuple[bytes, ...]
    index: int
    seen: datetime


@dataclass(frozen=True)
class PendingCheck:
    """A decision that waits for its `task`. No other signal may be taken until it has been judged."""

    task: ActivityTask
    review: Review
    decision: Decision
    seen: datetime


@dataclass(frozen=True)
class PendingReport:
    """The end of an attempt. It waits for its `task`, which says whether the workers take a report on trust."""

    task: ActivityTask
    report: AttemptReport


Pending = PendingCheck | PendingMessage | PendingReport


class SignalHandler:
    def __init__(self, run: RunState, waits: Waits) -> None:
        self._run, self._messages = run, MessageHandler(run, waits)
        self._last_read: tuple[IncomingSignal, Signal] | None = None

    def needs_check(self, incoming: IncomingSignal) -> bool:
        """Whether `receive` is sure to return a check, and so to write nothing yet."""
        run, signal = self._run, self._read(incoming)
        return isinstance(signal, Decision) and not run.receipts.get(signal.id) and bool(run.requests.target_of(signal))

    def receive(self, incoming: IncomingSignal) -> Pending | None:
        """Deal with a signal, or return the check that it needs."""
        run = self._run
        if incoming.name == WAKE:
            run.jobs.retry_stalled()
            run.journal.judged(0)
        elif incoming.name == WATCH:
            run.origin = run.origin.model_copy(update={"watched": True})
            run.journal.judged(0)
        elif (report := read_report(incoming)) and run.upgrade(2):
            return self._receive_report(report)
        elif self._is_resend(signal := self._read(incoming)):
            pass
        elif isinstance(signal, MalformedSignal):
            run.requests.refuse(signal, Refusal(Code.INVALID, signal.reason, signal.errors))
        elif isinstance(signal, MessageSignal):
            return self._messages.receive(signal, incoming.index, incoming.seen)
        elif review := run.requests.find(signal):
            return self._pending_check(incoming, signal, review)
        return None

    def judge(self, check: Pending, result: ActivityResult | Failure) -> None:
        if isinstance(check, PendingMessage):
            self._messages.judge(check, result)
        elif isinstance(check, PendingReport):
            self._take_report(check.report, doubted=not isinstance(result, ReportCheckResult) or result.doubts)
        else:
            self._judge_decision(check, result)

    def _receive_report(self, report: AttemptReport) -> PendingReport | None:
        if report.how == "running" or not self._run.info.patched("gatepost-report-check"):
            self._take_report(report, doubted=False)
            return None
        check, summary = ReportCheckInput(task="report"), f"Check the report of {clip(report.action, 200)}"
        task = ActivityTask(self._run.task_id(), CHECK, check, True, QUICK_TIMEOUT, Retry(), summary)
        return PendingReport(task, report)

    def _take_report(self, report: AttemptReport, *, doubted: bool) -> None:
        self._run.take_report(report, doubted=doubted)
        self._run.journal.judged(0)

    def _judge_decision(self, check: PendingCheck, result: ActivityResult | Failure) -> None:
        run, decision, review = self._run, check.decision, check.review
        if isinstance(result, Failure):
            why = f"The decision could not be checked: {result.message} Send it anew."
            run.requests.refuse(decision, Refusal(Code.INVALID, why), review.request.id)
            return
        assert isinstance(result, CheckResult)
        if refusal := Refusal(Code.UNSIGNED, result.unsigned) if result.unsigned else run.receipts.taken(decision):
            run.requests.refuse(decision, refusal, review.request.id)
            return
        received = result.arrival.time if result.arrival else check.seen
        run.tick(received)
        if review.request.status.open:  # the clocks, a cancel or a reset may have settled it, and ended its job
            grows = kind_of(review.request).takes_answer and decision.decision is None
            if grows and (full := run.no_room(2 * len(dump(decision)))):
                run.requests.refuse(decision, full, review.request.id)
                return
            result = run.fitting_edit(review, result)
        run.requests.decide(review, decision, result, received, run.upgrade)

    def _read(self, incoming: IncomingSignal) -> Signal:
        if self._last_read is None or self._last_read[0] is not incoming:
            self._last_read = incoming, read_signal(incoming.name, incoming.args, self._run.upgrade)
        return self._last_read[1]

    def _is_resend(self, signal: Signal) -> bool:
        """Deal with a signal whose id has been seen, and say whether it was one."""
        run = self._run
        earlier = run.receipts.get(signal.id)
        if earlier and is_receipt_of(earlier, signal):
            run.journal.judged(0)
        elif isinstance(signal, Decision) and signal.signature and run.requests.target_of(signal):
            return False  # its signature is checked first, so that a changed copy is recorded as the forgery that it is
        elif refusal := run.receipts.taken(signal):
            run.requests.refuse(signal, refusal, signal.request_id if isinstance(signal, Decision) else None)
        else:
            return False
        return True

    def _pending_check(self, incoming: IncomingSignal, decision: Decision, review: Review) -> PendingCheck:
        due = self._run.due()
        # Only the history knows if a signal beat a deadline that has passed, or came before its question.
        unsure = decision.request_id is None or (due is not None and due[0] <= incoming.seen)
        # A claim or an edit may start a clock, by which the signals queued behind it are judged.
        unsure = unsure or decision.decision == "claim" or decision.params is not None
        # Nor can anything else tell if it came before a stage that has only just opened.
        opened = review.request.stage_opened_at
        unsure = unsure or (opened is not None and incoming.seen <= opened)
        # Nor whether it came before its key was retired.
        unsure = unsure or decision.signature is not None
        check = CheckInput(
            task="check",
            decision=decision if type(decision) is Decision else None,
            other=decision if isinstance(decision, CommentSignal | ReassignSignal) else None,
            request=review.request,
            model=review.model,
            signal=incoming.index if unsure else None,
            proposed=None if decision.params is None else self._first_proposed(review),
        )
        summary = f"Check the decision of {decision.by or 'a person'}"
        task = ActivityTask(self._run.task_id(), CHECK, check, True, QUICK_TIMEOUT, Retry(), summary)
        return PendingCheck(task, review, decision, incoming.seen)

    def _first_proposed(self, review: Review) -> Json:
        job = self._run.jobs.by_key[review.job]
        step = self._run.position.branches[job.branch].cursor.next
        return step.calls[job.index or 0].params if isinstance(step, Propose) else None


def read_report(incoming: IncomingSignal) -> AttemptReport | None:
    """Anyone can send a signal, so one that cannot be read is refused like any other, and holds nothing up."""
    if incoming.name == REPORT:
        with suppress(Unreadable):
            return decode(AttemptReport, b"".join(incoming.args), "A report")
    return None
