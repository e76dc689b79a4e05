from contextlib import asynccontextmanager

from dbos import DBOS, SetWorkflowID

from benchmarks.contenders import STEPS, next_message
from benchmarks.postgres import row_bytes


@DBOS.step()
async def say(text):
    return text


@DBOS.step()
async def gate(reply):
    return reply == "approve"


@DBOS.step()
async def talk(messages):
    return next_message(messages)


@DBOS.workflow()
async def gated():
    await say("planned")
    reply = ""
    while not await gate(reply):
        await DBOS.set_event_async("paused", True)
        reply = await DBOS.recv_async(timeout_seconds=600)
    return await say("done")


@DBOS.workflow()
async def chat():
    messages = []
    for _ in range(STEPS):
        messages.append(await talk(messages))
    return len(messages)


class Dbos:
    def __init__(self, url):
        self.url, self.handles = url, {}

    async def pause(self, id):
        with SetWorkflowID(id):
            self.handles[id] = await DBOS.start_workflow_async(gated)
        assert await DBOS.get_event_async(id, "paused")

    async def resume(self, id):
        await DBOS.send_async(id, "approve")
        assert await self.handles.pop(id).get_result() == "done"

    async def chat(self, id):
        with SetWorkflowID(id):
            assert await chat() == STEPS

    async def stored(self, id):
        return await row_bytes(self.url, "dbos", "workflow_uuid", id)


@asynccontextmanager
async def serve(url, variant):
    DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR"})
    DBOS.launch()
    yield Dbos(url)
