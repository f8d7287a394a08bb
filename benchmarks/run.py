"""Whole-process time and peak memory, each against a yardstick measured in the same run.

python -m benchmarks.run targets startup --against 814ada6
python -m benchmarks.run startup files scaling summary
python -m benchmarks.run files --cluster dump.json --now 2026-09-15T12:00:00Z
python -m benchmarks.run startup files --against HEAD
python krew/build.py --this-machine && python -m benchmarks.run archive
KUBEBUILDER_ASSETS=... python -m benchmarks.run live
"""

import argparse
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks import checkouts, generate
from tests.support import objects
from tests.support.apiserver import ApiServer, binary

PLUGIN = str(Path(sys.executable).with_name("kubectl-consolidate"))
PRICES = Path(__file__).parents[1] / "tests" / "conformance" / "metrics.txt"
LAST_RELEASE = "814ada6"
QUICK_COMMANDS = (["--help"], ["version"], ["__complete", "why", "--no"])
# The floor for any command. With the collector on, or the clean-up at exit, it would mostly measure those.
PARSE = [sys.executable, "-c", "import gc, json, os, sys; gc.disable(); x = json.load(open(sys.argv[1])); os._exit(0)"]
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


def dump_of(
    nodes: int, folder: Path, draining: int = generate.DRAINING_NODES, pods_per_node: int = generate.PODS_PER_NODE
) -> Path:
    path = folder / f"{nodes}-nodes-{nodes * pods_per_node}-pods-{draining}-draining.json"
    if not path.exists():
        generate.write(nodes, path.with_suffix(".part"), draining=draining, pods_per_node=pods_per_node)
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


def archive(_arguments: argparse.Namespace) -> None:
    """Measure the krew archive in dist/, through a symlink as krew runs it, in turns with the installed plugin."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-xzf", checkouts.ROOT / "dist/kubectl-consolidate.tar.gz", "-C", folder], check=True)
        link = Path(folder, "link")
        link.symlink_to(Path(folder, "kubectl-consolidate"))
        print(f"{'venv -> archive':28}{'CPU seconds':>26}{'wall seconds':>26}  target")
        for words in (*QUICK_COMMANDS, ["demo"]):
            venv, packed = zip(*((measure([PLUGIN, *words]), measure([link, *words])) for _ in range(20)), strict=True)
            cpu = change(min(cost.cpu_seconds for cost in venv), min(cost.cpu_seconds for cost in packed))
            print(f"{' '.join(words):28}{cpu:>26}{change(min(venv).seconds, min(packed).seconds):>26}  1x", flush=True)


def clusters(arguments: argparse.Namespace) -> list[Path]:
    return arguments.cluster or [dump_of(nodes, arguments.folder) for nodes in (100, 1000)]


def files(arguments: argparse.Namespace) -> None:
    for path in clusters(arguments):
        inputs = ["-f", path, "--prices", PRICES, "--now", arguments.now]
        load = measure([*PARSE, path], 3)
        show(f"parsing {path.name}", load)
        show("  why NODE", measure([PLUGIN, "why", a_candidate(inputs), *inputs], 3), load)
        show("  why --all -o json", measure([PLUGIN, "why", "--all", "-o", "json", *inputs], 3), load)
        plan = measure([PLUGIN, "plan", "-o", "json", *inputs])
        show("  plan -o json", plan, load)
        tune = measure([PLUGIN, "tune", "-o", "json", *inputs])
        show("    tune", tune, plan, f"{tune.cpu_seconds / plan.cpu_seconds:.2f}x CPU  target 2x")
        for change in ("consolidate-after=1m", "karpenter-version=1.0.0"):
            diff = measure([PLUGIN, "diff", "--what-if", change, *inputs])
            show(f"    diff {change}", diff, plan, f"{diff.cpu_seconds / plan.cpu_seconds:.2f}x CPU  target 2x")


def snapshot_of(nodes: int, draining: int, arguments: argparse.Namespace) -> Path:
    saved: Path = arguments.folder / f"{nodes}-nodes-{draining}-draining.snapshot"
    if not saved.exists():
        dump = dump_of(nodes, arguments.folder, draining)
        measure([PLUGIN, "snapshot", saved, "-f", dump, "--prices", PRICES, "--now", arguments.now])
        if nodes > 1000:
            dump.unlink()  # about a gigabyte, which nothing else reads
    return saved


def scaling(arguments: argparse.Namespace) -> None:
    small, large = (
        measure([PLUGIN, "why", "--all", "-o", "json", "-f", snapshot_of(nodes, draining, arguments)], runs)
        for nodes, draining, runs in ((1000, 2, 3), (5000, 10, 1))
    )
    show("why --all, 1,000 nodes", small)
    wall, cpu = large.seconds / small.seconds / 5, large.cpu_seconds / small.cpu_seconds / 5
    ratio = f"{wall:.2f}x the time per pod ({cpu:.2f}x CPU)  target 2x, under 2048 MiB"
    show("why --all, 5,000 nodes with ten draining", large, target=ratio)


def summary(arguments: argparse.Namespace) -> None:
    paths = [snapshot_of(nodes, 0, arguments) for nodes in range(3, 13)]
    plans = [measure([PLUGIN, "plan", "-f", path]) for path in paths]
    # The peak that the kernel reports is that of one process, so memory is sampled over all of them.
    largest = sorted(plans, key=lambda cost: cost.mib)[-2:]
    memory = sum(shared_peak_mib([PLUGIN, "plan", "-f", paths[plans.index(cost)]]) for cost in largest)
    apart = Cost(sum(cost.seconds for cost in plans), memory, sum(cost.cpu_seconds for cost in plans))
    show("ten plans; the memory of the two largest", apart)
    command: Command = [PLUGIN, "summary", *paths]
    together = measure(command)._replace(mib=shared_peak_mib(command))
    show("  summary", together, apart, f"{together.cpu_seconds / apart.cpu_seconds:.2f}x CPU  target 1x, 1x")


def shared_peak_mib(command: Command) -> float:
    """The most memory that a command and its workers hold together, with each shared page counted once."""

    def kib(process: str) -> int:
        try:
            lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
            children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        except OSError:  # It has just ended.
            return 0
        return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) + sum(map(kib, children))

    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as running:
        while running.poll() is None:
            peak = max(peak, kib(str(running.pid)))
            time.sleep(0.02)
    return peak / 1024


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
    target: float | None = None  # the most time, as a share of the last release's
    dump: Path | None = None


def startup_rows(_arguments: argparse.Namespace) -> Iterator[Row]:
    for words in QUICK_COMMANDS:
        yield Row(" ".join(words), words, 20, 1)
    yield Row("demo", ["demo"], 5)


def file_rows(arguments: argparse.Namespace) -> Iterator[Row]:
    for path in clusters(arguments):
        inputs = ["-f", path, "--prices", PRICES, "--now", arguments.now]
        yield Row(f"{path.stem}: why NODE", ["why", a_candidate(inputs), *inputs], 3, dump=path)
        yield Row(f"{path.stem}: why --all", ["why", "--all", "-o", "json", *inputs], 3, dump=path)
        yield Row(f"{path.stem}: plan", ["plan", "-o", "json", *inputs], 1, dump=path)


def target_rows(arguments: argparse.Namespace) -> Iterator[Row]:
    given = arguments.cluster or [dump_of(nodes, arguments.folder, pods_per_node=12) for nodes in (119, 1134)]
    (small, _), (large, packed) = (both_forms(path, arguments.folder) for path in given)
    flags = ["--prices", PRICES, "--now", arguments.now, "-f"]
    for form, path in (("large", large), ("gzipped", packed)):
        yield Row(f"why --all, {form}", ["why", "--all", *flags, path], 3, 0.8, large)
        yield Row(f"why --all -o json, {form}", ["why", "--all", "-o", "json", *flags, path], 3, 0.8, large)
    yield Row("plan -o json, small", ["plan", "-o", "json", *flags, small], 3, 1, small)
    yield Row("plan -o json, large", ["plan", "-o", "json", *flags, large], 1, 1, large)


def both_forms(dump: Path, folder: Path) -> tuple[Path, Path]:
    """Return the dump unpacked and gzipped. The form that was not given is written to the folder."""
    if dump.suffix == ".gz":
        with gzip.open(dump) as packed, open(folder / dump.stem, "wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
        return folder / dump.stem, dump
    with open(dump, "rb") as plain, gzip.open(folder / f"{dump.name}.gz", "wb", compresslevel=6) as packed:
        shutil.copyfileobj(plain, packed)
    return dump, folder / f"{dump.name}.gz"


def compare(suite: str, arguments: argparse.Namespace) -> None:
    """Measure this checkout beside another. They take turns, so that other load on the machine falls on both."""
    theirs = checkouts.prepare(checkouts.find(arguments.against, arguments.folder))
    ours = checkouts.prepare(checkouts.ROOT)
    columns = f"{'CPU seconds':>26}{'wall seconds':>26}{'peak MiB':>20}  target  x parsing"
    print(f"{arguments.against + ' -> this checkout':28}{columns}")
    dumps = {}
    for row in COMPARISONS[suite](arguments):
        before, after = [], []
        for _ in range(arguments.runs or row.runs):
            before.append(measure([*checkouts.START, *row.words], env=theirs))
            after.append(measure([*checkouts.START, *row.words], env=ours))
        was, now = (Cost(*map(min, zip(*costs, strict=True))) for costs in (before, after))
        times = f"{change(was.cpu_seconds, now.cpu_seconds):>26}{change(was.seconds, now.seconds):>26}"
        target = f"{row.target}x" if row.target and arguments.against.startswith(LAST_RELEASE) else ""
        memory = of_floor = ""
        # A child's peak starts from this process's own, which hides that of a command without a dump.
        if row.dump:
            memory = change(was.mib, now.mib, 0)
            floor = dumps[row.dump] = parsing(row.dump)
            of_floor = f"{was.seconds / floor.seconds:.1f} -> {now.seconds / floor.seconds:.1f}"
        print(f"{row.label:28}{times}{memory:>20}  {target:6}  {of_floor}".rstrip(), flush=True)
    for dump, floor in dumps.items():
        show(f"parsing {dump.name}", floor, target=f"{floor.cpu_seconds:.3f} s of CPU")


@cache
def parsing(dump: Path) -> Cost:
    return measure([*PARSE, dump], 3)


def change(before: float, after: float, digits: int = 3) -> str:
    return f"{before:.{digits}f} -> {after:.{digits}f}  {after / before:.2f}x"


COMPARISONS = {"startup": startup_rows, "files": file_rows, "targets": target_rows}
SUITES = {"startup": startup, "archive": archive, "files": files, "scaling": scaling, "summary": summary, "live": live}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", choices={**SUITES, **COMPARISONS})
    parser.add_argument(
        "--cluster", type=Path, action="append", help="a dump for `files`; two for `targets`, the smaller first"
    )
    parser.add_argument("--now", default=objects.NOW)
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks"), help="keeps the generated clusters")
    parser.add_argument("--against", metavar="CHECKOUT|REVISION", help="compare this checkout with that one")
    parser.add_argument("--runs", type=int, metavar="N", help="with --against, how often to run each command")
    parsed = parser.parse_args()
    if "targets" in parsed.suites:
        parsed.against = parsed.against or LAST_RELEASE
        if parsed.cluster and len(parsed.cluster) != 2:
            parser.error("targets takes --cluster twice, or not at all")
    if parsed.against and COMPARISONS.keys().isdisjoint(parsed.suites):
        parser.error(f"--against works with {', '.join(COMPARISONS)}")
    if parsed.runs is not None and (parsed.runs < 1 or not parsed.against):
        parser.error("--runs needs --against, and a number of at least 1")
    parsed.folder.mkdir(parents=True, exist_ok=True)
    for name in parsed.suites:
        if parsed.against and name in COMPARISONS:
            compare(name, parsed)
        else:
            SUITES[name](parsed)
