"""What a what-if does to workloads: when it is applied, and in the drains that follow from it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator, Sequence

from kubectl_consolidate.analysis.scenario import Change
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import Budget, NodePool
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.protections import scaled
from kubectl_consolidate.findings.effects import (
    ApplyRefused,
    Effect,
    LeftPending,
    PodsPreempted,
    QuotaExceeded,
    WorkloadDown,
    WorkloadsDeleted,
    WorkLost,
)
from kubectl_consolidate.playback.impact import Impact, added_by_change
from kubectl_consolidate.playback.trials import Trials
from kubectl_consolidate.scheduling.quotas import QuotaLedger, QuotaRefusal, missing_replicas
from kubectl_consolidate.value import replace


def harms_of_applying(change: Change, baseline: Snapshot) -> Iterator[Effect]:
    if ledger := change.ledger:
        yield from (ApplyRefused(subject=ref, reason=reason) for ref, reason in ledger.refusals.items())
        if running := {ref: len(pods) for ref in ledger.emptied if (pods := baseline.running_pods(ref))}:
            yield WorkloadsDeleted(workloads=list(running), pods=sum(running.values()), paths=ledger.empty_paths)
    yield from _preemptions(change)
    yield from _over_quota(change, baseline)


def _preemptions(change: Change) -> Iterator[Effect]:
    workloads = change.reconciled.snapshot.workloads
    victims: defaultdict[Ref, list[Ref]] = defaultdict(list)
    for victim, preemptor in change.reconciled.preempted:
        # A placeholder of negative priority is there to be preempted.
        if victim.priority >= 0:
            victims[workload_of(preemptor, workloads)].append(workload_of(victim, workloads))
    for preemptor_ref, refs in victims.items():
        yield PodsPreempted(subject=preemptor_ref, workloads=sorted(set(refs)), pods=len(refs))


def _over_quota(change: Change, baseline: Snapshot) -> Iterator[Effect]:
    """A quota harms a workload if it refuses a new pod, or would refuse the successor of a pod that runs."""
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


def harms_in(impact: Sequence[Impact], baseline: Snapshot, homeless: Collection[Ref | None]) -> Iterator[Effect]:
    """`homeless` workloads are reported already, with the reason. One that does not run yet cannot go down."""
    for effect, harm in (("down", WorkloadDown), ("work-lost", WorkLost), ("pending", LeftPending)):
        found = [each for each in impact if each.effect == effect and baseline.running_pods(each.workload)]
        if effect == "pending":
            found = [each for each in found if each.workload not in homeless and each.cause != "rollout"]
        if found:
            yield harm(
                workloads=[each.workload for each in found],
                pods=sum(each.evictions for each in found),
                causes=sorted({each.cause for each in found}),
            )
