"""NodeOverlays."""

import pytest

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.value import astuple, replace
from tests.support.catalogs import catalogs_of, gauges, offering, pricing_of, warnings_of
from tests.support.objects import condition, ec2nodeclass, karpenter, node_overlay, nodepool, requirement, snapshot

METRICS = gauges("m5.large", 0.1) + gauges("m5.large", 0.04, capacity_type="spot") + gauges("c5.large", 0.08)
M5 = requirement("karpenter.k8s.aws/instance-family", "In", "m5")
UNSEEN = {"status": None}
GATE = "NodeOverlay=true"
FUSE = "example.com/fuse"


def overlaid(*overlays, version="1.14.1", gate=True):
    """As under a what-if: the gauges are from a controller that had the gate off."""
    pools = nodepool(), nodepool("other"), nodepool("team", labels={"team": "a"})
    cluster = snapshot(karpenter(version), ec2nodeclass(), *pools, *overlays)
    edited = replace(cluster, settings=replace(cluster.settings, gates={"NodeOverlay": gate}))
    return catalogs_of(edited, pricing_of(cluster, METRICS))


def large(*overlays, **options):
    return overlaid(*overlays, **options)["default"].types["m5.large"]


@pytest.mark.parametrize(
    ("spec", "price"),
    [
        ({"price": "0.5"}, 0.5),
        ({"price": "0"}, 0),
        ({"priceAdjustment": "+0.02"}, 0.12),
        ({"priceAdjustment": "-25%"}, 0.075),
        ({"priceAdjustment": "-3"}, 0),
    ],
)
def test_an_overlay_sets_or_adjusts_the_price_of_what_it_selects(spec, price):
    types = overlaid(node_overlay("o", M5, **spec))["default"].types
    assert offering(types["m5.large"]).price == pytest.approx(price)
    assert offering(types["c5.large"]).price == 0.08


@pytest.mark.parametrize("options", [{"gate": False}, {"version": "1.6.4"}])
def test_overlays_need_their_gate_and_release(options):
    assert offering(large(node_overlay("o", M5, price="5"), **options)).price == 0.1


def test_it_reaches_only_the_offerings_that_it_allows():
    edited = large(node_overlay("o", requirement("karpenter.sh/capacity-type", "In", "spot"), price="1"))
    assert (offering(edited).price, offering(edited, "spot").price) == (0.1, 1)


def test_the_heaviest_decides_and_nothing_stacks():
    edited = large(node_overlay("a", M5, priceAdjustment="+1", weight=9), node_overlay("b", M5, priceAdjustment="+2"))
    assert offering(edited).price == 1.1


@pytest.mark.parametrize("key_and_value", [("team", "a"), ("karpenter.sh/nodepool", "team")])
def test_it_may_select_pools_and_the_others_still_share_a_catalog(key_and_value):
    key, value = key_and_value
    catalogs = overlaid(node_overlay("o", requirement(key, "In", value), price="1"))
    prices = {name: offering(catalog.types["m5.large"]).price for name, catalog in catalogs.items()}
    assert prices == {"default": 0.1, "other": 0.1, "team": 1}
    assert catalogs["default"] is catalogs["other"]


def test_a_conflict_at_equal_weight_drops_the_earlier_name_entirely():
    everything = node_overlay("a", price="1", capacity={FUSE: "1"}, patch=UNSEEN)
    types = overlaid(everything, node_overlay("b", M5, price="2", patch=UNSEEN))["default"].types
    assert (offering(types["m5.large"]).price, offering(types["c5.large"]).price) == (2, 0.08)
    assert FUSE not in types["m5.large"].capacity


def test_equal_weights_may_set_different_things():
    edited = large(node_overlay("a", capacity={FUSE: "1"}, patch=UNSEEN), node_overlay("b", price="2", patch=UNSEEN))
    assert (offering(edited).price, edited.allocatable[FUSE]) == (2, 1)


@pytest.mark.parametrize(
    "refused",
    [
        {"patch": {"status": {"conditions": [condition("ValidationSucceeded", "False", reason="Conflict")]}}},
        {"patch": UNSEEN, "capacity": {"memory": "1Ti"}},
    ],
)
def test_a_refused_overlay_does_nothing(refused):
    assert offering(large(node_overlay("o", M5, price="5", **refused))).price == 0.1


@pytest.mark.parametrize(("version", "amount"), [("1.8.0", 1), ("1.9.0", 5)])
def test_which_overlay_sets_a_resource(version, amount):
    overlays = node_overlay("a", capacity={FUSE: "5"}, weight=9), node_overlay("b", capacity={FUSE: "1"}, weight=1)
    assert large(*overlays, version=version).capacity[FUSE] == amount


def test_hugepages_come_out_of_memory():
    edited = large(node_overlay("o", capacity={"hugepages-2Mi": "1Gi"}))
    assert edited.allocatable["memory"] == large().allocatable["memory"] - 2**30
    assert edited.memory.nominal - sum(astuple(edited.memory)[1:6]) == edited.allocatable["memory"]


@pytest.mark.parametrize(
    ("metrics", "price"), [(METRICS, 0.1), (gauges("m5.large", 0) + METRICS[-6:], 0), (None, 0.048)]
)
def test_gauges_already_hold_the_adjustment_but_not_the_capacity(metrics, price):
    overlay = node_overlay("o", M5, priceAdjustment="-50%", capacity={FUSE: "2"})
    cluster = snapshot(karpenter(gates=GATE), ec2nodeclass(), nodepool(), overlay)
    edited = catalogs_of(cluster, pricing_of(cluster, metrics))["default"].types["m5.large"]
    assert (offering(edited).price, edited.capacity[FUSE]) == (price, 2)


def test_gauges_cannot_show_a_price_that_differs_by_pool():
    overlay = node_overlay("o", requirement("karpenter.sh/nodepool", "In", "other"), priceAdjustment="-50%")
    objects = karpenter(gates=GATE), ec2nodeclass(), nodepool(), nodepool("other"), overlay
    assert "NodeOverlay/o prices some NodePools only" in warnings_of(*objects, metrics=METRICS)[0]


def test_a_bad_price_names_the_overlay():
    with pytest.raises(ConsolidateError, match="NodeOverlay"):
        large(node_overlay("o", price="cheap"))
