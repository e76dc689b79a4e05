"""Runs that more people act on than their reviewers: operators who race, and an agent that repeats its call."""

import asyncio
import time
from contextlib import suppress

from gatepost import NotFound, Unavailable, WrongStatus
from tests.chaos.goods import Delivered
from tests.chaos.people import Errand, insist
from tests.chaos.reviewers import SHARING, Granted, Staged

RETRIES = 4


class Retried(Errand):
    """Two operators retry each failure. One is far away, so the run may move on before that retry arrives."""

    retries = 0

    async def _revive(self, run):
        if run.status != "failed" or self.retries == RETRIES:
            return False
        self.retries += 1
        self._meanwhile(self._retry(self.world.far_client, "far"))
        await asyncio.sleep(self.world.FAR * self.random.choice([1.1, 1.1, 3]))
        await self._retry(self.client, "near")
        return True

    async def _retry(self, client, by):
        with suppress(WrongStatus):
            await insist(lambda: client.retry(self.run_id, by=by))


class Interrupted(Errand):
    """Two operators delete or cancel the run, just as its first request is approved."""

    interrupted = False

    async def _review(self, request):
        if not self.interrupted:
            self.interrupted = True
            operation = self._delete if self.kind == "deleted" else self._cancel
            self._meanwhile(operation(self.world.far_client, 0))
            # The far operator has seen the request open by now, and what it sends next is still on its way.
            await asyncio.sleep(self.world.FAR * self.random.choice([0, 1.1, 2.7]))
            if self.random.random() < 0.6:
                self._meanwhile(operation(self.client, self.random.uniform(0, 0.3)))
        await super()._review(request)

    async def _cancel(self, client, after):
        await asyncio.sleep(after)
        await insist(lambda: client.cancel(self.run_id, by="olga"))

    async def _delete(self, client, after):
        await asyncio.sleep(after)
        try:
            await client.delete(self.run_id)
        except (WrongStatus, NotFound):
            self.deletes.append("refused")
        except Unavailable:
            self.deletes.append("unsure")
        else:
            self.deletes.append("returned")
            self.deleted_at = self.deleted_at or time.time()


class Called(Errand):
    """A direct call, made several times under one id, through the client and over HTTP."""

    PARAMS = {"item": "only", "amount": 100}

    async def run(self):
        await super().run()
        await self._call(self.random.choice([self._by_client, self._by_http]))

    async def _start(self):
        self._meanwhile(self._call(self._by_client))
        self._meanwhile(self._call(self._by_http))
        await self.client.propose("pay", self.PARAMS, run_id=self.run_id, by="sam")

    async def _call(self, how):
        while (outcome := await insist(how)) is None:
            await asyncio.sleep(1)
        self.outcomes.append(outcome)

    async def _by_client(self):
        return (await self.client.call("pay", self.PARAMS, run_id=self.run_id, by="sam")).model_dump(mode="json")

    async def _by_http(self):
        headers = {"Authorization": f"Bearer {self.world.tokens['sam']}"}
        body = {"params": self.PARAMS, "run_id": self.run_id}
        response = await self.world.http.post("/api/actions/pay", json=body, headers=headers)
        if response.status_code == 503:
            raise Unavailable(response.text)
        assert response.status_code == 200, response.text
        return response.json()["outcome"]


PLAIN = [(Errand, kind) for kind in ["pay", "big", "soon", "gate", "chat", "fan", "allow"]]
ERRANDS = [*PLAIN, *2 * [(Retried, "flaky"), (Interrupted, "deleted"), (Called, "call")], (Interrupted, "cancelled")]
ERRANDS += [*2 * [(Staged, "staged")], *SHARING * [(Granted, "granted")], *2 * [(Delivered, "goods")]]
