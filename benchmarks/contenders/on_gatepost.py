from contextlib import asynccontextmanager, nullcontext
from uuid import uuid4

from benchmarks.contenders import STEPS, next_message
from benchmarks.sizes import history_bytes
from gatepost import App, Client, Graph, Result, Worker


async def plan(ctx):
    return Result.done("planned")


async def gate(ctx):
    return Result.done("approved") if ctx.reply and ctx.reply.approved else Result.interrupted("Approve?")


async def execute(ctx):
    return Result.done("done")


async def talk(ctx):
    return Result.done(next_message(message.text for message in ctx.messages))


def gate_graph(local=False):
    graph = Graph("gate")
    for node in (plan, gate, execute):
        graph.add_node(node.__name__, node, local=local)
    return graph.add_edge("plan", "gate").add_edge("gate", "execute")


app = App(gate_graph())


class Gatepost:
    def __init__(self, client):
        self.client = client

    async def pause(self, id):
        assert (await self.client.invoke("gate", "Ship it?", run_id=id)).status == "waiting"

    async def resume(self, id):
        assert (await self.client.resume(id, "approve")).text == "done"

    async def chat(self, id):
        assert len((await self.client.invoke("chat", run_id=id)).messages) == STEPS

    async def stored(self, id):
        return await history_bytes(self.client.temporal, id)


@asynccontextmanager
async def serve(address, variant, queue=None, *, works=True):
    local = variant == "local"
    chat = Graph("chat", max_steps=STEPS).add_node("talk", talk, local=local)
    chat.add_edge("talk", "talk", when=lambda ctx: len(ctx.messages) < STEPS)
    client = await Client.connect(address, task_queue=queue or uuid4().hex)
    async with Worker(App(gate_graph(local), chat), client) if works else nullcontext():
        yield Gatepost(client)
