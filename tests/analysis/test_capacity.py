"""A cheaper offering that is unavailable, fails to launch or loses on one zone is the headline."""

import json

import pytest

from tests.support import objects as o
from tests.support.catalogs import gauges
from tests.support.cli import run
from tests.support.verdicts import PRICES, A, B, C, busy, cluster, codes, finding, next_step, why

BOTH = o.nodepool(capacity_types=("spot", "on-demand"))
FULL = busy("a", cpu="3")
NO_CAPACITY = "NodeClaim x event: creating instance, insufficient capacity, InsufficientInstanceCapacity: no {}"


def spot(price, name="m6i.xlarge", **options):
    return gauges(name, price, capacity_type="spot", **options)


def headline(tmp_path, *objects, prices=PRICES):
    (tmp_path / "metrics.txt").write_text("\n".join(prices))
    given = json.dumps(o.as_list(cluster(*objects)))
    return run("why", "a", "-f", "-", "--now", o.NOW, "--prices", tmp_path / "metrics.txt", stdin=given).out.split(
        "\n"
    )[1]


def failures(what, *ages):
    return [
        o.event(f"NodeClaim/default-{n}", reason, message, at=o.ago(age))
        for n, age in enumerate(ages)
        for reason, message in (("DisruptionLaunching", ""), ("InsufficientCapacityError", NO_CAPACITY.format(what)))
    ]


def test_unavailable_spot_is_the_headline(tmp_path):
    prices = PRICES + spot(0.08, available=False)
    item = why(BOTH, FULL, prices=prices)
    details = finding(item, "OfferingUnavailable")["details"]
    assert item["reason"] == "NoCheaperReplacement"
    assert (details["capacityType"], details["price"], details["otherwise"]["savings"]) == (
        "spot",
        0.08,
        pytest.approx(0.12),
    )
    assert headline(tmp_path, BOTH, FULL, prices=prices) == "KEPT: a cheaper offering is unavailable."


def test_an_unavailable_on_demand_type_counts_too():
    item = why(FULL, prices=PRICES + gauges("c6i.xlarge", 0.17, available=False))
    assert finding(item, "OfferingUnavailable")["details"]["instanceType"] == "c6i.xlarge"


@pytest.mark.parametrize(
    ("objects", "prices"),
    [
        pytest.param([], spot(0.08, available=False), id="the pool allows no spot"),
        pytest.param([BOTH], spot(0.04, "m6i.large", available=False), id="too small"),
        pytest.param([BOTH], spot(0.25, available=False), id="not cheaper"),
        pytest.param([BOTH, o.ec2nodeclass(zones=[A])], spot(0.08, zones=[B], available=False), id="no subnet there"),
    ],
)
def test_an_offering_that_would_not_help_is_not_blamed(objects, prices):
    assert codes(why(objects, FULL, prices=PRICES + prices)) == ["NoCheaperReplacement"]


def test_losing_on_the_most_expensive_zone_is_the_headline(tmp_path):
    prices = PRICES + spot(0.08, zones=[A, B]) + spot(0.21, zones=[C])
    details = finding(why(BOTH, FULL, prices=prices), "LosesOnMostExpensiveZone")["details"]
    assert (details["price"], details["highestPrice"], details["expensiveZones"]) == (0.08, 0.21, [C])
    assert headline(tmp_path, BOTH, FULL, prices=prices) == "KEPT: cheaper, but not in every zone."


def test_failing_launches_are_the_headline(tmp_path):
    objects = [busy("a", cpu="1"), failures("m6i.large", "40m", "30m", "20m", "10m")]
    item = why(objects)
    assert "NotActedOn" not in codes(item)
    assert finding(item, "LaunchFailing")["details"]["errors"] == ["InsufficientInstanceCapacity"]
    assert headline(tmp_path, objects).startswith("NO CAPACITY: 4 launches of m6i.large failed.")


def test_a_plan_does_not_count_on_a_launch_that_keeps_failing():
    assert next_step(busy("a", cpu="1")) == ("single-node", "a")
    assert next_step(busy("a", cpu="1"), failures("m6i.large", "20m", "10m")) is None


def test_another_cheaper_type_stands_in_for_a_failing_one(tmp_path):
    objects = [busy("a", "m6i.4xlarge", cpu="1"), failures("m6i.large", "10m")]
    assert finding(why(objects), "LaunchFailing")["details"]["fallback"] == "m6i.xlarge"
    assert headline(tmp_path, objects).startswith("REPLACE")


def test_failures_that_name_no_type_count_for_their_pool():
    assert (
        finding(why(busy("a", cpu="1"), failures("capacity", "20m", "10m")), "LaunchFailing")["details"]["failures"]
        == 2
    )


@pytest.mark.parametrize(
    "objects",
    [
        pytest.param(failures("p5.48xlarge", "20m", "10m"), id="another type"),
        pytest.param(failures("m6i.large", "3h", "2h"), id="long ago"),
        pytest.param(
            [
                failures("m6i.large", "20m"),
                busy("b", "m6i.large", cpu="1900m", claim_patch={"metadata": {"creationTimestamp": o.ago("5m")}}),
            ],
            id="launched since",
        ),
    ],
)
def test_other_failures_are_not_blamed(objects):
    assert "LaunchFailing" not in codes(why(busy("a", cpu="1"), objects))


def test_failing_launches_survive_redaction(tmp_path):
    given = json.dumps(
        o.as_list(cluster(o.nodepool(instance_types=["m6i.large"]), busy("a", cpu="1"), failures("m6i.large", "10m")))
    )
    assert run("snapshot", tmp_path / "s.json", "--redact", "-f", "-", "--now", o.NOW, stdin=given).status == 0
    (item,) = run("why", "--all", "-f", tmp_path / "s.json", "-o", "json").json()["items"]
    assert finding(item, "LaunchFailing")["details"]["instanceTypes"] == ["m6i.large"]


@pytest.mark.parametrize(("cpus", "reason"), [(["5"], "PodsUnschedulable"), (["3", "3"], "NeedsMultipleNodes")])
def test_pods_that_fit_only_an_unavailable_type_have_that_as_the_headline(cpus, reason, tmp_path):
    prices = gauges("m6i.xlarge", 0.2) + gauges("m6i.2xlarge", 0.4, available=False)
    prices += gauges("m6i.4xlarge", 0.8, available=False)
    objects = [o.managed_node("a", "m6i.4xlarge"), *(o.pod(f"p{n}", "a", cpu=cpu) for n, cpu in enumerate(cpus))]
    item = why(objects, prices=prices)
    details = finding(item, "OfferingUnavailable")["details"]
    assert (item["reason"], details["instanceType"], details["otherwise"]["savings"]) == (reason, "m6i.2xlarge", 0.4)
    assert headline(tmp_path, objects, prices=prices) == "KEPT: a cheaper offering is unavailable."
