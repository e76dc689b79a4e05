from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import activity, workflow

from benchmarks.contenders import STEPS, next_message
from benchmarks.contenders.on_temporal import Pausing, Workflows, connected


@activity.defn
async def plan(text: str) -> str:
    return "planned"


@activity.defn
async def gate(reply: str) -> bool:
    return reply == "approve"


@activity.defn
async def execute(text: str) -> str:
    return "done"


@activity.defn
async def talk(messages: list) -> str:
    return next_message(messages)


ACTIVITIES = [plan, gate, execute, talk]


def step(local, function, argument):
    run = workflow.execute_local_activity if local else workflow.execute_activity
    return run(function, argument, start_to_close_timeout=timedelta(minutes=1))


@workflow.defn(sandboxed=False)
class Gate(Pausing):
    @workflow.run
    async def run(self, local: bool) -> str:
        planned = await step(local, plan, "Ship it?")
        while not await step(local, gate, self.reply or ""):
            self.asked, self.reply = True, None
            await workflow.wait_condition(lambda: self.reply is not None)
        return await step(local, execute, planned)


@workflow.defn(sandboxed=False)
class Chat:
    @workflow.run
    async def run(self, local: bool) -> int:
        messages = []
        for _ in range(STEPS):
            messages.append(await step(local, talk, messages))
        return len(messages)


@asynccontextmanager
async def serve(address, variant, queue=None, *, works=True):
    async with connected(address, queue, works, workflows=[Gate, Chat], activities=ACTIVITIES) as (client, queue):
        yield Workflows(client, queue, variant == "local")
