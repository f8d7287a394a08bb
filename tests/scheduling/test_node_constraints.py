"""Node selectors, taints and host ports."""

import pytest

from tests.support import objects as o
from tests.support.objects import requirement
from tests.support.verdicts import HOSTNAME, NEW, ZONE, A, B, destination, p, port, requires, size, spare


def team(operator, *values):
    return requires(requirement("team", operator, *values))


@pytest.mark.parametrize(
    ("spec", "labels", "expected"),
    [
        pytest.param(team("In", "x"), {"team": "x"}, "b", id="In"),
        pytest.param(team("In", "x"), {"team": "y"}, "PodsUnschedulable", id="a new node has no custom label"),
        pytest.param(team("NotIn", "x"), {}, "b", id="NotIn passes without the label"),
        pytest.param(team("NotIn", "x"), {"team": "x"}, NEW, id="also on a new node"),
        pytest.param(team("DoesNotExist"), {"team": "x"}, NEW, id="DoesNotExist"),
        pytest.param(team("Gt", "2"), {"team": "3"}, "b", id="Gt"),
        pytest.param(team("Gt", "2"), {"team": "2"}, "PodsUnschedulable", id="Gt is strict"),
        pytest.param(team("Lt", "2"), {"team": "one"}, "PodsUnschedulable", id="a bound excludes words"),
        pytest.param(
            requires([requirement("team", "In", "x"), requirement("team", "In", "y")]),
            {},
            "b",
            id="a contradiction reads as DoesNotExist",
        ),
        pytest.param({"nodeSelector": {ZONE: A}}, {ZONE: None}, NEW, id="a new node gets well-known labels"),
        pytest.param({"nodeSelector": {"beta.kubernetes.io/arch": "amd64"}}, {}, "b", id="an alias in the pod"),
        pytest.param(
            {"nodeSelector": {ZONE: A}},
            {"topology.ebs.csi.aws.com/zone": B},
            NEW,
            id="an alias that disagrees on the node",
        ),
        pytest.param({"nodeSelector": {HOSTNAME: "a"}}, {}, "PodsUnschedulable", id="pinned to its host"),
        pytest.param({"nodeSelector": {HOSTNAME: "b"}}, {HOSTNAME: None}, "b", id="the name stands for the hostname"),
    ],
)
def test_node_requirements(spec, labels, expected):
    assert destination(p(spec), spare(labels=labels)) == expected


@pytest.mark.parametrize(
    "pool", [o.nodepool(labels={"team": "x"}), o.nodepool(requirements=[requirement("team", "Exists")])]
)
def test_a_pool_can_define_a_custom_label(pool):
    assert destination(p(team("In", "x")), pool) == NEW


@pytest.mark.parametrize(("objects", "expected"), [([spare()], "b"), ([], NEW)])
def test_a_placed_pods_not_in_defines_the_label_for_later_pods(objects, expected):
    assert destination(p(team("In", "x")), p(team("NotIn", "y"), name="q", cpu="1"), objects) == expected


def test_each_pod_narrows_the_new_node_for_the_next():
    assert size(p(node_selector={ZONE: A}), p(name="q", node_selector={ZONE: B})) == "NeedsMultipleNodes"


@pytest.mark.parametrize(
    ("toleration", "effect", "tolerated"),
    [
        ({"key": "t", "value": "5"}, "NoSchedule", True),
        ({"key": "t", "operator": "Equal", "value": "6"}, "NoSchedule", False),
        ({"key": "t", "operator": "Exists", "effect": "NoExecute"}, "NoSchedule", False),
        ({"key": "t", "operator": "Exists", "tolerationSeconds": 1}, "NoExecute", True),
        ({"operator": "Exists"}, "NoSchedule", True),
        ({"key": "t", "operator": "Gt", "value": "4"}, "NoSchedule", True),
        ({"key": "t", "operator": "Lt", "value": "5"}, "NoSchedule", False),
        ({"key": "other", "operator": "Exists"}, "PreferNoSchedule", False),
    ],
)
def test_tolerating_a_taint_of_value_5(toleration, effect, tolerated):
    assert destination(p(tolerations=[toleration]), spare(taints=[o.taint("t", "5", effect)])) == (
        "b" if tolerated else NEW
    )


def test_a_new_node_has_its_pools_taints_but_not_its_startup_taints():
    assert destination(p(), o.nodepool(taints=[o.taint("t")])) == "PodsUnschedulable"
    assert (
        destination(p(), o.nodepool(patch={"spec": {"template": {"spec": {"startupTaints": [o.taint("t")]}}}})) == NEW
    )


@pytest.mark.parametrize(
    ("mine", "theirs", "clash"),
    [
        (port(), port(), True),
        (port(), port(81), False),
        (port(protocol="TCP"), port(), True),
        (port(protocol="UDP"), port(), False),
        (port(hostIP="10.0.0.1"), port(hostIP="10.0.0.2"), False),
        (port(hostIP="10.0.0.1"), port(hostIP="::"), True),
        (port(where="initContainers"), port(), False),
    ],
)
def test_host_ports_clash_on_existing_and_new_nodes(mine, theirs, clash):
    assert destination(p(mine), p(theirs, name="q", node="b"), spare()) == (NEW if clash else "b")
    assert destination(p(mine), p(theirs, name="q")) == ("NeedsMultipleNodes" if clash else NEW)


def test_a_daemon_sets_port_is_taken_on_new_nodes_only():
    objects = p(port()), o.daemonset("ingress", spec=port())
    assert (destination(objects), destination(objects, spare())) == ("PodsUnschedulable", "b")
