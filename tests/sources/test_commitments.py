"""`--commitments`, from the files to the answers of why, plan and diff."""

import json

import pytest

from tests.report.test_schema import check
from tests.support import objects as o
from tests.support.cli import run
from tests.support.situations import M6I, ask, oversized

END = "2027-06-30T00:00:00Z"
# The list prices of the sizes that `oversized` moves between.
XLARGE4, LARGE = 0.768, 0.096
PLAN = {
    "savingsPlanId": "secret-id",
    "savingsPlanArn": "arn:aws:savingsplans::123456789012:savingsplan/secret-id",
    "savingsPlanType": "Compute",
    "commitment": "0.38400000",
    "currency": "USD",
    "state": "active",
    "end": "2027-06-30T00:00:00.000Z",
    "tags": {"team": "secret"},
}
RATE = {
    "rate": "0.576",
    "currency": "USD",
    "usageType": "BoxUsage:m6i.4xlarge",
    "operation": "RunInstances",
    "properties": [{"name": "instanceType", "value": "m6i.4xlarge"}, {"name": "region", "value": "us-east-1"}],
}
RATES = {"savingsPlanId": "secret-id", "searchResults": [RATE, {**RATE, "rate": "9", "operation": "RunInstances:0002"}]}
RESERVED = {
    "ReservedInstancesId": "secret-id",
    "InstanceType": "m6i.4xlarge",
    "InstanceCount": 1,
    "Scope": "Region",
    "ProductDescription": "Linux/UNIX",
    "InstanceTenancy": "default",
    "State": "active",
    "End": "2027-06-30T00:00:00+00:00",
    "CurrencyCode": "USD",
    "Duration": 31536000,
    "FixedPrice": 1752.0,
    "RecurringCharges": [{"Amount": 0.25, "Frequency": "Hourly"}],
}
DAY = {"TimePeriod": {"Start": "2026-09-13", "End": "2026-09-14"}}
UTILIZATION = {
    "SavingsPlansUtilizationsByTime": [DAY],
    "Total": {
        "Utilization": {"TotalCommitment": "180", "UsedCommitment": "180"},
        "Savings": {"OnDemandCostEquivalent": "240"},
    },
}
ODD_DAY = {**DAY, "Utilization": {"UsedCommitment": "-1.1E-15"}}  # only the total is read
COVERAGE = {"SavingsPlansCoverages": [{**DAY, "Coverage": {"OnDemandCost": "12"}}]}


def own(**fields):
    return {"apiVersion": "kubectl-consolidate/v1", "kind": "Commitments", **fields}


M5_RESERVED = own(reservedInstances=[{"type": "m5.xlarge", "count": 1, "hourly": 0.12, "until": "2027-06-30"}])


@pytest.fixture
def given(tmp_path):
    def flags(*documents):
        paths = [tmp_path / f"{number}.json" for number in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_text(document if isinstance(document, str) else json.dumps(document))
        return [f"--commitments={path}" for path in paths]

    return flags


def answer(objects, *args):
    document = ask(objects, *args, "-o", "json").json()
    check(document)
    return document


def reserved_node(*types, **options):
    """A covered m5.xlarge, whose pod also fits the c6a.xlarge that is cheaper at list price."""
    pool = o.basics(instance_types=("m5.xlarge", *types))
    return [pool, o.managed_node("a", "m5.xlarge", **options), o.deployment_with_pods("api", ["a"], cpu="3")]


@pytest.mark.parametrize(
    ("documents", "cash", "idle"),
    [
        ([own(savingsPlans=[{"hourly": 0.384, "discount": 25, "until": END}])], 0.256, 0.312),
        ([{"savingsPlans": [PLAN]}, RATES, {"savingsPlans": [PLAN]}], 0.256, 0.312),
        ([{"ReservedInstances": [RESERVED]}], 0, 0.45 * 7 / 8),
        ([UTILIZATION, COVERAGE], 0.5, 0.172 * 0.75),
        ([own(savingsPlans=[{"hourly": ".384", "discount": "025.", "family": None, "until": END}])], 0.256, 0.312),
        ([{"ReservedInstances": [{**RESERVED, "AvailabilityZone": None, "UsagePrice": None}]}], 0, 0.45 * 7 / 8),
        ([{"SavingsPlansUtilizationsByTime": [ODD_DAY]}, UTILIZATION, COVERAGE], 0.5, 0.172 * 0.75),
    ],
)
def test_a_move_has_its_saving_on_the_bill(given, documents, cash, idle):
    (item,) = answer(oversized(), "why", "--all", *given(*documents))["items"]
    assert (item["verdict"], item["savings"]) == ("replace", pytest.approx(XLARGE4 - LARGE, abs=1e-3))
    assert (item["billSavings"], item["idleCommitment"]["price"]) == pytest.approx((cash, idle), abs=1e-3)
    assert item["idleCommitment"].get("until") == (None if UTILIZATION in documents else END)


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([{"savingsPlans": [PLAN], "nextToken": "x"}], "only one page"),
        ([{"savingsPlans": [PLAN]}], "does not give the discount"),
        ([RATES], "but not the plan"),
        ([COVERAGE], "get-savings-plans-utilization"),
        ([{"savingsPlans": [{**PLAN, "currency": "CNY"}]}], "in CNY"),
        ([own(currency="EUR")], "in EUR"),
        ([json.dumps({"savingsPlans": [PLAN]})[:-20]], "cut off"),
        ([own(savingsPlans=[{"hourly": 1}])], "has no discount"),
        (["savingsPlans: [{hourly: 7,5, discount: 28}]"], "unknown field 5"),
        ([own(savingsPlans=[{"hourly": 1, "discount": 0.28}])], "a percentage"),
        ([own(savingsPlans=[{"hourly": 1, "discount": 28, "familly": "m5"}])], "unknown field 'familly'"),
        ([own(savingsPlans=[{"hourly": 1, "discount": 28, "rates": {"ours": 1}}])], "rates: expected a type"),
        ([own(reservedInstances=[{"type": "m5.large", "count": 1, "until": "2027-02-30"}])], "'2027-02-30' is not"),
        ([{"ReservedInstances": [{**RESERVED, "FixedPrice": "NaN"}]}], "ReservedInstances[0].FixedPrice"),
        ([[RESERVED]], "without --query"),
        ([""], "empty"),
    ],
)
def test_a_file_that_cannot_give_the_bill_is_refused(given, documents, cause):
    result = ask(oversized(), "why", "--all", *given(*documents))
    assert (result.status, result.out) == (1, "")
    assert cause in " ".join(result.err.split())


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (own(reservedInstances=[{"type": "m6i.large", "count": 1, "until": "2026-09-01"}]), "expired on 2026-09-01"),
        ({"savingsPlans": [{**PLAN, "state": "queued"}]}, "queued"),
        ({"ReservedInstances": [{**RESERVED, "ProductDescription": "Windows"}]}, "not for plain Linux"),
        ({"ReservedInstances": []}, "lists no commitment"),
    ],
)
def test_what_is_not_in_force_is_named_and_left_out(given, document, cause):
    found = ask(oversized(), "why", "--all", "-o", "json", *given(document)).json()
    assert "billSavings" not in found["items"][0]
    assert any(cause in warning for warning in found["warnings"])


def test_a_flat_discount_is_refused_beside_commitments(given):
    assert ask(oversized(), "why", "--all", "--discount", "30", *given(M5_RESERVED)).status == 2


@pytest.mark.slow
def test_leaving_a_reserved_family_is_not_advised(given):
    assert answer(reserved_node(), "plan", "--max-risk", "outage")["sequence"]
    plan = answer(reserved_node(), "plan", "--max-risk", "outage", *given(M5_RESERVED))
    assert plan["sequence"] == plan["decisions"] == []
    assert plan["bill"] == {"now": 0.12, "final": {"low": 0.12, "median": 0.12, "high": 0.12}, "elsewhere": 0}


@pytest.mark.slow
def test_a_move_of_karpenters_that_strands_a_reservation_raises_the_bill(given):
    plain, plan = (answer(reserved_node("c6a.xlarge"), "plan", *flags) for flags in ([], given(M5_RESERVED)))
    assert (plan["price"], plan["range"]) == (plain["price"], plain["range"])
    (step,) = plan["steps"]
    assert (step["savings"], step["billSavings"]) == (plain["steps"][0]["savings"], -plan["finalPrice"])
    assert plan["bill"]["final"]["median"] == pytest.approx(0.12 + plan["finalPrice"])


@pytest.mark.slow
def test_a_blocker_that_keeps_a_reservation_in_use_gets_no_fix(given):
    blocked = reserved_node("c6a.xlarge", do_not_disrupt=True)
    for flags, is_offered in (([], True), (given(M5_RESERVED), False)):
        (item,) = answer(blocked, "why", "a", *flags)["items"]
        assert ("command" in item["findings"][0].get("fix", {})) == is_offered


@pytest.mark.slow
def test_the_sequence_is_priced_on_the_bill(given):
    flags = given(own(savingsPlans=[{"hourly": 0.384, "discount": 25}], usageElsewhere=0.1))
    plan = answer(oversized(node={"do_not_disrupt": True}), "plan", "--max-risk", "outage", *flags)
    (entry,) = plan["sequence"]
    assert (entry["savings"]["median"], entry["billSavings"]["median"]) == pytest.approx((0.672, 0.356), abs=1e-3)
    assert (plan["bill"]["now"], plan["bill"]["elsewhere"]) == pytest.approx((0.74, 0.075), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("redact", [[], ["--redact"]])
def test_a_snapshot_keeps_the_commitments_but_not_their_ids(given, redact):
    flags = given({"savingsPlans": [PLAN]}, RATES, {"ReservedInstances": [{**RESERVED, "InstanceType": M6I[1]}]})
    saved = ask(oversized(), "snapshot", "-", *redact, *flags).out
    assert "secret" not in saved
    (replayed,) = run("why", "--all", "-o", "json", "-f", "-", stdin=saved).json()["items"]
    (direct,) = answer(oversized(), "why", "--all", *flags)["items"]
    assert (replayed["billSavings"], replayed["idleCommitment"]) == (direct["billSavings"], direct["idleCommitment"])


@pytest.mark.slow
def test_the_limit_of_diff_is_on_the_bill(given, tmp_path):
    manifest = tmp_path / "pool.json"
    manifest.write_text(json.dumps(o.nodepool(instance_types=("m5.xlarge", "c6a.xlarge"))))
    command = ("diff", "--what-if", f"manifest={manifest}", "--max-cost", "50")
    plain, billed = (answer(reserved_node(), *command, *flags) for flags in ([], given(M5_RESERVED)))
    assert "CostFalls" in [gain["code"] for gain in plain["gains"]]
    assert "CostRises" in [harm["code"] for harm in billed["harms"]]
