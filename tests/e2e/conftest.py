import gzip
import json
from pathlib import Path

import pytest

from tests.support import objects as o
from tests.support.apiserver import KARPENTER_CRDS, ApiServer

CONFORMANCE = Path(__file__).parents[1] / "conformance"
OPTIONAL_CRDS = (
    ("karpenter.sh", "v1alpha1", "NodeOverlay", "nodeoverlays"),
    ("autoscaling.x-k8s.io", "v1beta1", "CapacityBuffer", "capacitybuffers", "Namespaced"),
)


@pytest.fixture(scope="session")
def prices():
    return CONFORMANCE / "metrics.txt"


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A cluster without Karpenter."""
    with ApiServer(tmp_path_factory.mktemp("cluster")) as server:
        yield server


@pytest.fixture(scope="module")
def cluster(bare):
    """The conformance case of a pod that just misses a smaller node, beside a node that a PDB holds.

    Some of every kind is there, and so are the leftovers that lists taken one after another can show.
    """
    bare.install_crds(KARPENTER_CRDS + OPTIONAL_CRDS)
    with gzip.open(CONFORMANCE / "cases/story-too-tight/cluster.json.gz") as case:
        bare.load(json.load(case)["items"])
    own = {"labels": {"team": "shop"}, "taints": [o.taint("shop")]}
    placed = {"node_selector": {"team": "shop"}, "tolerations": [{"key": "shop", "operator": "Exists"}]}
    objects = [
        [o.ec2nodeclass("shop"), o.nodepool("shop", node_class="shop", **own)],
        o.managed_node("shop-node", "m6i.4xlarge", pool="shop", node_class="shop", **own),
        [o.deployment_with_pods("api", ["shop-node"], **placed), o.pdb("api"), o.hpa("api"), o.lease()],
        [o.cronjob("report"), o.job("once"), o.pvc("data", "disk"), o.pv("disk"), o.storage_class()],
        [o.csi_node("shop-node"), o.node_overlay("cheap"), o.capacity_buffer("spare"), o.pod_template("spare")],
        o.event(
            "Node/shop-node", "DisruptionBlocked", "Pdb prevents pod evictions (PodDisruptionBudget=[default/api])"
        ),
        o.pod("orphan", "vanished-node"),
        o.managed_node("joining", pool="shop", node_class="shop", initialized=False, **own)[1],
    ]
    bare.load(o.flatten(objects))
    return bare
