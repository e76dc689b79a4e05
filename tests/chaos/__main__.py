import argparse
import asyncio
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from tests.chaos.storm import storm

DISRUPTIONS = {"worker": 35, "http": 10, "temporal": 5, "stall": 15, "slow": 15, "freeze": 15}

parser = argparse.ArgumentParser("python -m tests.chaos", description=sys.modules["tests.chaos"].__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--runs", type=int, default=1000)
parser.add_argument("--signed", action="store_true", help="with signed decisions")
for name, times in DISRUPTIONS.items():
    parser.add_argument(f"--{name}", type=int, default=times, metavar="TIMES", help=f"default: {times}")
options = parser.parse_args()

directory = Path(tempfile.mkdtemp(prefix="gatepost-chaos-"))
with (directory / "workers.log").open("w") as log, redirect_stdout(log):
    disruptions = {name: getattr(options, name) for name in DISRUPTIONS}
    found, seen = asyncio.run(
        storm(directory, seed=options.seed, runs=options.runs, disruptions=disruptions, signed=options.signed)
    )
for what, times in sorted(seen.items()):
    print(f"{times:7,}  {what}")
print(*found, f"{len(found)} faults in {options.runs:,} runs. The logs and the database are in {directory}.", sep="\n")
sys.exit(1 if found else 0)
