"""Verifies an approval again, in the activity that runs its action.

Any workflow on the namespace can schedule that activity, so its input is only a claim. What counts is the signatures
in it, the deployed policy, and what Temporal says of the execution.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple
from uuid import uuid4

from gatepost.core.graph.action import ActionDefinition
from gatepost.core.model.errors import Invalid
from gatepost.core.model.policy import Policy, approvals_needed
from gatepost.core.model.receipt import Refusal
from gatepost.core.model.serialization import Json, digest
from gatepost.core.model.signals import Decision, ReassignSignal
from gatepost.core.model.signing import action_digest
from gatepost.core.model.trust import TrustedKeys, unsigned
from gatepost.core.protocol.activities import ActionInput
from gatepost.core.protocol.lineage import Lineage
from gatepost.core.worker.host import Host
from gatepost.core.worker.quorum import Quorum
from gatepost.core.worker.replies import read_verdict

CLOCK_SLACK = timedelta(seconds=5)
"""Temporal's timers and its tasks may be timed by different machines."""


class _Call(NamedTuple):
    params: Json
    digest: str


class SignedApproval:
    def __init__(self, keys: TrustedKeys, action: ActionDefinition, task: ActionInput, host: Host) -> None:
        self._keys, self._action, self._task, self._host = keys, action, task, host
        self._left_out = "" if task.signatures else "It has none."

    async def spend(self, policy: Policy) -> str | None:
        """Use it up, or say why the action may not run. A grant's use must still be confirmed with the grant."""
        task, host = self._task, self._host
        lineage = await host.lineage()
        if lineage.foreign or lineage.workflow_type != task.graph:
            return f"{task.action} needs review, and the workflow that scheduled it is not this app's run."
        if task.not_before and host.now + CLOCK_SLACK < task.not_before:
            return f"{task.action} was approved for a later time."
        if not (task.grant and approvals_needed(policy) == 1) and (why := await self._shortfall(policy, lineage)):
            return why
        # An idempotent action may be tried again, but only under the same `ctx.key`.
        attempt = task.key if task.idempotent else uuid4().hex
        if not await host.spend(digest(lineage.first.encode(), (task.request_id or "").encode()), attempt):
            return f"The approval of {task.action} has been used already."
        return None

    async def _shortfall(self, policy: Policy, lineage: Lineage) -> str | None:
        latest_first = list(self._standing(lineage))
        starter = await self._host.started_by() if latest_first else None
        quorum = Quorum(policy, starter, self._host.now + CLOCK_SLACK - lineage.started_at)
        for signal in reversed(latest_first):
            if isinstance(signal, ReassignSignal):
                quorum.hand_over(signal)
        if (stage := quorum.unmet_stage(filter(_approves, latest_first))) is None:
            return None
        where = f"stage {stage} of its policy" if policy.stages else "its policy"
        return f"{self._task.action} lacks the signed approvals that {where} asks for. {self._left_out}".rstrip()

    def _standing(self, lineage: Lineage) -> Iterator[Decision]:
        """The votes for the call that is to run, and the hand-overs of it or of what it was edited from."""
        call, is_latest = self._call(self._task.params), True
        for each in reversed(self._task.signatures):
            seen = self._call(each.params) if each.kind == "edit" else call
            try:
                signal = self._verified(each.signature, seen, call, lineage)
            except Refusal as refusal:
                self._left_out = f"One does not count: {refusal.message}"
                continue
            if is_latest or isinstance(signal, ReassignSignal):
                yield signal
            call, is_latest = seen, is_latest and each.kind != "edit"

    def _verified(self, signature: str, seen: _Call, call: _Call, lineage: Lineage) -> Decision:
        """The signal, if its sender was shown one call, and asked for the other. Only an edit makes them differ."""
        verified = self._keys.verify(signature, None)
        verified.require_made_for(lineage.namespace, lineage.first)
        signal = verified.signal
        if not isinstance(signal, Decision) or signal.request_id != self._task.request_id:
            raise unsigned("The signature is for another request.")
        if verified.claims.call != seen.digest or self._digest_after(seen, signal.params) != call.digest:
            raise unsigned("The signature is for another call.")
        return signal

    def _digest_after(self, seen: _Call, changes: Json) -> str | None:
        if changes is None:
            return seen.digest
        with suppress(Invalid):
            if isinstance(changes, dict):
                return self._call(self._action.parameters.edited(seen.params, changes)).digest
        return None

    def _call(self, params: Json) -> _Call:
        return _Call(params, action_digest(self._task.action, params, self._task.not_before))


def _approves(signal: Decision) -> bool:
    said = read_verdict(signal.said or "")
    return (signal.decision or said) == "approve" and said != "reject"
