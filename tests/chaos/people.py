"""Takes one run from start to end as its backend and its reviewers would: racing, and resending until told."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from itertools import count
from urllib.parse import quote

import httpx

from gatepost import NotFound, Queued, Refused, TimedOut, Unavailable
from tests.chaos.app import FINANCE, TURNS, ledger

REVIEWERS = ["ana", "bo", "cy"]
GROUPS = {"ana": ["finance", "managers"], "bo": ["finance"], "cy": ["finance"], "max": ["managers"]}
DEPUTIES = {name: f"{name}-deputy" for name in GROUPS}
GRAPHS = {"deleted": "pay", "cancelled": "pay"}


async def insist(call):
    """Make the call again for as long as its outcome is unknown."""
    while True:
        try:
            return await call()
        except (Queued, Unavailable, TimedOut, httpx.TransportError):
            await asyncio.sleep(0.3)


class Errand:
    """`told` maps each signal's label to the verdicts that its senders were given.

    `outcomes` are what a direct call's callers got, and `deletes` how each delete went. `error` is what
    kept it from finishing.
    """

    def __init__(self, world, run_id, kind, random):
        self.world, self.client, self.run_id, self.random = world, world.client, run_id, random
        self.kind = kind
        self.outcomes, self.deletes, self.deleted_at = [], [], None
        self.error, self._others = None, []
        self.told = defaultdict(set)
        self._labels = (f"signal-{number}" for number in count())

    async def run(self):
        await self._twice(self._start)
        for turn in range(TURNS if self.kind == "chat" else 0):
            await self._send(lambda id, text=f"turn {turn}": self.client.send(self.run_id, text, id=id))
        await self._follow()
        while self._others:
            await self._others.pop()
            await self._follow()

    async def _follow(self):
        with suppress(*[NotFound] if self.kind == "deleted" else []):
            while not (run := await insist(lambda: self.client.wait(self.run_id))).status.ended or await self._revive(
                run
            ):
                await asyncio.gather(*map(self._review, run.requests), asyncio.sleep(0.05))

    async def _revive(self, run):
        """Whether a run that has ended may go on."""
        return False

    def _meanwhile(self, work):
        self._others.append(asyncio.create_task(work))

    def _start(self):
        if self.kind == "allow":
            params = {"item": "only", "amount": 100}
            return self.client.allow("Pay?", "pay", params, policy=FINANCE, run_id=self.run_id, by="sam")
        return self.client.start(
            GRAPHS.get(self.kind, self.kind), run_id=self.run_id, by="ana" if self.kind == "big" else "sam"
        )

    async def _review(self, request):
        if request.action is None:
            return await self._answer(request)
        await asyncio.sleep(self.random.uniform(0, 3) if self.kind == "soon" else 0)
        racers = self.random.sample(REVIEWERS, self.random.randint(1, 3))
        return await asyncio.gather(*(self._vote(request, by) for by in racers))

    async def _answer(self, request):
        answer = {"text": self.random.choice(["approve", "approve", "no"])}
        if request.form:
            item = request.params["params"]["item"]
            rows = ledger(
                "SELECT 1 FROM payments WHERE run = ? AND item = ?", self.run_id, item, path=self.world.ledger
            )
            answer = {"data": {"happened": bool(rows)}}
        await self._send(lambda id: self._post(request, "answer", "bo", id, answer))

    async def _vote(self, request, by):
        decision = "reject" if self.random.random() < 0.08 else "approve"
        fields = {"revision": request.revision}
        if decision == "approve" and self.random.random() < 0.15:
            fields["params"] = {"amount": self.random.randrange(1, 100)}
        if self.random.random() < 0.5:
            await self._send(lambda id: self._post(request, decision, by, id, fields))
        else:
            decide = getattr(self.client, decision)
            await self._send(lambda id: decide(request.id, by=by, groups=GROUPS.get(by, []), id=id, **fields))

    async def _post(self, request, verb, by, id, fields):
        headers = {"Authorization": f"Bearer {self.world.tokens[by]}", "Idempotency-Key": id}
        path = f"/api/approvals/{quote(request.id, safe='')}/{verb}"
        # The server files a key under a digest, so the comment is what finds this signal in the trail.
        response = await self.world.http.post(path, json={**fields, "comment": id}, headers=headers)
        if response.status_code in (202, 503):
            raise Unavailable(response.text)
        gone = response.status_code == 404 and self.kind == "deleted"
        assert gone or response.status_code in (200, 403, 409, 410), response.text
        return response.status_code == 200

    async def _send(self, send):
        label = next(self._labels)

        async def once():
            try:
                self.told[label].add(await send(label) is not False)
            except Refused:
                self.told[label].add(False)

        await self._twice(once)

    async def _twice(self, call):
        """Sometimes a double click."""
        await asyncio.gather(*(insist(call) for _ in range(1 + (self.random.random() < 0.3))))
