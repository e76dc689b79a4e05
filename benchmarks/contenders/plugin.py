from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import uuid4

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from temporalio import workflow
from temporalio.client import Client
from temporalio.langgraph import LangGraphPlugin, graph
from temporalio.worker import Worker

from benchmarks.contenders.lang_graphs import graphs, thread
from benchmarks.contenders.on_temporal import Pausing, Workflows


@workflow.defn(sandboxed=False)
class Gate(Pausing):
    @workflow.run
    async def run(self, text: str) -> str:
        compiled = graph("gate").compile(checkpointer=InMemorySaver())
        await compiled.ainvoke({"messages": [text]}, thread("1"))
        self.asked = True
        await workflow.wait_condition(lambda: self.reply is not None)
        return (await compiled.ainvoke(Command(resume=self.reply), thread("1")))["messages"][-1]


@workflow.defn(sandboxed=False)
class Chat:
    @workflow.run
    async def run(self, text: str) -> int:
        return len((await graph("chat").compile().ainvoke({"messages": []}, thread("1")))["messages"])


@asynccontextmanager
async def serve(address, variant):
    plugin = LangGraphPlugin(graphs=graphs({"execute_in": "activity", "start_to_close_timeout": timedelta(minutes=1)}))
    client, queue = await Client.connect(address), uuid4().hex
    async with Worker(client, task_queue=queue, workflows=[Gate, Chat], plugins=[plugin]):
        yield Workflows(client, queue, "Ship it?")
