"""The bill for an hour, and what a change saves on it."""

import pytest

from kubectl_consolidate.advice.playbacks import Gain
from kubectl_consolidate.catalog.bill import Bill, Commitments, Instance, ReservedInstances, SavingsPlan
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.playback.ranges import money_range
from kubectl_consolidate.value import asdict, replace

PLAN = SavingsPlan(10, 28, until="2033-05-18T03:33:20Z")
LARGE = Instance("m5.large", "us-east-1a", 0.096)
XLARGE = Instance("m5.xlarge", "us-east-1a", 0.192)
OTHER_FAMILY = Instance("m6a.xlarge", "us-east-1a", 0.1728)


def dollar_each(count):
    return [Instance("m5.xlarge", "us-east-1a", 1.0)] * count


def listed(instances):
    return Money.of(sum(each.price for each in instances))


def bill_of(instances, *commitments):
    return listed(instances).plus(Bill(Commitments(commitments), ()).cost(instances)).total


def saving_of(commitments, running, removed, added=(), spot=0.0):
    cover = Bill(commitments, running).saving(removed, added)
    return listed(removed).minus(listed(added)).minus(Money.of(spot, "spot")).plus(cover)


@pytest.mark.parametrize(
    ("usage", "spot", "cash", "idle"), [(20, 0, 2, 0), (15, 0, 1.1111, 0.64), (12, 0, 0, 1.44), (12, 0.7, -0.7, 1.44)]
)
@pytest.mark.parametrize("elsewhere", [0, 9])
def test_a_saving_is_priced_at_the_margin(usage, spot, cash, idle, elsewhere):
    commitments = Commitments((PLAN,), elsewhere)
    saving = saving_of(commitments, dollar_each(usage - elsewhere), dollar_each(2), spot=spot)
    assert (saving.at_list_price.total, saving.total) == pytest.approx((2 - spot, cash), abs=1e-4)
    assert saving.strands_commitment == (cash < 0)
    idled = commitments.idled_by(saving)
    assert (idled.price, idled.until) == pytest.approx((idle, 2e9)) if idle else idled is None


@pytest.mark.parametrize("usage", [0, 12, 14, 20])
def test_the_commitment_is_in_discounted_money(usage):
    assert bill_of(dollar_each(usage), PLAN) == pytest.approx(10 + max(0, usage - 10 / 0.72))


def test_savings_do_not_add_up():
    bill = Bill(Commitments((PLAN,)), dollar_each(17))
    cash = [Money.of(2).plus(bill.change(dollar_each(2), ())).total for _ in range(3)]
    assert cash == pytest.approx([2, 1.1111, 0], abs=1e-4)


@pytest.mark.parametrize("commitment", [ReservedInstances("m5.xlarge", 1, hourly=0.12), SavingsPlan(0.12, 37.5, "m5")])
def test_leaving_a_covered_family_pays_for_the_new_node_on_top(commitment):
    assert saving_of(Commitments((commitment,)), [XLARGE], [XLARGE], [OTHER_FAMILY]).total == -OTHER_FAMILY.price


@pytest.mark.parametrize(
    ("reserved", "running", "uncovered"),
    [
        (ReservedInstances("m5.xlarge", 1), [LARGE, LARGE], 0),
        (ReservedInstances("m5.large", 1), [XLARGE], 0.096),
        (ReservedInstances("m5.large", 1), [replace(XLARGE, price=0.3), LARGE], 0.3),
        (ReservedInstances("m5.xlarge", 1, "us-east-1a"), [XLARGE], 0),
        (ReservedInstances("m5.xlarge", 1, "us-east-1b"), [XLARGE], 0.192),
        (ReservedInstances("m5.xlarge", 1, "us-east-1a"), [LARGE], 0.096),
        (ReservedInstances("m5.xlarge", 1), [replace(XLARGE, is_windows=True)], 0.192),
        (ReservedInstances("g5.2xlarge", 1), [Instance("g5.xlarge", "", 1.0)], 1),
        (ReservedInstances("m5.metal", 1), [Instance("m5.metal", "", 4.6)], 0),
    ],
)
def test_what_a_reservation_covers(reserved, running, uncovered):
    assert bill_of(running, reserved) == pytest.approx(uncovered)


def test_the_narrowest_commitment_is_applied_first():
    zonal = ReservedInstances("m5.xlarge", 1, "us-east-1a")
    widest_first = (SavingsPlan(1, 28), SavingsPlan(1, 40, "m5"), ReservedInstances("m5.xlarge", 1), zonal)
    for count, in_use in enumerate([(0, 0, 0, 1), (0, 0, 1, 1), (0, 0.1152, 1, 1)], 1):
        assert Bill(Commitments(widest_first), ()).cost([XLARGE] * count).used == pytest.approx(in_use)


def test_a_plan_covers_the_largest_discount_first():
    plan = SavingsPlan(0.096, 20, rates={"m5.xlarge": 0.096, "m6a.xlarge": 0.09})
    assert bill_of([OTHER_FAMILY, XLARGE], plan) == pytest.approx(0.096 + OTHER_FAMILY.price)


def test_a_range_at_list_price_does_not_depend_on_the_bill():
    prices = [Money.of(price) for price in (10, 11, 13, 12, 14)]
    billed = [price.billed_as(Money.of(20 - price.total)) for price in prices]
    both, plain = money_range(billed), money_range(prices)
    assert [end.at_list_price for end in asdict(both).values()] == list(asdict(plain).values())
    assert both.low.total < both.median.total == 8 < both.high.total


def test_a_saving_is_promised_at_list_price_whatever_the_bill():
    prices = [Money.of(price) for price in (1.0, 1.1, 1.2)]
    billed = [price.billed_as(Money.of(cash)) for price, cash in zip(prices, (-0.1, 0.5, 1.2), strict=True)]
    plain, both = (Gain(each, [0] * 3, 0, (), like_for_like=True, replayed=True) for each in (prices, billed))
    assert both.promised.at_list_price == plain.promised
    assert (both.may_raise_bill, plain.may_raise_bill) == (True, False)
