"""Each --what-if is shown against the unchanged result."""

import pytest
import yaml

from tests.support import objects as o
from tests.support import situations as s
from tests.support.situations import SITUATIONS, ask, said


def reasons(objects, *what_ifs):
    """Without the what-ifs, and with them."""
    report = ask(objects, "why", "a", "-o", "json", *(f"--what-if={each}" for each in what_ifs)).json()
    assert report["whatIf"] == list(what_ifs)
    return report["baseline"]["items"][0]["reason"], report["items"][0]["reason"]


@pytest.mark.parametrize(
    ("situation", "what_if", "before", "after"),
    [
        ("CronJob churn", "consolidate-after=5m", "ConsolidateAfter", "CheaperReplacement"),
        ("oversized", "consolidate-after=default=Never", "CheaperReplacement", "ConsolidationDisabled"),
        ("CronJob churn", "churn-ignored=CronJob", "ConsolidateAfter", "CheaperReplacement"),
        ("WhenEmpty", "policy=WhenEmptyOrUnderutilized", "PolicyWhenEmpty", "CheaperReplacement"),
        ("spot gate off", f"feature-gates={s.SPOT_GATE}", "SpotToSpotDisabled", "CheaperReplacement"),
        ("destination in its timer", "karpenter-version=1.13.0", "NoCheaperReplacement", "FitsElsewhere"),
        ("office hours", "ignore=budgets", "BudgetExhausted", "CheaperReplacement"),
        ("lone replica", "ignore=pdbs", "PDBBlocks", "CheaperReplacement"),
        ("preferred anti-affinity", "ignore=preferences", "NoCheaperReplacement", "FitsElsewhere"),
    ],
)
def test_a_what_if_changes_the_verdict_and_the_plan(situation, what_if, before, after):
    objects = SITUATIONS[situation]()
    assert reasons(objects, what_if) == (before, after)
    plan = ask(objects, "plan", "-o", "json", "--what-if", what_if).json()
    assert bool(plan["steps"]) != bool(plan["baseline"]["steps"])


def test_what_ifs_add_up():
    objects = [s.oversized(policy="WhenEmpty"), o.pdb("api")]
    assert reasons(objects, "ignore=pdbs")[1] == "PolicyWhenEmpty"
    assert reasons(objects, "ignore=pdbs", "policy=WhenEmptyOrUnderutilized")[1] == "CheaperReplacement"


@pytest.mark.parametrize(
    ("situation", "edited", "after"),
    [
        ("one family", o.nodepool(instance_types=s.M6I), "CheaperReplacement"),
        ("lone replica", o.pdb("api", max_unavailable=1), "CheaperReplacement"),
        ("oversized", o.pdb("api"), "PDBBlocks"),
        ("oversized", o.ec2nodeclass(kubelet={"systemReserved": {"cpu": "9"}}), "NoCheaperReplacement"),
    ],
)
def test_a_manifest_is_taken_as_applied(tmp_path, situation, edited, after):
    path = tmp_path / "edited.yaml"
    path.write_text(yaml.safe_dump(o.merged(edited, {"status": None})))
    before, changed = reasons(SITUATIONS[situation](), f"manifest={path}")
    assert before != changed == after


def test_the_screens_show_the_unchanged_result_too():
    def text(*args):
        return said(s.lone_replica(), *args, "--what-if", "ignore=pdbs")

    assert "saving $491/month. Without the what-if: blocked (a PDB allows no eviction)." in text("why", "a")
    assert "The what-if changes 1 answer. a: blocked (a PDB allows no eviction) → replaced by" in text("why", "--all")
    assert "Without the what-if it ends at 1 node and $561/month, so the what-if saves $491/month." in text("plan")


def test_karpenter_is_not_blamed_for_what_only_a_what_if_allows():
    blocked = o.event("Node/a", "DisruptionBlocked", "Pdb prevents pod evictions", at=o.ago("1m"))
    report = ask([s.lone_replica(), blocked], "why", "a", "-o", "json", "--what-if", "ignore=pdbs").json()
    assert [finding["code"] for finding in report["items"][0]["findings"]] == [
        "CheaperReplacement",
        "MoveHarmsWorkload",
    ]
    assert report["baseline"]["items"][0]["karpenterSaid"]["agreement"] == "agrees"


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("--what-if=timer=5m", 2, "one of the keys consolidate-after, policy"),
        ("--what-if=consolidate-after=soon", 2, "soon"),
        ("--what-if=consolidate-after=-5m", 2, "negative"),
        ("--what-if=consolidate-after=web=5m", 1, "no NodePool is called 'web'"),
        ("--what-if=policy=Always", 2, "use one of WhenEmpty"),
        ("--what-if=feature-gates=SpotToSpotConsolidation=maybe", 2, "SpotToSpotConsolidation"),
        ("--what-if=karpenter-version=latest", 2, "latest"),
        ("--what-if=ignore=taints", 2, "use budgets, pdbs, preferences"),
        ("--what-if=manifest=no-such-file.yaml", 1, "no-such-file.yaml"),
        ("--min-price-improvement=101", 2, "from 0 to 100"),
        ("--min-price-improvement=nan", 2, "from 0 to 100"),
    ],
)
def test_a_mistake_gets_one_line(flag, status, message):
    result = ask(s.oversized(), "plan", flag)
    assert (result.status, result.out, len(result.err.splitlines())) == (status, "", 1)
    assert message in result.err
