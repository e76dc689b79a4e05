"""The rules of review: what one decision, or the passing of time, does to one open request."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Literal

from gatepost.core.engine import eligibility, revision
from gatepost.core.engine.comments import commented, keeping
from gatepost.core.engine.reassignment import reassigned
from gatepost.core.engine.revision import earliest, later_by
from gatepost.core.model import identity
from gatepost.core.model.errors import format_errors
from gatepost.core.model.events import EventKind
from gatepost.core.model.places import is_barred, stages_left, unmet_stage
from gatepost.core.model.policy import after_escalation, widened
from gatepost.core.model.receipt import Code, Refusal
from gatepost.core.model.request import (
    TRANSITIONS,
    Request,
    RequestStatus,
    Trigger,
    Vote,
    has_voted,
    is_reviewer,
    kind_of,
    may_not_approve,
    stage_policy,
    stage_start,
    takes_only_votes,
    votes_in,
)
from gatepost.core.model.serialization import Json
from gatepost.core.model.signals import CommentSignal, Decision, ReassignSignal
from gatepost.core.protocol.activities import CheckResult
from gatepost.core.protocol.requests import OpenRequest

LEASE = timedelta(minutes=15)

Verdict = Literal["approve", "reject", "answer"]
Upgrade = Callable[[int], bool]
"""`RunState.upgrade`."""
Change = tuple[EventKind, Request]
"""An event's kind, and the request after it."""

_SETTLING = {
    "reject": (Trigger.REJECT, EventKind.REQUEST_REJECTED),
    "answer": (Trigger.ANSWER, EventKind.REQUEST_ANSWERED),
    "approve": (Trigger.APPROVE, EventKind.REQUEST_APPROVED),
}


class Review(OpenRequest):
    """The rules, on top of what a snapshot stores of an open request."""

    @classmethod
    def open(cls, request: Request, job: str, model: str | None = None) -> Review:
        if request.policy.stages:
            request = request.model_copy(update={"final_deadline": later_by(request.policy.timeout, request.opened_at)})
        review = cls(request=request, job=job, model=model)
        review._start_clocks()
        return review

    def due(self) -> tuple[datetime, str] | None:
        """The next moment at which something happens by itself, and what."""
        clocks = {
            "deadline": self.request.deadline,
            "end of the claim": self.request.claimed_until,
            "escalation": self.escalate_at,
            "reminder": self.remind_at,
        }
        return min(((time, what) for what, time in clocks.items() if time), key=lambda due: due[0], default=None)

    def tick(self, now: datetime) -> list[Change]:
        """Catch up with the clock. Reminders that were missed come as one, and none comes after the deadline."""
        request = self.request
        if request.deadline and request.deadline <= now:
            return [self._move(Trigger.EXPIRE, EventKind.REQUEST_EXPIRED)]
        changes = []
        if request.claimed_until and request.claimed_until <= now:
            changes.append(self._release())
        if self.escalate_at and self.escalate_at <= now:
            changes.append(self._escalate())
        if self.remind_at and self.remind_at <= now and (every := stage_policy(request).remind_every):
            self.remind_at += every * ((now - self.remind_at) // every + 1)
            changes.append(self._move(Trigger.REMIND, EventKind.REQUEST_REMINDED))
        return changes

    def cancel(self) -> list[Change]:
        return [self._move(Trigger.CANCEL, EventKind.REQUEST_CANCELLED)]

    def approve_at_once(self, votes: list[Vote]) -> list[Change]:
        """Approve what needs nobody, or only a vote that was cast ahead."""
        return [
            self._move(Trigger.START_REVIEW, EventKind.REQUEST_REVIEW_STARTED),
            self._move(Trigger.APPROVE, EventKind.REQUEST_APPROVED, votes=votes),
        ]

    def decide(self, decision: Decision, checked: CheckResult, now: datetime, upgrade: Upgrade) -> list[Change]:
        """Apply a decision whole, or raise `Refusal` and change nothing. Then call `open_stage`."""
        if isinstance(decision, CommentSignal):
            self.request = commented(self.request, decision, now)
            return [self._move(Trigger.COMMENT, EventKind.REQUEST_COMMENTED)]
        if isinstance(decision, ReassignSignal):
            return self._reassign(decision, now)
        eligibility.require_reviewer(self.request, decision)
        eligibility.require_stage_open(self.request, now)
        if decision.decision == "claim":
            return [self._claim(decision, now)]
        if decision.decision == "release":
            if not identity.same(self.request.claimed_by, decision.by):
                eligibility.require_unclaimed(self.request, decision)
                raise Refusal(Code.INVALID, "The request is not claimed, so there is nothing to release.")
            return [self._release()]
        verdict = self._verdict(decision, checked)
        self._require_countable(decision, verdict, upgrade)
        if checked.errors:
            what = kind_of(self.request).content
            raise Refusal(Code.INVALID, f"The {what} is not valid: {format_errors(checked.errors)}", checked.errors)
        if (edited := revision.edited(self.request, decision, checked, now)) is not None:
            return self._edit(decision, edited, now)
        if verdict == "approve" and has_voted(self.request, decision.by):
            raise Refusal(Code.ALREADY_VOTED, f"{decision.by} has approved already. It takes someone else.")
        if verdict == "approve" and self.request.policy.stages:
            eligibility.require_enough_left(self._with_approval(decision, now), f"A vote by {decision.by} now")
        return [*self._start_review(), self._vote(decision, verdict, checked.data, now)]

    def open_stage(self, before: Request, now: datetime) -> list[Change]:
        """After a decision on the request as it was `before`: open the stage whose turn it has become, if any.

        `now` is when this is recorded, and not when the decision came, so that the stage gets its full time.
        """
        request = self.request
        met = len(votes_in(request)) >= (stage_policy(request).quorum or 1)
        if not (request.policy.stages and request.status.open and (met or request.stage < before.stage)):
            return []
        self.request = request.model_copy(update={"stage": request.stage + met, "stage_opened_at": now})
        self._start_clocks()
        return [self._move(Trigger.OPEN_STAGE, EventKind.REQUEST_STAGE_OPENED, escalated=False)]

    def _start_clocks(self) -> None:
        request, policy, start = self.request, stage_policy(self.request), stage_start(self.request)
        deadline = earliest(request.final_deadline, later_by(policy.timeout, start))
        self.request = request.model_copy(update={"deadline": deadline})
        self.remind_at, self.escalate_at = later_by(policy.remind_every, start), later_by(policy.escalate_after, start)

    def _verdict(self, decision: Decision, checked: CheckResult) -> Verdict:
        request = self.request
        given = decision.decision if decision.decision in ("approve", "reject") else None
        if given == "approve" and checked.verdict == "reject":
            raise Refusal(Code.INVALID, "The decision approves, but its text rejects. Send one or the other.")
        if decision.params is not None and not kind_of(request).takes_edit:
            raise Refusal(Code.INVALID, "A question has no parameters to edit. Send its answer as data.")
        if decision.data is not None and not kind_of(request).takes_answer:
            raise Refusal(Code.INVALID, "An approval takes no data. To change its parameters, send params.")
        verdict = given or checked.verdict
        if verdict is None and takes_only_votes(request):
            raise Refusal(Code.INVALID, 'This request takes only "approve" or "reject", and the reply is neither.')
        return verdict or "answer"

    def _require_countable(self, decision: Decision, verdict: Verdict, upgrade: Upgrade) -> None:
        request = self.request
        if verdict != "reject":
            eligibility.require_not_own(request, decision)
            eligibility.require_unclaimed(request, decision)
        if verdict == "approve" and may_not_approve(request, decision.by) and upgrade(2):
            raise eligibility.own_run(decision, "approve it")
        if decision.revision != request.revision and not (verdict == "reject" and upgrade(2)):
            raise Refusal(
                Code.STALE,
                f"The decision is for revision {decision.revision}, but the request is at revision "
                f"{request.revision}. Look at it again, and approve or reject the revision that you see.",
            )

    def _start_review(self) -> list[Change]:
        pending = self.request.status is RequestStatus.PENDING
        return [self._move(Trigger.START_REVIEW, EventKind.REQUEST_REVIEW_STARTED)] if pending else []

    def _edit(self, decision: Decision, edited: Request, now: datetime) -> list[Change]:
        """An edit is also the editor's vote, if the first stage can count it."""
        assert decision.by
        changes = self._start_review()
        yet_to_escalate = self.escalate_at or (self.request.escalated and not edited.escalated)
        self.request = edited.model_copy(update={"status": self.request.status})
        if yet_to_escalate and (after := stage_policy(edited).escalate_after):
            self.escalate_at = stage_start(edited) + after
        reviews = is_reviewer(edited, decision.by, decision.groups) and not is_barred(edited, 1, decision.by)
        if not edited.policy.stages or (reviews and unmet_stage(self._with_approval(decision, now)) is None):
            return [
                *changes,
                self._move(Trigger.EDIT, EventKind.REQUEST_EDITED),
                self._vote(decision, "approve", None, now),
            ]
        self.request = keeping(self.request, decision.by, decision.comment, now, edited.revision)
        return [*changes, self._move(Trigger.EDIT, EventKind.REQUEST_EDITED, claimed_by=None, claimed_until=None)]

    def _with_approval(self, decision: Decision, now: datetime) -> Request:
        votes = [*self.request.votes, self._vote_of(decision, "approve", now)]
        return self.request.model_copy(update={"votes": votes})

    def _vote_of(self, decision: Decision, verdict: Verdict, now: datetime) -> Vote:
        seen, stage = self.request.revision, self.request.stage
        return Vote(by=decision.by, decision=verdict, time=now, revision=seen, comment=decision.comment, stage=stage)

    def _vote(self, decision: Decision, verdict: Verdict, data: Json, now: datetime) -> Change:
        request, vote = self.request, self._vote_of(decision, verdict, now)
        trigger, kind = _SETTLING[verdict]
        short = len(votes_in(request)) + 1 < (stage_policy(request).quorum or 1)
        if verdict == "approve" and (short or len(stages_left(request)) > 1):
            trigger, kind = Trigger.VOTE, EventKind.REQUEST_VOTED
        elif kind_of(request).takes_answer:
            vote = vote.model_copy(update={"text": decision.said, "data": data})
        # A claimant who has voted is done, and must not keep the rest of the quorum out.
        return self._move(trigger, kind, votes=[*request.votes, vote], claimed_by=None, claimed_until=None)

    def _reassign(self, signal: ReassignSignal, now: datetime) -> list[Change]:
        after = reassigned(self.request, signal, now)
        released = [self._release()] if after.claimed_by != self.request.claimed_by else []
        self.request = after.model_copy(update={"status": self.request.status})
        return [*released, self._move(Trigger.REASSIGN, EventKind.REQUEST_REASSIGNED)]

    def _claim(self, decision: Decision, now: datetime) -> Change:
        if decision.by is None:
            raise Refusal(Code.NOT_ELIGIBLE, "A claim needs a `by`.")
        eligibility.require_not_own(self.request, decision)
        eligibility.require_unclaimed(self.request, decision)
        trigger = Trigger.START_REVIEW if self.request.status is RequestStatus.PENDING else None
        return self._move(
            trigger, EventKind.REQUEST_CLAIMED, claimed_by=decision.by, claimed_until=now + (decision.lease or LEASE)
        )

    def _release(self) -> Change:
        trigger = None if self.request.votes else Trigger.RELEASE
        return self._move(trigger, EventKind.REQUEST_RELEASED, claimed_by=None, claimed_until=None)

    def _escalate(self) -> Change:
        """A stage's own reviewers stay as they are, since an edit may bring that stage back. See `stage_policy`."""
        self.escalate_at = None
        request, more = self.request, stage_policy(self.request).escalate_to
        return self._move(
            Trigger.ESCALATE,
            EventKind.REQUEST_ESCALATED,
            escalated=True,
            policy=after_escalation(request.policy),
            also_among=[widened(entries, more if request.stage == 1 else None) for entries in request.also_among],
        )

    def _move(self, trigger: Trigger | None, kind: EventKind, **fields: object) -> Change:
        if trigger:
            fields["status"] = status = TRANSITIONS[self.request.status, trigger]
            if not status.open:
                fields |= {"claimed_by": None, "claimed_until": None}
        self.request = self.request.model_copy(update=fields)
        return kind, self.request
