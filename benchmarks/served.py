"""A worker in a process of its own, so that its memory and CPU can be watched."""

import asyncio
import os
import subprocess
import sys
from contextlib import contextmanager

import psutil

from gatepost import Client, Worker
from gatepost.loading import load_app


@contextmanager
def worker_process(app, client, **settings):
    env = {
        "TEMPORAL_ADDRESS": client.temporal.service_client.config.target_host,
        "GATEPOST_TASK_QUEUE": client.task_queue,
    }
    command = [sys.executable, "-m", "benchmarks.served", app]
    with psutil.Popen(command, env=os.environ | env | settings, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def megabytes(process):
    return process.memory_info().rss / 1e6


async def _serve(app):
    async with Worker(load_app(app), await Client.connect()):
        print("serving", flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1]))
