"""Warns of a policy field that can have no effect where it is set."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from gatepost.core.model.log import log
from gatepost.core.model.policy import APPROVALS, Policy, Risk, approvals_needed, editable_names, stages_of


def warn_for_question(node: str, own: Policy | None, merged: Policy, *, typed: bool) -> None:
    """`merged` has the app's fields too."""
    unused = list(_unused(merged))
    if own and own.editable:
        unused.append(("editable", "a question has no parameters to edit"))
    if own and own.standing:
        unused.append(("standing", "a standing approval never answers a question"))
    if typed and approvals_needed(merged) > 1:
        unused.append(
            ("stages" if merged.stages else "quorum", "the first answer that fits settles a question with expects=")
        )
    for field, why in unused:
        _warn(f"the question of node {node}", field, why)


def warn_for_action(action: str, risk: Risk, own: Policy | None, merged: Policy, names: Collection[str]) -> None:
    """`names` are those of the call's parameters."""
    unused = list(_unused(merged))
    if own and own.quorum and own.quorum < APPROVALS[risk]:
        unused.append(("quorum", f"the risk {risk} needs {APPROVALS[risk]} approvals"))
    if own and (unknown := [name for name in editable_names(own) if name not in names]):
        unused.append(("editable", f"there is no parameter {unknown[0]!r}"))
    for field, why in unused:
        _warn(f"action {action}", field, why)


def warn_for_computed_standing(action: str) -> None:
    _warn(f"action {action}", "standing", "a computed policy can only shorten the standing of the action's policy=")


def _unused(policy: Policy) -> Iterator[tuple[str, str]]:
    for stage in stages_of(policy):
        for field, delay in {"remind_every": stage.remind_every, "escalate_after": stage.escalate_after}.items():
            if delay and any(timeout and delay >= timeout for timeout in (stage.timeout, policy.timeout)):
                yield field, "the request expires first"
        if stage.escalate_to and not stage.reviewers:
            yield "escalate_to", "with no reviewers, anyone may decide from the start"


@lru_cache(maxsize=1024)  # once, and not at each run
def _warn(where: str, field: str, why: str) -> None:
    log().warning("a policy field has no effect", policy_of=where, field=field, why=why)
