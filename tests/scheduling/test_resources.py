"""What a pod requests, what DaemonSets take, and what fits."""

import pytest

from tests.support import objects as o
from tests.support.objects import ago, requirement
from tests.support.verdicts import (
    NEW,
    PRICES,
    TYPE,
    ZONE,
    A,
    B,
    container,
    destination,
    finding,
    p,
    priced,
    requires,
    size,
    spare,
    why,
)


def requested_cpu(*objects):
    """In millicores, by the pods that go to the replacement."""
    item = why(o.managed_node("a", "m6i.4xlarge"), objects)
    return finding(item, "CheaperReplacement")["details"]["newNodes"][0]["requests"].get("cpu", 0)


def resized(status, allocated=None, infeasible=False):
    container_status = {
        "name": "app",
        "resources": status and {"requests": {"cpu": status}},
        "allocatedResources": allocated and {"cpu": allocated},
    }
    conditions = [o.condition("PodResizePending", reason="Infeasible" if infeasible else "Deferred")]
    return {"status": {"containerStatuses": [o.merged({}, container_status)], "conditions": conditions}}


SIDECAR = container("sidecar", "500m", sidecar=True)
INIT = container("init", "2")


@pytest.mark.parametrize(
    ("spec", "patch", "millicores"),
    [
        pytest.param({"containers": [container("x", "1"), container("y", "0.25")]}, None, 1250, id="containers add up"),
        pytest.param({"initContainers": [SIDECAR]}, None, 1500, id="with sidecars"),
        pytest.param(
            {"initContainers": [INIT, container("other", "1500m")]}, None, 2000, id="the largest init container"
        ),
        pytest.param({"initContainers": [SIDECAR, INIT]}, None, 2500, id="plus sidecars before it"),
        pytest.param({"initContainers": [INIT, SIDECAR]}, None, 2000, id="but not after it"),
        pytest.param(
            {"resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "10m"}},
            None,
            3010,
            id="pod level replaces, overhead adds",
        ),
        pytest.param({"resources": {"requests": {"memory": "1Gi"}}}, None, 1000, id="pod level is per resource"),
        pytest.param({}, resized("2"), 2000, id="still large after a resize down"),
        pytest.param({}, resized("500m"), 1000, id="resize up"),
        pytest.param({}, resized("500m", "3"), 3000, id="allocated"),
        pytest.param({}, resized(None, "3"), 1000, id="allocated, without a status of resources"),
        pytest.param({}, resized("500m", infeasible=True), 500, id="infeasible resize"),
    ],
)
def test_the_request_of_a_pod_with_one_cpu(spec, patch, millicores):
    assert requested_cpu(p(spec, cpu="1", patch=patch)) == millicores


def on_b(**options):
    return p(name="q", node="b", **options)


def agent(*specs, **options):
    return o.daemonset("agent", spec=o.merged({}, *specs) if specs else None, **{"cpu": "3", **options})


def agent_pod(node, cpu, **options):
    return p(name=f"agent-{node}", node=node, cpu=cpu, owner="DaemonSet/agent", **options)


GPU = {"nvidia.com/gpu": "1"}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([on_b(cpu="2920m")], "b", id="an exact fit"),
        pytest.param([on_b(cpu="2921m")], NEW, id="one millicore short"),
        pytest.param([on_b(cpu="3", deleted=o.NOW)], NEW, id="a terminating pod uses room"),
        pytest.param([on_b(cpu="3", phase="Succeeded")], "b", id="a terminal one does not"),
        pytest.param([on_b(cpu="1", patch=resized("3"))], NEW, id="a pod being resized uses the larger amount"),
        pytest.param([on_b(), spare(patch={"status": {"allocatable": {"pods": "1"}}})], NEW, id="no pod slot"),
        pytest.param([on_b(requests={"ephemeral-storage": "99Gi"})], NEW, id="overdrawn in another resource"),
        pytest.param([agent()], NEW, id="room is kept for an absent DaemonSet"),
        pytest.param([agent(node_selector={ZONE: B})], "b", id="if it would run there"),
        pytest.param([agent(cpu="2"), agent_pod("b", "2")], "b", id="and not twice"),
        pytest.param([agent(), agent_pod("b", "1")], "b", id="a pod stands for the template"),
        pytest.param(
            [agent(cpu="1"), agent_pod("b", "1"), agent_pod("a", "3", created=ago("1h"))],
            NEW,
            id="the newest pod stands for all",
        ),
        pytest.param([p(requests=GPU)], "PodsUnschedulable", id="an absent resource counts as 0"),
        pytest.param([p(requests=GPU), spare(patch={"status": {"allocatable": GPU}})], "b", id="a free GPU"),
        pytest.param(
            [p(requests=GPU), on_b(requests=GPU), spare(patch={"status": {"allocatable": GPU}})],
            "PodsUnschedulable",
            id="a taken GPU",
        ),
    ],
)
def test_room_on_an_existing_node(objects, expected):
    assert destination(p(cpu="1"), spare(), objects) == expected


LIMIT_ONLY = {"containers": [container("app", None, resources={"limits": {"cpu": "1"}})]}
POOL_TAINT = o.nodepool(taints=[o.taint("t")])
SOFT_TAINT = o.nodepool(taints=[o.taint("t", effect="PreferNoSchedule")])


@pytest.mark.parametrize(
    ("objects", "counts"),
    [
        pytest.param([agent(cpu="1")], True, id="plain"),
        pytest.param([agent(LIMIT_ONLY)], True, id="a template's limit stands for its request"),
        pytest.param([agent(cpu="1", tolerations=[]), POOL_TAINT], False, id="kept off by a taint"),
        pytest.param([agent(cpu="1", tolerations=[]), SOFT_TAINT], True, id="but not by PreferNoSchedule"),
        pytest.param([agent(cpu="1", node_selector={"team": "x"})], False, id="a label that the pool lacks"),
        pytest.param([agent(cpu="1", node_selector={ZONE: B})], True, id="another zone than the pod's"),
        pytest.param([agent(cpu="1", node_selector={TYPE: "m6i.xlarge"})], False, id="another type"),
        pytest.param(
            [agent(requires(requirement("team", "Exists"), requirement(ZONE, "Exists")), cpu="1")],
            True,
            id="any required term",
        ),
    ],
)
def test_daemon_sets_on_a_new_node(objects, counts):
    pod = p(cpu="1", node_selector={ZONE: A}, tolerations=[{"key": "t", "operator": "Exists"}])
    assert size(pod, objects) == ("m6i.xlarge" if counts else "m6i.large")


def test_a_required_term_that_one_pool_fails_is_lost_for_existing_nodes():
    in_b = agent(requires(requirement("team", "Exists"), requirement("other", "Exists")))
    objects = p(cpu="1"), in_b, spare(labels={"team": "x"})
    assert destination(objects) == "b"
    assert destination(objects, o.nodepool(labels={"team": "x"})) == NEW


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ({}, "m6i.large"),
        (GPU, "g4dn.xlarge"),
        ({"nvidia.com/gpu": "2"}, "NoCheaperReplacement"),
        ({"aws.amazon.com/neuron": "1"}, "inf1.xlarge"),
        ({"example.com/dongle": "1"}, "PodsUnschedulable"),
    ],
)
def test_extended_resources_choose_the_type(requests, expected):
    accelerated = priced({"g4dn.xlarge": 0.5, "g4dn.12xlarge": 3.9, "inf1.xlarge": 0.3})
    assert size(p(requests=requests), prices=PRICES + accelerated) == expected
