"""All that the page of one request shows."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from gatepost.core.client.comments import discussion, reason_for
from gatepost.core.graph.app import Deployment
from gatepost.core.model import identity
from gatepost.core.model.chain import Stage, chain_of
from gatepost.core.model.events import Event
from gatepost.core.model.outcome import Ending
from gatepost.core.model.policy import approvals_needed
from gatepost.core.model.request import Comment, Reassignment, Request, Vote, answer_of, kind_of, stage_start
from gatepost.core.model.serialization import Json, dump
from gatepost.core.model.signing import needs_signature
from gatepost.server.access import Access, Case
from gatepost.server.pages import timeline
from gatepost.server.pages.buttons import Buttons, buttons_for
from gatepost.server.pages.draft import Draft, answer_form, may_not_mean_approval, takes_words
from gatepost.server.pages.grants import grant_link


@dataclass(frozen=True)
class Detail:
    case: Case
    buttons: Buttons
    draft: Draft
    on_expiry: str
    server_signs: bool

    @property
    def request(self) -> Request:
        return self.case.request

    @cached_property
    def edits(self) -> list[timeline.Edit]:
        return list(timeline.edits(self.request, self.case.events))

    @cached_property
    def chain(self) -> list[Stage]:
        return chain_of(self.request)

    @property
    def stage(self) -> Stage:
        return self.chain[self.request.stage - 1]

    @property
    def stage_start(self) -> datetime:
        return stage_start(self.request)

    @cached_property
    def comments(self) -> list[Comment]:
        """The words of a cleared vote are beside the edit that cleared it."""
        return discussion(self.request, (vote for edit in self.edits for vote in edit.cleared))

    def reason_for(self, moved: Reassignment) -> str | None:
        return reason_for(self.request, moved)

    def event_of(self, vote: Vote) -> Event | None:
        """The one with its receipt and signature: the first such event whose request has it as the last vote."""
        return self._events_by_vote.get(dump(vote))

    @cached_property
    def _events_by_vote(self) -> dict[bytes, Event]:
        judged = (each for each in reversed(self.case.events) if each.receipt is not None)
        return {
            dump(each.request.votes[-1]): each for each in judged if each.request is not None and each.request.votes
        }

    @cached_property
    def marks_unsigned(self) -> bool:
        """Where nobody signs, a vote with no signature is nothing to point out."""
        in_use = self.server_signs or any(each.signature for each in self.case.events)
        return in_use and needs_signature(self.request) and not self.request.grant

    def is_starter(self, name: str) -> bool:
        return identity.same(name, self.request.started_by)

    @property
    def grant_link(self) -> str:
        return grant_link(self.request.grant or "")

    @property
    def one_vote_settles(self) -> bool:
        return approvals_needed(self.request.policy) <= 1

    @property
    def action_status(self) -> list[timeline.Line]:
        """The latest event of the approved action, if it has one."""
        return list(timeline.lines([event for event in self.case.events if event.kind.startswith("action.")][-1:]))

    @property
    def only_prefills(self) -> bool:
        """Whether the form shows all of a question's `params` already."""
        form = answer_form(self.request)
        return form is not None and form.original == self.request.params

    @property
    def takes_words(self) -> bool:
        return self.buttons.approve and takes_words(self.request)

    @property
    def asks_to_confirm(self) -> bool:
        """Whether a button on the page approves, and would be held back by the comment."""
        approves = self.draft.form is None or bool(self.stage.policy.quorum)
        can = (self.buttons.approve and not self.buttons.answer_only) or self.draft.step != "view"
        return can and approves and may_not_mean_approval(self.request, self.draft.comment)

    @property
    def answer(self) -> Json:
        return answer_of(self.request)


def detail_of(case: Case, access: Access, app: Deployment | None, draft: Draft | None = None) -> Detail:
    may = buttons_for(case.request, access)
    draft = draft or Draft(form=answer_form(case.request) if may.approve else None)
    if draft.form and not may.reject:  # the turn has gone to others
        draft = replace(draft, step="view", form=None, unsent=draft.form)
    return Detail(case, may, draft, _on_expiry(case.request, app), access.server_signs)


def _on_expiry(request: Request, app: Deployment | None) -> str:
    """Said only where the graph leaves no doubt: conditions and subgraphs are for the run to work out."""
    compiled = app.graphs.get(request.graph) if app else None
    if compiled is None or request.node not in compiled.nodes or "/" in request.node:
        return ""
    if kind_of(request).takes_answer and compiled.nodes[request.node].actions:
        return ""  # it may ask whether an action happened, and silence on that is a failure
    edges = [edge for edge in compiled.edges[request.node] if Ending.EXPIRED in edge.on]
    if not edges:
        return "The run then ends."
    return "" if edges[0].when else f"The run then goes on with {', '.join(edges[0].targets)}."
