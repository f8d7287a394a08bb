"""What keeps a node from being evaluated, in Karpenter's order."""

import pytest

from tests.support import objects as o
from tests.support.objects import ago
from tests.support.verdicts import (
    CAPACITY_TYPE,
    POOL,
    ZONE,
    codes,
    deletion_cost,
    draining,
    finding,
    labelled,
    p,
    reason,
    static_pool,
    web,
    why,
)

NODE, CLAIM = o.managed_node("a")
POD = web("p", "a")
TOLERATES_ALL = [{"operator": "Exists"}]
DISRUPTED = o.taint("karpenter.sh/disrupted")
ALWAYS_ALLOW = {"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}
FREE = "CheaperReplacement"


def test_a_node_claim_without_a_node_is_blocked():
    item = why(CLAIM, node="a-claim")
    assert (item["verdict"], item["reason"]) == ("blocked", "NoNode")
    assert "ifUnblocked" not in item


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([NODE], "NotManaged", id="the nodepool label does not make a node managed"),
        pytest.param([NODE, o.merged(CLAIM, {"status": {"providerID": "other"}})], "NotManaged", id="only IDs join"),
        pytest.param(o.managed_node("a", claim_patch={"status": {"nodeName": "x"}}), FREE, id="nodeName is not read"),
        pytest.param(
            o.managed_node("a", patch=labelled({"karpenter.sh/initialized": None})),
            "NotInitialized",
            id="the Node's label decides initialization",
        ),
        pytest.param(draining("a"), "Deleting", id="deleted NodeClaim"),
        pytest.param(
            o.managed_node("a", patch={"metadata": {"deletionTimestamp": ago("1s")}}),
            FREE,
            id="a managed Node's own deletion does not count",
        ),
        pytest.param(o.managed_node("a", taints=[DISRUPTED]), "Deleting", id="tainted by a running command"),
        pytest.param(o.managed_node("a", conditions=[o.condition("DisruptionReason")]), "Deleting", id="in a command"),
        pytest.param(o.managed_node("a", do_not_disrupt=True), "NodeDoNotDisrupt", id="annotated Node"),
        pytest.param(o.managed_node("a", do_not_disrupt="48h"), FREE, id="a Node takes no duration"),
        pytest.param(
            o.managed_node("a", claim_patch={"metadata": {"annotations": {o.DO_NOT_DISRUPT: "true"}}}),
            FREE,
            id="annotated NodeClaim",
        ),
        pytest.param(o.managed_node("a", patch=labelled({POOL: None})), "MissingLabel", id="no nodepool label"),
        pytest.param(o.managed_node("a", pool="gone"), "NodePoolNotFound", id="missing pool"),
        pytest.param([NODE, CLAIM, o.ec2nodeclass(zones=())], "NodePoolNotFound", id="pool without instance types"),
        pytest.param([NODE, CLAIM, static_pool(replicas=0)], "StaticNodePool", id="static, even with no replicas"),
        pytest.param(o.managed_node("a", "c6i.xlarge"), "InstanceTypeUnknown", id="type that Karpenter lacks"),
        pytest.param(o.managed_node("a", patch=labelled({CAPACITY_TYPE: None})), "MissingLabel", id="no capacity type"),
        pytest.param(o.managed_node("a", patch=labelled({ZONE: None})), "MissingLabel", id="no zone"),
        pytest.param([NODE, CLAIM, o.nodepool(consolidate_after="Never")], "ConsolidationDisabled", id="Never"),
        pytest.param([NODE, CLAIM, o.nodepool(policy="WhenEmpty")], "PolicyWhenEmpty", id="WhenEmpty"),
        pytest.param(o.managed_node("a", consolidatable=False), "ConsolidateAfter", id="not marked"),
        pytest.param(o.managed_node("a", patch={"spec": {"unschedulable": True}}), FREE, id="cordoning is no gate"),
        pytest.param([o.managed_node("a", ready=False), o.nodepool(budgets=[])], FREE, id="readiness is no gate"),
    ],
)
def test_gates_of_a_busy_node(objects, expected):
    assert reason(objects, POD) == expected


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([o.nodepool(policy="WhenEmpty")], "Empty", id="WhenEmpty"),
        pytest.param([o.nodepool(consolidate_after="Never")], "ConsolidationDisabled", id="Never"),
        pytest.param([static_pool()], "StaticNodePool", id="static"),
        pytest.param(o.managed_node("a", "c6i.xlarge", patch=labelled({ZONE: None})), "Empty", id="needs no price"),
        pytest.param(o.managed_node("a", consolidatable=False), "ConsolidateAfter", id="not marked"),
        pytest.param([o.nodepool(ready=False)], "Empty", id="needs no ready pool"),
    ],
)
def test_gates_of_an_empty_node(objects, expected):
    assert reason(NODE, CLAIM, objects) == expected


# In Karpenter's order: the options of the node, of its pool, and other objects.
BLOCKERS = {
    "Nominated": ({}, {}, [o.event("Pod/default/x", "Nominated", "Pod should schedule on: node/a")]),
    "NodeDoNotDisrupt": ({"do_not_disrupt": True}, {}, []),
    "PodDoNotDisrupt": ({}, {}, [p(name="guarded", do_not_disrupt=True)]),
    "MultiplePDBs": (
        {},
        {},
        [p(name="db", labels={"app": "db"}), o.pdb("db", allowed=1), o.pdb("db2", {"app": "db"}, allowed=1)],
    ),
    "PDBBlocks": ({}, {}, [o.pdb("web")]),
    "InstanceTypeUnknown": ({"instance_type": "c6i.xlarge"}, {}, []),
    "MissingLabel": ({"patch": labelled({ZONE: None})}, {}, []),
    "PolicyWhenEmpty": ({}, {"policy": "WhenEmpty"}, []),
    "ConsolidateAfter": ({"consolidatable": False}, {}, []),
    "BudgetExhausted": ({}, {"budgets": [{"nodes": "0"}]}, []),
}


@pytest.mark.parametrize("first", BLOCKERS)
def test_every_blocker_is_listed_and_the_first_decides(first):
    expected = list(BLOCKERS)[list(BLOCKERS).index(first) :]
    node, pool, others = {}, {}, []
    for node_options, pool_options, objects in map(BLOCKERS.get, expected):
        node, pool, others = node | node_options, pool | pool_options, others + objects
    item = why(o.managed_node("a", **node), o.nodepool(**pool), POD, others)
    assert (item["verdict"], item["reason"], codes(item)) == ("blocked", first, expected)


def test_lifecycle_gates_come_first_and_cannot_be_lifted():
    item = why(draining("a", initialized=False, do_not_disrupt=True, pool="gone"), POD)
    assert codes(item) == ["NotInitialized", "Deleting", "NodeDoNotDisrupt", "NodePoolNotFound"]
    assert "ifUnblocked" not in item


LOOKALIKE = {
    "metadata": {
        "ownerReferences": [{"apiVersion": "apps.kruise.io/v1alpha1", "kind": "DaemonSet", "name": "x", "uid": "1"}]
    }
}


@pytest.mark.parametrize(
    ("options", "annotation_blocks", "pdb_blocks", "moves"),
    [
        pytest.param({}, True, True, True, id="ordinary"),
        pytest.param({"patch": LOOKALIKE}, True, True, True, id="DaemonSet of another API group"),
        pytest.param({"tolerations": TOLERATES_ALL}, True, False, True, id="tolerates the disrupted taint"),
        pytest.param({"owner": "DaemonSet/x"}, True, True, False, id="DaemonSet"),
        pytest.param(
            {"owner": "DaemonSet/x", "tolerations": TOLERATES_ALL}, True, False, False, id="tolerant DaemonSet"
        ),
        pytest.param({"owner": "Node/a"}, True, False, False, id="mirror"),
        pytest.param({"owner": "StatefulSet/x", "deleted": o.NOW}, False, False, True, id="terminating StatefulSet"),
        pytest.param({"deleted": o.NOW}, False, False, False, id="terminating"),
        pytest.param({"phase": "Failed"}, False, False, False, id="terminal"),
    ],
)
def test_kinds_of_pod(options, annotation_blocks, pdb_blocks, moves):
    item = why(NODE, CLAIM, web("p", "a", do_not_disrupt=True, **options), o.pdb("web"))
    assert ("PodDoNotDisrupt" in codes(item), "PDBBlocks" in codes(item)) == (annotation_blocks, pdb_blocks)
    assert item.get("ifUnblocked", item)["reason"] == (FREE if moves else "Empty")


@pytest.mark.parametrize(
    ("value", "protected"),
    [
        ("true", True),
        ("True", False),
        ("false", False),
        ("0s", False),
        ("-2h", False),
        ("1d", False),
        ("1h", False),
        ("1h1s", True),
        ("1.5h", True),
    ],
)
def test_do_not_disrupt_on_a_pod_that_started_an_hour_ago(value, protected):
    assert reason(NODE, CLAIM, p(do_not_disrupt=value, scheduled=ago("1h"))) == (
        "PodDoNotDisrupt" if protected else FREE
    )


def test_a_duration_protects_a_pod_that_has_not_started():
    assert reason(NODE, CLAIM, p(do_not_disrupt="1s", patch={"status": {"startTime": None}})) == "PodDoNotDisrupt"


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([o.pdb("web", namespace="other")], FREE, id="another namespace"),
        pytest.param([o.pdb("web", patch={"spec": {"selector": None}})], FREE, id="no selector matches nothing"),
        pytest.param([o.pdb("all", {})], "PDBBlocks", id="an empty selector matches all"),
        pytest.param([o.pdb("web", patch={"status": None})], "PDBBlocks", id="no status allows nothing"),
        pytest.param([o.pdb("web", allowed=1), web("q", "a"), web("r", "a")], FREE, id="nothing is counted down"),
        pytest.param([o.pdb("web", allowed=5), o.pdb("all", {}, allowed=5)], "MultiplePDBs", id="two always block"),
        pytest.param([o.pdb("web"), web("p", "a", ready=False)], "PDBBlocks", id="unready pod"),
        pytest.param([o.pdb("web", patch=ALWAYS_ALLOW), web("p", "a", ready=False)], FREE, id="AlwaysAllow, unready"),
        pytest.param([o.pdb("web", patch=ALWAYS_ALLOW)], "PDBBlocks", id="AlwaysAllow, ready"),
        pytest.param(
            [
                o.pdb("web", patch=ALWAYS_ALLOW),
                web("p", "a", patch={"status": {"conditions": [o.condition("Ready", "Unknown")]}}),
            ],
            "PDBBlocks",
            id="AlwaysAllow, readiness unknown",
        ),
    ],
)
def test_pdbs(objects, expected):
    assert reason(NODE, CLAIM, POD, objects) == expected


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([p(patch=deletion_cost(-(2**27)))], "Empty", id="deletion cost that cancels the pod"),
        pytest.param([p(patch=deletion_cost(1 - 2**27))], FREE, id="deletion cost just above"),
        pytest.param([p(patch=deletion_cost("low"))], FREE, id="deletion cost that is no number"),
        pytest.param([p({"priority": -(2**25)})], "Empty", id="priority that cancels the pod"),
        pytest.param([p({"priority": -(2**30)}), p(name="q")], FREE, id="a negative cost does not offset another pod"),
    ],
)
def test_a_node_is_empty_when_its_pods_cost_nothing_to_evict(objects, expected):
    assert reason(NODE, CLAIM, objects) == expected


def nominated(age, target="nodeclaim/a-claim, node/a"):
    return o.event("Pod/default/x", "Nominated", f"Pod should schedule on: {target}", at=ago(age))


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([nominated("15s")], "Nominated", id="within the window"),
        pytest.param([nominated("15s", "nodeclaim/a-claim")], "Nominated", id="by the NodeClaim's name"),
        pytest.param([nominated("15s", "node/ab")], FREE, id="another node"),
        pytest.param([nominated("25s")], FREE, id="lapsed"),
        pytest.param(
            [nominated("25s"), o.karpenter(env={"BATCH_MAX_DURATION": "15s"})], "Nominated", id="longer batches"
        ),
        pytest.param([nominated("9s"), o.karpenter(env={"BATCH_MAX_DURATION": "1s"})], "Nominated", id="10s at least"),
        pytest.param([nominated("100s"), o.pod("x")], "Nominated", id="renewed while the pod waits"),
        pytest.param([nominated("5m"), o.pod("x")], FREE, id="not repeated"),
        pytest.param(
            [o.event("Node/a", "DisruptionBlocked", "Node is nominated for a pending pod")], "Nominated", id="said so"
        ),
        pytest.param(
            [o.pod("x", patch={"status": {"nominatedNodeName": "a"}})], FREE, id="kube-scheduler's is unrelated"
        ),
    ],
)
def test_nomination_needs_a_fresh_event(objects, expected):
    assert reason(NODE, CLAIM, POD, objects) == expected


def test_a_nomination_that_is_only_inferred_informs():
    item = why(NODE, CLAIM, POD, o.pod("x"))
    assert (item["reason"], finding(item, "LikelyNominated")["objects"]) == (FREE, ["Pod/default/x"])


@pytest.mark.parametrize(
    ("marked", "last_event", "code", "clears"),
    [
        pytest.param(False, "4m", "ConsolidateAfter", "by-waiting", id="timer running"),
        pytest.param(False, "1h", "ConsolidateAfter", "never", id="timer ran out long ago, yet no mark"),
        pytest.param(True, "4m", "MarkOutOfDate", "by-waiting", id="mark left on a running timer"),
    ],
)
def test_the_stored_mark_decides_and_not_the_timer(marked, last_event, code, clears):
    node = o.managed_node("a", consolidatable=marked, last_pod_event=ago(last_event))
    item = why(node, POD, o.nodepool(consolidate_after="10m"))
    assert item["reason"] == (FREE if marked else "ConsolidateAfter")
    assert finding(item, code)["clears"] == clears


@pytest.mark.parametrize(("last_event", "eligible_at"), [(ago("4m"), ago("-6m")), (None, ago("-2m"))])
def test_the_timer_runs_from_the_last_pod_event_or_else_from_initialization(last_event, eligible_at):
    initialized = [o.condition("Initialized", since=ago("8m"))]
    node = o.managed_node("a", consolidatable=False, last_pod_event=last_event, conditions=initialized)
    assert why(node, o.nodepool(consolidate_after="10m"))["consolidatable"]["eligibleAt"] == eligible_at
