"""What a sample of trials says: where the next outcome should fall, and whether a difference is more than chance."""

from collections.abc import Callable, Sequence
from math import ceil, exp, floor, log, sqrt
from statistics import fmean, median_low, stdev
from typing import Generic, TypeVar

from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.labels import SPOT
from kubectl_consolidate.value import Value

Figure = TypeVar("Figure")

# The lowest and highest of this many outcomes hold the next one nine times in ten.
_ENOUGH = 19
# Student's t from 1 degree of freedom up, to spare the krew archive SciPy. The last entry serves for any more.
_T_90 = (6.31, 2.92, 2.35, 2.13, 2.02, 1.94, 1.89, 1.86, 1.83, 1.81, 1.80, 1.78, 1.77, 1.76, 1.75, 1.75, 1.74)
_T_95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14, 2.13, 2.12, 2.11, 2.10)


class Range(Value, Generic[Figure]):
    """Meant to hold nine outcomes in ten."""

    low: Figure
    median: Figure
    high: Figure


def count_range(counts: Sequence[int]) -> Range[int]:
    low, high = _bounds(counts)
    return Range(max(floor(low), 0), median_low(counts), ceil(high))


def money_range(amounts: Sequence[Money]) -> Range[Money]:
    return _at_list_price_and_on_bill(_money_range, amounts)


def _at_list_price_and_on_bill(
    range_of: Callable[[Sequence[Money]], Range[Money]], amounts: Sequence[Money]
) -> Range[Money]:
    """Return a range at list price and on the bill. The trial that is lowest on one need not be on the other."""
    billed = range_of(amounts)
    if not any(amount.covered_picos for amount in amounts):
        return billed
    listed = range_of([amount.at_list_price for amount in amounts])
    return Range(
        listed.low.billed_as(billed.low), listed.median.billed_as(billed.median), listed.high.billed_as(billed.high)
    )


def _money_range(amounts: Sequence[Money]) -> Range[Money]:
    ordered = sorted(amounts, key=lambda amount: (amount.total, amount.on_demand))
    low, high = _bounds([amount.total for amount in ordered])
    if low < ordered[0].total / 2 and ordered[0].total > 0:
        # Amounts that are all positive and far apart are skewed, so the low end is taken on a log scale.
        low = max(low, exp(_bounds([log(amount.total) for amount in ordered])[0]))
    elif ordered[0].total >= 0:
        low = max(low, 0.0)
    return Range(_amount_of(low, ordered), ordered[(len(ordered) - 1) // 2], _amount_of(high, ordered))


def is_beyond_chance(differences: Sequence[float]) -> bool:
    """Return whether the mean of paired differences is not zero, by Student's test at 95%. It needs two pairs."""
    if len(differences) < 2:
        return False
    standard_error = stdev(differences) / sqrt(len(differences))
    return abs(fmean(differences)) > _student(_T_95, len(differences)) * standard_error


def _bounds(sample: Sequence[float]) -> tuple[float, float]:
    ordered, size = sorted(sample), len(sample)
    if size >= _ENOUGH:
        left_out = (size + 1) // 20 - 1
        return ordered[left_out], ordered[-1 - left_out]
    if ordered[0] == ordered[-1]:
        return ordered[0], ordered[0]
    # A small sample's extremes are too close together, so this is Student's prediction interval.
    margin = _student(_T_90, size) * stdev(sample) * sqrt(1 + 1 / size)
    return min(ordered[0], fmean(sample) - margin), max(ordered[-1], fmean(sample) + margin)


def _student(table: Sequence[float], size: int) -> float:
    return table[min(size - 1, len(table)) - 1]


def _amount_of(total: float, amounts: Sequence[Money]) -> Money:
    """Give a total the on-demand share of the nearest amount."""
    nearest = min(amounts, key=lambda amount: abs(amount.total - total))
    if total == nearest.total:
        return nearest
    size = abs(nearest.on_demand) + abs(nearest.other)
    share = abs(nearest.on_demand) / size if size else 1.0
    beyond = total - nearest.total
    return known_sum([nearest, Money.of(beyond * share), Money.of(beyond * (1 - share), SPOT)])


def sum_of_ranges(ranges: Sequence[Range[Money]]) -> Range[Money]:
    return Range(
        known_sum(each.low for each in ranges),
        known_sum(each.median for each in ranges),
        known_sum(each.high for each in ranges),
    )


def mean_of(amounts: Sequence[Money]) -> Money:
    return known_sum(amounts).times(1 / len(amounts))


def around(median: Money, amounts: Range[Money]) -> Range[Money]:
    """Give a range another median, and stretch it if that falls outside."""
    return widened(Range(amounts.low, median, amounts.high), [median])


def widened(amounts: Range[Money], to_hold: Sequence[Money]) -> Range[Money]:
    ends = _at_list_price_and_on_bill(_extremes, (amounts.low, amounts.high, *to_hold))
    return Range(ends.low, amounts.median, ends.high)


def _extremes(amounts: Sequence[Money]) -> Range[Money]:
    ordered = sorted(amounts, key=lambda amount: amount.total)
    return Range(ordered[0], ordered[0], ordered[-1])
