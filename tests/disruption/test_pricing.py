"""The price rules: on-demand, spot, reserved, overlays and the Balanced policy."""

import pytest

from tests.support import objects as o
from tests.support.catalogs import gauges
from tests.support.objects import requirement
from tests.support.verdicts import (
    CAPACITY_TYPE,
    PRICES,
    TYPE,
    ZONE,
    A,
    B,
    busy,
    draining,
    outcome,
    p,
    priced,
    reason,
    size,
    spare,
    why,
)

BOTH = o.nodepool(capacity_types=("spot", "on-demand"))
SPOT_GATE = o.karpenter(gates="SpotToSpotConsolidation=true")
SMALL_TYPES = [f"{c}{g}.large" for c in "mrc" for g in ("5", "5a", "5d", "6a", "6g", "7i")]


def spot(prices, **options):
    return priced(prices, capacity_type="spot", **options)


def test_a_replacement_lists_every_cheaper_type_and_saves_against_the_cheapest():
    item = why(busy("a", "m6i.4xlarge"))
    assert item["replacement"]["instanceTypes"] == ["m6i.xlarge", "m6i.2xlarge"]
    assert (item["price"], item["replacement"]["price"], item["savings"]) == (0.8, 0.2, 0.6)


def test_a_deletion_saves_the_whole_price():
    item = why(busy("a"), spare())
    assert (item["reason"], item["savings"]) == ("FitsElsewhere", 0.2)


EXPENSIVE_IN_B = gauges("m6i.large", 0.1, zones=[A]) + gauges("m6i.large", 0.3, zones=[B])


@pytest.mark.parametrize(
    ("large", "objects", "expected"),
    [
        pytest.param(gauges("m6i.large", 0.19999), [], "m6i.large", id="no minimum saving"),
        pytest.param(gauges("m6i.large", 0.2), [], "NoCheaperReplacement", id="strictly cheaper"),
        pytest.param(gauges("m6i.large", 0.1, available=False), [], "NoCheaperReplacement", id="unavailable"),
        pytest.param(EXPENSIVE_IN_B, [], "NoCheaperReplacement", id="the most expensive zone counts"),
        pytest.param(EXPENSIVE_IN_B, [p(node_selector={ZONE: A})], "m6i.large", id="unless a pod rules it out"),
        pytest.param(
            gauges("m6i.large", 0.1, zones=[A]) + gauges("m6i.large", 0.3, zones=[B], available=False),
            [],
            "m6i.large",
            id="or it is unavailable",
        ),
        pytest.param(
            gauges("m6i.large", 0.1) + spot({"m6i.large": 0.3}),
            [BOTH],
            "NoCheaperReplacement",
            id="spot is priced before on-demand",
        ),
        pytest.param(
            gauges("m6i.large", 0.1), [BOTH, o.karpenter("1.16.0")], "m6i.large", id="without spot, on-demand is"
        ),
    ],
)
def test_the_price_filter(large, objects, expected):
    assert outcome(o.managed_node("a"), p(), objects, prices=gauges("m6i.xlarge", 0.2) + large) == expected


def test_a_node_is_priced_in_its_own_zone_even_if_that_is_sold_out():
    prices = gauges("m6i.xlarge", 0.5, zones=[A], available=False) + gauges("m6i.xlarge", 0.2, zones=[B])
    assert why(busy("a"), prices=prices)["savings"] == 0.3


def test_a_node_that_karpenter_cannot_price_can_be_deleted_but_not_replaced():
    node = busy("a", cpu="1", zone="us-east-1f")
    assert (reason(node), reason(node, spare())) == ("NoCheaperReplacement", "FitsElsewhere")


def test_an_on_demand_node_is_replaced_by_spot_only():
    replacement = why(busy("a"), BOTH, prices=PRICES + spot({"m6i.xlarge": 0.07}))["replacement"]
    assert (replacement["capacityType"], replacement["price"]) == ("spot", 0.07)


@pytest.mark.parametrize(("needed", "expected"), [(3, "m6i.large"), (4, "MinValuesUnmet")])
@pytest.mark.parametrize("policy", ["Strict", "BestEffort"])
def test_the_cheaper_types_must_meet_min_values_under_either_policy(policy, needed, expected):
    pool = o.nodepool(requirements=[requirement(TYPE, "Exists", min_values=needed)])
    assert size(p(), pool, o.karpenter(env={"MIN_VALUES_POLICY": policy})) == expected


def spot_node(cheaper, *objects):
    prices = spot({"m6i.xlarge": 0.15} | {name: 0.01 + n / 1000 for n, name in enumerate(SMALL_TYPES[:cheaper])})
    return why(o.managed_node("a", capacity_type="spot"), p(), BOTH, objects, prices=PRICES + prices)


@pytest.mark.parametrize(
    ("cheaper", "objects", "expected"),
    [
        pytest.param(15, [], "SpotToSpotDisabled", id="gate off"),
        pytest.param(0, [], "SpotToSpotDisabled", id="the gate precedes prices, and hides a cheaper on-demand type"),
        pytest.param(0, [spare()], "FitsElsewhere", id="deleting needs no gate"),
        pytest.param(0, [p(node_selector={CAPACITY_TYPE: "on-demand"})], "CheaperReplacement", id="nor leaving spot"),
        pytest.param(0, [SPOT_GATE], "NoCheaperReplacement", id="only spot is considered"),
        pytest.param(14, [SPOT_GATE], "SpotToSpotTooFewOptions", id="14 cheaper types"),
        pytest.param(15, [SPOT_GATE], "CheaperReplacement", id="15 cheaper types"),
    ],
)
def test_spot_to_spot(cheaper, objects, expected):
    assert spot_node(cheaper, objects)["reason"] == expected


@pytest.mark.parametrize(("min_values", "kept"), [(None, 15), (17, 17)])
def test_spot_options_are_cut_to_fifteen_or_to_what_min_values_needs(min_values, kept):
    pool = o.nodepool(capacity_types=["spot"], requirements=[requirement(TYPE, "Exists", min_values=min_values)])
    assert spot_node(18, SPOT_GATE, pool)["replacement"]["instanceTypes"] == SMALL_TYPES[:kept]


RESERVATION = {"id": "cr-1", "instanceType": "m6i.2xlarge", "availabilityZone": A, "reservationType": "default"}
RESERVING = [
    o.ec2nodeclass(patch={"status": {"capacityReservations": [RESERVATION]}}),
    o.nodepool(capacity_types=("reserved", "spot", "on-demand")),
]
RESERVED_NODE = o.managed_node(
    "a", "m6i.2xlarge", capacity_type="reserved", labels={"karpenter.k8s.aws/capacity-reservation-id": "cr-1"}
)


@pytest.mark.parametrize(
    ("objects", "free", "expected"),
    [
        pytest.param([], True, ["m6i.2xlarge"], id="a free slot beats every price, and pins the node"),
        pytest.param([], False, ["m6i.large"], id="a full reservation is passed over"),
        pytest.param([o.karpenter(gates="ReservedCapacity=false")], True, ["m6i.large"], id="gate off"),
        pytest.param([o.nodepool()], True, ["m6i.large"], id="the pool must allow it"),
        pytest.param(
            [p(name="q", cpu="50m", node_selector={ZONE: B})],
            True,
            ["m6i.large"],
            id="a later pod moves the node off it",
        ),
        pytest.param(
            o.managed_node("a", capacity_type="spot"), True, ["m6i.2xlarge"], id="spot needs no gate to take it"
        ),
        pytest.param(RESERVED_NODE, False, "NoCheaperReplacement", id="a reserved node is not replaced"),
        pytest.param([RESERVED_NODE, spare()], False, "FitsElsewhere", id="but is deleted"),
    ],
)
def test_reserved_capacity(objects, free, expected):
    slot = gauges("m6i.2xlarge", 4e-08, capacity_type="reserved", zones=[A], available=free)
    item = why(
        RESERVING,
        o.managed_node("a"),
        p(),
        objects,
        prices=PRICES + slot + spot({"m6i.xlarge": 0.3, "m6i.large": 0.05}),
    )
    assert item.get("replacement", {}).get("instanceTypes", item["reason"]) == expected


def test_without_metrics_a_free_slot_is_not_taken_for_granted():
    item = why(RESERVING, o.nodepool(capacity_types=("reserved", "on-demand")), busy("a"), prices=None)
    assert (item["verdict"], item["reason"]) == ("unknown", "NotSimulated")
    assert "cr-1" in item["findings"][0]["message"]


def overlay(name, instance_type, **spec):
    return o.node_overlay(name, requirement(TYPE, "In", instance_type), **spec)


OVERLAY_GATE = o.karpenter(gates="NodeOverlay=true")
REFUSED = {"status": {"conditions": [o.condition("ValidationSucceeded", "False", reason="Conflict")]}}


@pytest.mark.parametrize(
    ("objects", "savings"),
    [
        pytest.param([], 0.096, id="list prices"),
        pytest.param([overlay("x", "m6i.large", price="0.092")], 0.1, id="an option's price"),
        pytest.param([overlay("x", "m6i.xlarge", priceAdjustment="+50%")], 0.192, id="the node's own price"),
        pytest.param([overlay("x", "m6i.xlarge", priceAdjustment="-50%")], None, id="down to the option's"),
        pytest.param([overlay("x", "m6i.large", priceAdjustment="-5")], 0.192, id="never below 0"),
        pytest.param(
            [
                overlay("x", "m6i.large", price="0.092", weight=2),
                overlay("y", "m6i.large", priceAdjustment="+1", weight=1),
            ],
            0.1,
            id="the heaviest decides alone",
        ),
        pytest.param([overlay("x", "m6i.large", price="9", patch=REFUSED)], 0.096, id="a refused overlay"),
        pytest.param([overlay("x", "m6i.large", price="9"), o.karpenter()], 0.096, id="gate off"),
    ],
)
def test_overlays_change_prices(objects, savings):
    pool = o.nodepool(instance_types=["m6i.large", "m6i.xlarge"])
    assert why(OVERLAY_GATE, pool, busy("a", cpu="1"), objects, prices=None).get("savings") == savings


def test_an_overlays_resource_is_on_new_nodes_but_not_on_existing_ones():
    objects = OVERLAY_GATE, p(requests={"example.com/fuse": "1"}), spare("b", "m6i.xlarge")
    assert size(objects) == "PodsUnschedulable"
    assert size(objects, overlay("x", "m6i.xlarge", capacity={"example.com/fuse": "1"})) == "m6i.xlarge"


def balanced(pods, *objects):
    """Node a and a full twin, whose one pod costs 1 + 1 to disrupt."""
    own = [p(name=f"p{n}", cpu=f"{1500 // pods}m") for n in range(pods)]
    return why(o.nodepool(policy="Balanced"), o.managed_node("a"), own, busy("z", cpu="3900m"), objects)


@pytest.mark.parametrize(
    ("pods", "objects", "expected", "score"),
    [
        pytest.param(1, [], "CheaperReplacement", (0.1 / 0.4) / (2 / 4), id="0.5 is enough"),
        pytest.param(2, [], "BalancedScoreTooLow", (0.1 / 0.4) / (3 / 5), id="one more pod is too many"),
        pytest.param(2, [spare()], "FitsElsewhere", (0.2 / 0.4) / (3 / 5), id="a deletion saves more"),
        pytest.param(
            2,
            [p({"priority": 2**26}, name="z-pod", node="z", cpu="3900m")],
            "CheaperReplacement",
            (0.1 / 0.4) / (3 / 7),
            id="priority adds to the pool's disruption",
        ),
        pytest.param(
            1, [draining("x")], "BalancedScoreTooLow", (0.1 / 1.2) / (2 / 5), id="a deleting node still counts"
        ),
        pytest.param(
            1, [o.nodepool("x"), draining("x", pool="x")], "CheaperReplacement", 0.5, id="another pool's does not"
        ),
    ],
)
def test_the_balanced_score(pods, objects, expected, score):
    item = balanced(pods, objects)
    assert (item["reason"], item["findings"][0]["details"]["score"]) == (expected, pytest.approx(score))


def test_balanced_does_not_score_an_empty_node():
    assert (
        reason(o.nodepool(policy="Balanced"), o.managed_node("a", "m6i.large"), o.managed_node("z", "m6i.4xlarge"))
        == "Empty"
    )
