"""A TCP relay on loopback that can hold all its connections still, as a bad network would."""

import asyncio
from contextlib import suppress


class Wire:
    def __init__(self, address):
        self._host, _, self._port = address.rpartition(":")
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._relays = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays)

    async def stall(self, seconds):
        self._flowing.clear()
        try:
            await asyncio.sleep(seconds)
        finally:
            self._flowing.set()

    async def _relay(self, reader, writer):
        self._relays.add(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(self._host, int(self._port))
            await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        writer.close()
        self._relays.discard(asyncio.current_task())

    async def _pump(self, reader, writer):
        try:
            with suppress(OSError):
                while data := await reader.read(1 << 16):
                    await self._flowing.wait()
                    writer.write(data)
                    await writer.drain()
        finally:
            writer.close()
