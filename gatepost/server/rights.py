"""Who may see and do what. These rules read nothing and send nothing."""

from collections.abc import Iterable

from gatepost.core.model import identity
from gatepost.core.model.decisions import DecisionRecord
from gatepost.core.model.places import may_comment, may_move_others
from gatepost.core.model.policy import stage_numbers
from gatepost.core.model.request import Request, for_starter, has_voted, is_own, is_reviewer, reviewer_lists, starters
from gatepost.core.model.run import Run
from gatepost.server.caller import Caller, Scope
from gatepost.server.problems import Denied

NAMELESS = "anonymous"


class Rights:
    """One caller's rights, for the length of one HTTP request."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        # A vote needs a name. One who chose none is not taken for the starter of every nameless run.
        self._by = caller.name or NAMELESS
        self._among: dict[tuple[tuple[str, ...], ...], bool] = {}

    def can(self, scope: Scope) -> bool:
        return scope in self.caller.scopes

    def require(self, *scopes: Scope) -> None:
        """Refuse a caller who has none of the scopes."""
        if not any(map(self.can, scopes)):
            raise Denied("forbidden", f"This takes the scope {' or '.join(scopes)}, which {self._by} does not have.")

    def owns(self, started: Run | Request | DecisionRecord) -> bool:
        """Whether the caller may steer the run. With no authentication, every run is the local user's."""
        return self.can(Scope.START) and (self.caller.unverified or identity.same(started.started_by, self.caller.name))

    def reviews(self, request: Request) -> bool:
        """Whether the caller is among the open stage's reviewers. The run's starter may be, and can only reject."""
        # Thousands of requests share a few lists of reviewers, and a person may be in hundreds of groups.
        lists = tuple(map(tuple, reviewer_lists(request)))
        if request.reassignments:
            return self.can(Scope.REVIEW) and is_reviewer(request, self._by, self.caller.groups)
        if lists not in self._among:
            self._among[lists] = self.can(Scope.REVIEW) and is_reviewer(request, self._by, self.caller.groups)
        return self._among[lists]

    def may_decide(self, request: Request) -> bool:
        """Whether the caller may approve or answer it, claims and earlier votes aside."""
        if self.can(Scope.REVIEW):
            return self.reviews(request) and not is_own(request, self._by)
        return self.owns(request) and for_starter(request)

    def awaited_by(self, request: Request) -> bool:
        """Whether it is left for the caller to decide."""
        return self.may_decide(request) and not has_voted(request, self._by)

    def may_comment(self, request: Request) -> bool:
        scoped = self.can(Scope.REVIEW) or self.owns(request)
        return scoped and may_comment(request, self._by, self.caller.groups)

    def moves_others(self, request: Request, stages: Iterable[int]) -> bool:
        """Whether the policy lets the caller hand over other people's places, in one of these stages."""
        groups = self.caller.groups
        return self.can(Scope.REVIEW) and any(may_move_others(request, each, self._by, groups) for each in stages)

    def lists(self, request: Request) -> bool:
        """Whether it is among all the caller's open requests. One whose turn is still to come is not."""
        if self.can(Scope.AUDIT) or self.reviews(request) or self.owns(request):
            return True
        return self.can(Scope.REVIEW) and has_voted(request, self._by)

    def sees(self, request: Request) -> bool:
        """Whether the caller may open it, which anyone with a part in it may."""
        if self.lists(request):
            return True
        if request.policy.stages or request.policy.reassign:
            return self.may_comment(request) or self.moves_others(request, stage_numbers(request.policy))
        # A report asks this of thousands, and `lists` has looked at the reviewers already.
        return self.can(Scope.REVIEW) and any(identity.same(name, self._by) for name in starters(request))

    def sees_run(self, run: Run | DecisionRecord) -> bool:
        return self.can(Scope.AUDIT) or self.owns(run)
