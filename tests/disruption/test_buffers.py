"""Capacity buffers: virtual pods that keep room free."""

import pytest

from tests.support import objects as o
from tests.support.objects import ago
from tests.support.verdicts import finding, items, p, size, spare

GATE = o.karpenter(gates="CapacityBuffer=true")


def buffer(name="headroom", replicas=1, patch=None, **template):
    return [o.pod_template(name, **{"cpu": "1", **template}), o.capacity_buffer(name, replicas=replicas, patch=patch)]


def test_an_empty_node_that_holds_buffer_pods_stays_and_names_their_buffer():
    found = items(GATE, o.managed_node("a"), o.managed_node("b"), buffer(replicas=3), buffer("unplaced", cpu="99"))
    assert (found["a"]["reason"], found["b"]["reason"]) == ("HasBufferPods", "Empty")
    assert finding(found["a"], "HasBufferPods")["objects"] == ["CapacityBuffer/default/headroom"]


def test_provisioning_puts_buffer_pods_on_a_node_inside_its_timer():
    fresh = o.managed_node("a", consolidatable=False, last_pod_event=ago("1m"))
    found = items(GATE, o.nodepool(consolidate_after="10m"), fresh, o.managed_node("b"), buffer())
    assert (found["a"]["reason"], found["b"]["reason"]) == ("HasBufferPods", "Empty")


SCALABLE = {"spec": {"podTemplateRef": None, "scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "api"}}}
INSIDE_TIMER = [o.nodepool(consolidate_after="10m"), o.managed_node("b", "m6i.4xlarge", last_pod_event=ago("1m"))]


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param(buffer(replicas=3), "m6i.xlarge", id="they enlarge the replacement"),
        pytest.param([buffer(replicas=3), o.karpenter()], "m6i.large", id="gate off"),
        pytest.param(buffer(replicas=3, patch={"status": {"conditions": []}}), "m6i.large", id="not ready"),
        pytest.param(buffer(cpu="99"), "m6i.large", id="one that fits nowhere does not block"),
        pytest.param(buffer(replicas=3, claims=["missing"]), "m6i.xlarge", id="their volumes are dropped"),
        pytest.param(
            [o.capacity_buffer("x", patch=SCALABLE), o.deployment("api", cpu="3")], "m6i.xlarge", id="from a workload"
        ),
        pytest.param([buffer(cpu="3"), spare("b", "m6i.large")], "m6i.xlarge", id="they force a replacement"),
        pytest.param(
            [buffer(replicas=3), INSIDE_TIMER], "m6i.xlarge", id="nodes inside their timer are closed to them"
        ),
    ],
)
def test_buffer_pods_join_the_simulation(objects, expected):
    assert size(GATE, p(), objects) == expected
