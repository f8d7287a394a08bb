"""What changes save and cost, from playbacks of the same seeds with and without them."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, stdev

from kubectl_consolidate.advice.playbacks import Stage, TrialResult
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.playback.impact import Impact, added_by_change, in_any
from kubectl_consolidate.playback.ranges import Range, around, count_range, mean_of, money_range, widened
from kubectl_consolidate.value import Value, replace

# A saving is promised this many standard errors below its mean, so that luck in a few seeds is not passed on.
_CAUTION = 0.75


class Gain(Value):
    """Each figure has one value for each seed."""

    savings: Sequence[Money]
    evictions: Sequence[int]  # more than without the changes
    restarts: int  # by the changes' own rollouts
    impact: Sequence[Impact]
    like_for_like: bool  # false if more pods are left pending or nodes unpriced, which would pass for a saving
    replayed: bool  # whether the changes were made today, and not where the plan ends

    @property
    def mean(self) -> Money:
        return mean_of(self.savings)

    @property
    def promised(self) -> Money:
        at_list_price = _cautious_mean([each.at_list_price for each in self.savings])
        return replace(at_list_price.billed_as(_cautious_mean(self.savings)), used=self.mean.used)

    @property
    def may_raise_bill(self) -> bool:
        """Whether idle commitment turns the saving of any seed into a loss."""
        return any(each.total < 0 <= each.at_list_price.total for each in self.savings)

    @property
    def savings_range(self) -> Range[Money]:
        if self.replayed:
            return around(self.promised, money_range(self.savings))
        # Two seeds are too few to say where a third would fall.
        return widened(Range(self.promised, self.promised, self.promised), self.savings)

    @property
    def evictions_range(self) -> Range[int]:
        more = [max(each, 0) for each in self.evictions]
        return count_range(more) if self.replayed else Range(min(more), round(fmean(more)), max(more))

    @property
    def pods_stopped(self) -> float:
        return max(fmean(self.evictions), 0) + self.restarts


def _cautious_mean(amounts: Sequence[Money]) -> Money:
    totals = [each.total for each in amounts]
    if len(totals) < 2 or fmean(totals) <= 0:
        return mean_of(amounts)
    cautious = max(fmean(totals) - _CAUTION * stdev(totals) / sqrt(len(totals)), min(totals))
    return mean_of(amounts).times(cautious / fmean(totals))


def gain_of_going_on(before: Sequence[TrialResult], after: Sequence[TrialResult]) -> Gain:
    return Gain(
        savings=_savings(before, after),
        evictions=[each.outcome.evictions for each in after],
        restarts=after[0].restarts,
        impact=in_any(each.outcome.impact for each in after),
        like_for_like=_is_like_for_like(before, after),
        replayed=False,
    )


def gain_of_replay(before: Stage, after: Stage, also_without: Sequence[TrialResult] = ()) -> Gain:
    """Compare replays of the same seeds. `also_without` are more trials in which a harm is not the changes' doing."""
    pairs = list(zip(before.results, after.results, strict=True))
    without = [each.outcome.impact for each in (*before.results, *also_without)]
    return Gain(
        savings=_savings(before.results, after.results),
        evictions=[new.outcome.evictions - old.outcome.evictions for old, new in pairs],
        restarts=max(after.results[0].restarts - before.results[0].restarts, 0),
        impact=added_by_change([each.outcome.impact for each in after.results], without),
        like_for_like=_is_like_for_like(before.results, after.results),
        replayed=True,
    )


def _savings(before: Sequence[TrialResult], after: Sequence[TrialResult]) -> list[Money]:
    return [old.outcome.final_price.minus(new.outcome.final_price) for old, new in zip(before, after, strict=False)]


def _is_like_for_like(before: Sequence[TrialResult], after: Sequence[TrialResult]) -> bool:
    pairs = [(old.outcome, new.outcome) for old, new in zip(before, after, strict=False)]
    more_pending = sum(new.pending - old.pending for old, new in pairs) > 0
    more_unpriced = sum(new.unpriced - old.unpriced for old, new in pairs) > 0
    return not (more_pending or more_unpriced)
