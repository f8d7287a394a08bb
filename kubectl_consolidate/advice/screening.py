"""A cheap first look at every candidate, which leaves few enough to compare on paired seeds."""

from collections.abc import Mapping, Sequence

from kubectl_consolidate.advice.candidates import Changes
from kubectl_consolidate.advice.node_outcomes import CENT_A_MONTH
from kubectl_consolidate.advice.pricing import Gain, Pricer
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.progress import Progress

# Candidates are handed out this many at a time, whatever the number of cores, so that the answer is the same.
_BATCH = 4
_SHARE_OF_BUDGET = 0.35
_LARGEST_BUNDLE = 6


def risk_of(changes: Changes, writer: FixWriter) -> RiskLevel:
    return max(writer.word(change).risk_level for change in changes)


def can_be_pasted(changes: Changes, writer: FixWriter) -> bool:
    return all(writer.word(change).command for change in changes)


class Screening:
    """`meant_for` has each candidate with the nodes that it is meant for, the most promising first."""

    def __init__(self, pricer: Pricer, meant_for: Mapping[Changes, list[str]], writer: FixWriter) -> None:
        self.tried = 0  # of the candidates
        self._pricer = pricer
        self._meant_for = meant_for
        self._writer = writer
        self._gains: dict[Changes, Gain | None] = {}

    def run(self, max_risk: RiskLevel, progress: Progress) -> None:
        candidates = list(self._meant_for)
        while self.tried < len(candidates) and not self._pricer.has_spent(_SHARE_OF_BUDGET):
            progress(f"Trying fix {self.tried + 1:,} of {len(candidates):,}")
            batch = candidates[self.tried : self.tried + _BATCH]
            self._look_at([changes for changes in batch if not self._can_wait(changes)])
            self.tried += len(batch)
        if not self._pricer.has_spent(_SHARE_OF_BUDGET):
            self._look_at_bundle(max_risk)

    @property
    def promising(self) -> dict[Changes, Gain]:
        """Those that gain something. Changes made together must gain more than they do one by one."""
        return {
            changes: gain
            for changes, gain in self._gains.items()
            if gain and (len(changes) == 1 or self.own_saving(changes) >= CENT_A_MONTH)
        }

    def long_shots(self, max_risk: RiskLevel) -> list[Changes]:
        """The changes that unblock a node but gain nothing alone: for each set of nodes, the safest."""
        fruitless = [changes for changes, gain in self._gains.items() if gain is None and changes in self._meant_for]
        unblocking = [changes for changes in fruitless if all(change.lifts for change in changes)]
        safest: dict[tuple[str, ...], Changes] = {}
        for changes in sorted(unblocking, key=lambda each: risk_of(each, self._writer)):
            if risk_of(changes, self._writer) <= max_risk and can_be_pasted(changes, self._writer):
                safest.setdefault(tuple(self._meant_for[changes]), changes)
        return list(safest.values())[:_LARGEST_BUNDLE]

    def put_off(self) -> list[Changes]:
        """The candidates that were passed over because their first change saves alone."""
        return [changes for changes in list(self._meant_for)[: self.tried] if changes not in self._gains]

    def own_saving(self, changes: Changes) -> float:
        """What the changes save beyond what each of them saves alone."""
        if len(changes) == 1:
            return self.saving(changes)
        return self.saving(changes) - sum(self.saving((change,)) for change in changes)

    def saving(self, changes: Changes) -> float:
        gain = self._gains.get(changes)
        return gain.savings.median.total if gain else 0.0

    def _can_wait(self, changes: Changes) -> bool:
        """On a large cluster, changes are not tried together if the first saves alone. The sequence takes it first."""
        return not self._pricer.replays and len(changes) > 1 and self.saving(changes[:1]) > 0

    def _look_at(self, batch: Sequence[Changes]) -> None:
        """Also looks at each part of the changes that gain something together."""
        self._screen(batch)
        self._screen([(change,) for changes in batch if self._gains[changes] for change in changes])

    def _screen(self, batch: Sequence[Changes]) -> None:
        new = [changes for changes in dict.fromkeys(batch) if changes not in self._gains]
        gains = self._pricer.screen([(changes, self._nodes_for(changes)) for changes in new])
        self._gains.update(zip(new, gains, strict=True))

    def _nodes_for(self, changes: Changes) -> list[str]:
        parts = [changes, *((change,) for change in changes)]
        return [name for part in parts for name in self._meant_for.get(part, ())]

    def _look_at_bundle(self, max_risk: RiskLevel) -> None:
        """Nodes with different blockers may merge only once all are lifted. Changes that add nothing are dropped."""
        bundle = tuple(dict.fromkeys(change for changes in self.long_shots(max_risk) for change in changes))
        if len(bundle) < 2 or bundle in self._gains:
            return
        (gain,) = self._pricer.screen([(bundle, self._nodes_for(bundle))])
        if gain is None:
            return
        for change in reversed(bundle):
            fewer = tuple(each for each in bundle if each != change)
            (without,) = self._pricer.screen([(fewer, self._nodes_for(fewer))]) if len(fewer) > 1 else [None]
            if without and without.savings.median.total > gain.savings.median.total - CENT_A_MONTH:
                bundle, gain = fewer, without
        self._gains[bundle] = gain
