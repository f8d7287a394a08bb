"""`diff`: the harms and gains between two clusters, and what each settles at."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf

from kubectl_consolidate.analysis.diff.cost_split import CostSplit, split_cost
from kubectl_consolidate.analysis.diff.old_fixes import OldFix, old_fixes
from kubectl_consolidate.analysis.diff.side import Side, is_drifted
from kubectl_consolidate.analysis.plan.command import PlanRequest
from kubectl_consolidate.analysis.scenario import Scenario
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.reconcile.pdb_status import pdbs_after
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.effects import (
    CostFalls,
    CostRises,
    Effect,
    HomelessPods,
    NoInstanceTypes,
    PinnedNodes,
)
from kubectl_consolidate.findings.warnings.manifests import OldIsNewer, PoolTypesUnknown
from kubectl_consolidate.playback.plan import DEFAULT_HORIZON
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
from kubectl_consolidate.value import Value


class DiffRequest(Value):
    allowed: Collection[str] = ()  # the codes of harms that are accepted
    max_cost: float = inf  # a month
    discount: float = 0.0  # `max_cost` is measured after it
    horizon: float = DEFAULT_HORIZON
    trials: int | None = None  # None for as many as suit the cluster's size
    trial_map: TrialMap = map


class Harm(Value):
    effect: Effect
    fix: Edit | None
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
    is_partial: bool  # the dump has only a part of the cluster
    warnings: Sequence[Caveat] = ()
    # Only for two moments of a cluster.
    split: CostSplit | None = None
    old_fixes: Sequence[OldFix] = ()

    @property
    def failing(self) -> list[Harm]:
        return [harm for harm in self.harms if not harm.allowed]


def diff_what_if(scenario: Scenario, request: DiffRequest, progress: Progress = no_progress) -> DiffReport:
    """Compares a cluster with itself as changed. Node names mean the same on both sides."""
    assert scenario.baseline
    before = after = Side(scenario.baseline, scenario.pricing, request.horizon)
    if replace(scenario.snapshot, warnings=()) != replace(scenario.baseline, warnings=()):
        after = Side(scenario.snapshot, scenario.pricing, request.horizon)
    caused, lifted = list(_caused(before, after)), list(_caused(after, before))
    counted_alike = _counted_alike(before.snapshot, after.snapshot)
    if (caused or lifted) and counted_alike.pdbs != before.snapshot.pdbs:
        # An effect must hold both by the status that was read and by our own count.
        recounted = Side(counted_alike, scenario.pricing, request.horizon)
        caused = _among(caused, _caused(recounted, after))
        lifted = _among(lifted, _caused(after, recounted))
    runs_before, runs_after = _homeless_runs(before, after)
    caused += (effect for ref, effect in runs_after.items() if ref not in runs_before)
    lifted += (effect for ref, effect in runs_before.items() if ref not in runs_after)
    came = [
        *before.nodes_of_deleted_pools(after.snapshot.pools),
        *after.drifted(leaving_out=_drifted_names(before)),
        *caused,
    ]
    doomed = {state.name for state in after.managed if state.deleting}
    went = [*before.drifted(leaving_out=_drifted_names(after) | doomed), *lifted]
    # A blocker that holds a drain instead of a consolidation has not gone.
    went = [effect for effect in went if not (effect.nodes and doomed.issuperset(effect.nodes))]
    settled = _once_new_jobs_end(before, after, request.horizon)
    return _report(before, after, settled, came, went, request, progress)


def _once_new_jobs_end(before: Side, after: Side, horizon: float) -> Side:
    """A one-off Job, such as a Helm hook, is no part of the settled cost."""
    snapshot = after.snapshot
    jobs = (ref for ref in snapshot.workloads if ref.kind == "Job" and ref not in before.snapshot.workloads)
    passing = {pod.key for ref in jobs for pod in snapshot.pods_by_workload.get(ref, ())}
    if not passing:
        return after
    pods = tuple(pod for pod in snapshot.pods if pod.key not in passing)
    return Side(replace(snapshot, pods=pods), after.engine.pricing, horizon)


def diff_over_time(old: Scenario, new: Scenario, request: DiffRequest, progress: Progress = no_progress) -> DiffReport:
    """Compares two moments. Nodes come and go, so only workloads, PDBs and NodePools are matched."""
    before, after = Side(old.snapshot, old.pricing, request.horizon), Side(new.snapshot, new.pricing, request.horizon)
    _check_comparable(before, after)
    then = before.effects | {(each.code, each.subject): each for each in before.drifted(leaving_out=())}
    now = after.effects | {(each.code, each.subject): each for each in after.drifted(leaving_out=())}
    came = [effect for key, effect in now.items() if key not in then]
    went = [effect for key, effect in then.items() if key not in now]
    report = _report(before, after, after, came, went, request, progress)
    plan_request = PlanRequest(horizon=request.horizon, trials=request.trials, trial_map=request.trial_map)
    freed = {effect.subject for effect in went if isinstance(effect, PinnedNodes)}
    if old.snapshot.now > new.snapshot.now:
        report = replace(report, warnings=[OldIsNewer(), *report.warnings])
    return replace(
        report, split=split_cost(before, after), old_fixes=old_fixes(before, after, freed, plan_request, progress)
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
    """A CronJob has no pod between its runs, so the next run of each one that the change bears on is tried."""
    old, new = before.snapshot, after.snapshot
    pools_changed = (old.pools, old.node_classes) != (new.pools, new.node_classes)
    cron_jobs = [
        ref
        for ref, workload in new.workloads.items()
        if ref.kind == "CronJob" and (pools_changed or old.workloads.get(ref) is not workload)
    ]
    told = {
        effect.subject
        for side in (before, after)
        for effect in side.effects.values()
        if isinstance(effect, HomelessPods)
    }
    untold = [ref for ref in cron_jobs if ref not in told]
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
    """Yields what `after` has that `before` lacks, or has less of. Pods that only change nodes are nothing new."""
    for key, effect in after.effects.items():
        old = before.effects.get(key)
        if old is None:
            if not _is_standing_rule(effect, before, after):
                yield effect
        elif effect.pods > old.pods and (len(effect.nodes) > len(old.nodes) or _more_wanted(effect, before, after)):
            yield effect


def _more_wanted(effect: Effect, before: Side, after: Side) -> bool:
    """Whether pods that run on one side are pending on the other."""
    if not (isinstance(effect, HomelessPods) and effect.subject):
        return False
    running = [
        sum(bool(pod.node_name) for pod in side.snapshot.pods_by_workload.get(effect.subject, ()))
        for side in (before, after)
    ]
    return running[1] < running[0]


def _is_standing_rule(effect: Effect, before: Side, after: Side) -> bool:
    """Whether it is the setting of a NodePool that is the same on both sides, and only meets another node."""
    if not (isinstance(effect, PinnedNodes) and effect.subject in effect.blocker.objects):
        return False
    name = effect.subject.name
    is_pool = effect.subject.kind == "NodePool"
    same_rules = before.engine.rules == after.engine.rules
    is_class_kept = before.snapshot.node_classes.keys() == after.snapshot.node_classes.keys()
    return (
        is_pool and same_rules and is_class_kept and before.snapshot.pools.get(name) == after.snapshot.pools.get(name)
    )


def _report(
    before: Side,
    after: Side,
    settled: Side,
    came: list[Effect],
    went: list[Effect],
    request: DiffRequest,
    progress: Progress,
) -> DiffReport:
    """`settled` is `after` without what soon passes."""
    count = default_trials(before.snapshot) if request.trials is None else request.trials
    if request.max_cost < inf:
        count = max(count, 2)  # with fewer, no rise is beyond chance, so the limit would never apply
    progress(f"Running {count:,} trials of each cluster")
    totals_before = _totals(before, count, request.trial_map)
    totals_after = totals_before if after is before else _totals(settled, count, request.trial_map)
    difference = compare(totals_before.trials, totals_after.trials)
    savings = difference.savings.median
    rise = Money().minus(savings)
    not_seen = sorted({*before.kinds_not_seen, *after.kinds_not_seen})
    if not_seen:
        went = []
    elif difference.saves:
        went = [*went, CostFalls(subject=None, price=savings)]
    elif difference.costs_more and rise.discounted(request.discount) * HOURS_PER_MONTH > request.max_cost:
        came = [*came, CostRises(subject=None, price=rise)]
    harms = [Harm(effect, after.fix_for(effect), effect.code in request.allowed) for effect in _ranked(came)]
    doubtful = sorted(set(after.doubtful_pools) - set(before.doubtful_pools))
    return DiffReport(
        before=totals_before,
        after=totals_after,
        difference=difference,
        harms=sorted(harms, key=lambda harm: harm.allowed),
        gains=_ranked(went),
        unchanged=len(before.effects.keys() & after.effects.keys()),
        kinds_not_seen=not_seen,
        is_partial=bool(before.partial_kinds),
        warnings=[PoolTypesUnknown(name) for name in doubtful],
    )


def _totals(side: Side, count: int, trial_map: TrialMap) -> SideTotals:
    plan = side.plan
    trials = run_trials(side.planner, max(count, 1), path=plan, trial_map=trial_map)
    return SideTotals(side.snapshot, len(plan.before), plan.price, trials)


def _ranked(effects: Sequence[Effect]) -> list[Effect]:
    """A NodePool that can launch nothing leads, since it is the cause of much else. Then the most money does."""
    return sorted(
        effects,
        key=lambda each: (not isinstance(each, NoInstanceTypes), -each.price.total, each.code, str(each.subject)),
    )
