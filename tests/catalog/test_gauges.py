"""The controller's gauges are evidence with limits, and the embedded prices are scaled estimates."""

import json

import pytest

from kubectl_consolidate.sources.catalog.regions import embedded_region
from tests.support import objects as o
from tests.support.catalogs import gauges, offering, resolve, warnings_of
from tests.support.cli import run
from tests.support.verdicts import POOL, PRICES, TYPE, ZONE, A, B, C, busy, finding, outcome, p, priced, size, why

BROKEN = [o.ec2nodeclass("broken", zones=()), o.nodepool("broken", node_class="broken", ready=False)]
LEADER = ['karpenter_build_info{version="1.14.1"} 1', "karpenter_cluster_state_synced 1"]
BOTH = o.nodepool(capacity_types=("spot", "on-demand"))


@pytest.mark.parametrize(("release", "expected"), [("1.2.3", "m6i.large"), ("1.4.0", "PodsUnschedulable")])
def test_availability_that_another_node_class_overwrote(release, expected):
    sizes = {"m6i.large": 0.1, "m6i.4xlarge": 0.8}
    prices = priced(sizes, zones=[A]) + priced(sizes, zones=[B, C], available=False)
    objects = [o.karpenter(release), o.ec2nodeclass("one-zone", zones=[A])]
    assert (
        outcome(objects, o.managed_node("a", "m6i.4xlarge", zone=B), p({"nodeSelector": {ZONE: B}}), prices=prices)
        == expected
    )


@pytest.mark.parametrize("metrics", [LEADER, PRICES], ids=["absent", "frozen"])
def test_stopped_gauges_name_the_pool(metrics):
    (warning,) = warnings_of(o.basics(), BROKEN, busy("a"), metrics=metrics)
    assert warning.startswith("NodePool/broken has no subnets")
    assert "stale" in warning


@pytest.mark.parametrize("release", ["1.3.3", "1.15.0"])
def test_other_releases_keep_their_gauges_going(release):
    assert warnings_of(o.karpenter(release), o.basics()[1:], BROKEN, busy("a"), metrics=PRICES) == ()


def test_the_default_screen_names_the_pool_among_other_warnings(tmp_path):
    (tmp_path / "metrics.txt").write_text("\n".join(LEADER))
    given = json.dumps(o.as_list(o.basics(), BROKEN, busy("a")))
    assert "NodePool/broken" in run("why", "a", "-f", "-", "--prices", tmp_path / "metrics.txt", stdin=given).err


def test_the_leader_is_not_taken_for_a_standby():
    (warning,) = warnings_of(o.basics(), busy("a"), metrics=LEADER)
    assert "standby" not in warning


@pytest.mark.parametrize(
    ("price", "available", "expected"),
    [
        (0.08, True, "m6i.xlarge"),
        (0.19, True, "PriceUnknown"),
        (0.21, True, "PriceUnknown"),
        (0.08, False, "PriceUnknown"),
    ],
)
def test_frozen_gauges_decide_only_what_is_not_close(price, available, expected):
    prices = PRICES + gauges("m6i.xlarge", price, capacity_type="spot", available=available)
    assert outcome(BOTH, BROKEN, busy("a"), prices=prices) == expected


def test_frozen_on_demand_prices_still_decide():
    assert size(BROKEN, p()) == "m6i.large"


def test_spot_prices_that_were_never_fetched_are_named():
    (warning,) = warnings_of(o.basics(), metrics=PRICES + gauges("m6i.large", 0.1, capacity_type="spot"))
    assert "DescribeSpotPriceHistory" in warning


def discounted(**spec):
    overlay = o.node_overlay(
        "plan", o.requirement(POOL, "In", "default"), o.requirement(TYPE, "In", "m6i.xlarge"), **spec
    )
    return [o.karpenter(gates="NodeOverlay=true"), o.ec2nodeclass(), o.nodepool(weight=1), o.nodepool("other"), overlay]


@pytest.mark.parametrize("spec", [{"priceAdjustment": "-75%"}, {"priceAdjustment": "-0.144"}, {"price": "0.048"}])
@pytest.mark.parametrize("gauge", [0.192, 0.048], ids=["other pool last", "own pool last"])
def test_each_pool_gets_its_own_overlay_whichever_wrote_the_gauges(spec, gauge):
    objects, metrics = [discounted(**spec), busy("a", cpu="1")], priced({"m6i.large": 0.096, "m6i.xlarge": gauge})
    assert offering(resolve(objects, metrics=metrics).types["m6i.xlarge"]).price == pytest.approx(0.048)
    assert outcome(objects, prices=metrics) == "NoCheaperReplacement"
    assert outcome(discounted(**spec), busy("a", cpu="1", pool="other"), prices=metrics) == "m6i.xlarge"


def test_a_price_that_no_pool_explains_is_unknown():
    item = why(
        discounted(priceAdjustment="-75%"), busy("a", cpu="1"), prices=priced({"m6i.large": 0.096, "m6i.xlarge": 0.15})
    )
    assert finding(item, "PriceUnknown")["details"]["hiddenByOverlay"]


@pytest.mark.parametrize(
    ("region", "name", "price"),
    [
        ("us-gov-west-1", "p5.48xlarge", 66.048),
        ("us-west-2", "p5.48xlarge", 55.04),
        ("us-west-2", "p4d.24xlarge", 21.958),
    ],
)
def test_a_ratio_from_before_a_price_cut_does_not_undo_it(region, name, price):
    assert embedded_region(region).on_demand[name] == pytest.approx(price, rel=1e-3)
