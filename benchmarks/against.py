"""This code against an earlier commit. They take turns at each measurement, so that a noisy machine slows both."""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
TURNS = {"gate": 1, "resume": 12, "chat": 2}
LABELS = {"gate": "gate, 128 runs", "resume": "resume to done", "chat": "chat200"}


async def against(server, options):
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", options.commit], cwd=HERE.parent)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        print(f"| ms | {options.commit} | now | median ratio of a pair |\n|---|---|---|---|")
        for variant, nodes in {"-": "", "local": ", local nodes"}.items():
            pair = [await _started(tree, server.address, variant) for tree in (earlier, str(HERE.parent))]
            for work, turns in TURNS.items():
                times = [await _turn(pair, work, number) for number in range(turns * options.rounds)]
                before, now = (1000 * median(each) for each in zip(*times, strict=True))
                ratio = median(second / first for first, second in times)
                print(f"| {LABELS[work]}{nodes} | {before:,.0f} | {now:,.0f} | {ratio:.2f} |", flush=True)
            for process in pair:
                process.kill()
                await process.wait()


async def _started(tree, address, variant):
    command = [sys.executable, HERE / "turns.py", address, variant]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*command, cwd=tree, env=os.environ | {"PYTHONPATH": tree}, **pipes)
    await process.stdout.readline()
    return process


async def _turn(pair, work, number):
    seconds = {}
    for process in pair[:: 1 if number % 2 else -1]:
        process.stdin.write(f"{work}\n".encode())
        seconds[process] = float(await process.stdout.readline())
    return [seconds[process] for process in pair]
