"""What the tests of listeners share, and an app for a worker that gets killed."""

import asyncio
import os
from pathlib import Path

from gatepost import App, Graph, Result
from tests.stages import eventually


async def gate(ctx):
    return Result.done("through") if ctx.reply and ctx.reply.approved else Result.interrupted("Go on?")


def gated():
    return Graph("gated").add_node("gate", gate)


async def until(look, seconds=60):
    async def looked():
        return look()

    return await eventually(looked, seconds)


async def note(event):
    with Path(os.environ["HEARD"]).open("a") as file:
        print(event.seq, file=file)
    if event.kind == os.environ.get("HANG_ON"):
        await asyncio.Event().wait()


app = App(gated(), listeners=[note])
