import argparse
import asyncio
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.compare import ENGINES
from gatepost.temporal.devserver.server import DevServer, free_port

parser = argparse.ArgumentParser("python -m benchmarks", description="Each runs on a Temporal server of its own.")
commands = parser.add_subparsers(dest="name", required=True)
compare = commands.add_parser("compare", help="gatepost against the other engines")
compare.add_argument("--rounds", type=int, default=5)
compare.add_argument("--only", nargs="+", choices=ENGINES)
compare.add_argument("--plot", metavar="FILE")
compare.add_argument("--workers", type=int, default=0, help="processes of their own; by default one in the client's")
aims = commands.add_parser("aims", help="the ratios that gatepost is tuned for")
aims.add_argument("--rounds", type=int, default=5)
aims.add_argument("--waiters", type=int, default=5_000)
waiting = commands.add_parser("waiting", help="many waiting runs, and the inbox")
for command in (aims, waiting):
    command.add_argument("--runs", type=int, default=100_000, help="the most that wait; they take an hour to open")
    command.add_argument("--directory", type=Path, help="keeps the waiting runs for the next time")
commands.add_parser("long_runs", help="ten times the steps").add_argument("--steps", type=int, default=10_000)
commands.add_parser("costs", help="where a gate run spends CPU").add_argument("--rounds", type=int, default=3)
gate = commands.add_parser("mcp_gate", help="what /mcp adds to a low-risk call, alone and beside held calls")
gate.add_argument("--calls", type=int, default=200)
gate.add_argument("--held", type=int, default=200)
evidence = commands.add_parser("evidence", help="how soon large previews and parameters are drawn")
evidence.add_argument("--rounds", type=int, default=3)
report = commands.add_parser("report", help="the memory of a report of decisions, against one of a tenth of them")
report.add_argument("--decisions", type=int, default=10_000)
commands.add_parser("stored_bytes", help="how a history grows with votes and with large values")
streaming = commands.add_parser("streaming", help="how soon a chunk arrives, and what streaming stores")
streaming.add_argument("--short", type=int, default=30)
against = commands.add_parser("against", help="this code against an earlier commit, taking turns")
against.add_argument("commit")
against.add_argument("--rounds", type=int, default=6)
many = commands.add_parser("many_clients", help="many answers to one run, and a decision beside many waiters")
many.add_argument("--waiters", type=int, default=5_000)
many.add_argument("--rounds", type=int, default=5)
commands.add_parser("sizing", help="what one run costs Temporal, and how quickly the command starts")


async def main(options):
    benchmark = getattr(import_module(f"benchmarks.{options.name}"), options.name)
    with tempfile.TemporaryDirectory() as directory:
        async with DevServer(directory, port=free_port(), ui_port=None) as server:
            await benchmark(server, options)


asyncio.run(main(parser.parse_args()))
