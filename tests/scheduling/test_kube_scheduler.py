"""Where kube-scheduler binds a pod. `tests/e2e/test_scheduler_scores.py` compares the scores with a real one's."""

from random import Random

import pytest

from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.scheduling.kube_scheduler.scheduler import KubeScheduler, sample_size
from kubectl_consolidate.value import replace
from tests.support import objects as o
from tests.support.catalogs import pricing_of
from tests.support.placement import generated_nodes, generated_workloads
from tests.support.plugin_scores import plugin_scores


def scheduler_of(*objects, seed=0, strategy="least-allocated"):
    snapshot = replace(o.snapshot(*objects), scheduler=strategy)
    index = ClusterView(snapshot, pricing_of(snapshot)).index
    return KubeScheduler(index, snapshot, Random(seed)), index, [pod for pod in snapshot.pods if not pod.node_name]


def destinations(*objects, **options):
    scheduler, _, pods = scheduler_of(*objects, **options)
    return {pod.name: node and node.state.name for pod, node in scheduler.schedule(pods)}


@pytest.mark.parametrize(
    ("strategy", "totals"),
    [("least-allocated", {"busy": 111, "new": 181}), ("most-allocated", {"busy": 155, "new": 108})],
)
def test_the_strategy_decides_between_a_busy_node_and_an_empty_one(strategy, totals):
    size = {"status": {"allocatable": {"cpu": "4", "memory": "16Gi"}}}
    running = o.pod("x", "busy", cpu="3", memory="8Gi"), o.pod("y", "new", cpu="200m", memory="512Mi")
    objects = [o.unmanaged_node(name, patch=size) for name in totals], running, o.pod("p", cpu="500m", memory="1Gi")
    scheduler, _, (pod,) = scheduler_of(objects, strategy=strategy)
    # Without taints, every node gets 300 for them.
    assert {node: sum(each.values()) - 300 for node, each in plugin_scores(scheduler, pod).items()} == totals
    assert destinations(objects, strategy=strategy) == {"p": max(totals, key=totals.get)}


@pytest.mark.parametrize("strategy", ["least-allocated", "most-allocated"])
def test_the_shortcuts_always_find_a_node_with_the_highest_total(strategy):
    scheduler, _, pods = scheduler_of(
        generated_nodes(Random(2), 40), generated_workloads(Random(3), 250), strategy=strategy
    )
    for pod in pods:
        totals = {node: sum(each.values()) for node, each in plugin_scores(scheduler, pod).items()}
        ((_, node),) = scheduler.schedule([pod])
        assert (node and totals[node.state.name]) == max(totals.values(), default=None)


def test_ties_follow_the_seed():
    objects = [o.unmanaged_node(name) for name in "abc"], o.pod("p")
    drawn = [destinations(objects, seed=seed)["p"] for seed in range(12)]
    assert set(drawn) == set("abc")
    assert drawn == [destinations(objects, seed=seed)["p"] for seed in range(12)]


def test_a_large_cluster_is_sampled_so_the_best_node_can_be_missed():
    assert [sample_size(nodes) for nodes in (99, 200, 1000, 5000)] == [100, 100, 420, 500]
    nodes = [o.unmanaged_node(f"n{n}", "m6i.4xlarge" if n == 77 else "m6i.large") for n in range(200)]
    scheduler, index, (pod,) = scheduler_of(nodes, o.pod("p", cpu="1"))
    found = []
    for _ in range(20):
        ((_, node),) = scheduler.schedule([pod])
        found.append(node.state.name == "n77")
        index.unbind(pod, node)
    assert found.count(True) == 10


def test_a_higher_priority_goes_first_and_a_removed_node_takes_nothing():
    pods = o.pod("low", cpu="3"), o.pod("urgent", cpu="3", spec={"priority": 9})
    scheduler, index, pods = scheduler_of(o.unmanaged_node("a"), o.unmanaged_node("b", "m6i.4xlarge"), pods)
    index.remove(index.node_index.by_name["b"])
    assert [(pod.name, node and node.state.name) for pod, node in scheduler.schedule(pods)] == [
        ("urgent", "a"),
        ("low", None),
    ]


def test_a_volume_holds_its_pod_to_a_zone_and_to_a_node_that_can_attach_it():
    nodes = o.unmanaged_node("a", "m6i.4xlarge"), o.unmanaged_node("b", zone="us-east-1b")
    objects = nodes, o.pod("p", claims=["data"]), o.pvc("data", "disk"), o.pv("disk", "us-east-1b")
    assert destinations(objects) == {"p": "b"}
    assert destinations(objects, o.csi_node("b", 0)) == {"p": None}
