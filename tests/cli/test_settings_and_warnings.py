"""Flags for the controller's settings, and screens that fold their noise."""

import json

import pytest

from tests.support import objects as o
from tests.support import situations as s
from tests.support.cli import run

BARE = json.dumps(o.as_list(o.nodepool(), o.ec2nodeclass(), o.managed_node("a"), o.pod("p", "a")))


def test_warnings_take_two_rows_unless_the_output_is_wide():
    (folded,) = run("why", "a", "-f", "-", stdin=BARE).err.splitlines()
    assert len(folded) <= 160
    assert folded.endswith("-o wide explains.")
    in_full = run("why", "a", "-f", "-", "-o", "wide", stdin=BARE).err.splitlines()
    listed = run("why", "a", "-f", "-", "-o", "json", stdin=BARE).json()["warnings"]
    assert len(listed) > 2
    assert in_full == [f"warning: {each}" for each in listed]


def test_a_flag_changes_the_verdict_as_the_variable_does():
    def verdict(objects, *flags):
        return s.ask(objects, "why", "a", "-o", "json", *flags).json()["items"][0]["verdict"]

    assert verdict(s.preferred_anti_affinity()) != "delete"
    assert verdict(s.preferred_anti_affinity(), "--preference-policy", "Ignore") == "delete"


def test_every_flag_is_kept_in_a_snapshot(tmp_path):
    flags = ["--min-values-policy=BestEffort", "--vm-memory-overhead-percent=0.05", "--reserved-enis=1"]
    flags += ["--ignore-dra-requests=false", "--batch-max-duration=30s"]
    assert run("snapshot", tmp_path / "saved.json", "-f", "-", *flags, stdin=BARE).status == 0
    settings = json.loads((tmp_path / "saved.json").read_text())["settings"]
    names = ("bestEffortMinValues", "vmMemoryOverhead", "reservedENIs", "ignoreDRARequests", "batchMaxSeconds")
    assert [settings[name] for name in names] == [True, 0.05, 1, False, 30]


@pytest.mark.parametrize(
    "flag",
    ["--vm-memory-overhead-percent=7.5", "--reserved-enis=-1", "--preference-policy=x", "--batch-max-duration=x"],
)
def test_a_wrong_value_names_its_flag(flag):
    result = run("why", "a", "-f", "-", flag, stdin=BARE)
    assert (result.status, result.out) == (2, "")
    assert flag.partition("=")[0] in result.err


def test_like_blockers_are_one_entry_with_a_count():
    names = [f"app-{number}" for number in range(9)]
    objects = [s.oversized(), [[o.deployment_with_pods(name, ["a"]), o.pdb(name)] for name in names]]
    screen = s.ask(objects, "why", "a").out
    assert "9 PDBs allow no eviction" in screen
    assert screen.count("PDBBlocks") == 1
    assert len(screen.splitlines()) <= 24
    assert s.ask(objects, "why", "a", "-o", "wide").out.count("PDBBlocks") == 9
