"""Evictions of one-off pods are tallied together."""

from tests.history.test_command import cascade, shop
from tests.support import logs


def test_evicted_runners_are_one_workload(history):
    runners = [logs.evicted(f"ci/runner-{n}-x7k2p", f"n{n}", 300 * n + 332) for n in range(3)]
    report = history(cascade(), "-n", "ci", "-o", "json", objects=[shop(), runners]).json()
    assert [(row["workload"], row["evictions"]) for row in report["workloads"]] == [("Pod/ci/runner-*", 3)]
