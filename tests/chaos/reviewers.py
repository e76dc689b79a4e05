"""Runs whose reviewers do more than vote."""

import asyncio

from tests.chaos.people import DEPUTIES, GROUPS, Errand


class Staged(Errand):
    """Some of the open stage's people race with one who may be out of turn, a hand-over and a comment."""

    async def _review(self, request):
        if request.action is None:
            return await self._answer(request)
        random, handed = self.random, {each.instead_of: each.to for each in request.reassignments}
        group = "managers" if request.stage == 1 else "finance"
        in_turn = [handed.get(name, name) for name, groups in GROUPS.items() if group in groups]
        racers = [*random.sample(in_turn, random.randint(1, 2)), random.choice([*GROUPS, *DEPUTIES.values()])]
        acts = [self._vote(request, by) for by in racers]
        acts += [act(request) for act in (self._hand_over, self._comment) if random.random() < 0.5]
        return await asyncio.gather(*random.sample(acts, len(acts)))

    async def _hand_over(self, request):
        by = self.random.choice(list(GROUPS))
        await self._send(lambda id: self.client.reassign(request.id, to=DEPUTIES[by], by=by, groups=GROUPS[by], id=id))

    async def _comment(self, request):
        await self._send(lambda id: self.client.comment(request.id, "approve", by="sam", id=id))
