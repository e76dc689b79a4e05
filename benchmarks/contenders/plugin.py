from contextlib import asynccontextmanager
from datetime import timedelta

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from temporalio import workflow
from temporalio.langgraph import LangGraphPlugin, graph

from benchmarks.contenders.lang_graphs import graphs, thread
from benchmarks.contenders.on_temporal import Pausing, Workflows, connected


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
async def serve(address, variant, queue=None, *, works=True):
    plugin = LangGraphPlugin(graphs=graphs({"execute_in": "activity", "start_to_close_timeout": timedelta(minutes=1)}))
    async with connected(address, queue, works, workflows=[Gate, Chat], plugins=[plugin]) as (client, queue):
        yield Workflows(client, queue, "Ship it?")
