"""Amounts add up exactly, and only Karpenter's own comparisons keep the rounding of floats."""

from kubectl_consolidate.catalog.money import Money, difference, known_sum
from kubectl_consolidate.disruption.candidates import sum_in_order


def test_equal_amounts_have_equal_totals_however_they_were_added():
    assert known_sum([Money.of(0.1), Money.of(0.2, "spot")]).total == Money.of(0.3).total
    assert difference([Money.of(0.1)] * 10, [Money.of(1)]) == Money()


def test_a_reserved_price_survives_beside_a_large_one():
    reserved, large = Money.of(0.0052 / 10_000_000, "reserved"), Money.of(98.32)
    assert large.plus(reserved).minus(large).total == 5.2e-10


def test_karpenters_sums_round_at_each_step_on_any_python():
    assert sum_in_order([0.1] * 10) == 0.9999999999999999
