"""The few changes worth making, in order, each priced on top of those before it."""

from dataclasses import replace

from kubectl_consolidate.advice.candidates import Changes, tie_break
from kubectl_consolidate.advice.pricing import Pricer
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.screening import Screening, can_be_pasted, risk_of
from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.playback.ranges import Range, money_range, widened
from kubectl_consolidate.progress import Progress
from kubectl_consolidate.value import Value

DEFAULT_MAX_RISK = RiskLevel.AVAILABILITY
_MOST_ENTRIES = 8
# An entry must add this share of what those before it save.
_LEAST_SHARE = 0.01
# Each level of risk counts for this much less, so that a safer change goes first if it saves nearly as much.
RISK_DISCOUNT = 0.85
# The share of the search's budget that may have been spent when another entry is tried.
_SHARE_OF_BUDGET = 0.8
_SHARE_FOR_REPLAYS = 0.15


class SequenceEntry(Value):
    """One change, or several that help only together. Its figures are those of the whole cluster."""

    changes: Changes
    risk: RiskLevel
    savings: Range[Money]  # on top of the entries before it
    total: Money  # the sum of the median savings so far
    final_price: Range[Money]
    nodes: list[str]  # those that it frees on the one path
    replayed: bool  # whether it was planned from today, and not from where the plan ends


class SequenceBuilder:
    """Takes the most promising change that still saves on top of those already taken, until none is left."""

    def __init__(self, pricer: Pricer, screening: Screening, writer: FixWriter, max_risk: RiskLevel) -> None:
        self.entries: list[SequenceEntry] = []
        self.refused: set[Changes] = set()  # those that saved nothing beyond chance on top of the entries
        self._pricer = pricer
        self._screening = screening
        self._writer = writer
        self._max_risk = max_risk
        self._stage = pricer.unchanged

    def build(self, progress: Progress) -> None:
        for changes in self._in_order():
            if self.entries and not self._has_room():
                break
            progress(f"Pricing change {len(self.entries) + 1:,} of the sequence")
            self._try(changes)
        for changes in [*self._screening.long_shots(self._max_risk), *self._screening.put_off()]:
            if self.entries and self._has_room() and self._allows(changes):
                self._try(changes)
        if self.entries:
            progress("Replaying the whole sequence")
            self._check_last_range()

    def _has_room(self) -> bool:
        share = 1 if self._pricer.is_frugal else _SHARE_OF_BUDGET
        return len(self.entries) < _MOST_ENTRIES and not self._pricer.has_spent(share)

    def _allows(self, changes: Changes) -> bool:
        """A change with no command is left out: the figures that follow it could not be relied on."""
        return risk_of(changes, self._writer) <= self._max_risk and can_be_pasted(changes, self._writer)

    def _in_order(self) -> list[Changes]:
        allowed, today = filter(self._allows, self._screening.promising), self._pricer.today
        return sorted(allowed, key=lambda each: (-self._worth(each), len(each), tie_break(each, today)))

    def _worth(self, changes: Changes) -> float:
        """Changes that go together come after any one of them that saves something alone."""
        worth = self._screening.own_saving(changes) * RISK_DISCOUNT ** int(risk_of(changes, self._writer))
        if len(changes) > 1:
            alone = [self._worth((change,)) for change in changes]
            return min([round(worth, 9), *(each for each in alone if each > 0)])
        return round(worth, 9)

    def _try(self, candidate: Changes) -> None:
        changes = tuple(change for change in candidate if change not in self._stage.changes)
        if not changes:
            return
        # Most candidates are another way to free what an earlier entry has freed, which a first look shows.
        is_worth_pricing = not self.entries or self._pricer.seems_to_help(self._stage, changes)
        gain = self._pricer.gain(self._stage, changes) if is_worth_pricing else None
        if gain is None:
            self.refused.add(candidate)
            return
        so_far = self.entries[-1].total if self.entries else Money()
        if gain.savings.median.total >= _LEAST_SHARE * so_far.total:
            total = known_sum((so_far, gain.savings.median))
            risk = risk_of(changes, self._writer)
            self.entries.append(
                SequenceEntry(
                    changes, risk, gain.savings, total, gain.stage.final_price, gain.nodes, self._pricer.replays
                )
            )
            self._stage = gain.stage

    def _check_last_range(self) -> None:
        """Widens it to hold for changes made today, and on the seeds that the entries were not priced on."""
        replays = self._pricer.replay(self._stage, _SHARE_FOR_REPLAYS)
        both = money_range([*self._stage.prices, *(each.outcome.final_price for each in replays)])
        last = self.entries[-1]
        self.entries[-1] = replace(last, final_price=widened(last.final_price, (both.low, both.high)))
