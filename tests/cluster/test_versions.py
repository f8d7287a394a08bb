"""Each change between releases that can alter a verdict, on both sides of it. Releases are AWS image tags."""

import re
from pathlib import Path

import pytest

import kubectl_consolidate
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.settings import Settings
from tests.support import objects as o
from tests.support.catalogs import gauges
from tests.support.objects import requirement
from tests.support.verdicts import (
    CAPACITY_TYPE,
    DEVICE_CLAIM,
    HOSTNAME,
    NEW,
    POOL,
    PRICES,
    TYPE,
    USES_DEVICE,
    WEB,
    ZONE,
    A,
    B,
    ask,
    busy,
    cluster,
    container,
    deletion_cost,
    destination,
    draining,
    drifted,
    labelled,
    next_step,
    of_provider,
    p,
    port,
    prefers,
    priced,
    reason,
    repelled,
    requires,
    size,
    spare,
    spread,
    static_pool,
    web,
    why,
)

NODE = o.managed_node("a")
ROOM = spare("room", "m6i.4xlarge")
ONE_AT_A_TIME = o.nodepool(budgets=[{"nodes": "1"}])
DRAINING_BLOCKED = [p(), draining(), p(name="q", node="d", cpu="3", do_not_disrupt=True)]
TWO_ZONES = o.nodepool(requirements=[requirement(ZONE, "In", A, B)])
TERMINATING = o.managed_node("a", conditions=[o.condition("InstanceTerminating")])
EMPTY_DRIFTED = [o.managed_node(name, conditions=drifted()) for name in "ab"]
NEVER = o.nodepool(consolidate_after="Never")
NOWHERE = requirement(ZONE, "In", "us-east-1f")
KWOK_POOL, _ = of_provider("karpenter.kwok.sh", "KWOKNodeClass")
TEAM_POOLS = [o.nodepool(labels={"team": "x"}, requirements=[requirement(ZONE, "In", A, B)]), o.nodepool("other")]
TEAM_SPREAD = [
    web("p", "a", spread(ZONE), node_selector={"team": "x"}),
    TEAM_POOLS,
    spare("b", labels={"team": "x"}),
    spare("c", zone=B, labels={"team": "x"}),
    web("q", "b"),
    web("r", "c"),
]
TWO_TERMS = {
    "spec": {
        "nodeAffinity": {
            "required": {
                "nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, "In", zone)]} for zone in (B, A)]
            }
        }
    }
}
RESIZING = {"status": {"containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": "3"}}}]}}
RESERVING = [
    o.ec2nodeclass(
        patch={
            "status": {"capacityReservations": [{"id": "cr-1", "instanceType": "m6i.2xlarge", "availabilityZone": A}]}
        }
    ),
    o.nodepool(capacity_types=("reserved", "on-demand")),
]
SLOT = {"prices": PRICES + gauges("m6i.2xlarge", 4e-08, capacity_type="reserved", zones=[A])}
RESERVED_GATE = {**SLOT, "flags": ["--feature-gates", "ReservedCapacity=true"]}
OVERLAY_GATE = {"flags": ["--feature-gates", "NodeOverlay=true"]}
BUFFER_GATE = {"flags": ["--feature-gates", "CapacityBuffer=true"]}
SIZES = ("large", "xlarge", "2xlarge", "4xlarge", "12xlarge", "24xlarge")
MANY_TYPES = {
    "prices": PRICES + priced({f"{c}{g}.{s}": 0.5 for c in "mrc" for g in ("5", "5a", "5d", "6a") for s in SIZES})
}


def pending(*specs, **options):
    """It enlarges the replacement if it joins."""
    return [p(), p(*specs, name="q", node=None, cpu="3", **options)]


def booting(taint):
    return [p(), o.managed_node("b", initialized=False, taints=[taint])]


def agent(spec=None, **options):
    return [p(cpu="1"), o.daemonset("agent", spec=spec, **{"cpu": "3", **options})]


def overlay(name="x", **spec):
    return o.node_overlay(name, requirement(TYPE, "In", "m6i.large"), **spec)


def option_count(*objects, **options):
    return len(why(o.managed_node("a", "m6i.4xlarge"), *objects, **options)["replacement"]["instanceTypes"])


def score(*objects, **options):
    return round(why(*objects, **options)["findings"][0]["details"]["score"], 3)


def change(name, releases, question, objects, before, after, **options):
    """`releases` lists pairs: the last tag without the change, and the first with it."""
    pairs = [pair.split("-") for pair in releases.split()]
    return [pytest.param(pair, question, objects, options, (before, after), id=f"{name}: {pair[1]}") for pair in pairs]


SMALL, LARGER, LARGEST = "m6i.large", "m6i.xlarge", "m6i.2xlarge"
REPLACED, STRANDED = "CheaperReplacement", "PodsUnschedulable"

CHANGES = [
    change("InstanceTerminating means deleting", "1.0.5-1.0.6", reason, [TERMINATING], "Empty", "Deleting"),
    change(
        "foreign pools are ignored",
        "1.0.14-1.1.0",
        destination,
        [p(node_selector={POOL: "x"}), o.nodepool("x", patch=KWOK_POOL)],
        NEW,
        STRANDED,
    ),
    change(
        "an unknown type spares emptiness",
        "1.0.14-1.1.0",
        reason,
        [o.managed_node("a", "c6i.xlarge")],
        "InstanceTypeUnknown",
        "Empty",
    ),
    change(
        "so does a missing label",
        "1.0.14-1.1.0",
        reason,
        [o.managed_node("a", patch=labelled({TYPE: None}))],
        "MissingLabel",
        "Empty",
    ),
    change(
        "labels are checked after the pool",
        "1.0.14-1.1.0",
        reason,
        [o.managed_node("a", pool="gone", patch=labelled({ZONE: None}))],
        "MissingLabel",
        "NodePoolNotFound",
    ),
    change(
        "with no usable pool a pod passes",
        "1.0.14-1.1.0",
        destination,
        [p(), o.nodepool(requirements=[NOWHERE])],
        STRANDED,
        "FitsElsewhere",
    ),
    change(
        "new nodes have the node class label",
        "1.0.14-1.1.0",
        destination,
        [p(node_selector={"karpenter.k8s.aws/ec2nodeclass": "default"})],
        STRANDED,
        NEW,
    ),
    change(
        "a DaemonSet's later terms count",
        "1.1.0-1.1.1",
        size,
        agent(requires(NOWHERE | {"key": "team"}, requirement(ZONE, "Exists"))),
        SMALL,
        LARGEST,
    ),
    change(
        "its preferences do not", "1.1.0-1.1.1", size, agent(prefers(requirement("team", "Exists"))), SMALL, LARGEST
    ),
    change("reserved capacity", "1.2.8-1.3.0", size, [p(), RESERVING], SMALL, LARGEST, **RESERVED_GATE),
    change(
        "matchLabelKeys",
        "1.2.8-1.3.0",
        destination,
        [web("p", "a", spread(HOSTNAME, matchLabelKeys=["v"]), labels=WEB | {"v": "2"}), spare(), web("q", "b")],
        NEW,
        "b",
    ),
    change(
        "spread policies",
        "1.2.8-1.3.0",
        destination,
        [
            web("p", "a", spread(ZONE, nodeTaintsPolicy="Honor")),
            spare(),
            spare("x", taints=[o.taint("t")]),
            web("q", "x"),
        ],
        NEW,
        "b",
    ),
    change(
        "nodes add domains",
        "1.2.8-1.3.0",
        destination,
        [web("p", "a", spread("rack")), spare(labels={"rack": "1"})],
        STRANDED,
        "b",
    ),
    change(
        "blocked pods are left out",
        "1.0.9-1.0.10 1.1.5-1.1.6 1.2.3-1.2.4 1.3.3-1.3.4 1.1.0-1.4.0",
        size,
        DRAINING_BLOCKED,
        LARGER,
        SMALL,
    ),
    change(
        "single-node alternates pools",
        "1.3.8-1.4.0",
        next_step,
        [o.nodepool("x"), busy("a", cpu="99"), busy("b"), busy("c", pool="x"), p(name="q", node="c"), ROOM],
        ("single-node", "b"),
        ("single-node", "c"),
    ),
    change(
        "a pod is relaxed at once",
        "1.3.8-1.4.0",
        destination,
        [p(prefers(NOWHERE), cpu="3"), p(name="q", cpu="2"), spare()],
        NEW,
        "b",
    ),
    change(
        "DaemonSets' ports are reserved",
        "1.3.8-1.4.0",
        destination,
        [p(port()), o.daemonset("ingress", spec=port())],
        NEW,
        STRANDED,
    ),
    change(
        "a pool's new nodes share their ports",
        "1.3.8-1.4.0 1.13.0-1.12.2",
        destination,
        [p(port()), p(port(), name="q")],
        "NeedsMultipleNodes",
        STRANDED,
    ),
    change(
        "a DaemonSet is expected despite its preference",
        "1.3.8-1.4.0",
        destination,
        [agent(prefers(NOWHERE)), spare()],
        "b",
        NEW,
    ),
    change(
        "emptiness precedes drift",
        "1.4.4-1.5.0",
        next_step,
        [o.managed_node("e"), busy("a", conditions=drifted())],
        ("drift", "a"),
        ("empty", "e"),
    ),
    change("drift leaves empty nodes", "1.4.4-1.5.0", next_step, [EMPTY_DRIFTED, NEVER], ("drift", "a", "b"), None),
    change(
        "pending pods' preferences are not validated",
        "1.4.4-1.5.0",
        size,
        pending(prefers(requirement(HOSTNAME, "NotIn", "x"))),
        SMALL,
        LARGER,
    ),
    change(
        "their capacity type is",
        "1.4.4-1.5.0",
        size,
        pending(requires(requirement(CAPACITY_TYPE, "In", "x"), requirement(ZONE, "Exists"))),
        LARGER,
        SMALL,
    ),
    change(
        "a DaemonSet's unlisted resource is disregarded",
        "1.4.4-1.5.0",
        destination,
        [agent(cpu="1", requests={"example.com/x": "1"}), spare()],
        STRANDED,
        "b",
    ),
    change(
        "a host need not be registered",
        "1.2.8-1.5.0",
        destination,
        [
            web(
                "p",
                "a",
                spread(HOSTNAME, preferred=False),
                requires(NOWHERE | {"key": "team"}, requirement(ZONE, "Exists")),
            ),
            spare(),
        ],
        NEW,
        "b",
    ),
    change(
        "each pod takes a reservation slot",
        "1.4.4-1.5.0 1.5.3-1.5.2",
        option_count,
        [p(), p(name="q"), RESERVING],
        1,
        3,
        **RESERVED_GATE,
    ),
    change("reserved capacity is on by default", "1.5.8-1.6.0", size, [p(), RESERVING], SMALL, LARGEST, **SLOT),
    change(
        "drift takes empty nodes, one by one",
        "1.5.3-1.5.4 1.6.2-1.6.3 1.6.0-1.7.0",
        next_step,
        [EMPTY_DRIFTED, NEVER],
        None,
        ("drift", "a"),
    ),
    change(
        "several PDBs block",
        "1.6.8-1.7.0",
        reason,
        [NODE, web("p", "a"), o.pdb("web", allowed=1), o.pdb("all", {}, allowed=1)],
        REPLACED,
        "MultiplePDBs",
    ),
    change("more options are kept", "1.6.8-1.7.0", option_count, [p()], 60, 75, **MANY_TYPES),
    change("DRA pods are unschedulable", "1.6.8-1.7.0", destination, [p(USES_DEVICE)], NEW, STRANDED),
    change("DRA DaemonSets are left out", "1.6.8-1.7.0", size, agent(USES_DEVICE), LARGER, SMALL),
    change(
        "NodeOverlay",
        "1.6.8-1.7.0",
        size,
        [p(requests={"example.com/x": "1"}), overlay(capacity={"example.com/x": "1"})],
        STRANDED,
        SMALL,
        **OVERLAY_GATE,
    ),
    change(
        "not-ready:NoExecute is ephemeral",
        "1.6.8-1.7.0",
        destination,
        booting(o.taint("node.kubernetes.io/not-ready", effect="NoExecute")),
        NEW,
        STRANDED,
    ),
    change(
        "pending pods' claims are validated",
        "1.6.8-1.7.0",
        size,
        [pending(claims=["data"]), o.pvc("data"), o.storage_class(mode="Immediate")],
        LARGER,
        SMALL,
    ),
    change(
        "with no usable pool a pod fails",
        "1.6.8-1.7.0",
        destination,
        [p(), o.nodepool(requirements=[NOWHERE])],
        "FitsElsewhere",
        STRANDED,
    ),
    change("static pools", "1.7.6-1.8.0", reason, [NODE, static_pool()], "Empty", "StaticNodePool"),
    change("pod-level resources", "1.7.6-1.8.0", size, [p({"resources": {"requests": {"cpu": "3"}}})], SMALL, LARGER),
    change(
        "limits no longer stand for requests",
        "1.7.6-1.8.0",
        size,
        [p({"containers": [container("app", None, resources={"limits": {"cpu": "3"}})]})],
        LARGER,
        SMALL,
    ),
    change(
        "pool domains honour affinity",
        "1.8.3-1.8.4 1.8.5-1.8.4 1.10.2-1.11.0 1.11.1-1.11.2 1.11.3-1.11.2",
        destination,
        TEAM_SPREAD,
        STRANDED,
        "b",
    ),
    change(
        "an unpriced node no longer ends the pass",
        "1.8.8-1.9.0",
        next_step,
        [busy("a", cpu="1", zone="us-east-1f", taints=[o.taint("t")]), busy("b", cpu="1", taints=[o.taint("t")])],
        None,
        ("single-node", "b"),
    ),
    change(
        "volumes do not narrow a spread",
        "1.8.8-1.9.0",
        destination,
        [web("p", "a", spread(ZONE), claims=["data"]), o.pvc("data", "disk"), o.pv("disk", A), spare(), web("q", "b")],
        "b",
        STRANDED,
    ),
    change(
        "numeric tolerations",
        "1.8.8-1.9.0",
        destination,
        [p(tolerations=[{"key": "t", "operator": "Gt", "value": "1"}]), spare(taints=[o.taint("t", "2")])],
        NEW,
        "b",
    ),
    change(
        "kubernetes.io is not restricted",
        "1.8.8-1.9.0",
        size,
        pending(requires(requirement("x.kubernetes.io/y", "NotIn", "z"))),
        SMALL,
        LARGER,
    ),
    change(
        "the heavier overlay sets a resource",
        "1.8.8-1.9.0",
        size,
        [
            p(requests={"example.com/x": "2"}),
            overlay("x", capacity={"example.com/x": "2"}, weight=2),
            overlay("y", capacity={"example.com/x": "1"}, weight=1),
        ],
        STRANDED,
        SMALL,
        **OVERLAY_GATE,
    ),
    change(
        "pending pods' volumes are validated",
        "1.9.2-1.10.0",
        size,
        [
            pending(claims=["data"]),
            o.pvc("data", "disk"),
            o.pv("disk", patch={"metadata": {"deletionTimestamp": o.NOW}}),
        ],
        LARGER,
        SMALL,
    ),
    change(
        "limits.nodes counts",
        "1.10.2-1.11.0",
        size,
        [p(), o.nodepool(limits={"nodes": "1"}), o.managed_node("b", taints=[o.taint("t")])],
        SMALL,
        STRANDED,
    ),
    change(
        "do-not-disrupt takes a duration",
        "1.11.3-1.12.0",
        reason,
        [NODE, p(do_not_disrupt="48h")],
        REPLACED,
        "PodDoNotDisrupt",
    ),
    change(
        "every volume term counts",
        "1.12.1-1.12.2",
        destination,
        [p(claims=["data"]), o.pvc("data", "disk"), o.pv("disk", patch=TWO_TERMS), spare()],
        NEW,
        "b",
    ),
    change(
        "readiness taints are ephemeral",
        "1.12.2-1.13.0",
        destination,
        booting(o.taint("readiness.k8s.io/cni")),
        NEW,
        STRANDED,
    ),
    change(
        "Balanced",
        "1.13.1-1.14.0",
        reason,
        [o.nodepool(policy="Balanced"), NODE, p(), p(name="q"), busy("z", cpu="3900m")],
        REPLACED,
        "BalancedScoreTooLow",
    ),
    change(
        "the order is by price, not by pods",
        "1.13.1-1.14.0",
        next_step,
        [ONE_AT_A_TIME, busy("a"), busy("b", "m6i.4xlarge"), p(name="q", node="b"), ROOM],
        ("single-node", "a"),
        ("single-node", "b"),
    ),
    change(
        "nor by lifetime left",
        "1.13.1-1.14.0",
        next_step,
        [ONE_AT_A_TIME, busy("a"), busy("b", expire_after="30h"), p(name="q", node="b"), ROOM],
        ("single-node", "b"),
        ("single-node", "a"),
    ),
    change(
        "costless pods leave a node empty",
        "1.13.1-1.14.0",
        reason,
        [NODE, p(patch=deletion_cost(-(2**27)))],
        REPLACED,
        "Empty",
    ),
    change(
        "timers close destinations",
        "1.13.1-1.14.0",
        destination,
        [p(), o.nodepool(consolidate_after="10m"), o.managed_node("b", last_pod_event=o.NOW)],
        "b",
        NEW,
    ),
    change(
        "an unpriced node no longer zeroes a batch",
        "1.13.1-1.14.0",
        next_step,
        [busy("a", cpu="500m", zone="us-east-1f", taints=[o.taint("t")]), busy("b", cpu="500m", taints=[o.taint("t")])],
        ("single-node", "b"),
        ("multi-node", "a", "b"),
    ),
    change(
        "capacity buffers",
        "1.13.1-1.14.0",
        reason,
        [NODE, o.capacity_buffer("x"), o.pod_template("x")],
        "Empty",
        "HasBufferPods",
        **BUFFER_GATE,
    ),
    change(
        "DaemonSets count per type", "1.13.1-1.14.0", size, agent(node_selector={TYPE: "m6i.4xlarge"}), LARGEST, SMALL
    ),
    change(
        "new nodes have lifecycle labels",
        "1.13.1-1.14.0",
        destination,
        [p(node_selector={"karpenter.sh/initialized": "true"})],
        STRANDED,
        NEW,
    ),
    change("in-place resize", "1.13.1-1.14.0", size, [p(patch=RESIZING)], SMALL, LARGER),
    change("a pod's claims make it a DRA pod", "1.13.1-1.14.0", destination, [p(DEVICE_CLAIM)], NEW, STRANDED),
    change(
        "savings use an offering that the node can get",
        "1.14.0-1.14.1",
        score,
        [o.nodepool(policy="Balanced"), NODE, p()],
        0.9,
        0.5,
        prices=PRICES + gauges("m6i.large", 0.02, capacity_type="spot"),
    ),
    change(
        "buffer pods have their template's labels",
        "1.14.0-1.14.1",
        size,
        [p(repelled(HOSTNAME)), o.capacity_buffer("web"), o.pod_template("web")],
        SMALL,
        "NeedsMultipleNodes",
        **BUFFER_GATE,
    ),
]


@pytest.mark.parametrize(
    ("releases", "question", "objects", "options", "expected"), [row for rows in CHANGES for row in rows]
)
def test_a_change(releases, question, objects, options, expected):
    assert tuple(question(o.karpenter(release), objects, **options) for release in releases) == expected


BEST_EFFORT = [
    p(cpu="3"),
    o.nodepool(instance_types=[SMALL, LARGER], requirements=[requirement(TYPE, "Exists", min_values=2)]),
]


@pytest.mark.parametrize(
    ("setting", "releases", "objects", "expected"),
    [
        (
            {"PREFERENCE_POLICY": "Ignore"},
            ("1.3.8", "1.4.0"),
            [p(prefers(requirement(ZONE, "In", B))), spare()],
            (NEW, "b"),
        ),
        ({"MIN_VALUES_POLICY": "BestEffort"}, ("1.5.8", "1.6.0"), BEST_EFFORT, (STRANDED, NEW)),
        ({"IGNORE_DRA_REQUESTS": "false"}, ("1.13.1", "1.14.0"), [p(USES_DEVICE)], (NEW, "NotSimulated")),
    ],
)
def test_a_setting_counts_from_the_release_that_has_it(setting, releases, objects, expected):
    assert tuple(destination(o.karpenter(release, env=setting), objects) for release in releases) == expected


def test_a_pod_that_passes_without_a_place_is_not_said_to_fit():
    (found,) = why(o.karpenter("1.6.0"), NODE, p(), o.nodepool(requirements=[NOWHERE]))["findings"]
    assert found["details"]["podsLeftPending"] == 1
    assert "left pending" in found["message"]


@pytest.mark.parametrize(
    ("release", "limit", "refused"),
    [("1.3.8", "3", True), ("1.5.8", "3", False), ("1.6.0", "3", True), ("1.6.0", "4", False)],
)
def test_a_pool_over_its_limit_with_the_candidate_counted_launches_no_replacement(release, limit, refused):
    found, *others = why(o.karpenter(release), NODE, p(), o.nodepool(limits={"cpu": limit}))["findings"]
    assert [each["code"] for each in others] == ["LaunchRefused"] * refused
    assert (found["code"], "launchRefused" in found["details"]) == (REPLACED, refused)


def test_hugepages_come_off_memory():
    objects = p(memory="5Gi"), overlay(capacity={"hugepages-2Mi": "4Gi"})
    assert size(o.karpenter("1.7.0"), objects, **OVERLAY_GATE) == LARGER
    assert size(o.karpenter("1.7.0"), objects) == SMALL


def test_only_aws_tags_are_mapped_to_another_core_version():
    pool, kwok = of_provider("karpenter.kwok.sh", "KWOKNodeClass")
    terminating = o.managed_node("a", conditions=[o.condition("InstanceTerminating")], **kwok)
    assert reason(o.karpenter("1.0.4"), o.nodepool(patch=pool), terminating, prices=None) == "Deleting"
    assert reason(o.karpenter("1.0.4"), TERMINATING) == "Empty"


@pytest.mark.parametrize("release", ["1.17.0", "2.0.0", "latest"])
def test_a_newer_or_unknown_release_gets_the_latest_rules_and_a_warning(release):
    answer = ask(["why", "--all"], cluster(o.karpenter(release), NODE, p(patch=deletion_cost(-(2**27)))))
    assert answer["items"][0]["reason"] == "Empty"
    assert any(("1.14.1" if release == "latest" else "1.16.0") in warning for warning in answer["warnings"])


def test_every_rule_is_used():
    sources = (path for path in Path(kubectl_consolidate.__file__).parent.rglob("*.py") if path.name != "rules.py")
    read = {
        name for path in sources for name in re.findall(r"(?:rules|aws)\.(?=(\w+))", path.read_text(encoding="utf-8"))
    }
    rules = Rules(Settings())
    assert {*vars(rules), *vars(rules.aws)} - read == set()
