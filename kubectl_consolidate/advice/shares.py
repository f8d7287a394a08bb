"""Shares out the figures of one replay among the changes that were made in it."""

from collections.abc import Sequence

from kubectl_consolidate.advice.found import SequenceEntry
from kubectl_consolidate.advice.gains import Gain
from kubectl_consolidate.advice.picks import Judge, Pick
from kubectl_consolidate.advice.playbacks import Stage
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.playback.ranges import around, money_range
from kubectl_consolidate.value import asdict, replace


def entries_of(
    group: Sequence[Pick], gain: Gain, after: Stage, judge: Judge, *, unchanged: Money, total: Money
) -> list[SequenceEntry]:
    """Give each pick a share by what it gained when it was chosen.

    `unchanged` is where the plan usually ends, and `total` is what earlier entries save.
    """
    prices = [each.outcome.final_price for each in after.results]
    saved = _saving_to_promise(unchanged.minus(total), gain, prices)
    entries, share_left = [], 1.0
    for pick in group:
        share = pick.gain.mean.total / known_sum(each.gain.mean for each in group).total
        of_evictions = (pick.gain.pods_stopped + 1) / sum(each.gain.pods_stopped + 1 for each in group)
        own = replace(
            gain,
            savings=[each.times(share) for each in gain.savings],
            evictions=[round(each * of_evictions) for each in gain.evictions],
        )
        fix = judge.priced(pick, own)
        fix = replace(fix, savings=around(saved.times(share), fix.savings))
        total, share_left = known_sum((total, fix.savings.median)), share_left - share
        ends = [
            known_sum((price, saving.times(share_left))) for price, saving in zip(prices, gain.savings, strict=True)
        ]
        final_price = around(unchanged.minus(total), money_range(ends))
        entries.append(SequenceEntry(**asdict(fix), total=total, final_price=final_price))
    return entries


def _saving_to_promise(start: Money, gain: Gain, prices: Sequence[Money]) -> Money:
    """The cost that is promised must be one that the replays could end at."""
    ordered = sorted(prices, key=lambda each: each.total)
    end = sorted((ordered[0], start.minus(gain.promised), ordered[-1]), key=lambda each: each.total)[1]
    return start.minus(end) if start.total > end.total else gain.promised
