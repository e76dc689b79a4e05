"""The ratios that gatepost is tuned for, each beside its aim."""

from pathlib import Path
from statistics import median

from benchmarks import many_clients, waiting
from benchmarks.compare import Trial, measure

LAYOUTS = {0: "one process", 1: "separate processes", 2: "two workers"}


async def aims(server, options):
    print("| | Measured | Hand-written floor | Aim |\n|---|---|---|---|", flush=True)
    for part in (_against_plugin, _long_inbox, _many_clients):
        for row in await part(server, options):
            print(f"| {' | '.join(row)} |", flush=True)


async def _against_plugin(server, options):
    trials = [Trial(name, 0) for name in ("gatepost", "plugin")]
    trials += [Trial(name, 0, chat=False) for name in ("gatepost-local", "floor", "floor-local")]
    trials += [Trial(name, 1, chat=False) for name in ("gatepost", "plugin", "gatepost-local", "floor")]
    trials += [Trial(name, 2, chat=False) for name in ("gatepost", "plugin")]
    rounds = {trial[:2]: found for trial, found in (await measure(server, trials, options.rounds)).items()}

    def pair(key, engine, workers=0):
        return [median(each[key] for each in rounds[name, workers]) for name in (engine, "plugin")]

    def row(what, key, unit, engine, workers, aim):
        floor = engine.replace("gatepost", "floor")
        reached = _times(*pair(key, floor, workers)) if (floor, workers) in rounds else ""
        return f"{what}, {LAYOUTS[workers]}", _ratio(*pair(key, engine, workers), unit), reached, aim

    gate, local, resume = "gate against the plugin", "With local nodes", "Time from resume to done"
    return [
        row(gate, "gate_per_s", "runs/s", "gatepost", 0, "1.1x or more"),
        row(gate, "gate_per_s", "runs/s", "gatepost", 1, "1x or more"),
        row(gate, "gate_per_s", "runs/s", "gatepost", 2, ""),
        row(local, "gate_per_s", "runs/s", "gatepost-local", 0, "2x or more"),
        row(local, "gate_per_s", "runs/s", "gatepost-local", 1, ""),
        row(resume, "resume_ms", "ms", "gatepost", 0, "1x or less"),
        row(resume, "resume_ms", "ms", "gatepost", 1, ""),
        ("chat200, the plugin's time against ours", _ratio(*pair("chat_s", "gatepost")[::-1], "s"), "", "1.5x or more"),
        ("chat200, its bytes against ours", _ratio(*pair("chat_mb", "gatepost")[::-1], "MB"), "", "44x or more"),
    ]


async def _long_inbox(server, options):
    found = await waiting.figures(options.directory or Path(server.directory, "waiting"), runs=options.runs)
    few, some, many = found["sizes"]

    def row(what, key, base, unit, aim):
        return f"{what}, {many:,} waiting against {base:,}", _ratio(found[key][many], found[key][base], unit), "", aim

    return [
        row("First inbox page, cold", "first_page_ms", few, "ms", "2x and 500 ms or less"),
        row("Memory of the worker", "worker_mb", some, "MB", "flat"),
        row("Memory of the server process", "server_mb", some, "MB", "flat"),
    ]


async def _many_clients(server, options):
    found = await many_clients.figures(server, options.waiters, options.rounds)

    def row(what, more, fewer, unit, aim):
        return what, _ratio(found[f"{more}, {unit}"], found[f"{fewer}, {unit}"], unit), "", aim

    beside = f"A decision beside {options.waiters:,} waiters, against none"
    return [
        row("300 answers in one run, against 30", "300 answers", "30 answers", "s", "12x or less"),
        row("The bytes of 100 votes, against 10", "100 votes", "10 votes", "KB", "12x or less"),
        row(beside, "decision beside waiters", "decision alone", "ms", "2x or less"),
    ]


def _times(one, other):
    return f"{one / other:.3g}x" if one >= other else f"{one / other:.2f}x"


def _ratio(one, other, unit):
    return f"{_times(one, other)} ({_figure(one)} against {_figure(other)} {unit})"


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
