"""`diff`: the harms and gains between two clusters, and what each settles at."""

from collections.abc import Mapping, Sequence

from kubectl_consolidate.analysis.diff.harms import (
    exposed_workloads,
    harms_in,
    harms_of_applying,
    impact_of_change,
    pool_harms,
    standing_effects,
)
from kubectl_consolidate.analysis.diff.not_checked import (
    first_moves,
    unchecked_cost,
    unchecked_in_change,
    undecided_harms,
)
from kubectl_consolidate.analysis.diff.over_time import CostSplit, OldFix, check_comparable, old_fixes, split_cost
from kubectl_consolidate.analysis.diff.rule_changes import RuleChange, rule_changes
from kubectl_consolidate.analysis.diff.side import DiffRequest, EffectKey, Side
from kubectl_consolidate.analysis.scenario import Change, Scenario
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.caveats import Caveat, SevereNotice
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.manifest_ledger import Accounted
from kubectl_consolidate.edits.reconcile import reconcile
from kubectl_consolidate.edits.reconcile.templates import only_images_changed, workload_in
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
from kubectl_consolidate.findings.unchecked import InputIncomplete, Unchecked, kinds_not_read
from kubectl_consolidate.playback.impact import Impact, added_by_change
from kubectl_consolidate.playback.ranges import Range, count_range
from kubectl_consolidate.playback.trials import Difference, compare, default_trials
from kubectl_consolidate.progress import Progress, no_progress
from kubectl_consolidate.value import Value, replace

# With fewer trials than this, a harm that only one side shows can be neither blamed on the change nor cleared.
_TRIALS_TO_BLAME = 8
_OLD_IS_NEWER = SevereNotice(
    "OLD was taken after NEW, so harms and gains are the wrong way round.", "Give the earlier one first."
)


class DiffReport(Value):
    """What differs between two clusters, and whether that passes the gate."""

    before: Side
    after: Side
    difference: Difference
    harms: Sequence[Effect]  # those that fail the gate first
    fixes: Mapping[EffectKey, Edit | None]  # the safest edit that lifts each harm
    gains: Sequence[Effect]
    unchanged: int  # the problems that both clusters have
    kinds_not_seen: Sequence[str]  # with any, there may be more harms, and no gain or cost is sure
    not_checked: Sequence[Unchecked]  # those that fail the gate first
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

    def allows(self, found: Effect | Unchecked) -> bool:
        return found.code in self.after.request.allowed

    @property
    def failing(self) -> list[Effect]:
        return [harm for harm in self.harms if not self.allows(harm)]

    @property
    def unchecked(self) -> list[Unchecked]:
        return [reason for reason in self.not_checked if not self.allows(reason)]


def diff_what_if(scenario: Scenario, request: DiffRequest, progress: Progress = no_progress) -> DiffReport:
    """Compare a cluster with itself as changed. Node names mean the same on both sides."""
    assert scenario.baseline and scenario.change
    baseline, change = scenario.baseline, scenario.change
    count = request.trials_for(baseline)
    progress(f"Running {count:,} trials of each cluster")
    changed = _without_image_rollouts(scenario, baseline, change)
    before = after = Side(baseline, scenario.pricing, request, count)
    if replace(changed.snapshot, warnings=()) != replace(baseline, warnings=()):
        after = replace(before, snapshot=changed.snapshot, what_if=changed)
    settled = _once_new_jobs_end(before, after)
    enough = min(default_trials(baseline), _TRIALS_TO_BLAME)
    if count < enough and _may_harm_by_chance(before, settled):
        return diff_what_if(scenario, replace(request, trials=enough), progress)

    caused, lifted = standing_effects(before, after)
    drained = [
        *before.nodes_of_deleted_pools(after.snapshot.pools),
        *after.drifts(leaving_out=before.drifted.keys(), was=baseline),
    ]
    doomed = {state.name for state in after.managed if state.deleting}
    went = [*before.drifts(leaving_out=after.drifted.keys() | doomed), *after.drifts_resumed(before), *lifted]
    # A blocker that holds a drain instead of a consolidation has not gone.
    went = [effect for effect in went if not (effect.nodes and doomed.issuperset(effect.nodes))]

    changes_rules = _changes_rules(baseline, change.edited)
    frees_nodes = (
        compare(before.trials, settled.trials).saves
        or bool(drained)
        or any(isinstance(each, PinnedNodes | StarvedTimers) for each in went)
    )
    exposed = exposed_workloads(baseline, change.edited)
    impact = impact_of_change(
        before.trials, settled.trials, frees_nodes=frees_nodes, changes_rules=changes_rules, exposed=exposed
    )
    homeless = {each.subject for each in caused if isinstance(each, HomelessPods)}
    came = [*drained, *caused, *harms_of_applying(change, baseline), *harms_in(impact, before, homeless)]
    opened, brought_on = first_moves(baseline, change.edited, impact)
    harmed = {each.workload for each in impact if each.is_harm}
    unchecked = [
        *unchecked_in_change(before, after, change),
        *opened,
        *(undecided_harms(before, after, harmed) if changes_rules or frees_nodes else ()),
    ]
    pairs = zip(before.trials.outcomes, settled.trials.outcomes, strict=True)
    # A deleted NodePool and a preemption evict pods before the first step of a plan.
    at_once = len(after.plan.at_start.pods) - len(before.plan.at_start.pods) + len(change.reconciled.preempted)
    # These pods go now, even if an expiry would have taken them later.
    least = sum(each.pods for each in drained) + len(change.reconciled.preempted)
    return replace(
        _judged(before, after, settled, came, went, unchecked),
        objects=change.ledger.entries if change.ledger else {},
        warnings=brought_on,
        impact=impact,
        restarts=len(change.reconciled.restarted),
        evictions=count_range([max(new.evictions - old.evictions + at_once, least) for old, new in pairs]),
    )


def _may_harm_by_chance(before: Side, after: Side) -> bool:
    """Return whether some trial has a new harm from Karpenter's own moves, which turn on chance."""
    with_it, without = ([each.impact for each in side.trials.outcomes] for side in (after, before))
    return any(each.is_harm and each.cause not in ("rollout", "drain") for each in added_by_change(with_it, without))


def _without_image_rollouts(scenario: Scenario, baseline: Snapshot, change: Change) -> Scenario:
    """Undo each change of image whose rollout ends. It only deals the same pods again, and chance is no effect."""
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
    edited = replace(change.edited, workloads=dict(sorted(workloads.items())))
    again = reconcile(baseline, edited, scenario.pricing)
    return replace(scenario, snapshot=again.snapshot, rollouts=again.stoppages)


def _changes_rules(baseline: Snapshot, edited: Snapshot) -> bool:
    """Return whether Karpenter may do something that it could not before. A new PDB only lets it do less."""
    parts = ("pools", "node_classes", "overlays", "settings", "scheduler", "churn_ignored")
    loosens_pdb = any(edited.pdbs_by_ref.get(pdb.ref) != pdb for pdb in baseline.pdbs)
    return loosens_pdb or any(getattr(baseline, part) != getattr(edited, part) for part in parts)


def _once_new_jobs_end(before: Side, after: Side) -> Side:
    """Return the cluster without the pods of one-off Jobs, such as Helm hooks, which add no settled cost."""
    snapshot = after.snapshot
    jobs = (ref for ref in snapshot.workloads if ref.kind == "Job" and ref not in before.snapshot.workloads)
    passing = {pod.key for ref in jobs for pod in snapshot.pods_by_workload.get(ref, ())}
    if not passing:
        return after
    pods = tuple(pod for pod in snapshot.pods if pod.key not in passing)
    return replace(after, snapshot=replace(snapshot, pods=pods))


def diff_over_time(old: Scenario, new: Scenario, request: DiffRequest, progress: Progress = no_progress) -> DiffReport:
    """Compare two moments. Nodes come and go, so only workloads, PDBs and NodePools are matched."""
    count = request.trials_for(old.snapshot)
    before, after = (Side(each.snapshot, each.pricing, request, count) for each in (old, new))
    check_comparable(before, after)
    progress(f"Running {count:,} trials of each cluster")
    then, now = (side.effects | {(each.code, each.subject): each for each in side.drifts()} for side in (before, after))
    came = [effect for key, effect in now.items() if key not in then]
    went = [effect for key, effect in then.items() if key not in now]
    unchecked = [each for each in new.snapshot.warnings if isinstance(each, Unchecked)]
    freed = {effect.subject for effect in went if isinstance(effect, PinnedNodes)}
    return replace(
        _judged(before, after, after, came, went, unchecked),
        warnings=[_OLD_IS_NEWER] if old.snapshot.now > new.snapshot.now else [],
        split=split_cost(before, after),
        old_fixes=old_fixes(before, after, freed, progress),
    )


def _judged(
    before: Side, after: Side, settled: Side, came: list[Effect], went: list[Effect], unchecked: list[Unchecked]
) -> DiffReport:
    """Add what any two clusters are compared on, and return the report. The costs are those of `settled`."""
    request, difference = after.request, compare(before.trials, settled.trials)
    came = [*came, *pool_harms(before, after)]
    unchecked = [*unchecked, *unchecked_cost(before, settled, difference)]
    not_seen = sorted({*before.kinds_not_seen, *after.kinds_not_seen})
    told = {kind for each in unchecked if isinstance(each, InputIncomplete) for kind in each.kinds}
    if untold := tuple(kind for kind in not_seen if kind not in told):
        unchecked.insert(0, kinds_not_read(untold))
    if not_seen or any(isinstance(each, WorkloadsDeleted) and each.code not in request.allowed for each in came):
        went = []
    elif difference.saves:
        went = [*went, CostFalls(subject=None, price=difference.savings.median)]
    rise = Money().minus(difference.savings.median)
    if not not_seen and difference.costs_more and rise.paid(request.discount) > request.hourly_limit:
        came.append(CostRises(subject=None, price=rise))
    return DiffReport(
        before=before,
        after=settled,
        difference=difference,
        harms=sorted(came, key=lambda each: (each.code in request.allowed, _rank(each))),
        fixes={(each.code, each.subject): after.fix_for(each) for each in came},
        gains=sorted(went, key=_rank),
        unchanged=0 if before.partial_kinds else len(before.effects.keys() & after.effects.keys()),
        kinds_not_seen=not_seen,
        not_checked=sorted(unchecked, key=lambda each: each.code in request.allowed),
        rule_changes=rule_changes(before.engine.rules, after.engine),
    )


def _rank(effect: Effect) -> tuple[bool, bool, float, str, str]:
    """Put first what is the cause of much else, then what hurts a workload, then the most money."""
    is_cause = isinstance(effect, ApplyRefused | ExpiresTooSoon | LimitTooLow | NoInstanceTypes | PodsPreempted)
    return not is_cause, not isinstance(effect, OnWorkloads), -effect.price.total, effect.code, str(effect.subject)
