"""Which pool supplies a new node: order, limits and minValues."""

import pytest

from tests.support import objects as o
from tests.support.objects import requirement
from tests.support.verdicts import HOSTNAME, TYPE, ZONE, draining, p, repelled, size, web


def expensive(name="dear", **options):
    return o.nodepool(name, instance_types=["m6i.2xlarge"], **options)


@pytest.mark.parametrize(
    ("pool", "chosen"),
    [
        pytest.param(expensive(weight=1), True, id="the heavier, whatever the price"),
        pytest.param(expensive("z"), True, id="then the last by name"),
        pytest.param(expensive("a"), False, id="not the first"),
        pytest.param(expensive(weight=1, taints=[o.taint("t")]), False, id="if it can take the pod"),
        pytest.param(expensive(weight=1, ready=False), False, id="is ready"),
        pytest.param(
            expensive(weight=1, patch={"metadata": {"deletionTimestamp": o.NOW}}), False, id="is not being deleted"
        ),
        pytest.param(expensive("z", patch={"spec": {"replicas": 0}}), False, id="is not static"),
        pytest.param(expensive(weight=1, requirements=[requirement(ZONE, "In", "x")]), False, id="has a type"),
        pytest.param(expensive(weight=1, limits={"cpu": "7"}), False, id="and is within its limits"),
    ],
)
def test_the_first_pool_that_can_take_the_pod(pool, chosen):
    assert size(p(), pool) == ("m6i.2xlarge" if chosen else "m6i.large")


FULL = o.managed_node("b", taints=[o.taint("t")])


@pytest.mark.parametrize(
    ("limits", "objects", "expected"),
    [
        pytest.param({"cpu": "4"}, [], "m6i.xlarge", id="the candidate frees its share"),
        pytest.param({"cpu": "4"}, [draining()], "m6i.xlarge", id="so does a deleting node"),
        pytest.param({"cpu": "8"}, [FULL], "m6i.xlarge", id="other nodes count"),
        pytest.param({"cpu": "7990m"}, [FULL], "PodsUnschedulable", id="by capacity, not allocatable"),
        pytest.param({"nodes": "2"}, [FULL], "m6i.xlarge", id="room for a node"),
        pytest.param({"nodes": "1"}, [FULL], "PodsUnschedulable", id="no room for one"),
        pytest.param(
            {"nodes": "1"},
            [web("q", "a", repelled(HOSTNAME, {}))],
            "NeedsMultipleNodes",
            id="new nodes do not use that up",
        ),
        pytest.param(
            {"cpu": "16"},
            [web("q", "a", repelled(HOSTNAME, {}))],
            "PodsUnschedulable",
            id="but each takes its largest option",
        ),
    ],
)
def test_limits(limits, objects, expected):
    assert size(p(cpu="3"), o.nodepool(limits=limits), objects) == expected


@pytest.mark.parametrize(
    ("policy", "cpus", "expected"),
    [
        pytest.param("Strict", ["3"], "PodsUnschedulable", id="too few types fit the pod"),
        pytest.param("Strict", ["1", "1"], "NeedsMultipleNodes", id="or the two pods together"),
        pytest.param("BestEffort", ["3"], "m6i.xlarge", id="lowered to what the first pod allows"),
        pytest.param("BestEffort", ["3", "3"], "NeedsMultipleNodes", id="which then binds"),
    ],
)
def test_min_values(policy, cpus, expected):
    pool = o.nodepool(
        instance_types=["m6i.large", "m6i.xlarge", "m6i.2xlarge"],
        requirements=[requirement(TYPE, "Exists", min_values=3)],
    )
    pods = [p(name=f"p{n}", cpu=cpu) for n, cpu in enumerate(cpus)]
    assert size(pods, pool, o.karpenter(env={"MIN_VALUES_POLICY": policy})) == expected


def test_pods_are_packed_without_regard_to_price():
    assert size([p(name=f"p{n}", cpu="1900m") for n in range(5)]) == "NoCheaperReplacement"
