"""Ranks changes by the money they release. Every figure comes from making the change and planning again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product

from kubectl_consolidate.analysis.fixes.proposals import proposals
from kubectl_consolidate.analysis.plan.merges import Merge
from kubectl_consolidate.analysis.why.reports import Cause, NodeReport
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.churn.history import Histories
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import join_nodes
from kubectl_consolidate.disruption.plan import Continuation, Plan, run_plan
from kubectl_consolidate.disruption.settling import snapshot_of
from kubectl_consolidate.edits.changes import Change, applied
from kubectl_consolidate.value import Value

MAX_SIMULATIONS = 40_000
# What a plan costs on even the smallest cluster, in simulations.
_OVERHEAD = 150
_CENT_A_MONTH = 0.01 / 730
_CHANGES_CHURN = ("timer", "churn")

Changes = tuple[Change, ...]


class RankedFix(Value):
    changes: Changes  # one, or a pair that works only together
    savings: Money  # on top of the plan's own
    nodes: list[str]  # those that stay in the plan, and then go
    # True if planned from today's cluster with the change made; else from where the plan ends.
    replayed: bool = False


class FixSearch(Value):
    fixes: list[RankedFix]
    tried: int
    candidates: int
    simulations: int

    @property
    def cut_short(self) -> bool:
        return self.tried < self.candidates

    def leading(self, most: int) -> list[RankedFix]:
        """For a short list. A pair gives way to other fixes if one of its changes saves most of that alone."""
        alone = {fix.changes[0][:2]: fix.savings.total for fix in self.fixes if len(fix.changes) == 1}

        def adds_little(fix: RankedFix) -> bool:
            return len(fix.changes) > 1 and any(alone.get(each[:2], 0) > fix.savings.total / 2 for each in fix.changes)

        return _ranked(sorted(self.fixes, key=adds_little)[:most])


def churning_nodes(snapshot: Snapshot, histories: Histories | None = None) -> frozenset[str]:
    """The nodes whose timer recurring churn keeps from running out for long enough."""
    histories = histories or Histories(snapshot)
    return frozenset(
        state.name
        for state in join_nodes(snapshot, rules_of(snapshot))
        if state.claim
        and (pool := snapshot.pools.get(state.pool_name))
        and histories.forecast(state, pool.consolidate_after).starves
    )


def _options(cause: Cause) -> list[Change]:
    # Scaling up is left out: it has the same effect as editing the PDB, at a cost of its own.
    return [fix.change for fix in cause.fixes if fix.change.kind != "scale"]


def _ideas(plan: Plan, report: NodeReport) -> Iterator[tuple[Changes, float]]:
    """The changes and pairs that might free a node, each with a guess at its worth."""
    outcome, price = report.outcome, report.price.total if report.price else 0.0
    # A stuck drain ends once its other blockers are lifted.
    needs = [_options(cause) for cause in report.blockers if cause.finding.code != "Deleting"]
    if outcome and not outcome.decision.moves and len(needs) < 2:
        further = proposals(plan.end, outcome.candidate, outcome.decision, outcome.near_misses)
        further += [change for cause in outcome.causes for change in _options(cause)]
        yield from ((changes, price / (4 * len(changes))) for changes in product(*needs, further))
    for changes in product(*needs) if 0 < len(needs) <= 2 else ():
        # A node that stays even when unblocked may still merge with another.
        guess = price if report.state.deleting else price / 200
        yield tuple(dict.fromkeys(changes)), report.savings.total if report.savings else guess
    for cause in report.causes:
        if cause.finding.code == "ClusterNotSynced" and plan.stall:
            yield tuple(Change("claim-delete", ref) for ref in cause.finding.objects), price
        elif cause.finding.code == "LaunchRefused":
            yield tuple(_options(cause)), price


def _candidates(plan: Plan, reports: Iterable[NodeReport], merges: Iterable[Merge]) -> dict[Changes, list[str]]:
    """Each with the nodes that it is meant for, most promising first. The promise only orders the search."""
    promise: defaultdict[Changes, float] = defaultdict(float)
    meant_for: defaultdict[Changes, list[str]] = defaultdict(list)
    for report in reports:
        for changes, worth in _ideas(plan, report):
            # No command can reach a node that only the plan has launched.
            if not (report.state.planned and any(change.target == report.state.ref for change in changes)):
                promise[changes] += worth
                meant_for[changes].append(report.state.name)
    for merge in merges:
        if merge.change and merge.decision.savings:
            promise[merge.change,] += merge.decision.savings.total
            meant_for[merge.change,] += (candidate.name for candidate in merge.nodes)
    return {changes: meant_for[changes] for changes in sorted(promise, key=lambda each: (-promise[each], repr(each)))}


class _Search:
    def __init__(
        self, snapshot: Snapshot, plan: Plan, churning: frozenset[str], meant_for: Mapping[Changes, list[str]]
    ) -> None:
        self._meant_for = meant_for
        self._snapshot = snapshot
        self._plan = plan
        self._churning = churning
        self._end = snapshot_of(plan.end)
        self._tried: dict[Changes, RankedFix | None] = {}
        self.simulations = 0

    def _planned(self, changes: Changes, *, replay: bool) -> RankedFix | None:
        churning = self._churning
        today = applied(self._snapshot, *changes) if replay or _changes_churn(changes) else self._snapshot
        if _changes_churn(changes):
            churning = churning_nodes(today)
        market = self._plan.end.market
        if replay:
            after = run_plan(today, market, churning)
        else:
            meant_for = {name for each in {changes, *zip(changes)} for name in self._meant_for.get(each, ())}
            failed = (names for names in self._plan.attempts.failed if meant_for.isdisjoint(names))
            after = run_plan(
                applied(self._end, *changes), market, churning, continues=Continuation(self._snapshot, failed)
            )
        self.simulations += after.effort + _OVERHEAD
        savings = self._plan.final_price.minus(after.final_price)
        # A node of unknown price would count as free, and so as a saving.
        unpriced = [sum(each.price is None for each in plan.after) for plan in (self._plan, after)]
        if savings.total < _CENT_A_MONTH or unpriced[1] > unpriced[0] or len(after.pending) > len(self._plan.pending):
            return None
        kept = {each.state.name for each in after.after}
        freed = [each.state for each in self._plan.after if each.state.name not in kept]
        names = [state.name for state in freed if not (replay and state.planned)]
        return RankedFix(changes, savings, names, replay)

    def after_plan(self, changes: Changes) -> RankedFix | None:
        if changes not in self._tried:
            self._tried[changes] = self._planned(changes, replay=False)
        return self._tried[changes]

    def worth_showing(self, changes: Changes) -> RankedFix | None:
        """A pair must free a node that neither of its changes frees alone."""
        fix = self.after_plan(changes)
        if fix and len(changes) == 2 and not self._plan.stall:
            alone = [each for change in changes if (each := self.after_plan((change,)))]
            if fix.savings.total <= sum(each.savings.total for each in alone) + _CENT_A_MONTH:
                return None
        return fix

    def replayed(self, fix: RankedFix) -> RankedFix | None:
        return self._planned(fix.changes, replay=True)

    @property
    def singles(self) -> list[RankedFix]:
        return [fix for changes, fix in self._tried.items() if fix and len(changes) == 1]


def _changes_churn(changes: Changes) -> bool:
    return any(change.kind in _CHANGES_CHURN for change in changes)


def search_fixes(
    snapshot: Snapshot,
    plan: Plan,
    churning: frozenset[str],
    remaining: Sequence[NodeReport],
    merges: Sequence[Merge],
    progress: Callable[[int, int], None] = lambda _done, _total: None,
) -> FixSearch:
    """Tries each change where the plan ends, which is cheap; then, as far as the bound allows, from the start."""
    candidates = _candidates(plan, remaining, merges)
    search = _Search(snapshot, plan, churning, candidates)
    replay_cost = plan.effort + _OVERHEAD
    found: dict[Changes, RankedFix] = {}
    tried = 0
    for changes in candidates:
        # On a cluster small enough to replay, keep back enough to replay all that is found.
        reserved = replay_cost * len(found) if replay_cost * 20 <= MAX_SIMULATIONS else 0
        if search.simulations + reserved >= MAX_SIMULATIONS:
            break
        tried += 1
        progress(tried, len(candidates))
        if fix := search.worth_showing(changes):
            found[changes] = fix
        found |= {each.changes: each for each in search.singles}
    fixes = []
    for fix in _ranked(found.values()):
        confirmed = search.replayed(fix) if search.simulations + replay_cost <= MAX_SIMULATIONS else fix
        fixes += [confirmed] if confirmed else []
    return FixSearch(_distinct(_ranked(fixes)), tried, len(candidates), search.simulations)


def _ranked(fixes: Iterable[RankedFix]) -> list[RankedFix]:
    return sorted(fixes, key=lambda fix: (-round(fix.savings.total, 9), len(fix.changes), repr(fix.changes)))


def _distinct(ranked: Iterable[RankedFix]) -> list[RankedFix]:
    """Of fixes that edit the same fields, only the one that saves most."""
    best: dict[object, RankedFix] = {}
    for fix in ranked:
        best.setdefault(frozenset((change.kind, change.target) for change in fix.changes), fix)
    return list(best.values())
