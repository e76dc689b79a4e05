"""gatepost against the other engines: one server, one set of flags, rounds interleaved, medians."""

import json
import subprocess
import sys
from contextlib import nullcontext
from statistics import median
from typing import NamedTuple

from benchmarks.postgres import postgres

ENGINES = {
    "gatepost": ("gatepost", "on_gatepost", "-"),
    "gatepost-local": ("gatepost, local nodes", "on_gatepost", "local"),
    "plugin": ("Temporal's LangGraph plugin", "plugin", "-"),
    "hand": ("Hand-written workflow", "by_hand", "-"),
    "hand-local": ("Hand-written, local activities", "by_hand", "local"),
    "floor": ("Hand-written, with inbox and receipts", "floor", "-"),
    "floor-local": ("The same, local activities", "floor", "local"),
    "langgraph": ("LangGraph on PostgreSQL", "on_langgraph", "postgres"),
    "dbos": ("DBOS on PostgreSQL", "on_dbos", "postgres"),
}
COLUMNS = {
    "gate_per_s": "gate, runs/s",
    "resume_ms": "resume to done, ms",
    "chat_s": "chat200, s",
    "chat_mb": "chat200, MB stored",
}


class Trial(NamedTuple):
    """With no `workers`, the worker is in the client's process."""

    engine: str
    workers: int = 0
    chat: bool = True


async def compare(server, options):
    names = [name for name in options.only or ENGINES if not (options.workers and ENGINES[name][2] == "postgres")]
    trials = await measure(server, [Trial(name, options.workers) for name in names], options.rounds)
    rounds = {ENGINES[trial.engine][0]: found for trial, found in trials.items()}
    print(f"| | {' | '.join(COLUMNS.values())} |\n|---{'|---' * len(COLUMNS)}|")
    for label, found in rounds.items():
        print(f"| {label} | {' | '.join(_cell([each[key] for each in found]) for key in COLUMNS)} |")
    if options.plot:
        _plot(rounds, options.plot)


async def measure(server, trials, rounds):
    """The figures of each trial, round by round."""
    found = {trial: [] for trial in trials}
    with postgres() if any(ENGINES[trial.engine][2] == "postgres" for trial in trials) else nullcontext() as database:
        for number in range(rounds):
            # Each round starts with another engine, since the server slows a little as it fills.
            first = number * len(trials) // rounds
            for trial in trials[first:] + trials[:first]:
                found[trial].append(_run(trial, server.address, database))
                print(f"round {number + 1}: {trial}: {found[trial][-1]}", file=sys.stderr)
    return found


def _run(trial, address, database):
    _, module, variant = ENGINES[trial.engine]
    command = [
        sys.executable,
        "-m",
        "benchmarks.trial",
        module,
        variant,
        database if variant == "postgres" else address,
    ]
    command += ["--workers", str(trial.workers), *(["--chat"] if trial.chat else [])]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def _cell(values):
    low, middle, high = (f"{value:.3g}" for value in (min(values), median(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def _plot(rounds, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.2), layout="constrained")
    colours = ["#0b6e4f" if label.startswith("gatepost") else "#9aa5b1" for label in rounds]
    for axes, (key, title) in zip(figure.subplots(1, len(COLUMNS), sharey=True), COLUMNS.items(), strict=True):
        values = [median(each[key] for each in found) for found in rounds.values()]
        axes.bar_label(axes.barh(list(rounds), values, color=colours), fmt="%.3g", padding=3)
        axes.set_title(f"{title}\n({'more' if key == 'gate_per_s' else 'less'} is better)", fontsize=10, loc="left")
        axes.set(xticks=[], xlim=(0, 1.2 * max(values)), ylim=(len(rounds) - 0.4, -0.6))
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)
