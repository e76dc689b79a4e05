"""An office whose people review in stages: managers, then two of finance, then the CFO."""

from gatepost import Policy, Refused
from tests.core.engine.shop import asked, refunding

GROUPS = {
    "max": ["managers"],
    "mia": ["managers", "finance"],
    "fay": ["finance"],
    "fin": ["finance"],
    "flo": ["finance"],
}
MANAGER, FINANCE, CFO = (
    Policy(reviewers=["group:managers"]),
    Policy(reviewers=["group:finance"], quorum=2),
    Policy(reviewers=["cfo"]),
)
CHAIN = [MANAGER, FINANCE, CFO]


def named(*reviewers, **fields):
    return Policy(reviewers=list(reviewers), **fields)


class Desk:
    """One request. Each call gives the code of its refusal, or None if it counted."""

    def __init__(self, client, request, paid=None):
        self.client, self.request, self.paid = client, request, paid

    async def approve(self, by, **fields):
        return await self._send(self.client.approve, by, **{"revision": self.request.revision, **fields})

    async def approve_in_turn(self, *people):
        assert [await self.approve(by) for by in people] == [None] * len(people), self.told

    async def edit(self, by, amount, **fields):
        return await self.approve(by, params={"amount": amount}, **fields)

    async def reject(self, by, **fields):
        return await self._send(self.client.reject, by, **fields)

    async def claim(self, by):
        return await self._send(self.client.claim, by)

    async def hand(self, by, to, **fields):
        return await self._send(self.client.reassign, by, to=to, **fields)

    async def comment(self, by, text):
        return await self._send(self.client.comment, by, text=text)

    async def look(self):
        self.request = await self.client.request(self.request.id)
        return self.request

    async def payments(self):
        await self.client.wait(self.request.run_id)
        return [amount for _, amount in self.paid]

    @property
    def votes(self):
        return [(vote.by, vote.stage) for vote in self.request.votes]

    async def _send(self, call, by, **fields):
        self.told = None
        try:
            self.request = await call(self.request.id, by=by, groups=GROUPS.get(by, []), **fields)
        except Refused as refused:
            self.told = str(refused)
            return refused.code
        return None


async def desk_for(stage, stages=CHAIN, *, by="sam", above_100=None, **fields):
    """A refund of 40 that waits for its review. `above_100` is the policy that an edit to more brings."""
    refund, paid = refunding(policy=Policy(stages=stages, **fields))
    refund.policy(lambda amount: above_100 if amount > 100 else None)
    return Desk(*await asked(stage, refund, by=by), paid)
