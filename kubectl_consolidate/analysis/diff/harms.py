"""What a change newly does: to the problems that stand in a cluster, to its NodePools and to its workloads."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from math import inf

from kubectl_consolidate.analysis.diff.not_checked import is_idle
from kubectl_consolidate.analysis.diff.side import Side
from kubectl_consolidate.analysis.scenario import Change
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import Budget, NodePool
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.snapshot import AUTO_MODE_GROUP, Snapshot
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.disruption.budgets import unlimited_gaps
from kubectl_consolidate.disruption.protections import scaled
from kubectl_consolidate.edits.reconcile.status import pdbs_after
from kubectl_consolidate.findings.budget_gaps import BudgetUnlimited
from kubectl_consolidate.findings.effects import (
    ApplyRefused,
    BudgetDropped,
    Effect,
    ExpiresTooSoon,
    HomelessPods,
    LeftPending,
    LimitTooLow,
    PinnedNodes,
    PodsPreempted,
    QuotaExceeded,
    WorkloadDown,
    WorkloadsDeleted,
    WorkLost,
)
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.playback.impact import Impact, added_by_change
from kubectl_consolidate.playback.trials import Trials
from kubectl_consolidate.scheduling.limits import Limits
from kubectl_consolidate.scheduling.quotas import QuotaLedger, QuotaRefusal, missing_replicas
from kubectl_consolidate.scheduling.refusals import LimitRefusal
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate
from kubectl_consolidate.text.units import go_duration
from kubectl_consolidate.value import replace

_DAY = 86400.0
_AUTO_MODE_LIFETIME = 21 * _DAY


def standing_effects(before: Side, after: Side) -> tuple[list[Effect], list[Effect]]:
    """Return the problems that only `after` has, and those that only `before` has."""
    caused, lifted = list(_caused(before, after)), list(_caused(after, before))
    counted_alike = _counted_alike(before.snapshot, after.snapshot)
    if (caused or lifted) and counted_alike.pdbs != before.snapshot.pdbs:
        # An effect must hold both by the status that was read and by our own count.
        recounted = replace(before, snapshot=counted_alike)
        caused = _among(caused, _caused(recounted, after))
        lifted = _among(lifted, _caused(after, recounted))
    runs_before, runs_after = _homeless_runs(before, after)
    caused += (effect for ref, effect in runs_after.items() if ref not in runs_before)
    lifted += (effect for ref, effect in runs_before.items() if ref not in runs_after)
    return caused, lifted


def _homeless_runs(before: Side, after: Side) -> tuple[dict[Ref, Effect], dict[Ref, Effect]]:
    """Try the next pod of each CronJob, and each workload at 0 replicas, that the change bears on."""
    old, new = before.snapshot, after.snapshot
    pools_changed = (old.pools, old.node_classes) != (new.pools, new.node_classes)
    idle = [
        ref
        for ref, workload in new.workloads.items()
        if is_idle(workload) and (pools_changed or old.workloads.get(ref) is not workload)
    ]
    told = before.effects.keys() | after.effects.keys()
    untold = [ref for ref in idle if (HomelessPods.code, ref) not in told]
    return before.homeless_runs(untold), after.homeless_runs(untold)


def _counted_alike(baseline: Snapshot, changed: Snapshot) -> Snapshot:
    """Count again each PDB that only its pods' change had counted again, lest a stale status pass for an effect."""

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
    is_pool_kept = before.snapshot.pools.get(name) == after.snapshot.pools.get(name)
    same_rules = before.engine.rules == after.engine.rules
    is_class_kept = before.snapshot.node_classes.keys() == after.snapshot.node_classes.keys()
    return effect.subject.kind == "NodePool" and is_pool_kept and same_rules and is_class_kept


def pool_harms(before: Side, after: Side) -> Iterator[Effect]:
    """Yield the harms of a NodePool's new settings, which need no pod to show them."""
    for name, pool in after.snapshot.pools.items():
        old = before.snapshot.pools.get(name)
        if pool == old:
            continue
        nodes = [state.name for state in before.managed if state.pool_name == name]
        had_room = old is None or (old.limits != pool.limits and not _limit_reached(old, before))
        if had_room and pool.replicas is None and (reached := _limit_reached(pool, before)):
            yield reached
        if _lifetime(pool) < min(_DAY, _lifetime(old)):
            yield ExpiresTooSoon(subject=pool.ref, nodes=nodes, price=before.price_of(nodes), seconds=_lifetime(pool))
        if old and old.budgets != pool.budgets:
            limiting = replace(old, budgets=tuple(each for each in old.budgets if each.nodes != "100%"))
            gaps, old_gaps = _unlimited(pool, after), _unlimited(limiting, before)
            hours = {reason: gap.hours_per_week for gap in old_gaps for reason in (gap.reason, *gap.other_reasons)}
            for gap in gaps:
                if any(gap.hours_per_week > hours.get(reason, 0) for reason in (gap.reason, *gap.other_reasons)):
                    yield BudgetDropped(subject=pool.ref, nodes=nodes, price=before.price_of(nodes), gap=gap)
        if _is_too_long_for_auto_mode(pool) and not (old and _is_too_long_for_auto_mode(old)):
            lifetime = "Never" if pool.expire_after is None else go_duration(pool.expire_after)
            reason = (
                f"On EKS Auto Mode, expireAfter ({lifetime}) plus terminationGracePeriod "
                f"({go_duration(_grace(pool))}) may not exceed 21 days."
            )
            yield ApplyRefused(subject=pool.ref, reason=reason)


def _limit_reached(pool: NodePool, today: Side) -> LimitTooLow | None:
    """Return the limit that leaves no room for even the pool's smallest node, beside those that run today."""
    engine = today.engine
    used = engine.index.node_index.capacity_by_pool[pool.name]
    reached = [name for name, limit in sorted(pool.limits.items()) if limit < used.get(name, 0)]
    template = NodeClaimTemplate(pool, engine.catalogs.for_pool(pool), [], engine.rules)
    if isinstance(refusal := Limits(engine.index.node_index, (), engine.rules).affordable(template), LimitRefusal):
        reached.append(refusal.subject)
    if not reached:
        return None
    return LimitTooLow(
        subject=pool.ref, resource=reached[0], limit=pool.limits[reached[0]], used=used.get(reached[0], 0)
    )


def _unlimited(pool: NodePool, side: Side) -> list[BudgetUnlimited]:
    does_not_parse = side.engine.allowance(pool.name, "Underutilized").error
    return [] if does_not_parse else list(unlimited_gaps(pool, side.snapshot.now))


def _lifetime(pool: NodePool | None) -> float:
    return inf if pool is None or pool.expire_after is None else pool.expire_after


def _grace(pool: NodePool) -> float:
    """Return the terminationGracePeriod, which on Auto Mode is a day by default."""
    return _DAY if pool.termination_grace is None else pool.termination_grace


def _is_too_long_for_auto_mode(pool: NodePool) -> bool:
    return pool.node_class.group == AUTO_MODE_GROUP and _lifetime(pool) + _grace(pool) > _AUTO_MODE_LIFETIME


def harms_of_applying(change: Change, baseline: Snapshot) -> Iterator[Effect]:
    if ledger := change.ledger:
        yield from (ApplyRefused(subject=ref, reason=reason) for ref, reason in ledger.refusals.items())
        if running := {ref: len(pods) for ref in ledger.emptied if (pods := baseline.running_pods(ref))}:
            yield WorkloadsDeleted(workloads=list(running), pods=sum(running.values()), paths=ledger.empty_paths)
    yield from _preemptions(change)
    yield from _over_quota(change, baseline)


def _preemptions(change: Change) -> Iterator[Effect]:
    workloads = change.reconciled.snapshot.workloads
    # A placeholder of negative priority is there to be preempted.
    preempted = [(victim, preemptor) for victim, preemptor in change.reconciled.preempted if victim.priority >= 0]
    for preemptor, pairs in grouped(preempted, lambda pair: workload_of(pair[1], workloads)).items():
        victims = {workload_of(victim, workloads) for victim, _ in pairs}
        yield PodsPreempted(subject=preemptor, workloads=sorted(victims), pods=len(pairs))


def _over_quota(change: Change, baseline: Snapshot) -> Iterator[Effect]:
    """Yield each quota that refuses a new pod, or would refuse the successor of a pod that runs."""
    after = change.reconciled.snapshot
    refused: defaultdict[Ref, dict[Ref, QuotaRefusal]] = defaultdict(dict)
    for each in change.reconciled.refused:
        ref = workload_of(each.pod, after.workloads)
        if baseline.workloads.get(ref) is not after.workloads.get(ref) or not missing_replicas(ref, baseline):
            refused[each.refusal.quota][ref] = each.refusal
    changed = {name for name, quotas in change.edited.quotas.items() if baseline.quotas.get(name) != quotas}
    already = {(ref, refusal.quota) for ref, refusal in _successors_refused(baseline, changed)}
    for ref, refusal in _successors_refused(after, changed):
        if (ref, refusal.quota) not in already:
            refused[refusal.quota].setdefault(ref, refusal)
    for quota, refusals in refused.items():
        first = next(iter(refusals.values()))
        yield QuotaExceeded(subject=quota, workloads=list(refusals), needed=first.needed, unset=first.unset)


def _successors_refused(snapshot: Snapshot, namespaces: Collection[str]) -> Iterator[tuple[Ref, QuotaRefusal]]:
    ledger = QuotaLedger(snapshot)
    for ref in snapshot.pods_by_workload if namespaces else ():
        if ref.namespace in namespaces and ref.kind != "Pod" and (pods := snapshot.running_pods(ref)):
            ledger.release(pods[0])
            yield from ((ref, refusal) for refusal in ledger.refusals(pods[0]))
            ledger.charge(pods[0])


def exposed_workloads(baseline: Snapshot, edited: Snapshot) -> set[Ref]:
    """Return the workloads whose own PDB changes, or whose NodePool may now disrupt more."""
    sizes = Counter(node.labels.get(NODE_POOL) for node in baseline.nodes)
    pools = {name for name, old in baseline.pools.items() if _is_bolder(edited.pools.get(name, old), old, sizes[name])}
    nodes = {node.name for node in baseline.nodes if node.labels.get(NODE_POOL) in pools}
    pods = [pod for pod in baseline.pods if pod.node_name in nodes]
    for pdb in baseline.pdbs:
        if pdb.selector is not None and edited.pdbs_by_ref.get(pdb.ref) != pdb:
            neighbours = (pod for pod in baseline.pods if pod.namespace == pdb.ref.namespace)
            pods += (pod for pod in neighbours if pdb.selector.matches(pod.labels))
    return {workload_of(pod, baseline.workloads) for pod in pods}


def _is_bolder(new: NodePool, old: NodePool, nodes: int) -> bool:
    def is_shorter(now: float | None, was: float | None) -> bool:
        return now is not None and (was is None or now < was)

    return (
        (new.policy != old.policy and (old.policy == "WhenEmpty" or new.policy == "WhenEmptyOrUnderutilized"))
        or is_shorter(new.consolidate_after, old.consolidate_after)
        or is_shorter(new.termination_grace, old.termination_grace)
        or not all(any(_is_as_strict(each, budget, nodes) for each in new.budgets) for budget in old.budgets)
    )


def _is_as_strict(new: Budget, old: Budget, nodes: int) -> bool:
    try:
        is_lower = scaled(new.nodes, nodes) <= scaled(old.nodes, nodes)
    except ValueError:
        return new == old
    return is_lower and replace(new, nodes="") == replace(old, nodes="")


def impact_of_change(
    before: Trials, after: Trials, *, frees_nodes: bool, changes_rules: bool, exposed: Container[Ref] = ()
) -> list[Impact]:
    """Return what the change does to workloads.

    Karpenter moves pods with or without a change, and any change reshuffles which. So a drain is put down to it in any
    trial if it frees nodes or the workload is `exposed`, in most trials if it changes what Karpenter may do, and
    otherwise never.
    """
    with_it, without = [each.impact for each in after.outcomes], [each.impact for each in before.outcomes]
    shares: Counter[tuple[Ref, str]] = Counter()
    for trials, sign in ((with_it, 1), (without, -1)):
        for trial in trials:
            shares.update(dict.fromkeys(((each.workload, each.effect) for each in trial), sign))

    def is_caused(impact: Impact) -> bool:
        is_usual = shares[impact.workload, impact.effect] * 2 > len(with_it)
        is_direct = impact.cause in ("rollout", "drain") or impact.workload in exposed
        return is_direct or frees_nodes or (changes_rules and is_usual)

    return list(filter(is_caused, added_by_change(with_it, without)))


def harms_in(impact: Sequence[Impact], before: Side, homeless: Collection[Ref | None]) -> Iterator[Effect]:
    """Yield the harms to workloads that run without the change. The `homeless` are reported already, with a reason."""

    def runs(workload: Ref) -> bool:
        gets_a_node = (HomelessPods.code, workload) not in before.effects
        return any(pod.node_name or gets_a_node for pod in before.snapshot.running_pods(workload))

    running = [each for each in impact if runs(each.workload)]
    for effect, harm in (("down", WorkloadDown), ("work-lost", WorkLost), ("pending", LeftPending)):
        found = [each for each in running if each.effect == effect]
        if effect == "pending":
            found = [each for each in found if each.workload not in homeless and each.cause != "rollout"]
        if found:
            yield harm(
                workloads=[each.workload for each in found],
                pods=sum(each.evictions for each in found),
                causes=sorted({each.cause for each in found}),
            )
