"""EKS Auto Mode: its labels, sizes, settings and events."""

import json

import pytest

from tests.support import objects as o
from tests.support.catalogs import gauges, offering, resolve
from tests.support.cli import run
from tests.support.verdicts import ask, cluster, of_provider, p, requires, why

COMPUTE_TYPE = "eks.amazonaws.com/compute-type"
POOL_PATCH, NODE_OPTIONS = of_provider("eks.amazonaws.com", "NodeClass")
CLASS = o.resource("eks.amazonaws.com/v1", "NodeClass", "default", spec={}, status=o.ec2nodeclass()["status"])


def auto_mode(*objects, capacity_types=("on-demand",)):
    wanted = [
        o.requirement("eks.amazonaws.com/instance-category", "In", "c"),
        o.requirement("kubernetes.io/arch", "In", "amd64"),
    ]
    return o.flatten(CLASS, o.nodepool(capacity_types=capacity_types, requirements=wanted, patch=POOL_PATCH), objects)


def node(name, instance_type, allocatable=None, **options):
    patch = o.merged(NODE_OPTIONS["claim_patch"], {"status": {"allocatable": allocatable or {}}})
    return o.managed_node(name, instance_type, labels={COMPUTE_TYPE: "auto"}, claim_patch=patch, **options)


def answer(*objects, **options):
    return ask(["why", "a"], auto_mode(*objects, **options), prices=None)


def test_new_nodes_have_the_compute_type_label():
    (item,) = answer(node("a", "m6i.4xlarge"), p({"nodeSelector": {COMPUTE_TYPE: "auto"}}, cpu="1"))["items"]
    assert item["replacement"]["instanceTypes"][0] == "c6a.large"


def test_daemonsets_that_avoid_auto_mode_take_no_room():
    avoiding = o.daemonset("aws-node", cpu="1", spec=requires(o.requirement(COMPUTE_TYPE, "NotIn", "auto")))
    (item,) = answer(node("a", "m6i.4xlarge"), p(cpu="1"), avoiding)["items"]
    assert item["replacement"]["instanceTypes"][0] == "c6a.large"


def test_without_a_sample_sizes_are_those_of_a_real_node():
    allocatable = resolve(auto_mode()).types["c6a.large"].allocatable
    assert (allocatable["cpu"], allocatable["pods"]) == (1780, 27)


@pytest.mark.parametrize(("seen", "larger"), [(1700, 3690), (1900, 3770)])
def test_one_type_corrects_its_siblings_and_only_shrinks_the_others(seen, larger):
    types = resolve(auto_mode(node("b", "c6a.large", {"cpu": f"{seen}m", "pods": "25"}))).types
    assert (types["c5a.large"].allocatable["cpu"], types["c5a.large"].allocatable["pods"]) == (seen, 25)
    assert types["c5a.xlarge"].allocatable["cpu"] == larger


def test_a_pod_that_fits_no_two_vcpu_type_keeps_its_node():
    (item,) = answer(node("a", "c6a.xlarge", {"cpu": "3770m"}), p(cpu="1850m"))["items"]
    assert item["reason"] == "NoCheaperReplacement"


def test_spot_to_spot_is_on_and_nothing_asks_for_the_hidden_controller():
    report = answer(node("a", "m6i.xlarge", capacity_type="spot"), p(), capacity_types=["spot"])
    assert report["items"][0]["reason"] == "PriceUnknown"
    assert [
        word
        for word in ("--prices", "--karpenter-version", "--feature-gates", "Karpenter's Deployment")
        if word in str(report)
    ] == []


def test_the_note_on_estimates_names_only_what_auto_mode_allows():
    objects = auto_mode(node("a", "m6i.xlarge", capacity_type="spot"), p(), capacity_types=["spot"])
    shown = run("why", "a", "-f", "-", "--now", o.NOW, stdin=json.dumps(o.as_list(objects))).out
    assert ("~ marks an estimate" in shown, "--prices" in shown) == (True, False)


def test_a_scrape_gives_prices_and_the_fee_comes_on_top():
    prices = gauges("m6i.xlarge", 0.2) + gauges("m6i.xlarge", 0.07, capacity_type="spot", available=False)
    objects = auto_mode(node("a", "m6i.xlarge", capacity_type="spot"))
    (item,) = ask(["why", "a"], objects, prices=prices)["items"]
    assert (item["price"], "priceIsEstimate" in item) == (pytest.approx(0.07 + 0.12 * 0.2), False)
    scraped = offering(resolve(objects, metrics=prices).types["m6i.xlarge"], "spot")
    assert (scraped.price, scraped.available) == (0.07, True)


def test_a_self_hosted_pool_beside_it_keeps_its_own_gate():
    objects = cluster(
        o.nodepool("auto", patch=POOL_PATCH, taints=[o.taint("auto")]), CLASS, o.nodepool(capacity_types=["spot"])
    )
    assert why(objects, o.managed_node("a", capacity_type="spot"), p(), prices=None)["reason"] == "SpotToSpotDisabled"


def test_its_events_are_karpenters():
    event = o.event("Pod/default/p", "Evicted", "Evicted pod: Underutilized", component="eks-auto-mode/compute")
    (parsed,) = o.snapshot(event).events
    assert (parsed.component, parsed.message) == ("karpenter", "Evicted pod: Underutilized")
