"""The plan's ranges against what a running Karpenter and kube-scheduler did. `pytest -s` prints the table."""

import json
from pathlib import Path
from statistics import median

import pytest

from tests.support.cli import run

HERE = Path(__file__).parent
PRICES = HERE.parent / "conformance" / "metrics.txt"


@pytest.fixture(scope="module")
def runs():
    found = {}
    with pytest.MonkeyPatch.context() as patch:
        # Only the range is compared, and the search for fixes would take most of the time.
        patch.setattr("kubectl_consolidate.analysis.plan.command._with_what_remains", lambda report, *_: report)
        for folder in sorted((HERE / "runs").iterdir()):
            truth = json.loads((folder / "truth.json").read_text())
            inputs = ["-f", str(folder / "cluster.json.gz"), "--prices", str(PRICES), "--now", truth["now"]]
            found[folder.name] = truth, run("plan", *inputs, "-o", "json").json()["range"]
    for name, (truth, ranges) in found.items():
        print(name, truth["price"], *((truth[key], *ranges[key].values()) for key in ("finalPrice", "evictions")))
    return found


@pytest.mark.parametrize("figure", ["finalPrice", "evictions"])
@pytest.mark.slow
def test_what_happened_is_in_range_in_four_runs_of_five(runs, figure):
    held = [
        ranges[figure]["low"] - 1e-5 <= truth[figure] <= ranges[figure]["high"] + 1e-5
        for truth, ranges in runs.values()
    ]
    assert sum(held) >= 0.8 * len(held) > 6


@pytest.mark.slow
def test_the_ranges_are_typically_narrow_enough_to_use(runs):
    costs = [(each["finalPrice"]["high"] - each["finalPrice"]["low"]) / truth["price"] for truth, each in runs.values()]
    assert median(costs) < 0.1
    assert median(each["evictions"]["high"] / each["evictions"]["low"] for _, each in runs.values()) < 3


def test_a_deletion_that_was_undone_three_times_running_is_not_promised():
    inputs = ["plan", "-f", str(HERE / "delete-and-relaunch.json.gz")]
    text = " ".join(run(*inputs).out.split())
    assert text.startswith("Left alone, Karpenter may save up to $70/month.")
    assert "Step 1 is often undone" in text
    one_path = run(*inputs, "--trials", "0", "-o", "json").json()
    assert "range" not in one_path
