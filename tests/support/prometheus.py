"""A real Prometheus on loopback, backfilled, with nothing to scrape."""

import json
import os
import shutil
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

import pytest
import urllib3

from tests.support import objects as o
from tests.support.apiserver import free_port

DAY = 86400
MEMORY, CPU = "container_memory_working_set_bytes", "container_cpu_usage_seconds_total"
_SCRAPE_SECONDS = 120


def scrapes(since, until=0):
    """The times from `since` days ago to `until` days ago."""
    return range(int(o.NOW_SECONDS - since * DAY) + 7, int(o.NOW_SECONDS - until * DAY), _SCRAPE_SECONDS)


def container(pod, times, *, cores=0.1, memory=2**28, spike=None, **labels):
    """cAdvisor's series. `cores` may be a function of the time, and `spike` is the memory at one scrape."""
    labels = {"namespace": "default", "pod": pod, "container": "app", **labels}
    used, sizes, total = [], [(at, memory) for at in times], 0
    for at in times:
        total += (cores(at) if callable(cores) else cores) * _SCRAPE_SECONDS
        used.append((at, total))
    if spike:
        sizes[101] = times[101], spike
    return [(CPU, labels, used), (MEMORY, labels, sizes)]


def state(metric, pod, times, **labels):
    """A series of kube-state-metrics."""
    return [(metric, {"namespace": "default", "pod": pod, **labels}, [(at, 1) for at in times])]


@contextmanager
def real_prometheus(folder, series):
    """Yields its URL."""
    by_metric = defaultdict(list)
    for metric, labels, points in series:
        name = metric + "{" + ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"
        by_metric[metric] += (f"{name} {value} {at}\n" for at, value in points)
    (folder / "series").write_text("".join(line for lines in by_metric.values() for line in lines) + "# EOF\n")
    (folder / "config").write_text("{}")
    backfill = ("tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=720h", "series", "data")
    subprocess.run([program("promtool"), *backfill], cwd=folder, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    flags = ("--config.file=config", "--storage.tsdb.path=data", "--storage.tsdb.retention.time=100y")
    command = [program("prometheus"), *flags, f"--web.listen-address={address}", "--log.level=error"]
    with subprocess.Popen(command, cwd=folder) as server:
        try:
            _wait_until_ready(server, f"http://{address}")
            yield f"http://{address}"
        finally:
            server.kill()


def _wait_until_ready(server, url):
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(urllib3.exceptions.HTTPError):
            if urllib3.request("GET", f"{url}/-/ready", retries=False, timeout=5).status == 200:
                return
        time.sleep(0.1)
    pytest.fail("Prometheus did not start")


def program(name):
    path = shutil.which(name, path=os.environ.get("PROMETHEUS_ASSETS"))
    if path is None:
        message = f"needs {name}: set PROMETHEUS_ASSETS to a folder with prometheus and promtool"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)
    return path
