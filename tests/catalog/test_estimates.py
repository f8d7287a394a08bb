"""Prices that no source gives: how they are estimated, marked, and allowed to decide."""

import json

import pytest

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.playback.trials import TrialOutcome, Trials, compare
from kubectl_consolidate.value import replace
from tests.support import objects as o
from tests.support.catalogs import offering, resolve
from tests.support.cli import run
from tests.support.verdicts import ask, cluster, finding, p, spare, why

SPOT_GATE = o.karpenter(gates="SpotToSpotConsolidation=true")
C_AND_M = o.requirement("karpenter.k8s.aws/instance-category", "In", "c", "m")
SPOT_POOL = o.nodepool(capacity_types=["spot"], requirements=[C_AND_M])


def spot_node(instance_type):
    return o.managed_node("a", instance_type, capacity_type="spot")


def test_spot_is_a_share_of_on_demand():
    estimated = offering(resolve(o.basics()).types["m6i.large"], "spot")
    assert (estimated.price, estimated.is_estimate) == (0.0336, True)
    assert estimated.spread == pytest.approx((0.096 * 0.15, 0.096 * 0.65))


@pytest.mark.parametrize(
    ("name", "older"), [("m9g.large", "m8g.large"), ("t9g.nano", "t4g.nano"), ("c8ib.xlarge", "c8i.xlarge")]
)
def test_a_newer_family_goes_by_the_nearest_priced_one(name, older):
    types = resolve(o.basics()).types
    assert offering(types[name]).is_estimate
    assert offering(types[name]).price == pytest.approx(1.2 * offering(types[older]).price, rel=1e-3)


def test_a_type_that_the_catalog_lacks_is_estimated_unless_it_has_accelerators():
    assert why(
        o.managed_node("a", "m6i.large", labels={"node.kubernetes.io/instance-type": "m12i.large"}), prices=None
    )["priceIsEstimate"]
    assert offering(resolve(o.basics()).types["g7.2xlarge"]).price is None


def test_an_estimate_sizes_a_deletion():
    item = why(SPOT_POOL, spot_node("m6i.large"), p(), spare(), prices=None)
    assert (item["verdict"], item["savings"], item["savingsIsEstimate"]) == ("delete", 0.0336, True)


@pytest.mark.parametrize(
    ("instance_type", "reason"), [("m6i.16xlarge", "CheaperReplacement"), ("m6i.xlarge", "PriceUnknown")]
)
def test_an_estimate_decides_only_with_room_to_spare(instance_type, reason):
    assert why(SPOT_GATE, SPOT_POOL, spot_node(instance_type), p(), prices=None)["reason"] == reason


def test_spot_of_the_same_type_beats_on_demand():
    pool = o.nodepool(instance_types=["m6i.large"], capacity_types=["spot", "on-demand"])
    item = why(pool, o.managed_node("a", "m6i.large"), p(), prices=None)
    assert (item["verdict"], item["savingsIsEstimate"], "priceIsEstimate" in item) == ("replace", True, False)


def test_a_type_is_not_cheaper_than_itself():
    pool = o.nodepool(instance_types=["m6i.large"], capacity_types=["spot"])
    assert why(SPOT_GATE, pool, spot_node("m6i.large"), p(), prices=None)["verdict"] == "keep"


def test_a_fix_that_only_exact_prices_can_judge_is_still_offered():
    (item,) = ask(["why", "a"], cluster(SPOT_POOL, spot_node("m6i.xlarge"), p()), prices=None)["items"]
    assert finding(item, "SpotToSpotDisabled")["fix"]["result"]["reason"] == "PriceUnknown"


@pytest.mark.parametrize(("capacity_type", "marks"), [("spot", True), ("on-demand", False)])
def test_the_screen_marks_estimates_and_explains_the_mark(capacity_type, marks):
    given = json.dumps(o.as_list(cluster(o.managed_node("a", capacity_type=capacity_type))))
    out = run("why", "--all", "-f", "-", "--now", o.NOW, stdin=given).out
    assert ("~$" in out, "catalog refresh --region us-east-1" in out) == (marks, marks)


def test_an_estimate_on_both_sides_cancels():
    estimated = Money.of(0.3, "spot", is_estimate=True)
    assert estimated.plus(Money.of(1)).times(2).is_estimate
    assert not estimated.plus(Money.of(1)).minus(estimated).is_estimate


def test_a_node_that_gains_a_price_is_no_rise():
    before = TrialOutcome(Money.of(1), evictions=0, unpriced=1, pending=0, removed=(), undone=(), by_chance=False)
    difference = compare(Trials([before]), Trials([replace(before, final_price=Money.of(2), unpriced=0)]))
    assert not (difference.costs_more or difference.saves or difference.like_for_like)
