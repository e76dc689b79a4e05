"""A question or an approval, and the one table that says how its status may change."""

import operator
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, NoReturn

from pydantic import Field, computed_field, model_validator

from gatepost.core.model import identity
from gatepost.core.model.errors import GatepostError
from gatepost.core.model.policy import Policy, Risk, after_escalation, approvals_needed, stage_of
from gatepost.core.model.preview import Block
from gatepost.core.model.request_kind import APPROVAL, QUESTION, RequestKind
from gatepost.core.model.serialization import EMPTY_LIST, Json, Record, Since


class RequestStatus(StrEnum):
    PENDING = "pending"
    UNDER_REVIEW = "under_review"
    APPROVED = "approved"
    REJECTED = "rejected"
    ANSWERED = "answered"
    EXPIRED = "expired"
    CANCELLED = "cancelled"

    @property
    def open(self) -> bool:
        return self in (RequestStatus.PENDING, RequestStatus.UNDER_REVIEW)


class Trigger(StrEnum):
    SUBMIT = "submit"
    START_REVIEW = "start_review"
    RELEASE = "release"
    EDIT = "edit"
    VOTE = "vote"
    APPROVE = "approve"
    REJECT = "reject"
    ANSWER = "answer"
    OPEN_STAGE = "open_stage"
    COMMENT = "comment"
    REASSIGN = "reassign"
    REMIND = "remind"
    ESCALATE = "escalate"
    EXPIRE = "expire"
    CANCEL = "cancel"


_S, _T = RequestStatus, Trigger
TRANSITIONS: dict[tuple[RequestStatus | None, Trigger], RequestStatus] = {
    (None, _T.SUBMIT): _S.PENDING,
    (_S.PENDING, _T.START_REVIEW): _S.UNDER_REVIEW,
    (_S.PENDING, _T.COMMENT): _S.PENDING,
    (_S.PENDING, _T.REASSIGN): _S.PENDING,
    (_S.PENDING, _T.REMIND): _S.PENDING,
    (_S.PENDING, _T.ESCALATE): _S.PENDING,
    (_S.PENDING, _T.EXPIRE): _S.EXPIRED,
    (_S.PENDING, _T.CANCEL): _S.CANCELLED,
    (_S.UNDER_REVIEW, _T.RELEASE): _S.PENDING,  # with votes, the claim ends and the review goes on
    (_S.UNDER_REVIEW, _T.EDIT): _S.UNDER_REVIEW,
    (_S.UNDER_REVIEW, _T.VOTE): _S.UNDER_REVIEW,
    (_S.UNDER_REVIEW, _T.APPROVE): _S.APPROVED,
    (_S.UNDER_REVIEW, _T.REJECT): _S.REJECTED,
    (_S.UNDER_REVIEW, _T.ANSWER): _S.ANSWERED,
    (_S.UNDER_REVIEW, _T.OPEN_STAGE): _S.UNDER_REVIEW,
    (_S.UNDER_REVIEW, _T.COMMENT): _S.UNDER_REVIEW,
    (_S.UNDER_REVIEW, _T.REASSIGN): _S.UNDER_REVIEW,
    (_S.UNDER_REVIEW, _T.REMIND): _S.UNDER_REVIEW,
    (_S.UNDER_REVIEW, _T.ESCALATE): _S.UNDER_REVIEW,
    (_S.UNDER_REVIEW, _T.EXPIRE): _S.EXPIRED,
    (_S.UNDER_REVIEW, _T.CANCEL): _S.CANCELLED,
}


class NoTruthValue(GatepostError, TypeError):
    code = "no_truth_value"


class Vote(Record):
    """The vote that settles a question also has the reply: its `text`, and its `data` as the form took it."""

    by: str | None = None
    decision: Literal["approve", "reject", "answer"]
    time: datetime
    revision: int = 1
    comment: str | None = None
    text: str | None = None
    data: Json = None
    stage: Annotated[int, Since(2)] = 1


class Comment(Record):
    """Words that decide nothing, on the `revision` that was current."""

    by: str
    text: str
    time: datetime
    revision: int = 1


class Reassignment(Record):
    """`by` gave the place of `instead_of` in a stage `to` another. `entries` had made the giver a reviewer there."""

    by: str
    instead_of: str
    to: str
    time: datetime
    stage: int = 1
    entries: list[str] = []


Flag = Annotated[bool, Since(1), Field(exclude_if=operator.not_)]


class Request(Record):
    """A request for approval has an `action`; a question has none.

    `form` is the JSON Schema of a typed answer, or of an action's editable parameters. A voter must be among
    `policy.reviewers` and among each list of `also_among`, which an edit that changed the policy leaves behind.
    `also_started_by` are those who started the runs that this one was forked from, and count as its starters.
    A question `bars_starter` if its own policy forbids self-approval, and `takes_text` if its quorum is the app's.

    With `policy.stages`, `stage` is the open one, and `escalated` and `deadline` are about that; `final_deadline`
    bounds them all. `also_among` is then for the first. `stage_opened_at` is None while it is `opened_at`.
    `preview_error` says why there is no `preview`, and `grant` names the standing approval that settled the request.
    `not_before` is when the action is to run, and is approved with the rest.
    """

    id: str
    run_id: str
    graph: str
    node: str | None = None
    status: RequestStatus = TRANSITIONS[None, Trigger.SUBMIT]
    revision: int = 1
    prompt: str = ""
    reason: str = ""
    explanation: str = ""
    action: str | None = None
    risk: Risk | None = None
    params: Json = None
    form: dict[str, Json] | None = None
    policy: Policy = Policy()
    also_among: list[list[str]] = EMPTY_LIST
    started_by: str | None = None
    also_started_by: list[str] = EMPTY_LIST
    opened_at: datetime
    deadline: datetime | None = None
    escalated: bool = False
    votes: list[Vote] = EMPTY_LIST
    claimed_by: str | None = None
    claimed_until: datetime | None = None
    bars_starter: Flag = False
    takes_text: Flag = False
    stage: Annotated[int, Since(2)] = 1
    stage_opened_at: Annotated[datetime | None, Since(2)] = None
    final_deadline: Annotated[datetime | None, Since(2)] = None
    comments: Annotated[list[Comment], Since(2)] = EMPTY_LIST
    reassignments: Annotated[list[Reassignment], Since(2)] = EMPTY_LIST
    preview: Annotated[list[Block], Since(2)] = EMPTY_LIST
    preview_error: Annotated[str | None, Since(2)] = None
    not_before: Annotated[datetime | None, Since(2)] = None
    grant: Annotated[str | None, Since(2)] = None

    @model_validator(mode="before")
    @classmethod
    def _without_computed(cls, fields: Json) -> Json:
        """`approved` is written with the rest, and histories are read with unknown fields forbidden."""
        return {key: fields[key] for key in fields if key != "approved"} if isinstance(fields, dict) else fields

    @computed_field  # type: ignore[prop-decorator]
    @property
    def approved(self) -> bool:
        return self.status is RequestStatus.APPROVED

    def __bool__(self) -> NoReturn:
        raise NoTruthValue(
            "A request is neither true nor false. Wait with client.wait_decision(request.id), then test `.approved`."
        )

    def may_decide(self, by: str | None, groups: Iterable[str] = ()) -> bool:
        """Whether this person may approve or answer in the open stage, claims and earlier votes aside."""
        return is_reviewer(self, by, groups) and not is_own(self, by)


def kind_of(request: Request) -> RequestKind:
    return QUESTION if request.action is None else APPROVAL


def stage_policy(request: Request, stage: int | None = None) -> Policy:
    """The rules of a stage as they stand, by default of the open one. With no stages, it is the request's policy."""
    if not request.policy.stages:
        return request.policy
    policy = stage_of(request.policy, stage or request.stage)
    return after_escalation(policy) if request.escalated and stage in (None, request.stage) else policy


def stage_start(request: Request) -> datetime:
    """When the open stage's clocks began to run."""
    return request.stage_opened_at or request.opened_at


def votes_in(request: Request, stage: int | None = None) -> list[Vote]:
    return [vote for vote in request.votes if vote.stage == (stage or request.stage)]


def progress(request: Request) -> str | None:
    """How far the approvals have come, as in "1 of 2" or "stage 2 of 3, 0 of 1". None if it counts none."""
    if not (quorum := stage_policy(request).quorum):
        return None
    given = f"{sum(vote.decision == 'approve' for vote in votes_in(request))} of {quorum}"
    return f"stage {request.stage} of {len(stages)}, {given}" if (stages := request.policy.stages) else given


def takes_only_votes(request: Request) -> bool:
    """Whether a reply must be an approval or a rejection."""
    return not kind_of(request).takes_answer or (bool(approvals_needed(request.policy)) and not request.takes_text)


def needs_name(request: Request) -> bool:
    return kind_of(request).needs_name or bool(request.policy.reviewers or approvals_needed(request.policy))


def reviewer_lists(request: Request, stage: int | None = None) -> list[list[str]]:
    """A reviewer of the stage, by default the open one, is on each of these. With none, anyone is."""
    also = request.also_among if (stage or request.stage) == 1 else []
    return [entries for entries in [stage_policy(request, stage).reviewers, *also] if entries]


def is_reviewer(request: Request, by: str | None, groups: Iterable[str], stage: int | None = None) -> bool:
    """Whether this person has a place in the stage, by default the open one."""
    if (by is None and needs_name(request)) or gave_up(request, by):
        return False
    mine, received = list(groups), received_entries(request, stage or request.stage, by)
    return all(
        identity.among(entries, by, mine) or (received and not received.isdisjoint(map(identity.fold, entries)))
        for entries in reviewer_lists(request, stage)
    )


def gave_up(request: Request, by: str | None) -> bool:
    """Whether this person's place was handed to another. They then have none, in any stage."""
    return any(by is None or identity.same(each.instead_of, by) for each in request.reassignments)


def received_entries(request: Request, stage: int, by: str | None) -> set[str]:
    """The folded entries for which this person stands in."""
    mine = (each for each in request.reassignments if each.stage == stage and identity.same(each.to, by))
    return {identity.fold(entry) for each in mine for entry in each.entries}


def is_own(request: Request, by: str | None, stage: int | None = None) -> bool:
    """Whether this person started the run, and so may do nothing but reject the request."""
    if not _may_have_started(request, by):
        return False
    return request.bars_starter or (kind_of(request).bars_starter and not stage_policy(request, stage).self_approval)


def may_not_approve(request: Request, by: str | None, stage: int | None = None) -> bool:
    """Whether this person started the run, and the question's policy lets them answer but not approve."""
    forbidden = stage_policy(request, stage).self_approval is False
    return forbidden and request.form != OUTCOME_FORM and _may_have_started(request, by)


def starters(request: Request) -> list[str]:
    return [name for name in [request.started_by, *request.also_started_by] if name]


def _may_have_started(request: Request, by: str | None) -> bool:
    names = starters(request)
    return bool(names) if by is None else identity.fold(by) in map(identity.fold, names)


def has_voted(request: Request, by: str | None) -> bool:
    return any(identity.same(vote.by, by) for vote in request.votes)


def deciders(request: Request) -> str | None:
    """Who settled the request: all who approved it, or the one who rejected or answered it."""
    if request.status in (RequestStatus.REJECTED, RequestStatus.ANSWERED):
        return request.votes[-1].by
    return (", ".join(vote.by for vote in request.votes if vote.by) or None) if request.approved else None


def answer_of(request: Request) -> Json:
    """The reply that settled a question: its data if it has any, or else its text."""
    return next((vote.text if vote.data is None else vote.data for vote in request.votes[-1:]), None)


def title(request: Request) -> str:
    """What is waited for, in a line."""
    return kind_of(request).title.format(action=request.action, reason=request.reason)


def subject(request: Request) -> str:
    """The action's name, or the whole question."""
    return kind_of(request).subject.format(action=request.action, reason=request.reason)


def question_of(request: Request) -> str | None:
    return request.reason if kind_of(request).takes_answer else None


def justification(request: Request) -> str | None:
    """Why the agent wants the action, in its own words."""
    return (request.explanation or request.reason or None) if kind_of(request).runs_action else None


def is_waived(request: Request) -> bool:
    """Whether its policy lets it through with nobody asked."""
    return takes_only_votes(request) and not approvals_needed(request.policy)


OUTCOME_FORM = {
    "type": "object",
    "title": "Outcome",
    "properties": {"happened": {"type": "boolean", "title": "Happened"}},
    "required": ["happened"],
    "additionalProperties": False,
}
"""The form of the question "did it happen?", about an action whose outcome is unknown."""


def for_starter(request: Request) -> bool:
    """Whether a run's starter may answer it as such. Whether an action happened is for a reviewer to say."""
    return not (needs_name(request) or request.bars_starter) and request.form != OUTCOME_FORM


def sole_question(requests: list[Request]) -> Request | None:
    """The request that an answer may leave unnamed."""
    return requests[0] if len(requests) == 1 and not needs_name(requests[0]) else None
