"""Runs our programs as a user does: real processes, through pipes or on a pseudo-terminal."""

import asyncio
import json
import os
import pty
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.stages import eventually

ROOT = Path(__file__).parent.parent.parent
GATEPOST = (sys.executable, "-m", "gatepost.cli")
PATIENCE = 120


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Shell:
    """Its processes work in `cwd`, on the server and task queue of `client`."""

    def __init__(self, cwd, client=None, *, patience=PATIENCE, **env):
        self.cwd, self.client, self._patience = cwd, client, patience
        self.env = {**os.environ, "PYTHONPATH": str(ROOT), **env}
        if client:
            self.env["TEMPORAL_ADDRESS"] = client.temporal.service_client.config.target_host
            self.env["GATEPOST_TASK_QUEUE"] = client.task_queue

    async def __call__(self, *args, code=0):
        return await self.run(*GATEPOST, *args, code=code)

    async def run(self, *command, code=0, stdin=b""):
        options = {"capture_output": True, "cwd": self.cwd, "env": self.env, "timeout": self._patience}
        done = await asyncio.to_thread(subprocess.run, command, input=stdin, **options)
        finished = Finished(done.returncode, done.stdout.decode(), done.stderr.decode())
        assert finished.code == code, finished
        return finished

    @asynccontextmanager
    async def open(self, *command, terminal=False):
        """A process to talk to, with stdout and stderr as one stream. It does not outlive the block."""
        ours, theirs = pty.openpty() if terminal else os.pipe()
        os.set_blocking(ours, False)
        stdin = theirs if terminal else subprocess.DEVNULL
        with subprocess.Popen(command, stdin=stdin, stdout=theirs, stderr=theirs, cwd=self.cwd, env=self.env) as child:
            os.close(theirs)
            try:
                yield Session(child, ours)
            finally:
                child.kill()
                os.close(ours)


class Session:
    def __init__(self, process, descriptor):
        self.process, self._descriptor, self._read = process, descriptor, b""

    @property
    def screen(self):
        with suppress(OSError):
            while more := os.read(self._descriptor, 65536):
                self._read += more
        return self._read.decode(errors="replace")

    def type(self, line):
        os.write(self._descriptor, f"{line}\n".encode())

    async def shows(self, text):
        async def look():
            ended = self.process.poll() is not None
            assert text in self.screen or not ended, self.screen
            return text in self.screen

        await eventually(look, PATIENCE)

    async def exited(self):
        async def look():
            return self.screen is not None and self.process.poll() is not None

        await eventually(look, PATIENCE)
        return self.process.returncode
