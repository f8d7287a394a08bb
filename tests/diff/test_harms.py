"""The harms that come from a change's impact, those that have no pod yet, and their causes."""

from types import SimpleNamespace

import pytest
import yaml

from kubectl_consolidate.analysis.diff.harms import exposed_workloads, impact_of_change
from kubectl_consolidate.findings.unchecked import UNCHECKED_CODES
from kubectl_consolidate.playback.impact import Impact
from tests.support import objects as o
from tests.support.gate import API, CRITICAL, POOL, PROTECTED, api, found, outcome, pool_with, shop
from tests.support.quotas import quota
from tests.support.situations import ask

FREEZE = {"nodes": "0", "schedule": "0 8 * * *", "duration": "20h"}
AUTO_MODE = {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}
NEW_IMAGE = {
    "containers": [
        {
            "name": "app",
            "image": "example.com/app:2",
            "resources": o.pod_spec(cpu="1200m")["containers"][0]["resources"],
        }
    ]
}


CLAIMS = {"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {"storageClassName": "gp3"}}]}}


def custom(kind, **spec):
    return o.resource("example.com/v1", kind, "a", "default", spec=spec)


def protected(value):
    return {"spec": {"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": value}}}}}


CASES = {
    "limit of 0": (o.nodepool(limits={"cpu": "0"}), "LimitTooLow"),
    "limit below use": (o.nodepool(limits={"memory": "8Gi"}), "LimitTooLow"),
    "limit that is used up": (o.nodepool(limits={"cpu": "4"}), "LimitTooLow"),
    "limit that only keeps GPUs out": (o.nodepool(limits={"nvidia.com/gpu": "0"}),),
    "protection at 0 replicas": (o.deployment("new", replicas=0, patch=PROTECTED), "PodDoNotDisrupt"),
    "protection while paused": (o.merged(api(patch=PROTECTED), {"spec": {"paused": True}}), "PodDoNotDisrupt"),
    "protection that is off": (api(patch=protected("false")),),
    "protection that ends": (api(patch=protected("30m")),),
    "minutes for hours": (
        o.nodepool("new", patch={"spec": {"template": {"spec": {"expireAfter": "720m"}}}}),
        "ExpiresTooSoon",
    ),
    "a week": (o.nodepool("new", patch={"spec": {"template": {"spec": {"expireAfter": "168h"}}}}),),
    "quota below use": (quota({"requests.cpu": "2"}), "QuotaExceeded"),
    "quota that demands limits": (quota({"limits.cpu": "20"}), "QuotaExceeded"),
    "quota with room": ([quota({"pods": "3"}), api(replicas=3)],),
    "replicas over quota": ([quota({"pods": "3"}), api(replicas=4)], "QuotaExceeded"),
    "surge over quota": ([quota({"pods": "2"}), api(spec=NEW_IMAGE)], "QuotaExceeded"),
    "own rollout": (api(cpu="1100m", patch={"spec": {"strategy": {"type": "Recreate"}}}),),
    "selector that misses": (api(patch={"spec": {"selector": {"matchLabels": {"a": "b"}}}}), "ApplyRefused"),
    "volume in no zone of ours": (
        [o.storage_class(zones=["mars-1a"]), o.pvc("data"), o.deployment("db", claims=["data"])],
        "PodsUnschedulable",
    ),
    "claim that does not exist": (o.deployment("db", claims=["data"]), "ChangeNotSimulated"),
    "volume added in another zone": (
        [o.storage_class(zones=["us-east-1b"]), o.pvc("data"), api(claims=["data"])],
        "ChangeNotSimulated",
    ),
    "volume added in any zone": ([o.storage_class(), o.pvc("data"), api(claims=["data"])],),
    "claim template of no class": (o.statefulset("db", patch=CLAIMS), "ChangeNotSimulated"),
    "claim template in no zone of ours": (
        [o.storage_class(zones=["mars-1a"]), o.statefulset("db", patch=CLAIMS)],
        "ChangeNotSimulated",
    ),
    "claim template in any zone": ([o.storage_class(), o.statefulset("db", patch=CLAIMS)],),
    "no node at 0 replicas": (o.deployment("new", replicas=0, node_selector={"a": "b"}), "PodsUnschedulable"),
    "scaled to 0": (api(replicas=0),),
    "misspelled field": (api(spec={"nodeselector": {"a": "b"}}), "ChangeNotSimulated"),
    "priority with no room": (o.deployment("new", cpu="1500m", spec=CRITICAL), "MayPreempt"),
    "unknown priority with no room": (o.deployment("new", cpu="1500m", spec={"priorityClassName": "a"}), "MayPreempt"),
    "priority with room": (o.deployment("new", spec=CRITICAL),),
    "no priority and no room": (o.deployment("new", cpu="1500m"),),
    "a workflow": (custom("Workflow", templates=[{"script": {"image": "a"}}]), "KindNotSimulated"),
    "an operator's requests": (custom("Collector", resources={"requests": {"cpu": "1"}}), "KindNotSimulated"),
    "a policy that rewrites pods": (custom("ClusterPolicy", rules=[{"mutate": {}}]), "KindNotSimulated"),
    "a topic's replicas": (custom("KafkaTopic", replicas=3),),
    "volume in a zone of ours": (
        [o.storage_class(zones=["us-east-1b"]), o.pvc("data"), o.deployment("db", claims=["data"])],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_harms_of_a_change(diff, case):
    manifests, *codes = CASES[case]
    status = 0 if not codes else 1 if codes[0] in UNCHECKED_CODES else 3
    assert outcome(diff(shop(), manifests, "-ojson")) == (status, *codes)


@pytest.mark.parametrize(("budgets", "status"), [([FREEZE], 3), ([], 3), ([FREEZE, {"nodes": "20%"}], 0)])
def test_a_list_of_budgets_must_not_drop_the_default(diff, budgets, status):
    result = diff(o.basics(budgets=None), o.nodepool(budgets=budgets), "-ojson")
    assert (result.status, found(result)) == (status, [("BudgetUnlimited", POOL)] if status else [])


@pytest.mark.parametrize(("lifetime", "refused"), [("480h", False), ("481h", True), ("Never", True), (None, False)])
def test_auto_mode_takes_21_days_with_the_grace_period(diff, lifetime, refused):
    pool = o.nodepool(
        "new", patch={"spec": {"template": {"spec": {"nodeClassRef": AUTO_MODE, "expireAfter": lifetime}}}}
    )
    assert ("ApplyRefused" in outcome(diff(shop(), pool, "-ojson"))) == refused


def test_a_drift_names_the_workloads_that_it_takes_down_or_kills(diff):
    cluster = [
        o.basics(policy="WhenEmpty"),
        o.managed_node("a"),
        o.deployment_with_pods("db", ["a"]),
        o.pod("shell", "a"),
    ]
    result = diff(cluster, o.nodepool(policy="WhenEmpty", labels={"team": "a"}), "-ojson", "--allow=Drifted")
    assert found(result)[:2] == [("WorkLost", "Pod/default/shell"), ("WorkloadDown", "Deployment/default/db")]
    assert (result.status, result.json()["evictions"]["low"] >= 2) == (3, True)


@pytest.mark.parametrize(
    ("changed", "is_exposed"),
    [
        ({"budgets": [{"nodes": "2"}]}, True),
        ({"budgets": [{"nodes": "1", "reasons": ["Drifted"]}]}, True),
        ({"consolidate_after": "1m"}, True),
        ({"policy": "WhenEmptyOrUnderutilized"}, True),
        ({"budgets": [{"nodes": "10%"}, FREEZE], "consolidate_after": "1h", "weight": 5}, False),
    ],
)
def test_a_bolder_pool_exposes_its_workloads(changed, is_exposed):
    pool = {"policy": "WhenEmpty", "consolidate_after": "5m", "budgets": [{"nodes": "1"}]}
    before, after = (o.snapshot(o.basics(**each), shop()[1:]) for each in (pool, pool | changed))
    assert bool(exposed_workloads(before, after)) == is_exposed


def test_a_rare_harm_counts_for_a_workload_that_lost_its_pdb():
    (exposed,) = exposed_workloads(o.snapshot(shop(o.pdb("api"))), o.snapshot(shop()))
    downs = [Impact(ref, "down", 1, "consolidation", 0) for ref in (exposed, exposed._replace(name="other"))]
    before, after = (
        SimpleNamespace(outcomes=[SimpleNamespace(impact=each) for each in (first, [], [])]) for first in ([], downs)
    )
    assert impact_of_change(before, after, frees_nodes=False, changes_rules=True, exposed={exposed}) == downs[:1]


def test_a_preemption_names_its_victims_and_counts_as_evictions(diff):
    report = diff(shop(), o.daemonset("agent", cpu="1", spec=CRITICAL), "-ojson").json()
    assert (report["harms"][0]["code"], report["harms"][0]["objects"]) == (
        "PodsPreempted",
        ["DaemonSet/default/agent", API],
    )
    assert report["evictions"]["low"] >= 2


def test_a_new_image_restarts_pods_and_changes_nothing_else(diff):
    report = diff(shop(o.deployment_with_pods("db", ["a"])), api(spec=NEW_IMAGE), "--max-cost=0", "-ojson").json()
    assert (report["harms"], report["restarts"], report["evictions"]["high"]) == ([], 2, 0)


def test_a_first_move_to_arm_is_not_checked(diff):
    result = diff(
        shop(node_selector={"kubernetes.io/arch": "amd64"}),
        api(node_selector={"kubernetes.io/arch": "arm64"}),
        "-ojson",
    )
    assert outcome(result) == (1, "ImagesNotChecked")
    assert API in result.out and "arm64" in result.out


def test_only_an_empty_file_makes_a_deletion_a_harm(diff, tmp_path):
    base = tmp_path / "base.yaml"
    base.write_text(yaml.safe_dump(api()))
    result = diff(shop(), [], f"--what-if=delete={base}", "-ojson")
    assert (result.status, found(result), found(result, "gains")) == (3, [("WorkloadsDeleted", API)], [])
    assert diff(shop(), o.service("api"), f"--what-if=delete={base}").status == 0


@pytest.mark.parametrize(
    ("pool", "cause"),
    [
        (o.nodepool(requirements=[o.requirement("team", "In", "a")]), "team in [a], and the nodes lack that label"),
        (o.nodepool(instance_types=["c6i.large"]), "in [c6i.large], and the nodes have m6i.large"),
        (pool_with(metadata={"labels": {"team": "a"}}), "lack its template's label team=a"),
        (pool_with(spec={"expireAfter": "168h"}), "expireAfter changed from Never to 168h"),
        (o.ec2nodeclass(kubelet={"maxPods": 20}), "differs in kubelet"),
    ],
)
def test_drift_names_its_cause(diff, pool, cause):
    (drift,) = (each for each in diff(shop(), pool, "-ojson").json()["harms"] if each["code"] == "Drifted")
    assert drift["objects"] == [POOL] and cause in drift["message"]


def test_an_upgrade_lists_the_rules_that_differ_and_the_nodes_of_each():
    cluster = [o.basics(), o.managed_node("a"), o.managed_node("b"), o.deployment_with_pods("api", ["a"])]
    cluster += [o.pdb(name, {"app": "api"}, allowed=1, max_unavailable=1) for name in ("one", "two")]
    flags = "--karpenter-version=1.0.0", "--what-if=karpenter-version=1.14.1", "--trials=0", "-ojson"
    changes = ask(cluster, "diff", *flags).json()["ruleChanges"]
    assert changes[0] == {"rule": "multiple_pdbs_block", "before": False, "after": True, "nodes": ["a"]}
    assert {"max_options", "aws.discovers_memory"} <= {each["rule"] for each in changes if not each["nodes"]}


@pytest.mark.parametrize(("flags", "is_offered"), [((), True), (("-owide",), False), (("-omarkdown",), False)])
def test_only_the_short_screen_offers_every_rule(diff, flags, is_offered):
    out = diff(shop(), o.karpenter(gates="SpotToSpotConsolidation=true"), *flags).out
    assert "1 rule differs" in out and ("wide" in out) == is_offered


def test_an_upgrade_in_karpenters_own_deployment_is_simulated(diff):
    assert diff(shop(), o.karpenter(), "-ojson").json()["ruleChanges"] == []
    changes = diff(shop(), o.karpenter(gates="SpotToSpotConsolidation=true"), "-ojson").json()["ruleChanges"]
    assert [each["rule"] for each in changes] == ["spot_to_spot"]
    assert diff(shop(), o.karpenter("1.8.2"), "-ojson").json()["karpenterVersion"] == "1.8.2"
    assert "ChangeNotSimulated" in outcome(diff(shop(), o.karpenter("1.99.0"), "-ojson"))


def test_too_many_replicas_are_refused_before_any_is_simulated(diff):
    for manifests in (api(replicas=10**6), o.hpa("api", min_replicas=10**6, max_replicas=10**7)):
        result = diff(shop(), manifests)
        assert (result.status, "the limit is 10,000 new pods" in result.err) == (1, True)


def test_a_pending_pod_that_gets_a_node_is_not_harmed_by_that(diff):
    nodes = [o.managed_node(name, "m6i.large") for name in "ab"]
    pods = [o.deployment_with_pods(name, name, cpu="1200m") for name in "ab"]
    cluster = [o.karpenter(), o.ec2nodeclass(), o.nodepool(limits={"cpu": "4"}), nodes, pods, o.pod("big", cpu="1500m")]
    report = diff(cluster, o.nodepool(limits={"cpu": "100"}), "-ojson").json()
    assert (report["harms"], [gain["code"] for gain in report["gains"]]) == ([], ["PodsUnschedulable"])


def test_a_pending_pod_that_gets_a_node_either_way_can_be_harmed(diff):
    cluster = [o.basics(policy="WhenEmpty"), o.managed_node("a", "m6i.4xlarge"), o.pod("waiting", cpu="500m")]
    result = diff(cluster, o.nodepool(), "-ojson")
    assert (result.status, [harm["code"] for harm in result.json()["harms"]]) == (3, ["WorkLost"])


@pytest.mark.parametrize(("node", "status", "trials"), [("a", 3, 8), ("b", 0, 2)])
def test_a_workload_is_blamed_only_on_enough_trials(diff, node, status, trials):
    nodes = [o.managed_node("a", "m6i.4xlarge"), o.managed_node("b", "m6i.4xlarge", do_not_disrupt=True)]
    cluster = [o.basics(policy="WhenEmpty"), nodes, o.deployment_with_pods("db", node)]
    result = diff(cluster, o.nodepool(), "-ojson")
    assert (result.status, result.json()["after"]["range"]["trials"]) == (status, trials)
