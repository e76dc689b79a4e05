from contextlib import asynccontextmanager

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.types import Command
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.contenders import STEPS
from benchmarks.contenders.lang_graphs import graphs, thread
from benchmarks.postgres import row_bytes


class LangGraph:
    """`durability="sync"` stores each step before the next begins, as the other engines do."""

    def __init__(self, url, saver):
        self.url = url
        self.graphs = {name: graph.compile(checkpointer=saver) for name, graph in graphs({}).items()}

    async def pause(self, id):
        assert "__interrupt__" in await self._run("gate", {"messages": ["Ship it?"]}, id)

    async def resume(self, id):
        assert (await self._run("gate", Command(resume="approve"), id))["messages"][-1] == "done"

    async def chat(self, id):
        assert len((await self._run("chat", {"messages": []}, id))["messages"]) == STEPS

    async def stored(self, id):
        return await row_bytes(self.url, "public", "thread_id", id)

    def _run(self, name, input, id):
        return self.graphs[name].ainvoke(input, thread(id), durability="sync")


@asynccontextmanager
async def serve(url, variant):
    options = {"autocommit": True, "row_factory": dict_row}
    async with AsyncConnectionPool(url, min_size=8, kwargs=options, open=False) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        yield LangGraph(url, saver)
