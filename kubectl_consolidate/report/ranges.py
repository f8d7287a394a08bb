"""Ranges as words and as JSON. Words keep only the digits that the range's width supports."""

from collections.abc import Callable
from math import ceil, floor, log10

from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.playback.trials import Difference, Trials
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.serialiser import Billed, Json
from kubectl_consolidate.text.units import HOURS_PER_MONTH, money, plural
from kubectl_consolidate.value import asdict, astuple, replace


def money_span(amounts: Range[Money], context: Context) -> str:
    """Return a month's `$24,900 to $25,900`, or one figure if both ends are the same."""
    low, _, high = _monthly(amounts, context)
    unit = _unit(high - low)
    # A low end above zero is never rounded down to it.
    ends = _money(low, _unit(low * 10) if 0 < low < unit else unit, floor, context), _money(high, unit, ceil, context)
    return context.mark(amounts.low, amounts.high) + (ends[0] if ends[0] == ends[1] else " to ".join(ends))


def rounded(amounts: Range[Money], context: Context) -> str:
    """Return the size of the median for a month: `$18,000`."""
    low, median, high = _monthly(amounts, context)
    # A small median keeps two digits, however wide the range.
    figure = _money(abs(median), min(_unit(high - low), _unit(abs(median) / 2)), round, context)
    return context.mark(amounts.low, amounts.median, amounts.high) + figure


def about(amounts: Range[Money], context: Context) -> str:
    """Return `about $18,000`, or the figure alone if it is certain or marked as an estimate."""
    low, _, high = _monthly(amounts, context)
    figure = rounded(amounts, context)
    return figure if high - low < 0.005 or any(each.is_estimate for each in astuple(amounts)) else f"about {figure}"


def not_replayed(savings: Range[Money], context: Context) -> str:
    """Return a saving that no replay bears out, with few digits: `$1,000?`."""
    return f"{rounded(replace(savings, low=Money()), context)}?"


def count_span(counts: Range[int], noun: str) -> str:
    if counts.low == counts.high:
        return plural(counts.low, noun)
    unit = _unit(counts.high - counts.low)
    return f"{counts.low // unit * unit:,} to {plural(ceil(counts.high / unit) * unit, noun)}"


def bill_range_json(amounts: Range[Money], added: Money | None = None) -> Json:
    return {end: known_sum((amount, added)).total for end, amount in asdict(amounts).items()}


def trials_json(trials: Trials) -> Json:
    return {"trials": len(trials.outcomes), "finalPrice": trials.final_price, "evictions": trials.evictions}


def difference_json(difference: Difference) -> Json:
    return {"savings": Billed(difference.savings), "beyondChance": difference.beyond_chance, "saves": difference.saves}


def _monthly(amounts: Range[Money], context: Context) -> list[float]:
    # A discount on on-demand alone can change which is lowest.
    return sorted(context.paid(amount) * HOURS_PER_MONTH for amount in astuple(amounts))


def _unit(width: float) -> int:
    """Return the largest power of ten that fits into the width ten times, and at least 1."""
    return int(10 ** max(floor(log10(max(width, 1) / 10)), 0))


def _money(monthly: float, unit: int, rounding: Callable[[float], int], context: Context) -> str:
    rounded = monthly if unit == 1 else rounding(monthly / unit) * unit
    return money(rounded / HOURS_PER_MONTH, context.source.currency)
