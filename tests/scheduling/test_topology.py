"""Spread, pod affinity and anti-affinity. Pod p leaves node a; b is in zone A and c in zone B."""

import pytest

from tests.support import objects as o
from tests.support.catalogs import gauges
from tests.support.objects import requirement
from tests.support.verdicts import (
    HOSTNAME,
    NEW,
    ZONE,
    A,
    B,
    C,
    attracted,
    destination,
    finding,
    p,
    repelled,
    requires,
    spare,
    spread,
    web,
    why,
)

NODES = spare("b"), spare("c", zone=B)
TWO_ZONES = o.nodepool(requirements=[requirement(ZONE, "In", A, B)])
IN_A_AND_B = web("q", "b"), web("r", "c")
TAINTED = [o.taint("t")]


@pytest.mark.parametrize(
    ("spec", "objects", "expected"),
    [
        pytest.param(spread(ZONE), [web("q", "b")], "c", id="to an emptier zone"),
        pytest.param(spread(ZONE, maxSkew=2), [web("q", "b")], "b", id="within maxSkew"),
        pytest.param(spread(ZONE), IN_A_AND_B, NEW, id="a zone without nodes holds the minimum at 0"),
        pytest.param(spread(ZONE), [IN_A_AND_B, TWO_ZONES], "b", id="unless no pool offers it"),
        pytest.param(
            spread(ZONE),
            [IN_A_AND_B, TWO_ZONES, o.nodepool("x", taints=TAINTED)],
            "PodsUnschedulable",
            id="even a pool that the pod cannot use",
        ),
        pytest.param(
            spread(ZONE, nodeTaintsPolicy="Honor"),
            [IN_A_AND_B, TWO_ZONES, o.nodepool("x", taints=TAINTED)],
            "b",
            id="unless taints are honoured",
        ),
        pytest.param(
            spread(ZONE) | requires(requirement(ZONE, "NotIn", C)), IN_A_AND_B, "b", id="or the pod rules the zone out"
        ),
        pytest.param(spread(ZONE, minDomains=3), [IN_A_AND_B, TWO_ZONES], "PodsUnschedulable", id="too few domains"),
        pytest.param(spread(ZONE, minDomains=2), [IN_A_AND_B, TWO_ZONES], "b", id="enough domains"),
        pytest.param(
            spread(ZONE),
            [web("q", "b", deleted=o.NOW), web("r", "b", phase="Failed"), web("s", "b", namespace="x")],
            "b",
            id="terminating, terminal and foreign pods do not count",
        ),
        pytest.param(spread(ZONE), [web("q", "a", owner="DaemonSet/x")], "c", id="a pod that stays behind does"),
        pytest.param(spread(ZONE), [web("q", "a", cpu="1")], "c", id="as does one just placed"),
        pytest.param(spread(ZONE), [spare("b", labels={ZONE: None})], "c", id="a node without the key is refused"),
        pytest.param(
            spread(ZONE, labelSelector={"matchLabels": {"app": "db"}}),
            [web("q", "b", labels={"app": "db"})],
            "b",
            id="a pod that its selector misses adds nothing",
        ),
        pytest.param(
            spread(ZONE, labelSelector=None),
            [p(name="q", node="b"), p(name="r", node="b")],
            "c",
            id="no selector counts every pod",
        ),
        pytest.param(
            spread(ZONE, matchLabelKeys=["app", "absent"], labelSelector={"matchLabels": None}),
            [web("q", "b", labels={"app": "old"})],
            "b",
            id="matchLabelKeys",
        ),
        pytest.param(spread(HOSTNAME), IN_A_AND_B, NEW, id="by hostname the minimum is always 0"),
        pytest.param(spread(HOSTNAME, maxSkew=2), IN_A_AND_B, "b", id="so maxSkew caps each node"),
        pytest.param(
            spread(ZONE),
            [
                IN_A_AND_B,
                web("s", "a", spread(ZONE)),
                web("t", "a", spread(ZONE)),
                spare("b", taints=TAINTED),
                spare("c", zone=B, taints=TAINTED),
            ],
            "NeedsMultipleNodes",
            id="a new node is pinned to one zone",
        ),
    ],
)
def test_spread(spec, objects, expected):
    assert destination(web("p", "a", spec), NODES, objects) == expected


@pytest.mark.parametrize(
    ("policy", "expected"),
    [({}, "b"), ({"nodeAffinityPolicy": "Ignore"}, "c")],
)
def test_pods_on_nodes_outside_the_pods_affinity_count_only_if_it_is_ignored(policy, expected):
    pod = web("p", "a", spread(ZONE, **policy), requires(requirement("team", "DoesNotExist")))
    assert destination(pod, NODES, spare("x", labels={"team": "x"}), web("q", "x")) == expected


@pytest.mark.parametrize(("policy", "expected"), [({}, "c"), ({"nodeTaintsPolicy": "Honor"}, "b")])
def test_pods_on_tainted_nodes_count_unless_taints_are_honoured(policy, expected):
    assert (
        destination(web("p", "a", spread(ZONE, **policy)), NODES, spare("x", taints=TAINTED), web("q", "x")) == expected
    )


def test_the_first_pods_min_domains_serves_every_pod_of_a_group():
    first = web("first", "a", spread(ZONE), cpu="1")
    others = web("p", "a", spread(ZONE, minDomains=3)), web("r", "c"), NODES, TWO_ZONES
    assert destination(first, others) == "b"


def test_a_verdict_that_turns_on_a_random_zone_says_so():
    prices = gauges("m6i.xlarge", 0.2) + gauges("m6i.large", 0.1, zones=[A])
    item = why(o.managed_node("a"), web("p", "a", spread(ZONE)), prices=prices)
    assert {item["verdict"], finding(item, "DependsOnTieBreak")["details"]["otherwise"]["verdict"]} == {
        "keep",
        "replace",
    }


OTHER = [o.namespace("default"), o.namespace("other", {"team": "x"}), web("q", "c", namespace="other")]


@pytest.mark.parametrize(
    ("pod", "objects", "expected"),
    [
        pytest.param(p(attracted(ZONE)), [web("q", "c")], "c", id="by zone"),
        pytest.param(p(attracted(ZONE), cpu="5"), [web("q", "c")], NEW, id="on a new node there"),
        pytest.param(p(attracted(HOSTNAME), cpu="5"), [web("q", "c")], "PodsUnschedulable", id="by hostname"),
        pytest.param(p(attracted(ZONE)), [], "PodsUnschedulable", id="nobody to join"),
        pytest.param(web("p", "a", attracted(ZONE)), [], "b", id="the first of its kind goes anywhere"),
        pytest.param(web("p", "a", attracted(ZONE)), [web("q", "c")], "c", id="the second does not"),
        pytest.param(
            web("p", "a", attracted(ZONE), node_selector={ZONE: A}),
            [web("q", "c")],
            "b",
            id="unless the first is out of its reach",
        ),
        pytest.param(
            p(attracted(ZONE)),
            [web("q", "a", cpu="5")],
            "PodsUnschedulable",
            id="a pod on a new node of no fixed zone attracts nobody",
        ),
        pytest.param(p(attracted(ZONE)), OTHER, "PodsUnschedulable", id="its own namespace by default"),
        pytest.param(p(attracted(ZONE, namespaces=["other"])), OTHER, "c", id="listed namespaces"),
        pytest.param(p(attracted(ZONE, namespaceSelector={})), OTHER, "c", id="all namespaces"),
        pytest.param(
            p(attracted(ZONE, namespaceSelector={"matchLabels": {"team": "x"}})),
            [OTHER, web("r", "b")],
            "c",
            id="selected namespaces",
        ),
        pytest.param(
            p(attracted(ZONE, namespaces=["default"], namespaceSelector={"matchLabels": {"team": "x"}})),
            [OTHER, web("r", "b")],
            "b",
            id="both together",
        ),
        pytest.param(
            p(attracted(ZONE, matchLabelKeys=["v"]), labels={"v": "2"}),
            [web("q", "c")],
            "c",
            id="matchLabelKeys is not read",
        ),
    ],
)
def test_affinity(pod, objects, expected):
    assert destination(pod, NODES, objects) == expected


RACKS = spare("b", labels={"rack": "1"}), spare("c", labels={"rack": "2"})


@pytest.mark.parametrize(
    ("pod", "objects", "expected"),
    [
        pytest.param(p(repelled(HOSTNAME)), [web("q", "b")], "c", id="by hostname"),
        pytest.param(p(repelled(ZONE)), IN_A_AND_B, NEW, id="by zone"),
        pytest.param(p(repelled(ZONE)), [IN_A_AND_B, TWO_ZONES], "PodsUnschedulable", id="no zone left"),
        pytest.param(
            p(repelled(ZONE)),
            [web("q", "a", cpu="5")],
            "PodsUnschedulable",
            id="a new node of no fixed zone takes them all",
        ),
        pytest.param(p(repelled("rack")), [], "PodsUnschedulable", id="a node without the key is refused"),
        pytest.param(p(repelled("rack")), [RACKS, web("q", "b")], "c", id="nodes add domains"),
        pytest.param(web("p", "a"), [p(repelled(ZONE), name="q", node="b")], "c", id="another pod's rule binds"),
        pytest.param(
            web("p", "a"), [p(repelled(ZONE), name="q", node="b", deleted=o.NOW)], "c", id="also while it terminates"
        ),
        pytest.param(web("p", "a"), [p(repelled(ZONE), name="q", cpu="1")], "c", id="and once it is placed"),
        pytest.param(
            web("p", "a"), [p(repelled(ZONE, preferred=True), name="q", node="b")], "b", id="but not its preference"
        ),
        pytest.param(
            web("p", "a"), [p(repelled(ZONE), name="q", node="b", namespace="x")], "b", id="nor across namespaces"
        ),
        pytest.param(
            web("p", "a"),
            [p(repelled(ZONE, namespaceSelector={}), name="q", node="b", namespace="x")],
            "c",
            id="unless it selects them",
        ),
        pytest.param(
            web("p", "a"),
            [RACKS, p(repelled("rack"), name="q", node="b")],
            "PodsUnschedulable",
            id="for another pod's rule nodes add no domains",
        ),
    ],
)
def test_anti_affinity(pod, objects, expected):
    assert destination(pod, NODES, objects) == expected
