"""A capture from a running controller: three drifted nodes whose timers a deploy and a rollout had just reset."""

from pathlib import Path

import pytest

from tests.support.cli import run
from tests.support.situations import CONFORMANCE

CAPTURE = Path(__file__).parent / "rolled-out"


@pytest.mark.slow
@pytest.mark.parametrize(("manifest", "gains"), [("image", set()), ("tolerate", {"Drifted", "PodsUnschedulable"})])
def test_the_rollout_of_a_change_is_not_churn(manifest, gains):
    inputs = "-f", str(CAPTURE / "cluster.json.gz"), "--prices", str(CONFORMANCE / "metrics.txt")
    flags = f"--what-if=manifest={CAPTURE / manifest}.json", "--exit-code", "--trials=2", "--now=2026-12-31T05:15:54Z"
    report = run("diff", *inputs, *flags, "-ojson").json()
    assert (report["harms"], report["notChecked"], {each["code"] for each in report["gains"]}) == ([], [], gains)


@pytest.mark.slow
def test_plan_does_not_take_it_for_churn_either():
    inputs = "-f", str(CAPTURE / "cluster.json.gz"), "--prices", str(CONFORMANCE / "metrics.txt")
    flags = f"--what-if=manifest={CAPTURE / 'image'}.json", "--trials=0", "--now=2026-12-31T05:15:54Z"
    remaining = run("plan", *inputs, *flags, "-ojson").json()["remaining"]
    assert {group["code"] for group in remaining} == {"NoCheaperReplacement", "PodsUnschedulable"}
