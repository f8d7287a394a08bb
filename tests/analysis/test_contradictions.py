"""Karpenter is checked against its own rules, and its release against its known bugs."""

import pytest

from tests.support import objects as o
from tests.support import verdicts as v
from tests.support.situations import said

AZURE_ZONE = "topology.disk.csi.azure.com/zone"


def pod_left(ago, *, recorded):
    return [
        o.basics(policy="WhenEmpty", consolidate_after="5m"),
        o.managed_node("a", last_pod_event=o.ago(recorded)),
        o.deployment("work", replicas=0),
        o.event("Pod/default/work-5d9f-aaaaa", "Killing", "Stopping container app", at=o.ago(ago), host="a"),
    ]


@pytest.mark.parametrize("command", ["why", "churn"])
def test_a_missed_reset(command):
    text = said(pod_left("40s", recorded="38m"), command, "a")
    assert "left 40s ago, but lastPodEventTime is 38m old. So the node can go 4m20s before" in text


@pytest.mark.parametrize(("ago", "recorded"), [("40s", "45s"), ("5s", "38m"), ("6m", "38m")])
def test_no_reset_is_missed_if_it_was_deduplicated_is_too_new_or_no_longer_matters(ago, recorded):
    assert "MissedReset" not in v.codes(v.why(pod_left(ago, recorded=recorded)))


@pytest.mark.parametrize(
    ("pod", "wrong"),
    [
        pytest.param({"do_not_disrupt": True}, True, id="running"),
        pytest.param({"deleted": o.ago("-15s")}, True, id="evicted by the drain"),
        pytest.param({"deleted": o.ago("10s")}, False, id="stopping already"),
        pytest.param({"owner": "DaemonSet/agent"}, False, id="DaemonSet"),
    ],
)
def test_a_node_removed_as_empty_with_a_pod_on_it(pod, wrong):
    removal = o.event("Node/a", "DisruptionTerminating", "Disrupting Node: Empty", at=o.ago("20s"))
    item = v.why(o.managed_node("a", deleted=o.ago("20s")), removal, o.pod("p", "a", **pod))
    assert ("NotEmpty" in v.codes(item)) == wrong
    assert item["karpenterSaid"]["agreement"] == ("disagrees" if wrong else "agrees")


@pytest.mark.parametrize(("release", "stays"), [("1.4.0", False), ("1.6.1", True), ("1.6.3", False)])
def test_why_and_plan_agree_on_an_empty_drifted_node(release, stays):
    node = o.managed_node("a", conditions=v.drifted(), consolidatable=False)
    objects = [o.karpenter(release), o.nodepool(consolidate_after="Never"), node]
    item = v.why(objects)
    assert item.get("overriddenBy") == (None if stays else "Drifted")
    assert v.next_step(objects) == (None if stays else ("drift", "a"))
    bugs = [each["details"]["fixedIn"] for each in item["findings"] if each["code"] == "KnownBug"]
    assert bugs == ([["1.6.3 (core 1.6.2)", "1.7.0"]] if stays else [])


def test_a_drifted_node_of_a_static_pool_at_its_limit_does_not_go_anyway():
    objects = [
        o.nodepool(limits={"nodes": "1"}, patch={"spec": {"replicas": 1}}),
        o.managed_node("a", conditions=v.drifted()),
    ]
    assert (v.why(objects).get("overriddenBy"), v.next_step(objects)) == (None, None)


def regional_disk(release):
    pool, node = v.of_provider("karpenter.azure.com", "AKSNodeClass")
    zoneless = {"labels": {"topology.kubernetes.io/zone": "0", AZURE_ZONE: ""}, **node}
    terms = [{"matchExpressions": [o.requirement(AZURE_ZONE, "In", "")]}]
    return v.cluster(
        o.karpenter(release),
        o.nodepool(patch=pool),
        [o.managed_node(name, **zoneless) for name in "ab"],
        o.pod("db", "a", claims=["data"]),
        o.pvc("data", "disk"),
        o.pv("disk", patch={"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}),
    )


def test_an_azure_disk_without_a_zone_moves_from_1_14_and_is_a_known_bug_before():
    (now,) = v.ask(["why", "a"], regional_disk("1.14.0"))["items"]
    assert (now["verdict"], v.codes(now)) == ("delete", ["FitsElsewhere", "MoveHarmsWorkload"])
    (before,) = v.ask(["why", "a"], regional_disk("1.13.0"))["items"]
    details = v.finding(before, "KnownBug")["details"]
    assert (details["fixedIn"], details["otherwise"]["verdict"]) == (["1.14.0"], "delete")


def test_a_real_pod_gets_the_room_before_an_older_buffers_pod_of_its_size():
    objects = [
        o.karpenter(gates="CapacityBuffer=true"),
        o.nodepool(limits={"cpu": "0"}),
        o.managed_node("a"),
        o.pod("p", "a", cpu="3", created=o.ago("1h")),
        v.spare(),
        o.pod_template("spare", cpu="3"),
        o.capacity_buffer("spare"),
    ]
    assert v.reason(objects) == "FitsElsewhere"


@pytest.mark.parametrize(("tag", "release"), [("2026.10.1", "1.8.2"), ("20.1", "1.8.2"), ("1.9.0", "1.9.0")])
def test_a_mirrors_own_tag_yields_to_the_charts_label(tag, release):
    controller = o.karpenter(tag, patch={"metadata": {"labels": {"app.kubernetes.io/version": "1.8.2"}}})
    assert v.ask(["why", "--all"], v.cluster(controller, o.managed_node("a")))["karpenterVersion"] == release


def test_a_plan_moves_a_pod_with_an_azure_disk_as_why_says():
    plan = v.ask(["plan"], [*regional_disk("1.14.0"), o.pod("web", "b", do_not_disrupt=True)])
    assert [step["nodes"] for step in plan["steps"]] == [["a"]]
    assert plan["steps"][0]["placements"] == [{"pod": "default/db", "node": "b"}]


def no_usable_type():
    return [o.nodepool(instance_types=["none"]), o.pod("p", "a")]


def unlisted_daemon_resource():
    return [o.daemonset("agent", requests={"acme.com/device": "1"}), v.spare(), o.pod("p", "a")]


def one_host_port_on_two_new_nodes():
    return [v.p(v.port()), o.pod("waiting", spec=v.port())]


@pytest.mark.parametrize(
    ("objects", "release", "fixed_in"),
    [
        (no_usable_type, "1.6.0", "1.7.0"),
        (unlisted_daemon_resource, "1.4.0", "1.5.0"),
        (one_host_port_on_two_new_nodes, "1.12.0", "1.13.0"),
    ],
)
def test_a_bug_is_named_only_in_the_releases_where_it_decides_the_verdict(objects, release, fixed_in):
    def answer(version):
        return v.ask(["why", "a"], v.cluster(o.karpenter(version), o.managed_node("a"), objects()))["items"][0]

    details = v.finding(answer(release), "KnownBug")["details"]
    upgraded = answer(fixed_in)
    assert (details["fixedIn"], details["otherwise"]["verdict"]) == ([fixed_in], upgraded["verdict"])
    assert "KnownBug" not in v.codes(upgraded)


def test_a_spread_that_leaves_out_another_pools_zones_is_a_known_bug():
    team = {"team": "x"}
    cluster = v.cluster(
        o.karpenter("1.11.0"),
        o.nodepool(labels=team, requirements=[o.requirement(v.ZONE, "In", v.A)]),
        o.nodepool("other", labels={"team": "y"}),
        o.managed_node("a", "m6i.4xlarge", labels=team),
        [v.web(name, "a", v.spread(v.ZONE), node_selector=team) for name in "pq"],
    )
    details = v.finding(v.ask(["why", "a"], cluster)["items"][0], "KnownBug")["details"]
    assert (details["fixedIn"], details["otherwise"]["verdict"]) == (["1.11.1", "1.12.0"], "keep")
