"""What a what-if does to workloads: when it is applied, and in the drains that follow from it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from kubectl_consolidate.analysis.scenario import Change
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.findings.change_effects import (
    ApplyRefused,
    LeftPending,
    PodsPreempted,
    QuotaExceeded,
    WorkloadDown,
    WorkloadsDeleted,
    WorkLost,
)
from kubectl_consolidate.findings.effects import Effect
from kubectl_consolidate.playback.impact import Impact, added_by_change
from kubectl_consolidate.playback.trials import Trials
from kubectl_consolidate.scheduling.quotas import QuotaLedger, QuotaRefusal, missing_replicas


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


def impact_of_change(before: Trials, after: Trials, *, frees_nodes: bool, changes_rules: bool) -> list[Impact]:
    """Return what the change does to workloads.

    Karpenter moves pods with or without a change, and any change reshuffles which. So a drain is put down to it in any
    trial only if it frees nodes, in most trials if it changes what Karpenter may do, and otherwise never.
    """
    with_it, without = [each.impact for each in after.outcomes], [each.impact for each in before.outcomes]
    shares: Counter[tuple[Ref, str]] = Counter()
    for trials, sign in ((with_it, 1), (without, -1)):
        for trial in trials:
            shares.update(dict.fromkeys(((each.workload, each.effect) for each in trial), sign))

    def is_caused(impact: Impact) -> bool:
        is_usual = shares[impact.workload, impact.effect] * 2 > len(with_it)
        return impact.cause in ("rollout", "drain") or frees_nodes or (changes_rules and is_usual)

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
