"""An app that streams, and goes on only once the test has seen each chunk."""

import asyncio

from gatepost import App, Context, Graph, Result, action


class Writer:
    """Its first attempt writes "Dear Bob" and fails. The second writes `words`."""

    def __init__(self, words=("Dear ", "Ana")):
        self._seen = asyncio.Semaphore(0)
        self._attempts = iter([["Dear ", "Bob"], words])

        @action(risk="low")
        async def build(ctx: Context) -> str:
            await self._stream(ctx, words)
            return "built"

        self.app = App(Graph("letter").add_node("write", self._write), actions=[build])

    def saw(self):
        self._seen.release()

    async def _write(self, ctx):
        await self._stream(ctx, words := next(self._attempts))
        if "Bob" in words:
            raise ConnectionError("half way")
        return Result.done("Dear Ana.")

    async def _stream(self, ctx, words):
        for word in words:
            ctx.stream(word)
            await self._seen.acquire()
