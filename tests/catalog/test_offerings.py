"""Where prices and availability come from, and what is said when they cannot be trusted."""

import pytest

from kubectl_consolidate.catalog.providers import Catalogs
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.report.serialiser import fields_of
from kubectl_consolidate.value import astuple, replace
from tests.support.catalogs import catalogs_of, gauges, offering, pricing_of, resolve, warnings_of
from tests.support.objects import ago, basics, condition, ec2nodeclass, karpenter, managed_node, nodepool, snapshot

LARGE = gauges("m5.large", 0.1) + gauges("m5.large", 0.04, capacity_type="spot")


def in_region(region, *zone_ids):
    subnets = [
        {"id": each, "zone": region + letter, "zoneID": each} for letter, each in zip("abc", zone_ids, strict=False)
    ]
    return nodepool(), ec2nodeclass(patch={"status": {"subnets": subnets}})


def test_with_gauges_only_the_listed_types_exist():
    catalog = resolve(basics(), metrics=LARGE)
    assert (list(catalog.types), catalog.authoritative) == (["m5.large"], True)
    assert offering(catalog.types["m5.large"], "spot").price == 0.04
    source = pricing_of(snapshot(basics()), LARGE).source
    assert fields_of(source) == {"kind": "controller-metrics", "estimate": False, "currency": "USD"}


def test_a_gauge_of_zero_is_an_unknown_price():
    catalog = resolve(basics(), metrics=LARGE + gauges("c5.large", 0, available=False))
    assert astuple(offering(catalog.types["c5.large"]))[1:3] == (None, False)


def test_a_zone_without_a_subnet_is_unavailable_but_still_priced():
    large = resolve(nodepool(), ec2nodeclass(zones=["us-east-1b"]), metrics=LARGE).types["m5.large"]
    assert astuple(offering(large, zone="us-east-1a"))[1:3] == (0.1, False)
    assert large.labels["topology.kubernetes.io/zone"] == ("us-east-1b",)
    assert large.labels["topology.k8s.aws/zone-id"] == ("use1-az1",)


@pytest.mark.parametrize(("version", "values"), [("1.2.0", ("on-demand",)), ("1.3.0", ("on-demand", "spot"))])
def test_early_releases_list_only_the_available_capacity_types(version, values):
    metrics = gauges("m5.large", 0.1) + gauges("m5.large", 0.04, capacity_type="spot", available=False)
    large = resolve(karpenter(version), nodepool(), ec2nodeclass(), metrics=metrics).types["m5.large"]
    assert large.labels["karpenter.sh/capacity-type"] == values


def test_the_embedded_catalog_is_an_estimate_that_leaves_unknown_prices_available():
    cluster = snapshot(basics())
    pricing = pricing_of(cluster)
    catalog = catalogs_of(cluster, pricing)["default"]
    assert astuple(pricing.source) == ("embedded", True, "USD", "us-east-1", "2026-02-27")
    assert not catalog.authoritative
    assert astuple(offering(catalog.types["r6g.4xlarge"]))[1:3] == (0.8064, True)
    assert astuple(offering(catalog.types["r6g.4xlarge"], "spot"))[1:3] == (0.28224, True)
    assert offering(catalog.types["g7.2xlarge"]).price is None
    assert all(each.price != 0 for instance_type in catalog.types.values() for each in instance_type.offerings)


def test_embedded_zones_are_matched_by_id():
    types = resolve(in_region("us-east-1", "use1-az3", "use1-az6")).types
    assert types["m6i.large"].labels["topology.kubernetes.io/zone"] == ("us-east-1b",)


def test_a_running_node_is_priced_in_a_zone_that_lost_its_subnet():
    catalog = resolve(nodepool(), ec2nodeclass(zones=["us-east-1b"]), managed_node("a", "m5.large"))
    assert astuple(offering(catalog.types["m5.large"]))[1:3] == (0.096, False)


def test_another_region_is_estimated_by_family():
    large = resolve(in_region("eu-central-1", "euc1-az1")).types["m5.large"]
    assert offering(large, zone="eu-central-1a").price == pytest.approx(0.115, rel=0.005)


def test_a_region_that_we_know_nothing_of_has_no_prices():
    objects = in_region("cn-north-1", "cnn1-az1")
    assert astuple(offering(resolve(objects).types["m5.large"], zone="cn-north-1a"))[1:3] == (None, True)
    assert "no prices for cn-north-1" in warnings_of(objects)[0]


@pytest.mark.parametrize(
    ("metrics", "said"),
    [
        (['karpenter_build_info{version="1.14.1"} 1'], "standby"),
        (gauges("m5.large", 9, zones=["eu-west-1a"]), "are for eu-west-1 but the cluster is in us-east-1"),
    ],
)
def test_an_unusable_scrape_falls_back_to_the_estimate(metrics, said):
    pricing = pricing_of(snapshot(basics()), metrics)
    assert pricing.source.kind == "embedded"
    assert said in pricing.warnings[0].text
    assert offering(resolve(basics(), metrics=metrics).types["m5.large"]).price == 0.096


def test_a_priced_type_that_the_catalog_lacks_is_reported():
    metrics = LARGE + gauges("m0z.large", 0.05)
    catalog = resolve(basics(), metrics=metrics)
    assert list(catalog.types) == ["m5.large"]
    assert {each.price for each in catalog.unmodelled["m0z.large"]} == {0.05}
    assert "lacks (m0z.large)" in warnings_of(basics(), metrics=metrics)[0]


def test_such_a_type_is_learned_from_its_node_claim():
    objects, metrics = (basics(), managed_node("a", "m0z.large")), LARGE + gauges("m0z.large", 0.05)
    catalog = resolve(objects, metrics=metrics)
    learned = catalog.types["m0z.large"]
    assert (list(catalog.types), catalog.unmodelled) == (["m0z.large", "m5.large"], {})
    assert (learned.allocatable["cpu"], offering(learned).price) == (1930, 0.05)
    assert learned.labels["karpenter.k8s.aws/instance-family"] == ("m0z",)
    assert learned.labels["karpenter.k8s.aws/instance-gpu-name"] == ()
    assert len(learned.labels["topology.kubernetes.io/zone"]) == 3
    assert warnings_of(objects, metrics=metrics) == ()


def reserving(version="1.14.1", metrics=LARGE, **fields):
    entry = {"id": "cr-1", "instanceType": "m5.large", "availabilityZone": "us-east-1a", **fields}
    node_class = ec2nodeclass(patch={"status": {"capacityReservations": [entry]}})
    return resolve(karpenter(version), nodepool(), node_class, metrics=metrics)


def test_a_reservation_is_an_almost_free_offering():
    catalog = reserving()
    large = catalog.types["m5.large"]
    reserved = offering(large, "reserved")
    assert (reserved.key.reservation_id, reserved.price, reserved.available) == ("cr-1", 0.1 / 10**7, True)
    assert large.labels[catalog.reservation_key] == dict(reserved.key.labels)[catalog.reservation_key] == ("cr-1",)
    assert dict(offering(large).key.labels)[catalog.reservation_key] == ()
    assert "reserved" in large.labels["karpenter.sh/capacity-type"]


def test_a_full_or_expiring_reservation_is_unavailable():
    full = LARGE + gauges("m5.large", "1e-08", capacity_type="reserved", available=False)
    for catalog in (reserving(metrics=full), reserving(state="expiring")):
        assert not offering(catalog.types["m5.large"], "reserved").available
    assert offering(reserving("1.6.1", state="expiring").types["m5.large"], "reserved").available


def test_reservations_need_their_gate_and_placeholder_gauges_are_not_reservations():
    metrics = LARGE + gauges("m5.large", 0, capacity_type="reserved", available=False)
    for catalog in (reserving("1.5.0"), resolve(basics(), metrics=metrics)):
        assert {each.key.capacity_type for each in catalog.types["m5.large"].offerings} == {"on-demand", "spot"}


def test_karpenter_gets_no_types_without_a_node_class_or_subnets():
    assert resolve(nodepool(ready=False), metrics=LARGE).failure == "node-class-missing"
    assert resolve(nodepool(), ec2nodeclass(zones=()), metrics=LARGE).failure == "no-subnets"


def test_a_node_class_missing_from_the_input_of_a_ready_pool_is_our_blind_spot():
    objects = nodepool(), managed_node("a", "m5.large")
    catalog = resolve(objects, metrics=LARGE)
    assert (catalog.failure, catalog.unknown_reason) == ("", "node-class-unreadable")
    assert offering(catalog.types["m5.large"]).price == 0.1
    assert "lacks EC2NodeClass/default" in warnings_of(objects, metrics=LARGE)[0]


def launched(age, status, **options):
    claim = {"metadata": {"creationTimestamp": ago(age)}, "status": status}
    return managed_node("a", "m5.large", claim_patch=claim, **options)


def test_a_recent_node_claim_that_disagrees_with_our_figures_is_a_warning():
    (warning,) = warnings_of(basics(), launched("5m", {"allocatable": {"pods": "20"}}), metrics=LARGE)
    assert "NodeClaim/a-claim was launched with 20 allocatable pods, not the 29" in warning
    roomier = launched("5m", {"capacity": {"memory": "7782Mi"}, "imageID": "ami-old"})
    assert "7782Mi of memory, not the 7577Mi" in warnings_of(basics(), roomier, metrics=LARGE)[0]


@pytest.mark.parametrize(
    "node",
    [
        launched("5m", {}),
        launched("3h", {"allocatable": {"pods": "20"}}),
        launched("5m", {"allocatable": {"pods": "20"}}, conditions=[condition("Drifted")]),
        launched("5m", {"capacity": {"memory": "7800001Ki"}, "imageID": "ami-old"}),
    ],
    ids=["agrees", "old", "drifted", "discovered"],
)
def test_a_node_claim_that_proves_nothing_is_no_warning(node):
    assert warnings_of(basics(), node, metrics=LARGE) == ()


def test_an_unchanged_catalog_is_the_same_instance():
    cluster = snapshot(basics(), nodepool("other", weight=5), managed_node("a", "m5.large"))
    pricing = pricing_of(cluster, LARGE + gauges("c5.large", 0.08))
    before = catalogs_of(cluster, pricing)
    assert before["default"] is before["other"]

    edited = replace(cluster, settings=replace(cluster.settings, gates={"SpotToSpotConsolidation": True}))
    pool = replace(cluster.pools["default"], consolidate_after=60.0)
    assert Catalogs(edited, pricing, rules_of(edited)).for_pool(pool) is before["default"]

    tuned = catalogs_of(replace(cluster, settings=replace(cluster.settings, vm_memory_overhead=0.05)), pricing)
    assert tuned["default"].types["c5.large"].capacity["memory"] == 3891 * 2**20
    assert tuned["default"].types["c5.large"].offerings is before["default"].types["c5.large"].offerings
