"""Whether some votes and hand-overs meet a policy. It knows nothing of the request that gathered them.

An edit may have added or merged stages, so no vote is tied to one: each stage must find enough people of its own.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from gatepost.core.model import identity
from gatepost.core.model.feasibility import first_unmet
from gatepost.core.model.policy import Policy, after_escalation, movers, stages_of
from gatepost.core.model.signals import Decision, ReassignSignal


class Quorum:
    """No stage can have escalated before the run was as old as its `escalate_after`."""

    def __init__(self, policy: Policy, starter: str | None, age: timedelta) -> None:
        self._stages = [
            after_escalation(stage) if stage.escalate_after and stage.escalate_after <= age else stage
            for stage in stages_of(policy)
        ]
        self._starter = starter
        self._received: defaultdict[str, set[int]] = defaultdict(set)
        self._gave_up: set[str] = set()

    def hand_over(self, signal: ReassignSignal) -> None:
        """Give them in the order in which they came. One that the policy does not allow moves nothing."""
        assert signal.by
        giver = signal.instead_of or signal.by
        if self._gave_up.isdisjoint(map(identity.fold, (signal.by, giver))):
            moved = {index for index in range(len(self._stages)) if self._may_move(index, signal, giver)}
            self._received[identity.fold(signal.to)] |= moved
            self._gave_up |= {identity.fold(giver)} if moved else set()

    def unmet_stage(self, votes: Iterable[Decision]) -> int | None:
        """The first, counted from 1, for which these approvals leave too few people."""
        voters = [(vote.by, vote.groups) for vote in votes if vote.by and identity.fold(vote.by) not in self._gave_up]
        unmet = first_unmet(
            [
                (stage.quorum or 1, {identity.fold(by) for by, groups in voters if self._has_place(index, by, groups)})
                for index, stage in enumerate(self._stages)
            ]
        )
        return None if unmet is None else unmet + 1

    def _may_move(self, index: int, signal: ReassignSignal, giver: str) -> bool:
        stage = self._stages[index]
        if identity.same(giver, signal.by):
            return bool(stage.reassign) and self._has_place(index, giver, signal.groups)
        # Nobody knows the giver's groups, so the mover's word is taken for those.
        groups = [entry for entry in stage.reviewers or () if identity.group_of(entry)]
        mover = identity.among(movers(stage), signal.by, signal.groups) and not self._is_barred(index, signal.by)
        return mover and self._has_place(index, giver, groups)

    def _has_place(self, index: int, by: str, groups: Iterable[str]) -> bool:
        reviewers = self._stages[index].reviewers
        named = not reviewers or identity.among(reviewers, by, groups) or index in self._received[identity.fold(by)]
        return named and not self._is_barred(index, by)

    def _is_barred(self, index: int, by: str | None) -> bool:
        return identity.same(by, self._starter) and not self._stages[index].self_approval
