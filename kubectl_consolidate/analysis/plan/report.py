"""A plan with all that goes around it: the nodes it leaves, the merges it misses, and the fixes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from kubectl_consolidate.analysis.fixes.search import FixSearch, churning_nodes, search_fixes
from kubectl_consolidate.analysis.plan.merges import Merge, missed_merges
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer, NodeReport
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.churn.history import Histories
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.plan import Plan, run_plan
from kubectl_consolidate.disruption.settling import is_leaving, snapshot_of
from kubectl_consolidate.edits.what_ifs import with_pool_fields
from kubectl_consolidate.value import Value


class Tradeoff(Value):
    """What a minimum price improvement does to the plan."""

    evictions_avoided: int
    savings_given_up: Money


class PlanReport(Value):
    plan: Plan
    histories: Histories
    pools: Sequence[str]  # those to show; none means all
    remaining: Sequence[NodeReport] = ()
    merges_now: Sequence[Merge] = ()
    merges_after: Sequence[Merge] = ()
    merges_cut_short: bool = False
    search: FixSearch | None = None
    tradeoff: Tradeoff | None = None

    def shows(self, *states: NodeState) -> bool:
        return not self.pools or any(state.pool_name in self.pools for state in states)

    def remaining_by_cause(self) -> list[tuple[str, list[NodeReport]]]:
        """Each node under the one code that keeps it; the costliest group first."""
        groups: defaultdict[str, list[NodeReport]] = defaultdict(list)
        for report in self.remaining:
            moves = report.verdict in ("delete", "replace")
            groups[report.overridden_by or report.reason if moves else report.reason].append(report)
        return sorted(
            groups.items(), key=lambda group: (-sum(each.price.total for each in group[1] if each.price), group[0])
        )


def plan_only(snapshot: Snapshot, market: PricingData, pools: Sequence[str], max_steps: int | None) -> PlanReport:
    histories = Histories(snapshot)
    return PlanReport(
        run_plan(snapshot, market, churning_nodes(snapshot, histories), max_steps=max_steps), histories, pools
    )


def outlook_of(
    snapshot: Snapshot,
    market: PricingData,
    pools: Sequence[str],
    max_steps: int | None,
    progress: Callable[[str], None],
) -> PlanReport:
    histories = Histories(snapshot)
    churning = churning_nodes(snapshot, histories)
    plan = run_plan(
        snapshot, market, churning, max_steps=max_steps, progress=lambda steps: progress(f"Planned {steps:,} steps")
    )
    outlook = PlanReport(plan, histories, pools, tradeoff=_tradeoff(snapshot, market, plan, churning, max_steps))
    if not plan.finished:
        return outlook
    progress("Explaining the nodes that remain")
    end = Engine(snapshot_of(plan.end), market, observed=snapshot)
    analyzer = NodeAnalyzer(end, histories=histories, hypothetical=True)
    staying = (state for state in end.states.values() if state.claim and not is_leaving(end, state))
    remaining = [analyzer.report(state) for state in staying if outlook.shows(state)]
    after = missed_merges(end)
    # A first step that is not a merge may be taking apart a group that could have merged.
    hides_merge = plan.starts_now and plan.steps[0].method == "single-node"
    now = missed_merges(Engine(snapshot, market)).found if hides_merge else []
    now, later = (
        [each for each in merges if outlook.shows(*(node.state for node in each.nodes))]
        for merges in (now, after.found)
    )
    outlook = replace(
        outlook, remaining=remaining, merges_now=now, merges_after=later, merges_cut_short=after.cut_short
    )
    if max_steps is not None:
        return outlook

    def tried(done: int, total: int) -> None:
        progress(f"Trying fix {done:,} of {total:,}")

    return replace(outlook, search=search_fixes(snapshot, replace(plan, end=end), churning, remaining, later, tried))


def _tradeoff(
    snapshot: Snapshot, market: PricingData, plan: Plan, churning: frozenset[str], max_steps: int | None
) -> Tradeoff | None:
    minimums = [pool.min_price_improvement for pool in snapshot.pools.values()]
    if not any(minimums + [claim.min_price_improvement for claim in snapshot.claims]):
        return None
    plain = with_pool_fields(snapshot, snapshot.pools, min_price_improvement=None)
    plain = replace(plain, claims=tuple(replace(claim, min_price_improvement=None) for claim in plain.claims))
    without = run_plan(plain, market, churning, max_steps=max_steps)
    return Tradeoff(without.evictions - plan.evictions, plan.final_price.minus(without.final_price))
