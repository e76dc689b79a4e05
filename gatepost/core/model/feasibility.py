"""Whether enough different people are left to meet a policy. A group is taken to have members enough."""

from collections.abc import Iterable
from datetime import timedelta

from gatepost.core.model import identity
from gatepost.core.model.errors import Invalid
from gatepost.core.model.policy import Policy, stages_of

Need = tuple[int, set[str] | None]
"""How many people a stage still needs, and the folded names that it can draw on. None stands for plenty."""


def check_feasible(policy: Policy, starters: Iterable[str | None] = (), also: Iterable[list[str]] = ()) -> None:
    """Refuse a policy that no review could satisfy. `starters` are barred unless the policy allows them.

    A voter of the first stage must be on each list of `also` too.
    """
    started = {identity.fold(each): each for each in starters if each}
    needs: list[Need] = []
    for number, stage in enumerate(stages_of(policy), 1):
        what = f"Stage {number} of the policy" if policy.stages else "The policy"
        if stage.escalate_to and not stage.escalate_after:
            raise Invalid(f"{what} has escalate_to but no escalate_after. Say when to escalate.")
        people, quorum = candidates(stage, also if number == 1 else (), policy.timeout), stage.quorum or 1
        barred = {} if stage.self_approval else started
        needs.append((quorum, None if people is None else people - barred.keys()))
        if people is not None and len(people - barred.keys()) < quorum:
            why = "".join(f", and {starter} started the run" for folded, starter in barred.items() if folded in people)
            raise Invalid(
                f"{what} cannot be met: it needs {quorum} approval(s), but its reviewers are only "
                f"{', '.join(sorted(people)) or 'nobody'}{why}. Name more reviewers or a group."
            )
    if (unmet := first_unmet(needs)) is not None:
        raise Invalid(
            f"Stage {unmet + 1} of the policy cannot be met: nobody counts in two stages, and earlier ones need "
            f"its reviewers, {', '.join(sorted(needs[unmet][1] or ()))}. Name more reviewers or a group."
        )


def candidates(stage: Policy, also: Iterable[list[str]], timeout: timedelta | None) -> set[str] | None:
    """All who could ever vote in a stage, by folded name, or None if they are not all named."""
    named = [
        {identity.fold(entry) for entry in entries}
        for entries in [stage.reviewers or [], *also]
        if entries and not any(map(identity.group_of, entries))
    ]
    after = stage.escalate_after
    in_time = after and not any(limit and limit <= after for limit in (stage.timeout, timeout))
    later = (stage.escalate_to or []) if in_time else []
    if not named or any(map(identity.group_of, later)):
        return None
    return set.intersection(*named) | {identity.fold(entry) for entry in later}


def first_unmet(needs: list[Need]) -> int | None:
    """The index of the first need that cannot be met beside those before it: a bipartite matching."""
    assigned: dict[str, int] = {}

    def find_one(index: int, visited: set[int]) -> bool:
        """Give that need one more person: a free one, or one whose need can find another."""
        visited.add(index)
        people = needs[index][1] or set()
        taken = people & assigned.keys()
        for person in people - taken or taken:
            if person not in taken or (assigned[person] not in visited and find_one(assigned[person], visited)):
                assigned[person] = index
                return True
        return False

    for index, (count, people) in enumerate(needs):
        if people is not None and not all(find_one(index, set()) for _ in range(count)):
            return index
    return None
