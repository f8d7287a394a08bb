"""`diff`: the harms and gains between two clusters, and what each settles at."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import inf

from kubectl_consolidate.analysis.diff.cost_split import CostSplit, split_cost
from kubectl_consolidate.analysis.diff.not_checked import (
    first_moves,
    is_idle,
    unchecked_cost,
    unchecked_in_change,
    undecided_harms,
)
from kubectl_consolidate.analysis.diff.old_fixes import OldFix, old_fixes
from kubectl_consolidate.analysis.diff.pool_harms import pool_harms
from kubectl_consolidate.analysis.diff.rule_changes import RuleChange, rule_changes
from kubectl_consolidate.analysis.diff.side import Side, is_drifted
from kubectl_consolidate.analysis.diff.workload_harms import (
    exposed_workloads,
    harms_in,
    harms_of_applying,
    impact_of_change,
)
from kubectl_consolidate.analysis.plan.command import PlanRequest
from kubectl_consolidate.analysis.scenario import Change, Scenario
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.caveats import Caveat, SevereNotice
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.manifest_ledger import Accounted
from kubectl_consolidate.edits.reconcile import reconcile_change
from kubectl_consolidate.edits.reconcile.status import pdbs_after
from kubectl_consolidate.edits.reconcile.templates import only_images_changed, workload_in
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.effects import (
    ApplyRefused,
    CostFalls,
    CostRises,
    Effect,
    ExpiresTooSoon,
    HomelessPods,
    LimitTooLow,
    NoInstanceTypes,
    OnWorkloads,
    PinnedNodes,
    PodsPreempted,
    StarvedTimers,
    WorkloadsDeleted,
)
from kubectl_consolidate.findings.unchecked import (
    InputIncomplete,
    Unchecked,
    kinds_not_read,
)
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.playback.plan import DEFAULT_HORIZON
from kubectl_consolidate.playback.ranges import Range, count_range
from kubectl_consolidate.playback.trials import (
    Difference,
    TrialMap,
    Trials,
    compare,
    default_trials,
    run_trials,
)
from kubectl_consolidate.progress import Progress, no_progress
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import HOURS_PER_MONTH
from kubectl_consolidate.value import Value, replace

_OLD_IS_NEWER = SevereNotice(
    "OLD was taken after NEW, so harms and gains are the wrong way round.", "Give the earlier one first."
)


class DiffRequest(Value):
    allowed: Collection[str] = ()  # the codes that are accepted, of harms or of what was not checked
    max_cost: float = inf  # a month
    discount: float = 0.0  # `max_cost` is measured after it
    horizon: float = DEFAULT_HORIZON
    trials: int | None = None  # None for as many as suit the cluster's size
    trial_map: TrialMap = map


class Harm(Value):
    effect: Effect
    fix: Edit | None
    allowed: bool


class NotChecked(Value):
    reason: Unchecked
    allowed: bool


class SideTotals(Value):
    snapshot: Snapshot
    nodes: int
    price: Money
    trials: Trials  # the one path, if none were run


class DiffReport(Value):
    before: SideTotals
    after: SideTotals
    difference: Difference
    harms: Sequence[Harm]  # those that fail the gate first
    gains: Sequence[Effect]
    unchanged: int  # the problems that both clusters have
    kinds_not_seen: Sequence[str]  # with any, there may be more harms, and no gain or cost is sure
    not_checked: Sequence[NotChecked]  # those that fail the gate first
    rule_changes: Sequence[RuleChange]
    warnings: Sequence[Caveat] = ()
    # Only for a what-if.
    objects: Mapping[Ref, Accounted] = {}
    impact: Sequence[Impact] = ()
    restarts: int = 0  # by the workloads' own rollouts
    evictions: Range[int] | None = None  # more than without the change
    # Only for two moments of a cluster.
    split: CostSplit | None = None
    old_fixes: Sequence[OldFix] = ()

    @property
    def failing(self) -> list[Harm]:
        return [harm for harm in self.harms if not harm.allowed]

    @property
    def unchecked(self) -> list[Unchecked]:
        return [each.reason for each in self.not_checked if not each.allowed]


class _Findings(Value):
    came: Sequence[Effect]
    went: Sequence[Effect]
    unchecked: Sequence[Unchecked]


class _Costs(Value):
    before: SideTotals
    after: SideTotals
    difference: Difference


def diff_what_if(scenario: Scenario, request: DiffRequest, progress: Progress = no_progress) -> DiffReport:
    """Compare a cluster with itself as changed. Node names mean the same on both sides."""
    assert scenario.baseline and scenario.change
    baseline, change = scenario.baseline, scenario.change
    scenario = _without_image_rollouts(scenario, baseline, change)
    before = after = Side(baseline, scenario.pricing, request.horizon)
    if replace(scenario.snapshot, warnings=()) != replace(baseline, warnings=()):
        after = Side(scenario.snapshot, scenario.pricing, request.horizon, scenario)
    caused, lifted = _standing_effects(before, after, request.horizon)
    drained = [
        *before.nodes_of_deleted_pools(after.snapshot.pools),
        *after.drifted(leaving_out=_drifted_names(before), was=baseline),
    ]
    doomed = {state.name for state in after.managed if state.deleting}
    went = [*before.drifted(leaving_out=_drifted_names(after) | doomed), *after.drifts_resumed(before), *lifted]
    # A blocker that holds a drain instead of a consolidation has not gone.
    went = [effect for effect in went if not (effect.nodes and doomed.issuperset(effect.nodes))]

    settled = _once_new_jobs_end(before, after, scenario, request.horizon)
    costs = _costs(before, settled, request, progress)
    changes_rules = _changes_rules(baseline, change.edited)
    frees_nodes = (
        costs.difference.saves or bool(drained) or any(isinstance(each, PinnedNodes | StarvedTimers) for each in went)
    )
    impact = impact_of_change(
        costs.before.trials,
        costs.after.trials,
        frees_nodes=frees_nodes,
        changes_rules=changes_rules,
        exposed=exposed_workloads(baseline, change.edited),
    )
    homeless = {each.subject for each in caused if isinstance(each, HomelessPods)}
    came = [
        *drained,
        *caused,
        *pool_harms(before, after),
        *harms_of_applying(change, baseline),
        *harms_in(impact, baseline, homeless),
    ]
    opened, brought_on = first_moves(baseline, change.edited, impact)
    harmed = {each.workload for each in impact if each.is_harm}
    unchecked = [
        *unchecked_in_change(before, after, change, is_limited=request.max_cost < inf),
        *opened,
        *(undecided_harms(before, after, harmed) if changes_rules or frees_nodes else ()),
        *unchecked_cost(
            before, settled, costs.before.trials, costs.after.trials, _hourly_limit(request), request.discount
        ),
    ]
    report = _report(before, after, costs, _Findings(came, went, unchecked), request)
    pairs = zip(costs.before.trials.outcomes, costs.after.trials.outcomes, strict=True)
    # A deleted NodePool and a preemption evict pods before the first step of a plan.
    at_once = len(after.plan.at_start.pods) - len(before.plan.at_start.pods) + len(change.reconciled.preempted)
    # These pods go now, even if an expiry would have taken them later.
    least = sum(each.pods for each in drained) + len(change.reconciled.preempted)
    return replace(
        report,
        objects=change.ledger.entries if change.ledger else {},
        warnings=brought_on,
        impact=impact,
        restarts=len(change.reconciled.restarted),
        evictions=count_range([max(new.evictions - old.evictions + at_once, least) for old, new in pairs]),
    )


def _without_image_rollouts(scenario: Scenario, baseline: Snapshot, change: Change) -> Scenario:
    """A new image only deals the same pods again. If that rollout ends, where they land is chance, and no effect."""
    reconciled, workloads = change.reconciled, dict(change.edited.workloads)
    waiting = (*reconciled.pending, *(each.pod for each in reconciled.refused))
    stuck = {workload_of(pod, workloads) for pod in waiting}
    for ref, new in change.edited.workloads.items():
        old = workload_in(baseline, ref)
        if old and old is not new and ref not in stuck and only_images_changed(old, new):
            del workloads[ref]
            if ref in baseline.workloads:
                workloads[ref] = old
    if workloads == change.edited.workloads:
        return scenario
    again = reconcile_change(
        baseline, replace(change.edited, workloads=dict(sorted(workloads.items()))), scenario.pricing
    )
    return replace(scenario, snapshot=again.snapshot, rollouts=again.stoppages)


def _changes_rules(baseline: Snapshot, edited: Snapshot) -> bool:
    """Return whether Karpenter may do something that it could not before. A new PDB only lets it do less."""
    parts = ("pools", "node_classes", "overlays", "settings", "scheduler", "churn_ignored")
    loosens_pdb = any(edited.pdbs_by_ref.get(pdb.ref) != pdb for pdb in baseline.pdbs)
    return loosens_pdb or any(getattr(baseline, part) != getattr(edited, part) for part in parts)


def _standing_effects(before: Side, after: Side, horizon: float) -> tuple[list[Effect], list[Effect]]:
    """Return the problems that only `after` has, and those that only `before` has."""
    caused, lifted = list(_caused(before, after)), list(_caused(after, before))
    counted_alike = _counted_alike(before.snapshot, after.snapshot)
    if (caused or lifted) and counted_alike.pdbs != before.snapshot.pdbs:
        # An effect must hold both by the status that was read and by our own count.
        recounted = Side(counted_alike, before.engine.pricing, horizon)
        caused = _among(caused, _caused(recounted, after))
        lifted = _among(lifted, _caused(after, recounted))
    runs_before, runs_after = _homeless_runs(before, after)
    caused += (effect for ref, effect in runs_after.items() if ref not in runs_before)
    lifted += (effect for ref, effect in runs_before.items() if ref not in runs_after)
    return caused, lifted


def _once_new_jobs_end(before: Side, after: Side, what_if: Scenario, horizon: float) -> Side:
    """A one-off Job, such as a Helm hook, is no part of the settled cost."""
    snapshot = after.snapshot
    jobs = (ref for ref in snapshot.workloads if ref.kind == "Job" and ref not in before.snapshot.workloads)
    passing = {pod.key for ref in jobs for pod in snapshot.pods_by_workload.get(ref, ())}
    if not passing:
        return after
    pods = tuple(pod for pod in snapshot.pods if pod.key not in passing)
    return Side(replace(snapshot, pods=pods), after.engine.pricing, horizon, what_if)


def diff_over_time(old: Scenario, new: Scenario, request: DiffRequest, progress: Progress = no_progress) -> DiffReport:
    """Compare two moments. Nodes come and go, so only workloads, PDBs and NodePools are matched."""
    before, after = Side(old.snapshot, old.pricing, request.horizon), Side(new.snapshot, new.pricing, request.horizon)
    _check_comparable(before, after)
    then = before.effects | {(each.code, each.subject): each for each in before.drifted(leaving_out=())}
    now = after.effects | {(each.code, each.subject): each for each in after.drifted(leaving_out=())}
    came = [*(effect for key, effect in now.items() if key not in then), *pool_harms(before, after)]
    went = [effect for key, effect in then.items() if key not in now]
    costs = _costs(before, after, request, progress)
    unchecked = [
        *(each for each in new.snapshot.warnings if isinstance(each, Unchecked)),
        *unchecked_cost(
            before, after, costs.before.trials, costs.after.trials, _hourly_limit(request), request.discount
        ),
    ]
    report = _report(before, after, costs, _Findings(came, went, unchecked), request)
    plan_request = PlanRequest(horizon=request.horizon, trials=request.trials, trial_map=request.trial_map)
    freed = {effect.subject for effect in went if isinstance(effect, PinnedNodes)}
    return replace(
        report,
        warnings=[_OLD_IS_NEWER] if old.snapshot.now > new.snapshot.now else [],
        split=split_cost(before, after),
        old_fixes=old_fixes(before, after, freed, plan_request, progress),
    )


def _check_comparable(before: Side, after: Side) -> None:
    """What only one side shows would seem to have come or gone."""
    old, new = before.snapshot, after.snapshot
    if not (old.nodes or old.claims):
        raise ConsolidateError("OLD holds no node, so it is no cluster. For a manifest, use --what-if manifest=PATH")
    # Each redaction draws its own aliases.
    if (old.redacted or new.redacted) and old.pools.keys() != new.pools.keys():
        raise ConsolidateError("redaction changed the names, so the two cannot be matched; save them without --redact")
    for name, side, other in (("older", before, after), ("newer", after, before)):
        lacking = side.partial_kinds | (set(side.kinds_not_seen) - other.snapshot.unreadable.keys())
        if lacking:
            kinds = listed(sorted(lacking))
            raise ConsolidateError(f"the two cannot be compared: not all {kinds} objects of the {name} were read")


def _homeless_runs(before: Side, after: Side) -> tuple[dict[Ref, Effect], dict[Ref, Effect]]:
    """Try the next pod of each CronJob, and each workload at 0 replicas, that the change bears on."""
    old, new = before.snapshot, after.snapshot
    pools_changed = (old.pools, old.node_classes) != (new.pools, new.node_classes)
    idle = [
        ref
        for ref, workload in new.workloads.items()
        if is_idle(workload) and (pools_changed or old.workloads.get(ref) is not workload)
    ]
    told = {
        effect.subject
        for side in (before, after)
        for effect in side.effects.values()
        if isinstance(effect, HomelessPods)
    }
    untold = [ref for ref in idle if ref not in told]
    return before.homeless_runs(untold), after.homeless_runs(untold)


def _counted_alike(baseline: Snapshot, changed: Snapshot) -> Snapshot:
    """Counts again each PDB that only its pods' change had counted again, lest a stale status pass for an effect."""

    def spec(pdb: Pdb) -> Pdb:
        return replace(pdb, allowed=0, healthy=0, desired_healthy=0, expected=0)

    def keeps_status(pdb: Pdb) -> bool:
        later = changed.pdbs_by_ref.get(pdb.ref, pdb)
        return later is pdb or spec(later) != spec(pdb)

    kept = replace(baseline, pdbs=tuple(filter(keeps_status, baseline.pdbs)))
    return replace(baseline, pdbs=pdbs_after(kept, baseline, ()))


def _among(effects: Iterable[Effect], others: Iterable[Effect]) -> list[Effect]:
    keys = {(each.code, each.subject) for each in others}
    return [each for each in effects if (each.code, each.subject) in keys]


def _drifted_names(side: Side) -> set[str]:
    return {state.name for state in side.managed if is_drifted(state)}


def _caused(before: Side, after: Side) -> Iterator[Effect]:
    """Yield what `after` has that `before` lacks, or has less of. Pods that only change nodes are nothing new."""
    for key, effect in after.effects.items():
        old = before.effects.get(key)
        if old is None:
            if not _is_standing_rule(effect, before, after):
                yield effect
        elif effect.pods > old.pods and (len(effect.nodes) > len(old.nodes) or _more_wanted(effect, before, after)):
            yield effect


def _more_wanted(effect: Effect, before: Side, after: Side) -> bool:
    """Return whether pods that run on one side are pending on the other."""
    if not (isinstance(effect, HomelessPods) and effect.subject):
        return False
    running = [
        sum(bool(pod.node_name) for pod in side.snapshot.pods_by_workload.get(effect.subject, ()))
        for side in (before, after)
    ]
    return running[1] < running[0]


def _is_standing_rule(effect: Effect, before: Side, after: Side) -> bool:
    """Return whether it is the setting of a NodePool that is the same on both sides, and only meets another node."""
    if not (isinstance(effect, PinnedNodes) and effect.subject in effect.blocker.objects):
        return False
    name = effect.subject.name
    is_pool = effect.subject.kind == "NodePool"
    same_rules = before.engine.rules == after.engine.rules
    is_class_kept = before.snapshot.node_classes.keys() == after.snapshot.node_classes.keys()
    return (
        is_pool and same_rules and is_class_kept and before.snapshot.pools.get(name) == after.snapshot.pools.get(name)
    )


def _hourly_limit(request: DiffRequest) -> float:
    return request.max_cost / HOURS_PER_MONTH


def _costs(before: Side, after: Side, request: DiffRequest, progress: Progress) -> _Costs:
    count = default_trials(before.snapshot) if request.trials is None else request.trials
    if request.max_cost < inf:
        count = max(count, 2)  # with fewer, no rise is beyond chance, so the limit would never apply
    progress(f"Running {count:,} trials of each cluster")
    old = _totals(before, count, request.trial_map)
    new = old if after is before else _totals(after, count, request.trial_map)
    return _Costs(old, new, compare(old.trials, new.trials))


def _report(before: Side, after: Side, costs: _Costs, found: _Findings, request: DiffRequest) -> DiffReport:
    came, went, unchecked, difference = list(found.came), list(found.went), list(found.unchecked), costs.difference
    savings = difference.savings.median
    rise = Money().minus(savings)
    not_seen = sorted({*before.kinds_not_seen, *after.kinds_not_seen})
    told = {kind for each in unchecked if isinstance(each, InputIncomplete) for kind in each.kinds}
    if untold := tuple(kind for kind in not_seen if kind not in told):
        unchecked.insert(0, kinds_not_read(untold))
    if not_seen or any(isinstance(each, WorkloadsDeleted) and each.code not in request.allowed for each in came):
        went = []
    elif difference.saves:
        went.append(CostFalls(subject=None, price=savings))
    if not not_seen and difference.costs_more and rise.paid(request.discount) > _hourly_limit(request):
        came.append(CostRises(subject=None, price=rise))
    harms = [Harm(effect, after.fix_for(effect), effect.code in request.allowed) for effect in _ranked(came)]
    not_checked = [NotChecked(reason, reason.code in request.allowed) for reason in unchecked]
    return DiffReport(
        before=costs.before,
        after=costs.after,
        difference=difference,
        harms=sorted(harms, key=lambda harm: harm.allowed),
        gains=_ranked(went),
        unchanged=0 if before.partial_kinds else len(before.effects.keys() & after.effects.keys()),
        kinds_not_seen=not_seen,
        not_checked=sorted(not_checked, key=lambda each: each.allowed),
        rule_changes=rule_changes(before.engine.rules, after.engine),
    )


def _totals(side: Side, count: int, trial_map: TrialMap) -> SideTotals:
    plan = side.plan
    trials = run_trials(side.planner, max(count, 1), path=plan, trial_map=trial_map)
    return SideTotals(side.snapshot, len(plan.before), plan.price, trials)


def _ranked(effects: Sequence[Effect]) -> list[Effect]:
    """What is the cause of much else leads, then what hurts a workload, then the most money."""
    causes = ApplyRefused | ExpiresTooSoon | LimitTooLow | NoInstanceTypes | PodsPreempted
    return sorted(
        effects,
        key=lambda each: (
            not isinstance(each, causes),
            not isinstance(each, OnWorkloads),
            -each.price.total,
            each.code,
            str(each.subject),
        ),
    )
