"""What changes a verdict in Karpenter 1.15, and settings that this plugin does not know."""

import json

import pytest

from tests.support import objects as o
from tests.support.cli import run
from tests.support.verdicts import HOSTNAME, PRICES, ask, busy, cluster, deletion_cost, items, p, reason, spare, why

NODE = o.managed_node("a")
FREE = -(2**27)
ONE_PER_NODE = f"""
podTopologySpread:
  defaultConstraints:
    - {{maxSkew: 1, topologyKey: {HOSTNAME}, whenUnsatisfiable: DoNotSchedule}}
"""


def costing(disruption, deletion=0):
    return o.merged(
        deletion_cost(deletion), {"metadata": {"annotations": {"karpenter.sh/disruption-cost": str(disruption)}}}
    )


def warnings(*objects):
    return " ".join(ask(["why", "--all"], cluster(NODE, p(), *objects))["warnings"])


@pytest.mark.parametrize(
    ("release", "gates", "patch", "empty"),
    [
        ("1.14.1", None, costing(FREE), False),
        ("1.15.0", None, costing(FREE), True),
        ("1.15.0", None, costing(0, FREE), False),
        ("1.15.0", None, costing("cheap", FREE), False),
        ("1.15.0", None, costing(-(2**31) - 1), False),
        ("1.15.0", None, deletion_cost(FREE), True),
        ("1.15.0", None, deletion_cost(FREE - 0.5), False),
        ("1.15.0", "PodDeletionCostManagement=true", deletion_cost(FREE), False),
    ],
)
def test_which_annotation_makes_a_pod_free_to_evict(release, gates, patch, empty):
    assert (reason(o.karpenter(release, gates=gates), NODE, p(patch=patch)) == "Empty") == empty


@pytest.mark.parametrize(("release", "expected"), [("1.14.1", "FitsElsewhere"), ("1.15.0", "CheaperReplacement")])
def test_default_spread_constraints_apply_to_replicas(release, expected):
    controller = o.karpenter(release, env={"SCHEDULER_CONFIG": ONE_PER_NODE})
    assert reason(controller, NODE, spare(), o.deployment_with_pods("web", ["a", "b"])) == expected


def test_default_spread_constraints_leave_a_pod_without_siblings_alone():
    controller = o.karpenter("1.15.0", env={"SCHEDULER_CONFIG": ONE_PER_NODE})
    pods = [o.pod(name, name, labels={"app": "web"}, owner="Job/web") for name in "ab"]
    assert reason(controller, NODE, spare(), pods) == "FitsElsewhere"


def test_the_new_settings_survive_a_redacted_snapshot(tmp_path):
    controller = o.karpenter("1.15.0", env={"SCHEDULER_CONFIG": ONE_PER_NODE, "AWS_FEATURE_GATES": "DRAEFA=true"})
    given = json.dumps(o.as_list(cluster(controller, NODE, spare(), o.deployment_with_pods("web", ["a", "b"]))))
    (tmp_path / "metrics.txt").write_text("\n".join(PRICES))
    inputs = ("-f", "-", "--now", o.NOW, "--prices", tmp_path / "metrics.txt")
    assert run("snapshot", tmp_path / "s.json", "--redact", *inputs, stdin=given).status == 0
    answer = run("why", "--all", "-f", tmp_path / "s.json", "-o", "json").json()
    assert "CheaperReplacement" in {item["reason"] for item in answer["items"]}
    assert any("DRAEFA" in each for each in answer["warnings"])


@pytest.mark.parametrize(
    "marks",
    [{"taints": [o.taint("karpenter.sh/rebooting")]}, {"conditions": [o.condition("Rebooting", since=o.ago("2m"))]}],
)
def test_a_rebooting_node_is_no_candidate_and_uses_up_the_budget(marks):
    answer = items(o.karpenter("1.15.0"), o.nodepool(budgets=[{"nodes": "1"}]), NODE, busy("b", **marks))
    assert (answer["a"]["reason"], answer["b"]["reason"]) == ("BudgetExhausted", "Rebooting")


def test_a_budget_for_repair_does_not_limit_consolidation():
    objects = [o.karpenter("1.15.1"), o.nodepool(budgets=[{"nodes": "0", "reasons": ["Unhealthy"]}])]
    assert reason(objects, NODE) == "Empty"
    assert "know" not in warnings(objects)


@pytest.mark.parametrize(
    ("objects", "named"),
    [
        (o.karpenter(gates="Teleport=true,NodeOverlay=false"), "Teleport"),
        (o.karpenter("1.15.0", env={"AWS_FEATURE_GATES": "Teleport=false"}), "Teleport"),
        (o.karpenter("1.15.0", gates="TerminateFirstDrift=true"), "TerminateFirstDrift"),
        (o.karpenter("1.15.0", env={"REGRET_POLICY": "Low", "AWS_REGION": "us-east-1"}), "Karpenter's REGRET_POLICY,"),
        (o.karpenter("1.15.0", args=["--regret-policy=Low"]), "REGRET_POLICY"),
        (o.karpenter("1.15.0", env={"SCHEDULER_CONFIG": "[oops"}), "SCHEDULER_CONFIG"),
        (o.karpenter(env={"PREFERENCE_POLICY": "Sometimes"}), "PREFERENCE_POLICY is Sometimes"),
        (o.nodepool(budgets=[{"nodes": "1", "reasons": ["Bored"]}]), "Bored"),
        (o.nodepool(policy="WhenWorthIt"), "WhenWorthIt"),
        (o.ec2nodeclass(alias="al2030@latest"), "al2030"),
    ],
)
def test_what_is_not_known_is_named_in_a_warning(objects, named):
    assert named in warnings(objects)


def test_an_unknown_policy_gives_no_verdict_and_no_plan():
    objects = [o.nodepool(policy="WhenWorthIt"), NODE]
    assert (why(objects)["verdict"], ask(["plan"], cluster(objects))["steps"]) == ("unknown", [])
