"""On a generated cluster, a real kube-scheduler finds the nodes that we find, and logs the scores that we give."""

import json
import re
from collections import defaultdict
from random import Random

import pytest

from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.scheduling.kube_scheduler.scheduler import KubeScheduler
from kubectl_consolidate.value import replace
from tests.support import objects as o
from tests.support.apiserver import wait_until
from tests.support.catalogs import pricing_of
from tests.support.control_plane import ControlPlane
from tests.support.placement import PLUGINS, generated_nodes, generated_workloads
from tests.support.plugin_scores import plugin_scores

SCORE = re.compile(r'"Plugin scored node for pod".* pod="(\S+)" plugin="(\w+)" node="(\S+)" score=(\d+)')


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as server:
        server.load(generated_nodes(Random(1), 24))
        yield server


def configuration(server, strategy):
    scoring = {"type": strategy.title().replace("-", "")}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(server.kubeconfig()), "qps": 500, "burst": 500},
        "profiles": [{"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": scoring}}]}],
    }
    path = server.folder / "scheduler.json"
    path.write_text(json.dumps(config))
    return path


def scheduled(server, pod):
    """Returns the node that the pod is bound to. A pod that fits nowhere is deleted, so that it is not tried again."""

    def current():
        return server.request("GET", server.path_of(pod))

    server.create(o.merged(pod, {"status": None}))
    for _ in range(20):  # this nearly always does, and is quicker than a wait that sleeps
        if current()["status"].get("conditions"):
            break
    wait_until(lambda: current()["status"].get("conditions"), "kube-scheduler")
    found = current()
    if "nodeName" not in found["spec"]:
        server.delete(pod)
    return found["spec"].get("nodeName")


@pytest.mark.parametrize("strategy", ["least-allocated", "most-allocated"])
def test_scores_equal_the_real_ones(server, strategy):
    owners, pods = generated_workloads(Random(strategy), 150)
    server.load(owners)
    server.start_scheduler(configuration(server, strategy))
    chosen = {f"default/{pod['metadata']['name']}": scheduled(server, pod) for pod in pods}
    logged = defaultdict(lambda: defaultdict(dict))
    for pod, plugin, node, score in SCORE.findall(server.stop_scheduler()):
        logged[pod][node][plugin] = int(score)
    for raw in owners:
        server.delete(raw)
    server.request("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")

    snapshot = replace(o.snapshot(server.items("/api/v1/nodes"), owners, pods), scheduler=strategy)
    index = ClusterView(snapshot, pricing_of(snapshot)).index
    scheduler = KubeScheduler(index, snapshot, Random(0))
    by_key = {pod.key: pod for pod in snapshot.pods}
    deciding = set()
    for key, node in chosen.items():
        ours = plugin_scores(scheduler, by_key[key])
        if key not in logged:  # with one node or none to choose from, nothing is scored
            assert list(ours) == ([node] if node else []), key
        else:
            assert ours.keys() == logged[key].keys(), key
            for plugin in PLUGINS:
                scores = {name: each[plugin] for name, each in ours.items()}
                assert scores == {name: each.get(plugin, 0) for name, each in logged[key].items()}, (key, plugin)
                if len(set(scores.values())) > 1:
                    deciding.add(plugin)
        if node:
            index.bind([by_key[key]], index.node_index.by_name[node])
    assert deciding == set(PLUGINS)
    assert None in chosen.values()
