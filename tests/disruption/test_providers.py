"""Verdicts on EKS Auto Mode, KWOK, other providers, and clusters that run two."""

from pathlib import Path

import pytest

from tests.support import objects as o
from tests.support.objects import requirement
from tests.support.verdicts import (
    NEW,
    POOL,
    TYPE,
    ZONE,
    busy,
    destination,
    of_provider,
    outcome,
    p,
    reason,
    repelled,
    spread,
    web,
    why,
)

SAMPLE = Path(__file__).parent.parent / "samples" / "catalog-v1.yaml"
AUTO_POOL, AUTO = of_provider("eks.amazonaws.com", "NodeClass")
KWOK_POOL, KWOK = of_provider("karpenter.kwok.sh", "KWOKNodeClass")
AZURE_POOL, AZURE = of_provider("karpenter.azure.com", "AKSNodeClass")
AUTO_CLASS = o.resource("eks.amazonaws.com/v1", "NodeClass", "default", spec={"role": "node"})
ON_AZURE = [o.nodepool(patch=AZURE_POOL)]


def azure_node(name, zone="eastus-1", **options):
    return o.managed_node(name, zone=zone, labels={TYPE: "Standard_E8s_v5"}, **AZURE, **options)


def test_auto_mode_replaces_by_its_own_labels():
    wanted = [requirement("eks.amazonaws.com/instance-family", "In", "m6i")]
    pool = o.nodepool(requirements=wanted, patch=AUTO_POOL)
    item = why(pool, AUTO_CLASS, busy("a", cpu="1", **AUTO), prices=None)
    assert (item["replacement"]["instanceTypes"], item["savings"]) == (["m6i.large"], 0.10752)  # with the fee


def test_kwok_replaces_from_its_built_in_types():
    pool = o.nodepool(requirements=[requirement("kubernetes.io/os", "In", "linux")], patch=KWOK_POOL)
    node = busy("a", cpu="1", zone="test-zone-a", labels={TYPE: "c-4x-amd64-linux"}, **KWOK)
    assert outcome(pool, node, prices=None) == "c-2x-amd64-linux"


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([], "Empty", id="empty"),
        pytest.param([web("p", "a"), o.pdb("web")], "PDBBlocks", id="blocked"),
        pytest.param([p(), azure_node("b")], "FitsElsewhere", id="deleted"),
        pytest.param([p()], "PriceUnknown", id="replaced, perhaps"),
        pytest.param([p(node_selector={"team": "x"})], "PodsUnschedulable", id="no type could help"),
        pytest.param(
            [web("p", "a", repelled(ZONE)), azure_node("b", "eastus-2"), web("q", "b")],
            "PriceUnknown",
            id="a new node can be in the zone that it leaves",
        ),
        pytest.param(
            [web("p", "a", spread(ZONE)), azure_node("b", "eastus-2"), web("q", "b")],
            "PriceUnknown",
            id="that zone still counts for a spread",
        ),
    ],
)
def test_a_provider_without_a_catalog(objects, expected):
    assert reason(ON_AZURE, azure_node("a"), objects, prices=None) == expected


def test_a_catalog_file_gives_replacements():
    assert outcome(ON_AZURE, azure_node("a"), p(), prices=None, flags=["--catalog", SAMPLE]) == "Standard_D2s_v5"


def auto_node(**options):
    return o.managed_node("b", pool="auto", **AUTO, **options)


IN_COMMAND = {"taints": [o.taint("karpenter.sh/disrupted")]}
HUGE = p(name="huge", node="b", cpu="99")


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([auto_node()], "b", id="its nodes are destinations"),
        pytest.param([auto_node(last_pod_event=o.NOW)], "b", id="even inside their timer"),
        pytest.param([auto_node()[1]], NEW, id="its NodeClaims are not"),
        pytest.param(
            [auto_node(initialized=False, taints=[o.taint("node.kubernetes.io/not-ready")])],
            NEW,
            id="its booting nodes keep their taints",
        ),
        pytest.param([p(node_selector={POOL: "auto"})], "PodsUnschedulable", id="its pools supply nothing"),
        pytest.param([auto_node(**IN_COMMAND), HUGE], NEW, id="its commands are unseen"),
        pytest.param(
            [auto_node(deleted=o.NOW, **IN_COMMAND), HUGE], "PodsUnschedulable", id="until the Node is deleted"
        ),
    ],
)
def test_a_second_provider_is_unmanaged_to_the_first(objects, expected):
    pool = o.nodepool("auto", weight=50, consolidate_after="10m", patch=AUTO_POOL)
    assert destination(p(), pool, AUTO_CLASS, objects) == expected
