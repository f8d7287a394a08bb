"""A log of a million lines, against `json.loads` on each line.

python -m benchmarks.logs
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.run import PLUGIN, measure
from tests.support.logs import Log

LINES = 1_000_000
YARDSTICK = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
READ = """
import sys
from kubectl_consolidate.sources.files.reader import read_files
from kubectl_consolidate.sources.parse import Collector
assert read_files(sys.argv[1:], Collector()).log.lines >= 1_000_000
"""
# By name, the lines about pending pods and the like that come with the eight lines of each node's life.
MIXES = {"one line in ten about a node": 72, "every line about a node": 0}


def write_log(path: Path, other_lines: int) -> None:
    """A cluster of 100 nodes, one of which is replaced each minute."""
    pods = "shop/api-79bbf5f999-w97g8, shop/api-79bbf5f999-4ctth, shop/web-6db57945d8-zx2qn and 19 other(s)"
    written = step = 0
    with path.open("w") as file:
        while written < LINES:
            log = Log().replace(60 * step, [f"ip-10-0-{step}"], f"ip-10-0-{step + 100}")
            for _ in range(other_lines):
                log.say(60 * step, "found provisionable pod(s)", "provisioner", Pods=pods, duration="18.144496ms")
            file.write(log.text())
            written, step = written + len(log.lines), step + 1


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "controller.log"
        for mix, other_lines in MIXES.items():
            write_log(path, other_lines)
            yardstick = measure([sys.executable, "-c", YARDSTICK, path]).cpu_seconds
            print(f"{mix}: {path.stat().st_size / 2**20:.0f} MiB, json.loads {yardstick:.1f} s")
            for work, command in {"read": [sys.executable, "-c", READ], "history": [PLUGIN, "history", "-f"]}.items():
                cost = measure([*command, path])
                print(f"  {work}: {cost.cpu_seconds / yardstick:.1f}x, {cost.mib:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
