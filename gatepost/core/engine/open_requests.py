"""Holds a run's open requests, finds the one that a decision is for, and records what becomes of each."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Unpack

from gatepost.core.engine.comments import overflows, require_room
from gatepost.core.engine.journal import Journal
from gatepost.core.engine.receipts import Receipts
from gatepost.core.engine.review import Change, Review, Upgrade
from gatepost.core.engine.signatures import with_signature
from gatepost.core.model.events import EventFields, EventKind
from gatepost.core.model.receipt import (
    ReceiptFields,
    Refusal,
    unknown_request,
    unnamed,
)
from gatepost.core.model.request import Request, Vote, kind_of, sole_question
from gatepost.core.model.serialization import dump
from gatepost.core.model.signals import Decision, Sender, Signal
from gatepost.core.protocol.activities import CheckResult, GrantUse
from gatepost.core.protocol.requests import (
    SettledRequest,
    StoredRequests,
)


class OpenRequests:
    """`settled` is called for each request that a decision or a deadline settles.

    `preview_bytes` has the sizes of open calls' previews, by request. A question's is part of the run's position.
    `settled_at` has the time at which each request was settled in this execution.
    """

    def __init__(
        self,
        journal: Journal,
        receipts: Receipts,
        stored: StoredRequests,
        settled: Callable[[Review, Decision | None, CheckResult], None],
    ) -> None:
        self._journal, self._receipts, self._settled = journal, receipts, settled
        self.reviews = {each.request.id: Review(**dict(each)) for each in stored.reviews}
        self.preview_bytes: dict[str, int] = {}
        for review in self.reviews.values():
            self._weigh(review.request)
        self.settled_at: list[datetime] = []
        self._closed = {closed.id: closed for closed in stored.closed}

    def stored(self) -> StoredRequests:
        return StoredRequests.newest(self.reviews.values(), self._closed.values(), self._receipts)

    @property
    def listed(self) -> list[Request]:
        return [review.request for review in self.reviews.values()]

    def open(self, review: Review, *, waived: bool = False, use: GrantUse | None = None) -> None:
        """A request that is `waived`, or that has the `use` of a grant, is approved at once."""
        self.reviews[review.request.id] = review
        self._record(review, [(EventKind.REQUEST_OPENED, review.request)])
        if use:
            vote = Vote(by=use.by, decision="approve", time=use.time)
            text = f"By the standing approval {use.grant}."
            self._record(review, review.approve_at_once([vote]), use, groups=use.groups, revision=1, text=text)
        elif waived:
            self._record(review, review.approve_at_once([]))
        if not review.request.status.open:
            self._settled(review, None, CheckResult())

    def cancel_all(self, why: str) -> None:
        for review in list(self.reviews.values()):
            self._record(review, review.cancel(), text=why)

    def cancel_of(self, job: str, why: str) -> None:
        """Cancel the request that a job waits for, if there is one."""
        for review in [review for review in self.reviews.values() if review.job == job]:
            self._record(review, review.cancel(), text=why)

    def deciders_of(self, request_id: str | None) -> str | None:
        settled = self._closed.get(request_id or "")
        return settled.by if settled else None

    def tick(self, now: datetime) -> None:
        due = [(due[0], review) for review in self.reviews.values() if (due := review.due()) and due[0] <= now]
        for _, review in sorted(due, key=lambda each: each[0]):
            if review.request.status.open:
                self._record(review, review.tick(now))
                if not review.request.status.open:
                    self._settled(review, None, CheckResult())

    def target_of(self, decision: Decision) -> Review | None:
        """The open request that a decision is for."""
        if decision.request_id is None and (question := sole_question(self.listed)) is not None:
            return self.reviews[question.id]
        return self.reviews.get(decision.request_id or "")

    def find(self, decision: Decision) -> Review | None:
        """As `target_of`, but if there is none, the decision is refused."""
        if review := self.target_of(decision):
            return review
        named = decision.request_id
        if named is None:
            self.refuse(decision, unnamed(list(self.reviews)))
        elif closed := self._closed.get(named):
            self.refuse(decision, closed.refusal(), named)
        else:
            self.refuse(decision, unknown_request(self._journal.run_id, named), named)
        return None

    def decide(
        self, review: Review, decision: Decision, checked: CheckResult, received: datetime, upgrade: Upgrade
    ) -> None:
        """Judge a decision as of when the server received it. The clocks have been caught up to then."""
        request, arrival = review.request, checked.arrival
        if decision.request_id is None and arrival and arrival.open != (request.id,):
            self.refuse(decision, unnamed(list(arrival.open)))
            return
        # The vote still counts, and its event has the comment.
        trail_only = checked.verdict != "reject" and overflows(decision, self.listed) and upgrade(2)
        counted = decision.model_copy(update={"comment": None}) if trail_only else decision
        try:
            if not request.status.open:
                raise SettledRequest.of(request).refusal()
            require_room(decision, self.listed)
            changes = review.decide(counted, checked, received, upgrade)
        except Refusal as refusal:
            self.refuse(decision, refusal, request.id)
            return
        review.signatures = with_signature(review.signatures, decision, request, review.request)
        receipt = self._receipts.accept(decision, len(changes), request_id=request.id, status=review.request.status)
        said = decision.comment or decision.said or (None if checked.data is None else dump(checked.data).decode())
        fields: EventFields = {"groups": decision.groups, "revision": decision.revision}
        self._record(review, changes[:-1], decision, **fields)
        fields |= {
            "receipt": receipt,
            "text": said,
            "signature": decision.signature,
            "signed_with": checked.signed_with,
        }
        self._record(review, changes[-1:], decision, **fields)
        self._journal.judged(self._journal.seq)
        self._record(review, review.open_stage(request, self._journal.now))
        if not review.request.status.open:
            self._settled(review, decision, checked)

    def refuse(self, signal: Signal, refusal: Refusal, request_id: str | None = None) -> None:
        """Record that a signal did not count, with how the request that it names stands."""
        about: EventFields = {"request_id": request_id}
        fields: ReceiptFields = {"request_id": request_id}
        if review := self.reviews.get(request_id or ""):
            about |= {"node": review.request.node, "action": review.request.action}
            fields["status"] = review.request.status
        elif closed := self._closed.get(request_id or ""):
            fields |= {"status": closed.status, "settled_by": closed.by}
        self._receipts.refuse(signal, refusal, about, **fields)

    def _record(
        self, review: Review, changes: list[Change], sender: Sender | None = None, **fields: Unpack[EventFields]
    ) -> None:
        for kind, request in changes:
            fields |= {"request_id": request.id, "node": request.node, "action": request.action}
            # The vote that starts a review follows at once, and shows the request.
            fields["request"] = None if kind is EventKind.REQUEST_REVIEW_STARTED else request
            self._journal.event(kind, sender, **fields)
            if kind in (EventKind.REQUEST_OPENED, EventKind.REQUEST_EDITED):
                self._weigh(request)
        if changes and not changes[-1][1].status.open:
            del self.reviews[review.request.id]
            self.settled_at.append(self._journal.now)
            self.preview_bytes.pop(review.request.id, None)
            self._closed[review.request.id] = SettledRequest.of(review.request)

    def _weigh(self, request: Request) -> None:
        self.preview_bytes.pop(request.id, None)
        if request.preview and kind_of(request).runs_action:
            self.preview_bytes[request.id] = sum(len(dump(block)) for block in request.preview)
