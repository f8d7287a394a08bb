"""What stops Karpenter's loop although a node could go: a refused launch, and a NodeClaim with no instance."""

import pytest

from tests.support import objects as o
from tests.support import situations as s
from tests.support.situations import ask, said
from tests.support.verdicts import drifted, of_provider

AUTO_POOL, AUTO = of_provider("eks.amazonaws.com", "NodeClass")


def plan(objects):
    return ask(objects, "plan", "-o", "json").json()


def removed(report):
    return [step["nodes"] for step in report.get("afterWaiting", report)["steps"]]


def overridden(objects):
    items = ask(objects, "why", "--all", "-o", "json").json()["items"]
    return {item["node"]: item.get("overriddenBy") for item in items if "node" in item}


def apart(name, pool, instance_type="m6i.4xlarge", **options):
    """A node with a small pod that only its own pool takes."""
    own = {"taints": [o.taint(pool)]}
    placed = {"node_selector": {"karpenter.sh/nodepool": pool}, "tolerations": [{"key": pool, "operator": "Exists"}]}
    return [o.managed_node(name, instance_type, pool=pool, **own, **options), o.pod(f"on-{name}", name, **placed)]


def pool(name, **options):
    return o.nodepool(name, taints=[o.taint(name)], **{"instance_types": s.M6I, **options})


def test_a_plan_takes_no_step_whose_launch_is_refused():
    report = plan(s.pool_over_its_limit())
    assert (removed(report), report["finalPrice"]) == ([], report["price"])
    assert [group["code"] for group in report["remaining"]] == ["LaunchRefused"]
    (fix,) = report["fixes"]
    assert (fix["summary"], fix["savings"]) == ("raise the cpu limit of NodePool default to 16", 0.672)
    assert "The plan stops early: NodePool default is over its limit" in said(s.pool_over_its_limit(), "plan")


def test_one_fix_raises_every_limit_that_is_exceeded():
    (fix,) = plan(s.oversized(limits={"cpu": "8", "memory": "20Gi", "nodes": "5"}))["fixes"]
    assert fix["summary"].startswith("raise the cpu and memory limits of NodePool default to 16 and 6")
    assert fix["savings"] == 0.672


def test_the_screen_leads_with_the_refused_launch():
    text = said(s.pool_over_its_limit(), "why", "a")
    assert "STALLED: Karpenter cannot launch a replacement. That aside: REPLACE" in text
    assert "It has 16000m of cpu (limit 8000m)." in text
    blocked = said(s.pool_over_its_limit(do_not_disrupt=True), "why", "a")
    assert "Without it: replaced by m6i.large once NodePool default is within its limit" in blocked


def test_a_drifted_node_whose_replacement_is_refused_does_not_go_anyway():
    objects = s.pool_over_its_limit(conditions=drifted())
    assert (removed(plan(objects)), overridden(objects)) == ([], {"a": "LaunchRefused"})
    assert "but that is held back too" in said(objects, "why", "a")


@pytest.mark.parametrize(
    ("release", "steps"),
    [pytest.param("1.14.1", [["b"]], id="pools take turns"), pytest.param("1.3.3", [], id="one list")],
)
def test_a_refused_launch_hides_the_nodes_behind_it(release, steps):
    objects = [s.pool_over_its_limit()[1:], o.karpenter(release), o.ec2nodeclass()]
    objects += [o.nodepool(instance_types=s.M6I, limits={"cpu": "8"}), pool("other"), apart("b", "other")]
    assert removed(plan(objects)) == steps
    assert overridden(objects) == {"a": "LaunchRefused", "b": None if steps else "LaunchRefused"}


def test_empty_nodes_go_before_a_refused_launch():
    assert removed(plan([s.pool_over_its_limit(), pool("other"), apart("idle", "other")[0]])) == [["idle"]]


def test_a_stuck_node_claim_stalls_only_its_own_provider():
    objects = [s.claim_that_cannot_launch(), pool("auto", patch=AUTO_POOL), apart("idle", "auto", **AUTO)[0]]
    assert overridden(objects) == {"a": "ClusterNotSynced", "idle": None}
    report = plan(objects)
    assert (removed(report), report["remaining"][0]["code"]) == ([["idle"]], "ClusterNotSynced")
    assert report["stalledBy"]["message"].startswith("Nothing of karpenter.k8s.aws consolidates until")
    assert report["fixes"][0]["savings"] == 0.672
    assert "STALLED: Karpenter disrupts no node of karpenter.k8s.aws." in said(objects, "why", "a")
