"""The impact of some commands, against what followed when they were pasted into a cluster with a running Karpenter.

`pytest -s` prints the table.
"""

import copy
import gzip
import json
from pathlib import Path

import pytest

from tests.support import objects as o
from tests.support.cli import run
from tests.support.kubectl import paste
from tests.support.model_cluster import Cluster

HERE = Path(__file__).parent
PRICES = HERE.parent / "conformance" / "metrics.txt"

pytestmark = pytest.mark.slow


class ClusterWithoutControllers(Cluster):
    """What follows from a command is left for the plugin to foresee."""

    def react(self, before, after):
        pass


def edited_objects(folder, commands):
    objects = json.loads(gzip.decompress((folder / "cluster.json.gz").read_bytes()))["items"]
    pasted = paste(ClusterWithoutControllers(copy.deepcopy(objects)), " && ".join(commands))
    return [after for before, after in zip(objects, pasted.objects, strict=True) if after != before]


@pytest.fixture(scope="module")
def runs():
    found = []
    with pytest.MonkeyPatch.context() as patch:
        # The search for further fixes would take most of the time.
        patch.setattr("kubectl_consolidate.analysis.plan.command.candidate_changes", lambda *_: None)
        for folder in sorted((HERE / "runs").iterdir()):
            truth = json.loads((folder / "truth.json").read_text())
            manifest = json.dumps(o.as_list(edited_objects(folder, truth["pasted"])))
            inputs = ["-f", str(folder / "cluster.json.gz"), "--prices", str(PRICES), "--now", truth["now"]]
            plan = run("plan", *inputs, "--what-if", "manifest=-", "-o", "json", stdin=manifest).json()
            named = {each["workload"].split("/", 1)[1] for each in plan["impact"] if each["effect"] == "down"}
            went_down, evictions = set(truth["wentDown"]), plan["range"]["evictions"]
            print(folder.name, truth["evictions"], evictions, "down:", sorted(went_down), "named:", sorted(named))
            found.append((went_down, named, evictions["low"] <= truth["evictions"] <= evictions["high"]))
    return found


def test_nine_in_ten_of_the_workloads_that_went_down_are_named(runs):
    foreseen = sum(len(went_down & named) for went_down, named, _ in runs)
    assert foreseen >= 0.9 * sum(len(went_down) for went_down, _, _ in runs) > 9


def test_half_of_the_workloads_that_are_named_went_down(runs):
    foreseen = sum(len(went_down & named) for went_down, named, _ in runs)
    assert foreseen >= 0.5 * sum(len(named) for _, named, _ in runs) > 0


def test_the_evictions_are_in_range_in_four_runs_of_five(runs):
    assert sum(in_range for _, _, in_range in runs) >= 4
