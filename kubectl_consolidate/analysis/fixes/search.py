"""Ranks changes by the money they release. Every figure comes from making the change and planning again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product

from kubectl_consolidate.analysis.fixes.offers import Cause
from kubectl_consolidate.analysis.fixes.proposals import proposals
from kubectl_consolidate.analysis.fixes.results import CENT_A_MONTH
from kubectl_consolidate.analysis.plan.merges import Merge
from kubectl_consolidate.analysis.trials import TrialMap, Trials, compare_until_clear
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.churn.history import Histories
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import join_nodes
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.plan import Continuation, Plan, Planner, run_plan
from kubectl_consolidate.disruption.settling import snapshot_of
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.nodes import DeleteNodeClaim
from kubectl_consolidate.edits.pools import SetConsolidateAfter
from kubectl_consolidate.edits.reconcile import reconcile
from kubectl_consolidate.edits.risks import RiskLevel
from kubectl_consolidate.findings.lifecycle import Deleting
from kubectl_consolidate.findings.node_blockers import PodDoNotDisrupt
from kubectl_consolidate.findings.outranking import LaunchRefused
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.value import Value

MAX_SIMULATIONS = 40_000
# What a plan costs on even the smallest cluster, in simulations.
_OVERHEAD = 150
# The consolidateAfter to try in place of one that outlasts the horizon.
_SHORT_TIMER = 300.0
# Guesses at the share of a node's price that a change saves. They only decide what is tried first.
# A proposal usually buys a somewhat cheaper node, if it works at all.
_PROPOSAL_DIVISOR = 4
# A node that stays even when unblocked can only merge with another, which is a long shot.
_MERGE_DIVISOR = 200
# Changes are tried alone or in pairs.
_MOST_CHANGES = 2

Changes = tuple[Edit, ...]


class RankedFix(Value):
    changes: Changes  # one, or a pair that works only together
    savings: Money  # on top of the plan's own
    nodes: list[str]  # those that stay in the plan, and then go
    # True if planned from today's cluster with the change made; else from where the plan ends.
    replayed: bool = False


class FixSearch(Value):
    fixes: list[RankedFix]  # the best first
    tried: int
    candidates: int
    simulations: int
    within_chance: int = 0  # the changes that save on the one path, but no more than chance could

    @property
    def cut_short(self) -> bool:
        return self.tried < self.candidates

    def leading(self, most: int) -> list[RankedFix]:
        """For a short list. A pair gives way to other fixes if one of its changes saves most of that alone."""
        alone = {_subject(fix.changes[0]): fix.savings.total for fix in self.fixes if len(fix.changes) == 1}

        def adds_little(fix: RankedFix) -> bool:
            best_alone = max(alone.get(_subject(change), 0) for change in fix.changes)
            return len(fix.changes) > 1 and best_alone > fix.savings.total / 2

        chosen = sorted(self.fixes, key=adds_little)[:most]
        return [fix for fix in self.fixes if fix in chosen]


def _subject(change: Edit) -> tuple[str, Ref]:
    """Two changes with the same subject edit the same field of the same object."""
    return change.kind, change.target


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


def _options(cause: Cause) -> list[Edit]:
    # The plan cannot tell when a job ends, but it does end: killing it would save only the wait.
    if cause.waiting_clears and isinstance(cause.finding, PodDoNotDisrupt) and cause.wait_ends_at is None:
        return []
    return [fix.change for fix in cause.fixes]


def _shorter_wait(cause: Cause) -> list[Edit]:
    """A timer that is still running when the plan ends has outlasted the horizon."""
    finding = cause.finding
    if isinstance(finding, ConsolidateAfter) and finding.consolidate_after_seconds > _SHORT_TIMER:
        return [SetConsolidateAfter(finding.pool.name, _SHORT_TIMER)]
    return []


def _ideas(plan: Plan, report: NodeReport) -> Iterator[tuple[Changes, float]]:
    """Yields the changes and pairs that might free a node, each with a guess at its worth."""
    price = report.price.total if report.price else 0.0
    # Each blocker needs one of its options. A stuck drain ends once the other blockers are lifted.
    standing = [cause for cause in report.blockers if not cause.cleared_earlier]
    needs = [_options(cause) or _shorter_wait(cause) for cause in standing if not isinstance(cause.finding, Deleting)]
    if len(needs) < _MOST_CHANGES:
        for changes in product(*needs, _options_once_unblocked(plan, report)):
            yield changes, price / (_PROPOSAL_DIVISOR * len(changes))
    if 0 < len(needs) <= _MOST_CHANGES:
        for changes in product(*needs):
            yield tuple(dict.fromkeys(changes)), _worth_of_unblocking(report, price)
    for cause in report.causes:
        if isinstance(cause.finding, ClusterNotSynced) and plan.stall and cause.fixes:
            claims = [DeleteNodeClaim(ref.name) for ref in cause.finding.objects if ref.kind == "NodeClaim"]
            yield tuple(claims or _options(cause)), price
        elif isinstance(cause.finding, LaunchRefused):
            yield tuple(_options(cause)), price


def _options_once_unblocked(plan: Plan, report: NodeReport) -> list[Edit]:
    """Returns what might move a node that Karpenter would keep even if nothing blocked it."""
    outcome = report.outcome
    if outcome is None or outcome.decision.moves:
        return []
    proposed = proposals(plan.end, outcome.candidate, outcome.decision, outcome.near_misses)
    return proposed + [change for cause in outcome.causes for change in _options(cause)]


def _worth_of_unblocking(report: NodeReport, price: float) -> float:
    if report.savings:
        return report.savings.total
    return price if report.state.deleting else price / _MERGE_DIVISOR


def _tie_break(changes: Changes, snapshot: Snapshot) -> list[tuple[object, ...]]:
    """Orders by each change in turn. A pair comes before its first change alone."""
    return [*((0, change.sort_key(snapshot)) for change in changes), (1,)]


def _candidates(
    snapshot: Snapshot, plan: Plan, reports: Iterable[NodeReport], merges: Iterable[Merge]
) -> dict[Changes, list[str]]:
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
    ordered = sorted(promise, key=lambda changes: (-promise[changes], _tie_break(changes, snapshot)))
    return {changes: meant_for[changes] for changes in ordered}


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
        self.within_chance = 0

    def after_plan(self, changes: Changes) -> RankedFix | None:
        """Makes the changes where the plan ends, and plans on from there."""
        if changes not in self._tried:
            continuation = Continuation(self._snapshot, self._attempts_that_still_fail(changes))
            end = reconcile(self._end, self._plan.end.pricing, changes).snapshot
            after = run_plan(
                end,
                self._plan.end.pricing,
                self._churning_with(changes),
                horizon=self._plan.horizon,
                continues=continuation,
            )
            self._tried[changes] = self._fix_from(changes, after, replayed=False)
        return self._tried[changes]

    def confirmed(self, fix: RankedFix, trials: Trials | None, trial_map: TrialMap) -> RankedFix | None:
        """Makes the changes today and plans from the start, on the seeds of `trials`, if the bound allows it."""
        replay_cost = self._plan.effort + _OVERHEAD
        if self.simulations + replay_cost * (len(trials.outcomes) if trials else 1) > MAX_SIMULATIONS:
            return self._unless_chance(fix, is_real=trials is None or fix.savings.total > trials.noise)
        pricing = self._plan.end.pricing
        today = Engine(reconcile(self._snapshot, pricing, fix.changes).snapshot, pricing)
        planner = Planner(today, self._churning_with(fix.changes), self._plan.horizon)
        path = planner.play()
        replayed = self._fix_from(fix.changes, path, replayed=True)
        if replayed is None or trials is None or len(trials.outcomes) == 1:
            return replayed
        difference, played = compare_until_clear(trials, planner, path=path, trial_map=trial_map)
        self.simulations += self._plan.effort * (played - 1)
        return self._unless_chance(replayed, is_real=difference.saves)

    def _unless_chance(self, fix: RankedFix, *, is_real: bool) -> RankedFix | None:
        self.within_chance += not is_real
        return fix if is_real else None

    def _churning_with(self, changes: Changes) -> frozenset[str]:
        if any(change.affects_churn for change in changes):
            return churning_nodes(reconcile(self._snapshot, self._plan.end.pricing, changes).snapshot)
        return self._churning

    def _attempts_that_still_fail(self, changes: Changes) -> list[tuple[str, ...]]:
        """The plan's failed attempts are not made again, unless a change is meant for one of their nodes."""
        meant_for = set(self._meant_for.get(changes, ()))
        for change in changes:
            meant_for.update(self._meant_for.get((change,), ()))
        return [names for names in self._plan.attempts.failed if meant_for.isdisjoint(names)]

    def _fix_from(self, changes: Changes, after: Plan, *, replayed: bool) -> RankedFix | None:
        """Compares the plan that has the changes with the plan that does not. Returns None if they gain nothing."""
        before = self._plan
        self.simulations += after.effort + _OVERHEAD
        savings = before.final_price.minus(after.final_price)
        if savings.total < CENT_A_MONTH or len(after.pending) > len(before.pending):
            return None
        # A node of unknown price would count as free, and so as a saving.
        if _unpriced_nodes(after) > _unpriced_nodes(before):
            return None
        kept = {each.state.name for each in after.after}
        freed = [each.state for each in before.after if each.state.name not in kept]
        if replayed:
            # The two plans launch different nodes, whose names cannot be compared.
            freed = [state for state in freed if not state.planned]
        return RankedFix(changes, savings, [state.name for state in freed], replayed)

    def worth_showing(self, changes: Changes) -> RankedFix | None:
        """A pair must free a node that neither of its changes frees alone."""
        fix = self.after_plan(changes)
        if fix and len(changes) == 2 and not self._plan.stall:
            alone = [each for change in changes if (each := self.after_plan((change,)))]
            if fix.savings.total <= sum(each.savings.total for each in alone) + CENT_A_MONTH:
                return None
        return fix

    @property
    def singles(self) -> list[RankedFix]:
        return [fix for changes, fix in self._tried.items() if fix and len(changes) == 1]


def _unpriced_nodes(plan: Plan) -> int:
    return sum(each.price is None for each in plan.after)


def search_fixes(
    snapshot: Snapshot,
    plan: Plan,
    churning: frozenset[str],
    remaining: Sequence[NodeReport],
    merges: Sequence[Merge],
    progress: Callable[[int, int], None] = lambda _done, _total: None,
    *,
    trials: Trials | None = None,
    trial_map: TrialMap = map,
) -> FixSearch:
    """Tries each change where the plan ends, which is cheap; then, as far as the bound allows, from the start."""
    candidates = _candidates(snapshot, plan, remaining, merges)
    search = _Search(snapshot, plan, churning, candidates)
    found: dict[Changes, RankedFix] = {}
    tried = 0
    for changes in candidates:
        # The other half is kept for replaying what is found.
        if search.simulations >= MAX_SIMULATIONS / 2:
            break
        tried += 1
        progress(tried, len(candidates))
        if fix := search.worth_showing(changes):
            found[changes] = fix
        found |= {each.changes: each for each in search.singles}
    confirmed = (search.confirmed(fix, trials, trial_map) for fix in _ranked(found.values(), snapshot))
    fixes = _distinct(_ranked(filter(None, confirmed), snapshot))
    return FixSearch(fixes, tried, len(candidates), search.simulations, search.within_chance)


def _ranked(fixes: Iterable[RankedFix], snapshot: Snapshot) -> list[RankedFix]:
    """The largest saving first, and of equal savings the safest that can be pasted."""

    def order(fix: RankedFix) -> tuple[float, bool, RiskLevel, int, list[tuple[object, ...]]]:
        descriptions = [change.describe(snapshot) for change in fix.changes]
        by_hand = not all(each.arguments for each in descriptions)
        risk = max(each.risk.level for each in descriptions)
        return -round(fix.savings.total, 9), by_hand, risk, len(fix.changes), _tie_break(fix.changes, snapshot)

    return sorted(fixes, key=order)


def _distinct(ranked: Iterable[RankedFix]) -> list[RankedFix]:
    """Of fixes that edit the same fields, keeps only the one that saves most."""
    best: dict[object, RankedFix] = {}
    for fix in ranked:
        best.setdefault(frozenset(map(_subject, fix.changes)), fix)
    return list(best.values())
