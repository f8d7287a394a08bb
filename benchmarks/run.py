"""Whole-process time and peak memory, each against a yardstick measured in the same run.

python -m benchmarks.run startup files scaling
python -m benchmarks.run files --cluster dump.json --now 2026-09-15T12:00:00Z
python -m benchmarks.run startup files --against 76a61f8
KUBEBUILDER_ASSETS=... python -m benchmarks.run live
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import checkouts, generate
from tests.support import objects
from tests.support.apiserver import ApiServer, binary

PLUGIN = str(Path(sys.executable).with_name("kubectl-consolidate"))
PRICES = Path(__file__).parents[1] / "tests" / "conformance" / "metrics.txt"
QUICK_COMMANDS = (["--help"], ["version"], ["__complete", "why", "--no"])
Command = Sequence[str | Path]


class Cost(NamedTuple):
    seconds: float
    mib: float
    cpu_seconds: float


def measure(command: Command, runs: int = 1, env: Mapping[str, str] | None = None) -> Cost:
    """The fastest run, since noise only adds time."""
    costs = []
    for _ in range(runs):
        with tempfile.TemporaryFile() as errors:
            started = time.perf_counter()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env=env)
            _, status, usage = os.wait4(process.pid, 0)
            costs.append(Cost(time.perf_counter() - started, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime))
            if status:
                errors.seek(0)
                sys.exit(f"{' '.join(map(str, command))} failed: {errors.read().decode()}")
    return min(costs)


def show(work: str, cost: Cost, yardstick: Cost | None = None, target: str = "") -> None:
    ratios = (
        f"{cost.seconds / yardstick.seconds:6.2f}x time {cost.mib / yardstick.mib:5.2f}x memory" if yardstick else ""
    )
    print(f"{work:44} {cost.seconds:8.3f} s {cost.mib:6.0f} MiB  {ratios}  {target}".rstrip(), flush=True)


def dump_of(nodes: int, folder: Path, draining: int = generate.DRAINING_NODES) -> Path:
    path = folder / f"{nodes}-nodes-{draining}-draining.json"
    if not path.exists():
        generate.write(nodes, path.with_suffix(".part"), draining=draining)
        path.with_suffix(".part").rename(path)
    return path


def a_candidate(inputs: Command) -> str:
    """A kept node: the most work for `why NODE`, which then tries fixes."""
    columns = "custom-columns=NODE:.node,VERDICT:.verdict"
    done = subprocess.run([PLUGIN, "why", "--all", "-o", columns, *inputs], capture_output=True, text=True, check=True)
    rows = [line.split() for line in done.stdout.splitlines()[1:]]
    return max(rows, key=lambda row: row[1] == "keep")[0]


def startup(_arguments: argparse.Namespace) -> None:
    bare = measure([sys.executable, "-c", "pass"], 30)
    show("python -c pass", bare)
    for words in QUICK_COMMANDS:
        show(" ".join(words), measure([PLUGIN, *words], 30), bare, "target 5x")
    show("demo", measure([PLUGIN, "demo"], 30), bare, "target 20x")


def clusters(arguments: argparse.Namespace) -> list[Path]:
    return arguments.cluster or [dump_of(nodes, arguments.folder) for nodes in (100, 1000)]


def files(arguments: argparse.Namespace) -> None:
    for path in clusters(arguments):
        inputs = ["-f", path, "--prices", PRICES, "--now", arguments.now]
        load = measure([sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", path], 3)
        show(f"json.load of {path.name}", load)
        show("  why NODE", measure([PLUGIN, "why", a_candidate(inputs), *inputs], 3), load, "target 1.25x")
        show("  why --all -o json", measure([PLUGIN, "why", "--all", "-o", "json", *inputs], 3), load, "target 3x")
        show("  plan -o json", measure([PLUGIN, "plan", "-o", "json", *inputs]), load, "target 15x")


def scaling(arguments: argparse.Namespace) -> None:
    per_pod = []
    for nodes, draining in ((1000, 2), (5000, 2), (5000, 10)):
        dump = dump_of(nodes, arguments.folder, draining)
        saved, inputs = dump.with_suffix(".snapshot"), ["-f", dump, "--prices", PRICES, "--now", arguments.now]
        show(f"snapshot of {dump.name}", measure([PLUGIN, "snapshot", saved, *inputs]))
        cost = measure([PLUGIN, "why", "--all", "-o", "json", "-f", saved])
        per_pod.append(cost.seconds / (nodes * generate.PODS_PER_NODE))
        ratio = f"{per_pod[-1] / per_pod[0]:.2f}x the time per pod  target 2x, under 2048 MiB"
        show("  why --all -o json from it", cost, target=ratio)


def live(arguments: argparse.Namespace) -> None:
    node = a_candidate(["-f", dump_of(1000, arguments.folder), "--prices", PRICES, "--now", arguments.now])
    with tempfile.TemporaryDirectory() as folder, ApiServer(Path(folder)) as server:
        server.install_crds()
        # Another process loads it, because a child's peak memory starts from its parent's.
        if not (loader := os.fork()):
            server.load(generate.generate(1000))
            os._exit(0)
        if os.waitpid(loader, 0)[1]:
            sys.exit("loading the cluster failed")
        env = server.environment()
        listing = measure([binary("kubectl"), "get", "pods", "-A", "-o", "json"], 2, env)
        show("kubectl get pods -A -o json, 1000 nodes", listing)
        why = measure([PLUGIN, "why", node, "--prices", PRICES, "--now", arguments.now], 2, env)
        show("  live why NODE", why, listing, "target 1x time, 0.5x memory")


class Row(NamedTuple):
    label: str
    words: Command
    runs: int


def startup_rows(_arguments: argparse.Namespace) -> Iterator[Row]:
    for words in (*QUICK_COMMANDS, ["demo"]):
        yield Row(" ".join(words), words, 30)


def file_rows(arguments: argparse.Namespace) -> Iterator[Row]:
    for path in clusters(arguments):
        inputs = ["-f", path, "--prices", PRICES, "--now", arguments.now]
        yield Row(f"{path.stem}: why NODE", ["why", a_candidate(inputs), *inputs], 3)
        yield Row(f"{path.stem}: why --all", ["why", "--all", "-o", "json", *inputs], 3)
        yield Row(f"{path.stem}: plan", ["plan", "-o", "json", *inputs], 1)


def compare(arguments: argparse.Namespace) -> None:
    """Measure this checkout beside another. They take turns, so that other load on the machine falls on both."""
    theirs = checkouts.prepare(checkouts.find(arguments.against, arguments.folder))
    ours = checkouts.prepare(checkouts.ROOT)
    print(f"{arguments.against} -> this checkout")
    print(f"{'':36}{'CPU seconds':>30}{'wall seconds':>30}")
    for suite in arguments.suites:
        for row in COMPARISONS[suite](arguments):
            before, after = [], []
            for _ in range(arguments.runs or row.runs):
                before.append(measure([*checkouts.START, *row.words], env=theirs))
                after.append(measure([*checkouts.START, *row.words], env=ours))
            cpu = change(min(cost.cpu_seconds for cost in before), min(cost.cpu_seconds for cost in after))
            wall = change(min(cost.seconds for cost in before), min(cost.seconds for cost in after))
            print(f"{row.label:36}{cpu:>30}{wall:>30}", flush=True)


def change(before: float, after: float) -> str:
    return f"{before:.3f} -> {after:.3f}  {after / before:.2f}x"


COMPARISONS = {"startup": startup_rows, "files": file_rows}
SUITES = {"startup": startup, "files": files, "scaling": scaling, "live": live}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--cluster", type=Path, action="append", help="a dump to use for `files`")
    parser.add_argument("--now", default=objects.NOW)
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks"), help="keeps the generated clusters")
    parser.add_argument("--against", metavar="CHECKOUT|REVISION", help="compare this checkout with that one")
    parser.add_argument("--runs", type=int, metavar="N", help="with --against, how often to run each command")
    parsed = parser.parse_args()
    if parsed.against and not set(parsed.suites) <= COMPARISONS.keys():
        parser.error(f"--against works with {' and '.join(COMPARISONS)}")
    if parsed.runs is not None and (parsed.runs < 1 or not parsed.against):
        parser.error("--runs needs --against, and a number of at least 1")
    parsed.folder.mkdir(parents=True, exist_ok=True)
    if parsed.against:
        compare(parsed)
    else:
        for suite in parsed.suites:
            SUITES[suite](parsed)
