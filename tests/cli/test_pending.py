"""Why pods are pending, and why a kept node is not a cheaper type."""

import pytest

from tests.support import objects as o
from tests.support import situations as s
from tests.support.situations import ask, said

pytestmark = pytest.mark.slow

ARCH, ZONE, TYPE = "kubernetes.io/arch", "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type"
FULL_NODE = [o.managed_node("a", "m6i.large"), o.pod("filler", "a", cpu="1800m")]
ONE_ZONE = [o.requirement(ZONE, "In", "us-east-1a")]
APART = {"labelSelector": {"matchLabels": {"app": "job"}}, "topologyKey": "kubernetes.io/hostname"}
ONE_A_NODE = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}}


def cluster(*more, replicas=1, pool=None, **pod):
    pods = o.deployment_with_pods("job", [None] * replicas, labels={"app": "job"}, **{"cpu": "1", **pod})
    return [o.basics(**{"instance_types": s.M6I, **(pool or {})}), FULL_NODE, pods, *more]


def pending(objects, *words):
    return ask(objects, *(words or ("why", "deploy/job")), "-o", "json").json().get("pending", [])


def refusals(group):
    return [(each["nodePool"], each["cause"]) for each in group["finding"]["details"]["nodePools"]]


def edit_of(group):
    fixes = [group["finding"]["fix"], *group["finding"].get("otherFixes", ())]
    return next((fix for fix in fixes if "command" in fix), None)


def test_it_names_the_node_that_will_launch():
    (group,) = pending(cluster())
    assert group["finding"]["code"] == "NodeWillLaunch"
    assert group["finding"]["details"]["instanceTypes"] == {"m6i.large": 1}


def test_a_limit_is_raised_by_just_enough_for_every_pod():
    (group,) = pending(cluster(replicas=3, pool={"limits": {"cpu": "2"}}, spec=ONE_A_NODE))
    assert refusals(group) == [("default", "limit")]
    assert edit_of(group)["patch"]["spec"] == {"limits": {"cpu": "8"}}
    assert group["ifEdited"]["pods"] == 3


def test_a_limit_that_only_one_run_of_the_provisioner_exhausts_refuses_nothing():
    objects = cluster(replicas=3, pool={"limits": {"cpu": "10"}}, spec=ONE_A_NODE)
    assert [(each["finding"]["code"], each["count"]) for each in pending(objects)] == [("NodeWillLaunch", 3)]
    assert "pendingPods" not in ask(objects, "plan", "--trials", "0", "-o", "json").json()


def test_a_limit_does_not_hide_the_rule_behind_it_and_the_fix_lifts_both():
    pool = {"limits": {"cpu": "2"}, "instance_types": ["m6i.large"]}
    (group,) = pending(cluster(pool=pool, cpu="3", memory="12Gi"))
    assert refusals(group) == [("default", "too-big")]
    assert edit_of(group)["command"].count("kubectl patch") == 2
    assert group["ifEdited"]["pods"] == 1


def test_a_volume_s_zone_is_allowed():
    volume = [o.pvc("data", "disk"), o.pv("disk", "us-east-1b"), o.storage_class()]
    (group,) = pending(cluster(volume, pool={"requirements": ONE_ZONE}, claims=["data"]))
    assert refusals(group) == [("default", "volume")]
    assert "us-east-1b" in edit_of(group)["command"]


def test_another_architecture_is_never_the_first_fix():
    pool = {"instance_types": (), "requirements": [o.requirement(ARCH, "In", "amd64")]}
    (group,) = pending(cluster(pool=pool, node_selector={ARCH: "arm64"}))
    assert refusals(group) == [("default", "label")]
    assert "command" not in group["finding"]["fix"]
    assert edit_of(group)["riskLevel"] in ("availability", "outage")


def test_every_pool_is_listed_and_the_closest_leads():
    pools = [
        o.nodepool("ml", labels={"team": "ml"}, taints=[o.taint("ml")]),
        o.nodepool("web", labels={"team": "web"}, taints=[o.taint("web")]),
        o.nodepool("broken", ready=False),
    ]
    (group,) = pending(cluster(pools, node_selector={"team": "ml"}))
    assert refusals(group) == [("ml", "taint"), ("broken", "not-ready"), ("default", "label"), ("web", "taint")]


@pytest.mark.parametrize(
    ("pod", "cause"),
    [
        (o.pod("p", claims=["gone"]), "volume"),
        (o.pod("p", node_selector={"kubernetes.io/hostname": "b"}), "label"),
        (o.pod("p", patch={"status": {"nominatedNodeName": "a"}}), "preempting"),
        (o.pod("p", patch={"status": {"conditions": []}}), "not-marked"),
    ],
)
def test_a_pod_that_karpenter_ignores_says_why(pod, cause):
    (group,) = pending(cluster(pod, o.pvc("other"), o.pv("other"), o.storage_class()), "why", "pod/p")
    assert (group["finding"]["code"], group["finding"]["details"]["cause"]) == ("PodIgnored", cause)


def test_a_pod_that_karpenter_expects_on_a_node_does_not_clear_once_it_is_overdue():
    (group,) = pending(cluster(cpu="10m"))
    assert (group["finding"]["code"], group["finding"]["clears"]) == ("RoomExpected", "never")


def test_replicas_that_a_quota_refuses_are_pending_though_none_exists():
    quota = o.resource("v1", "ResourceQuota", "team", "default", spec={"hard": {"requests.cpu": "2"}})
    (group,) = pending([o.basics(), FULL_NODE, quota, o.deployment("job", replicas=2, cpu="1")])
    assert (group["finding"]["code"], group["count"]) == ("QuotaRefusesPod", 2)
    assert edit_of(group)["patch"]["spec"] == {"hard": {"requests.cpu": "3800m"}}


@pytest.mark.parametrize("words", [("plan", "--trials", "0"), ("why", "--all")])
def test_the_cluster_s_pending_pods_are_grouped_by_cause(words):
    objects = cluster(o.pod("huge", cpu="900"), replicas=2, pool={"limits": {"cpu": "2"}})
    groups = [(each["count"], refusals(each)) for each in pending(objects, *words)]
    assert groups == [(2, [("default", "limit")]), (1, [("default", "too-big")])]
    assert "cpu limit of 2 is used up" in said(objects, *words)


def spot_node(**pod):
    node = o.managed_node("a", "m5.2xlarge", capacity_type="spot")
    pool = o.basics(instance_types=["m5.2xlarge", "m6i.large"], capacity_types=["spot"])
    return ask([pool, node, o.deployment_with_pods("api", ["a"], **pod)], "why", "a", "-o", "json").json()["items"][0]


def test_a_spot_node_names_the_cheaper_type_and_rules_out_its_older_family():
    item = spot_node()
    (miss,) = item["nearMisses"]
    assert (miss["instanceType"], miss["cause"], miss["keptBy"]) == ("m6i.large", "allowed", "SpotToSpotDisabled")
    assert '"NotIn","values":["m5"]' in edit_of({"finding": item["findings"][0]})["command"]


def test_a_type_that_the_pods_cannot_use_is_not_named():
    assert "nearMisses" not in spot_node(node_selector={TYPE: "m5.2xlarge"})


def test_a_screen_that_names_a_cheaper_type_that_fits_does_not_deny_it():
    objects = [o.basics(instance_types=["m6i.xlarge"]), o.managed_node("a"), o.deployment_with_pods("api", ["a"])]
    text = said(objects, "why", "a").lower()
    assert "rules out its instance-type" in text
    assert "nothing cheaper fits" not in text
