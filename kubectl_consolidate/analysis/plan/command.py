"""`plan`: run Karpenter's loop, explain the nodes that it leaves, and look for what would free them."""

from collections.abc import Callable, Iterable, Sequence

from kubectl_consolidate.advice.candidates import candidate_changes
from kubectl_consolidate.advice.merges import Merge, missed_merges
from kubectl_consolidate.advice.picks import SearchRequest
from kubectl_consolidate.advice.playbacks import Playbacks, TrialResult, all_results, begin_trials
from kubectl_consolidate.advice.search import Search
from kubectl_consolidate.analysis.plan.excess import low_value_moves
from kubectl_consolidate.analysis.plan.repack import repacked_nodes
from kubectl_consolidate.analysis.plan.report import PlanReport, Tradeoff
from kubectl_consolidate.analysis.scenario import Compared, Scenario
from kubectl_consolidate.analysis.selection import check_pools
from kubectl_consolidate.analysis.why.pending import explain_pending
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.what_ifs import with_min_price_improvement
from kubectl_consolidate.history.resets.history import Histories, churning_nodes
from kubectl_consolidate.playback.plan import DEFAULT_HORIZON, Planner
from kubectl_consolidate.playback.start import snapshot_of
from kubectl_consolidate.playback.trials import TrialMap, compare, default_trials
from kubectl_consolidate.progress import Progress, no_progress
from kubectl_consolidate.value import Value, replace


class PlanRequest(Value):
    """How to play a cluster, and what to look for. `tune` is asked the same."""

    pools: Sequence[str] = ()  # those to show; none means all, and all are always simulated
    max_steps: int | None = None  # with a limit, no fixes are sought and no trials run
    horizon: float = DEFAULT_HORIZON
    trials: int | None = None  # None for as many as suit the cluster's size
    trial_map: TrialMap = map  # it may return before its work is done, which other cores do meanwhile
    search: SearchRequest = SearchRequest()
    on_forecast: Callable[[PlanReport], None] | None = None  # told once the trials end, before changes are sought

    def trials_for(self, snapshot: Snapshot) -> int:
        if self.max_steps is not None:
            return 0
        return default_trials(snapshot) if self.trials is None else self.trials


def analyze_plan(scenario: Scenario, request: PlanRequest, progress: Progress = no_progress) -> Compared[PlanReport]:
    if request.pools:
        check_pools(Engine(scenario.snapshot, scenario.pricing), request.pools)
    report, other_results = _planned(scenario, request, progress)
    # Other cores are playing the trials, so all that needs only the one path comes first.
    if pending := tuple(report.plan.pending):
        waiting = Engine(snapshot_of(report.plan.end, pending), scenario.pricing, observed=report.snapshot)
        report = replace(report, pending=explain_pending(waiting, pending))
    candidates = None
    if report.plan.finished:
        end = Engine(snapshot_of(report.plan.end), scenario.pricing, observed=report.snapshot)
        report = _with_what_remains(report, end, progress)
        if request.max_steps is None:
            report = _with_repack(report, end, progress)
            at_end = replace(report.plan, end=end)
            candidates = candidate_changes(report.snapshot, at_end, report.remaining, report.merges_after)
    report = _with_trials(report, other_results, request, progress)
    excess = low_value_moves(report.engine, [step for _, step in report.shown_steps])
    report = replace(report, tradeoff=_tradeoff(report, scenario, request), excess=excess)
    if candidates is not None:
        if request.on_forecast:
            request.on_forecast(report)
        # No replay repeats a what-if's rollout, so its harm must not excuse a change's.
        alone = left_alone(replace(scenario, rollouts=()), request, progress) if scenario.rollouts else report
        search = Search(playbacks_of(alone, request, progress), candidates, request.search).run()
        report = replace(report, search=search, repack=_best_packing(report))

    if scenario.baseline is None:
        return Compared(report)
    request = replace(request, trials=request.trials_for(scenario.snapshot))
    baseline = left_alone(Scenario(scenario.baseline, scenario.pricing), request, no_progress)
    return Compared(replace(report, what_if_effect=compare(baseline.trials, report.trials)), baseline)


def left_alone(scenario: Scenario, request: PlanRequest, progress: Progress) -> PlanReport:
    """Return only what Karpenter does: the one path and the trials."""
    return _with_trials(*_planned(scenario, request, progress), request, progress)


def playbacks_of(report: PlanReport, request: PlanRequest, progress: Progress) -> Playbacks:
    work = request.search.limits.work_for(report.snapshot)
    return Playbacks(report.plan, report.snapshot, report.results, report.churning, request.trial_map, work, progress)


def _planned(scenario: Scenario, request: PlanRequest, progress: Progress) -> tuple[PlanReport, Iterable[TrialResult]]:
    """Play the one path. The other trials begin first, and their results are read as late as possible."""
    today, evidence = Engine(scenario.snapshot, scenario.pricing), scenario.churn_evidence
    histories = Histories(evidence)
    churning = churning_nodes(evidence, histories)
    planner = Planner(today, churning, request.horizon, unchanged=scenario.baseline, rollouts=scenario.rollouts)
    others = begin_trials(planner, request.trials_for(scenario.snapshot), request.pools, request.trial_map)
    plan = planner.play(max_steps=request.max_steps, progress=lambda steps: progress(f"Planned {steps:,} steps"))
    return PlanReport(scenario.snapshot, today, plan, histories, churning, request.pools), others


def _with_trials(
    report: PlanReport, others: Iterable[TrialResult], request: PlanRequest, progress: Progress
) -> PlanReport:
    if count := request.trials_for(report.snapshot):
        progress(f"Running {count:,} trials")
    return replace(report, results=all_results(report.plan, others, count, request.pools), has_trials=count > 0)


def _with_what_remains(report: PlanReport, end: Engine, progress: Progress) -> PlanReport:
    progress("Explaining the nodes that remain")
    plan = report.plan
    analyzer = NodeAnalyzer(end, histories=report.histories, hypothetical=True)
    staying = (end.states[each.state.name] for each in plan.after)
    remaining = [analyzer.report(state) for state in staying if report.shows(state)]
    after = missed_merges(end)
    report = replace(
        report, remaining=remaining, merges_after=_shown(after.found, report), merges_cut_short=after.cut_short
    )
    # A first step that is not a merge may be taking apart a group that could have merged.
    if plan.starts_now and plan.steps[0].method == "single-node":
        report = replace(report, merges_now=_shown(missed_merges(report.engine).found, report))
    return report


def _with_repack(report: PlanReport, end: Engine, progress: Progress) -> PlanReport:
    if any(each.price is None for each in report.plan.after if report.shows(each.state)):
        return report
    progress("Packing the pods afresh")
    return replace(report, repack=report.plan.cost_of(repacked_nodes(end, report.pools), report.pools))


def _best_packing(report: PlanReport) -> Money | None:
    """Return the cheaper of the repack and where any trial ends. None if some node has no price."""
    if report.repack is None:
        return None
    outcomes = report.trials.outcomes
    found = [each.final_price for each in outcomes if not each.unpriced and each.pending <= outcomes[0].pending]
    return min([*found, report.repack], key=lambda price: price.total)


def _shown(merges: Sequence[Merge], report: PlanReport) -> list[Merge]:
    paying = (merge for merge in merges if merge.decision.savings is None or merge.decision.savings.total > 0)
    return [merge for merge in paying if report.shows(*(node.state for node in merge.nodes))]


def _tradeoff(report: PlanReport, scenario: Scenario, request: PlanRequest) -> Tradeoff | None:
    snapshot = report.snapshot
    minimums = [pool.min_price_improvement for pool in snapshot.pools.values()]
    if not any(minimums + [claim.min_price_improvement for claim in snapshot.claims]):
        return None
    plain = with_min_price_improvement(snapshot, snapshot.pools, None)
    plain = replace(plain, claims=tuple(replace(claim, min_price_improvement=None) for claim in plain.claims))
    trials = left_alone(replace(scenario, snapshot=plain), request, no_progress).trials
    return Tradeoff(
        trials.evictions.median - report.trials.evictions.median, compare(report.trials, trials).savings.median
    )
