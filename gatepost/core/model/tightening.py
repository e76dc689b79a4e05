"""What an edit does to a policy: the edited call's own can only make it stricter."""

from datetime import timedelta

from gatepost.core.model import identity, limits
from gatepost.core.model.errors import Invalid
from gatepost.core.model.policy import Policy, amended, approvals_needed, at_least, stages_of

Allowed = bool | list[str] | None


def tighten(old: Policy, new: Policy | None) -> tuple[Policy, list[str] | None]:
    """The stricter of two policies, field by field. `Invalid` if that would have too many stages.

    When neither list of reviewers holds the other, a voter must be on both: the old one is returned too.
    """
    if new is None:
        return old, None
    if old.stages or new.stages:
        return (old if old == new else _with_stages(old, new)), None
    keep_old = _implies(old, new)
    policy = amended(
        old,
        reviewers=old.reviewers if keep_old else new.reviewers,
        quorum=max(old.quorum or 1, new.quorum or 1),
        timeout=_shorter(old.timeout, new.timeout),
        **_both_allow(old, new),
        **_both_escalate(old, new),
    )
    return policy, None if keep_old or _reviewers(new) <= _reviewers(old) else old.reviewers


def _with_stages(old: Policy, new: Policy) -> Policy:
    """Each new stage tightens an old one that stands for it, or is appended."""
    stages, wanted = _as_stages(old), _as_stages(new)
    if not (new.stages or new.reviewers):  # it asks for a number of approvals, from anyone
        stages, wanted = [amended(stage, **_both_allow(stage, new)) for stage in stages], []
    paired: dict[int, int] = {}
    for fits in (lambda one, other: _reviewers(one) == _reviewers(other), _implies, _is_open):
        for index, stage in enumerate(wanted):
            free = (at for at, each in enumerate(stages) if at not in paired.values() and fits(each, stage))
            if index not in paired and (at := next(free, None)) is not None:
                paired[index] = at
    for index, stage in enumerate(wanted):
        if index in paired:
            stages[paired[index]] = tighten(stages[paired[index]], stage)[0]
        else:
            stages.append(stage)
    if len(stages) > limits.STAGES:
        raise Invalid(f"The review would have {len(stages)} stages, and the limit is {limits.STAGES}.")
    return at_least(Policy(stages=stages, timeout=_shorter(old.timeout, new.timeout)), approvals_needed(new))


def _as_stages(policy: Policy) -> list[Policy]:
    return stages_of(policy) if policy.stages else [amended(policy, timeout=None, standing=None)]


def _reviewers(policy: Policy) -> set[str]:
    return {identity.fold(entry) for entry in policy.reviewers or []}


def _implies(old: Policy, new: Policy) -> bool:
    """Whether every reviewer of the old policy is one of the new."""
    return not new.reviewers or bool(old.reviewers and _reviewers(old) <= _reviewers(new))


def _is_open(old: Policy, new: Policy) -> bool:
    return not old.reviewers


def _shorter(one: timedelta | None, other: timedelta | None) -> timedelta | None:
    return min(filter(None, [one, other]), default=None)


def _both_escalate(old: Policy, new: Policy) -> dict[str, object]:
    """Escalation may bring in only those whom the new policy would let in too, and no sooner."""
    if not (old.escalate_to and new.reviewers):
        return {}
    admitted = {identity.fold(entry) for entry in [*new.reviewers, *(new.escalate_to or [])]}
    return {
        "escalate_to": [entry for entry in old.escalate_to if identity.fold(entry) in admitted] or None,
        "escalate_after": max(filter(None, [old.escalate_after, new.escalate_after]), default=None),
    }


def _both_allow(old: Policy, new: Policy) -> dict[str, object]:
    return {
        "editable": _both_editable(old.editable, new.editable),
        "self_approval": old.self_approval and new.self_approval,
        "reassign": _both_reassign(old.reassign, new.reassign),
    }


def _both_editable(old: Allowed, new: Allowed) -> Allowed:
    if isinstance(old, list) and isinstance(new, list):
        return [name for name in old if name in new]
    return old if new is True or not old else new


def _both_reassign(old: Allowed, new: Allowed) -> Allowed:
    """Here a list allows more than True does."""
    if isinstance(old, list) and isinstance(new, list):
        return [entry for entry in old if any(identity.same(entry, each) for each in new)] or True
    return True if old and new else None
