"""Runs whose reviewers do more than vote."""

import asyncio

from tests.chaos.people import DEPUTIES, GROUPS, Errand, insist

SHARING = 4
BOUNDS = [{"uses": 2, "budget": {"amount": 1000}}, {"uses": 9, "budget": {"amount": 250}}]
"""Each covers two calls: the first by its uses, the second by its budget."""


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


class Granted(Errand):
    """`SHARING` runs race for a grant that covers only some. It is revoked when the last of them has ended."""

    async def run(self):
        world = self.world
        number, place = divmod(next(world.sharers), SHARING)
        if place == 0:
            world.grants.append(asyncio.create_task(self._grant(number)))
        grant, _ = await asyncio.shield(world.grants[number])
        await super().run()
        if place == SHARING - 1:
            await insist(lambda: self.client.revoke(grant, by="bo", groups=GROUPS["bo"]))

    async def _grant(self, number):
        bounds, maker = BOUNDS[number % 2], {"by": "cy", "groups": GROUPS["cy"], "id": f"grant-{number}"}
        return (await insist(lambda: self.client.grant("pay_small", lease="1h", **bounds, **maker))).id, bounds
