"""A verdict that something unseen could overturn is `unknown`; one that it could not is still given."""

import pytest

from tests.support import objects as o
from tests.support.catalogs import gauges
from tests.support.objects import requirement
from tests.support.verdicts import (
    HOSTNAME,
    PRICES,
    USES_DEVICE,
    busy,
    deletion_cost,
    drifted,
    next_step,
    p,
    priced,
    reason,
    repelled,
    size,
    spare,
    web,
    why,
)

DISK = [o.pvc("data", "disk"), o.pv("disk")]
BY_TEAM = {"namespaceSelector": {"matchLabels": {"team": "x"}}}
BY_NAME = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "x"}}}
BUFFERS = o.karpenter(gates="CapacityBuffer=true")
OVERLAYS = o.karpenter(gates="NodeOverlay=true")


@pytest.mark.parametrize(
    ("kind", "objects", "expected"),
    [
        ("PodDisruptionBudget", [p(), spare()], "NotReadable"),
        ("PodDisruptionBudget", [], "Empty"),
        ("PodDisruptionBudget", [p(do_not_disrupt=True)], "PodDoNotDisrupt"),
        ("DaemonSet", [p(), spare()], "NotReadable"),
        ("DaemonSet", [], "Empty"),
        ("PersistentVolumeClaim", [p(), spare()], "FitsElsewhere"),
        ("PersistentVolumeClaim", [p(claims=["data"]), DISK, spare()], "NotReadable"),
        ("PersistentVolume", [p(claims=["data"]), DISK, spare()], "NotReadable"),
        ("CSINode", [p(claims=["data"]), DISK, spare()], "NotReadable"),
        ("PersistentVolumeClaim", [p(), o.pod("waiting", cpu="9", claims=["data"]), DISK, spare()], "NotReadable"),
        ("Namespace", [p(), spare()], "FitsElsewhere"),
        ("Namespace", [p(repelled(HOSTNAME, **BY_TEAM)), spare()], "NotReadable"),
        ("Namespace", [p(repelled(HOSTNAME, **BY_NAME)), spare()], "FitsElsewhere"),
        ("Namespace", [web("p", "a"), p(repelled(HOSTNAME, **BY_TEAM), name="q", node="b"), spare()], "NotReadable"),
        ("EC2NodeClass", [p(), spare()], "FitsElsewhere"),
        ("EC2NodeClass", [p()], "NotReadable"),
        ("NodeOverlay", [p()], "CheaperReplacement"),
        ("NodeOverlay", [p(), OVERLAYS], "NotReadable"),
        ("NodeOverlay", [p(), OVERLAYS, spare()], "FitsElsewhere"),
        ("NodeOverlay", [p(), OVERLAYS, spare(), o.nodepool(policy="Balanced")], "NotReadable"),
        ("CapacityBuffer", [], "Empty"),
        ("CapacityBuffer", [BUFFERS], "NotReadable"),
        ("PodTemplate", [BUFFERS, o.capacity_buffer("x"), o.pod_template("x")], "NotReadable"),
        ("HorizontalPodAutoscaler", [p()], "CheaperReplacement"),
    ],
)
def test_a_kind_that_could_not_be_read(kind, objects, expected):
    item = why(o.managed_node("a"), objects, unreadable=[kind])
    assert item["reason"] == expected
    if expected == "NotReadable":
        assert (item["verdict"], item["findings"][0]["details"]["kinds"]) == ("unknown", [kind])


def test_no_drift_is_promised_on_a_simulation_that_lacks_its_inputs():
    objects = o.managed_node("a", conditions=drifted()), p(claims=["data"]), DISK
    assert next_step(objects) == ("drift", "a")
    assert next_step(objects, unreadable=["PersistentVolumeClaim"]) is None


ALLOCATING = o.karpenter(env={"IGNORE_DRA_REQUESTS": "false"})


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([p(USES_DEVICE), spare()], "PodsUnschedulable", id="by default the pod fails at once"),
        pytest.param([p(USES_DEVICE, patch=deletion_cost(-(2**27)))], "Empty", id="unless the node counts as empty"),
        pytest.param(
            [p(), spare(), p(USES_DEVICE, name="q", node=None)], "FitsElsewhere", id="a pending one does not block"
        ),
        pytest.param([ALLOCATING, p(USES_DEVICE), spare()], "NotSimulated", id="allocation could stop a deletion"),
        pytest.param([ALLOCATING, p(USES_DEVICE)], "NotSimulated", id="or a replacement"),
        pytest.param(
            [ALLOCATING, p(USES_DEVICE), p(name="q", cpu="2")], "NoCheaperReplacement", id="it makes no type cheaper"
        ),
        pytest.param([ALLOCATING, p(USES_DEVICE), p(name="q", cpu="99")], "PodsUnschedulable", id="nor a pod smaller"),
        pytest.param(
            [ALLOCATING, p(USES_DEVICE), o.nodepool("dear", instance_types=["m6i.4xlarge"], weight=9)],
            "NotSimulated",
            id="it could send the pod to a cheaper pool",
        ),
        pytest.param(
            [ALLOCATING, p(cpu="1"), p(USES_DEVICE, name="q", node=None)],
            "NotSimulated",
            id="or keep out a pending pod",
        ),
        pytest.param(
            [ALLOCATING, p(), spare(), p(USES_DEVICE, name="q", node="b")],
            "FitsElsewhere",
            id="a pod that stays does not matter",
        ),
    ],
)
def test_device_claims(objects, expected):
    assert reason(o.managed_node("a"), objects) == expected


SPOT_POOL = o.nodepool(capacity_types=("spot", "on-demand"))
SPOT_NODE = busy("a", cpu="1", capacity_type="spot")


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param(
            [busy("a", cpu="1"), o.nodepool(instance_types=["m6i.large"])],
            "CheaperReplacement",
            id="on-demand prices are known",
        ),
        pytest.param([busy("a"), SPOT_POOL], "CheaperReplacement", id="spot is cheaper across its spread"),
        pytest.param([SPOT_NODE, SPOT_POOL], "SpotToSpotDisabled", id="the gate needs no price"),
        pytest.param(
            [SPOT_NODE, SPOT_POOL, o.karpenter(gates="SpotToSpotConsolidation=true")],
            "PriceUnknown",
            id="a spot node's own price",
        ),
        pytest.param([SPOT_NODE, spare()], "FitsElsewhere", id="a deletion needs none"),
        pytest.param([SPOT_NODE, spare(), o.nodepool(policy="Balanced")], "FitsElsewhere", id="nor a clear score"),
        pytest.param(
            [SPOT_NODE, o.managed_node("b", "m6i.xlarge"), p(name="q", node="b"), o.nodepool(policy="Balanced")],
            "PriceUnknown",
            id="but a close score does",
        ),
        pytest.param(
            [busy("a", "m0z.xlarge", cpu="1", claim_patch={"status": {"allocatable": None}})],
            "PriceUnknown",
            id="a type that only we lack is no gate",
        ),
    ],
)
def test_without_karpenters_prices(objects, expected):
    assert reason(objects, prices=None) == expected


@pytest.mark.parametrize("version", ["1.6.0", "1.14.1"])
@pytest.mark.parametrize("prices", [None, PRICES + gauges("m0z.large", 0.05)], ids=["embedded", "metrics"])
def test_a_pool_of_types_that_only_we_lack_is_not_a_pool_without_types(version, prices):
    pool = o.nodepool(requirements=[requirement("karpenter.k8s.aws/instance-family", "In", "m0z")])
    assert reason(o.karpenter(version), pool, busy("a", cpu="1"), prices=prices) == "PriceUnknown"


@pytest.mark.parametrize(
    ("lacking", "requirements", "expected"),
    [
        pytest.param({"m0i.xlarge": 0.15}, [], "NotSimulated", id="another generation of it fits"),
        pytest.param({"m0i.xlarge": 0.25}, [], "NoCheaperReplacement", id="dearer"),
        pytest.param({"m0i.large": 0.05}, [], "NoCheaperReplacement", id="too small"),
        pytest.param(
            {"m0i.xlarge": 0.15},
            [requirement("karpenter.k8s.aws/instance-generation", "Gt", "2")],
            "NoCheaperReplacement",
            id="not allowed",
        ),
    ],
)
def test_a_type_that_karpenter_prices_and_we_lack(lacking, requirements, expected):
    assert reason(busy("a"), o.nodepool(requirements=requirements), prices=PRICES + priced(lacking)) == expected


def test_a_resource_whose_amounts_are_unpublished():
    eni = {"vpc.amazonaws.com/pod-eni": "1"}
    assert size(p(requests=eni)) == "NotSimulated"
    assert size(p(requests=eni), spare(patch={"status": {"allocatable": eni}})) == "FitsElsewhere"
