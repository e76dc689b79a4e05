"""The processes under chaos, and the ways to hurt them."""

import asyncio
import signal
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count

import httpx

from gatepost import Client
from gatepost.server.tokens import new_token
from gatepost.temporal.devserver.server import free_port
from tests.chaos.app import ledger
from tests.chaos.people import DEPUTIES, GROUPS, insist
from tests.chaos.wire import Wire
from tests.processes import WorkerProcess, http_process, kill_server, private_server
from tests.signing.parts import Keyring

APP = "tests.chaos.app:app"


class World:
    """Two workers and an HTTP server, each behind a wire of its own, and Temporal.

    `far_client` is an operator's, whose wire takes `FAR` seconds each way. `kills` has when each worker was killed.
    `grants` are tasks that give each grant's id and bounds, and `sharers` numbers the runs that race for them.
    If `signed`, the clients and the server have a key, and the workers take nothing else.
    """

    FAR = 1.5

    def __init__(self, directory, *, signed):
        self._keys = Keyring(directory) if signed else None
        self.directory, self.ledger = directory, directory / "ledger.db"
        self.done, self.kills = Counter(), []
        self.grants, self.sharers = [], count()
        self._port, self._web = free_port(), AsyncExitStack()
        made = {name: new_token(name, ["review"], GROUPS.get(name, [])) for name in [*GROUPS, *DEPUTIES.values()]}
        made["sam"] = new_token("sam", ["start"])
        self.tokens = {name: token for name, (token, _) in made.items()}
        self._entries = " ".join(entry for _, entry in made.values())

    @asynccontextmanager
    async def running(self):
        ledger("PRAGMA journal_mode = WAL", path=self.ledger)
        ledger("CREATE TABLE payments (run, item, amount, time, worker)", path=self.ledger)
        ledger("CREATE TABLE began (worker, time)", path=self.ledger)
        ledger("CREATE TABLE tries (run, node)", path=self.ledger)
        ledger("CREATE TABLE heard (run, seq)", path=self.ledger)
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            self._server = await enter(private_server(self.directory))
            key = self._keys and self._keys["inbox"]
            self.client = await Client.connect(self._server.address, signing_key=key)
            self._wires = [await enter(Wire(self._server.address)) for _ in range(3)]
            far = await enter(Wire(self._server.address))
            self.far_client, far.delay = await Client.connect(far.address, signing_key=key), self.FAR
            env = {"CHAOS_LEDGER": self.ledger, "GATEPOST_ROLLOVER_EVENTS": 40}
            env |= {"GATEPOST_TRUSTED_KEYS": self._keys.trusted} if self._keys else {}
            self.workers = [
                await enter(
                    WorkerProcess(APP, self.client, env=env | {"TEMPORAL_ADDRESS": wire.address, "CHAOS_WORKER": name})
                )
                for name, wire in zip("ab", self._wires, strict=False)
            ]
            self.http = await enter(httpx.AsyncClient(base_url=f"http://127.0.0.1:{self._port}", timeout=60))
            await enter(self._web)
            await self._start_web()
            yield self

    async def hurt(self, what, random):
        """It returns when what was hurt is back."""
        self.done[what] += 1
        if what == "stall":
            await random.choice(self._wires).stall(random.choice([1, 3, 12]))
        elif what == "slow":
            await random.choice(self._wires).slow(random.choice([0.1, 0.75]), 8)
        elif what == "freeze":
            await self._freeze(random.choice([16, 24]))
        elif what == "worker":
            worker = random.choice(self.workers)
            self.kills.append((worker.env["CHAOS_WORKER"], time.time()))
            await worker.restart()
        elif what == "http":
            await self._web.aclose()
            await self._start_web()
        else:
            await kill_server(self._server)
            await asyncio.sleep(random.uniform(0, 3))
            await self._server.start()
        assert all(worker.alive for worker in self.workers), "a worker died by itself"

    async def _freeze(self, seconds):
        """Temporal gives an action up after ten seconds without a heartbeat."""
        worker = await self._about_to_pay()
        worker.send(signal.SIGSTOP)
        try:
            await asyncio.sleep(seconds)
        finally:
            worker.send(signal.SIGCONT)
        await asyncio.sleep(3)  # a kill at once would excuse it from reporting

    async def _about_to_pay(self):
        """The next worker to begin an action, or the first one if none does soon."""
        since, name = time.time(), "a"
        with suppress(TimeoutError):
            async with asyncio.timeout(20):
                while not (rows := ledger("SELECT worker FROM began WHERE time > ?", since, path=self.ledger)):
                    await asyncio.sleep(0.05)
                name = rows[0][0]
        return next(worker for worker in self.workers if worker.env["CHAOS_WORKER"] == name)

    async def _start_web(self):
        where = self.directory, self._wires[2].address, self.client.task_queue, self._entries
        settings = {"GATEPOST_REQUESTS_PER_MINUTE": 10**6}
        settings |= {"GATEPOST_SIGNING_KEY": self._keys["inbox"]} if self._keys else {}
        await self._web.enter_async_context(http_process(*where, port=self._port, **settings))
        async with asyncio.timeout(90):
            await insist(lambda: self.http.get("/api/approvals"))
