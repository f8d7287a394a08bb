"""The search for what would save more than the plan: a sequence of changes, and what each fix saves alone."""

from collections.abc import Iterable, Mapping, Sequence

from kubectl_consolidate.advice.candidates import Changes, tie_break
from kubectl_consolidate.advice.pricing import Gain, Pricer
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.screening import Screening, can_be_pasted, risk_of
from kubectl_consolidate.advice.sequence import RISK_DISCOUNT, SequenceBuilder, SequenceEntry
from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.progress import Progress
from kubectl_consolidate.value import Value


class RankedFix(Value):
    changes: Changes  # one, or several that work only together
    savings_range: Range[Money]  # alone, on top of the plan's own
    on_path: Money  # what it saves on the one path
    nodes: list[str]  # those that stay in the plan, and then go
    replayed: bool  # whether it was planned from today, and not from where the plan ends
    risk: RiskLevel
    can_be_pasted: bool

    @property
    def savings(self) -> Money:
        return self.savings_range.median


class FixSearch(Value):
    fixes: list[RankedFix]  # the best first
    sequence: Sequence[SequenceEntry]
    max_risk: RiskLevel
    tried: int
    candidates: int
    simulations: int
    within_chance: int  # the changes that save on the one path, but no more than chance could

    @property
    def cut_short(self) -> bool:
        return self.tried < self.candidates

    @property
    def left_out(self) -> list[RankedFix]:
        """The fixes that the sequence may not hold, for their risk or for want of a command, and does not replace.

        The best is first, and a safer fix is better if it saves nearly as much.
        """
        barred = (fix for fix in self.fixes if fix.risk > self.max_risk or not fix.can_be_pasted)
        return sorted(
            (fix for fix in barred if not self._is_replaced(fix)),
            key=lambda fix: -round(fix.savings.total * RISK_DISCOUNT ** int(fix.risk), 9),
        )

    def _is_replaced(self, fix: RankedFix) -> bool:
        """Whether the sequence frees the same nodes another way, and saves most of the same money."""
        entries = [entry for entry in self.sequence if not set(entry.nodes).isdisjoint(fix.nodes)]
        freed = {name for entry in entries for name in entry.nodes}
        saved = sum(entry.savings.median.total for entry in entries)
        return freed.issuperset(fix.nodes) and saved >= fix.savings.total / 2


def search_fixes(
    pricer: Pricer, candidates: Mapping[Changes, list[str]], max_risk: RiskLevel, progress: Progress
) -> FixSearch:
    """Screens the candidates, builds the sequence, and spends what is left of the budget on each fix alone."""

    def against_budget(line: str, _share: float | None = None) -> None:
        progress(line, pricer.spent / pricer.budget)

    writer = FixWriter(pricer.today)
    screening = Screening(pricer, candidates, writer)
    screening.run(max_risk, against_budget)
    sequence = SequenceBuilder(pricer, screening, writer, max_risk)
    sequence.build(against_budget)

    def ranked_fix(changes: Changes, gain: Gain, *, replayed: bool) -> RankedFix:
        risk, pasted = risk_of(changes, writer), can_be_pasted(changes, writer)
        return RankedFix(changes, gain.savings, gain.on_path, gain.nodes, replayed, risk, pasted)

    promising = screening.promising
    taken = {entry.changes for entry in sequence.entries}
    fixes: list[RankedFix] = []
    within_chance = 0
    # The entries come last, as the sequence has already shown that they are more than chance.
    for changes in sorted(
        promising, key=lambda each: (each in taken, each in sequence.refused, -screening.saving(each))
    ):
        against_budget("Pricing each fix alone")
        if pricer.has_priced_alone(changes) or not (pricer.is_frugal or pricer.has_spent(1)):
            if gain := pricer.gain(pricer.unchanged, changes):
                fixes.append(ranked_fix(changes, gain, replayed=pricer.replays))
            else:
                within_chance += 1
        elif changes in taken or screening.saving(changes) > pricer.noise:
            fixes.append(ranked_fix(changes, promising[changes], replayed=False))
        else:
            within_chance += 1
    return FixSearch(
        fixes=_distinct(_ranked(fixes, pricer.today)),
        sequence=sequence.entries,
        max_risk=max_risk,
        tried=screening.tried,
        candidates=len(candidates),
        simulations=pricer.spent,
        within_chance=within_chance,
    )


def _ranked(fixes: Iterable[RankedFix], snapshot: Snapshot) -> list[RankedFix]:
    """The largest saving first, and of equal savings the safest, and then one that can be pasted."""

    def order(fix: RankedFix) -> tuple[float, RiskLevel, bool, int, list[tuple[object, ...]]]:
        saving = round(fix.savings.total, 9)
        return -saving, fix.risk, not fix.can_be_pasted, len(fix.changes), tie_break(fix.changes, snapshot)

    return sorted(fixes, key=order)


def _distinct(ranked: Iterable[RankedFix]) -> list[RankedFix]:
    """Of fixes that edit the same fields of the same objects, keeps only the one that saves most."""
    best: dict[frozenset[tuple[str, Ref]], RankedFix] = {}
    for fix in ranked:
        best.setdefault(frozenset((change.kind, change.target) for change in fix.changes), fix)
    return list(best.values())
