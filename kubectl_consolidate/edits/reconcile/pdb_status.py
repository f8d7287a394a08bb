"""A PodDisruptionBudget's status, as the disruption controller counts it from the pods."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.disruption.pdbs import must_stay, uncounted_pods
from kubectl_consolidate.scheduling.pod_sets import SelectorIndex
from kubectl_consolidate.value import replace


def pdbs_after(before: Snapshot, after: Snapshot, changed_pods: Sequence[Pod]) -> tuple[Pdb, ...]:
    """Recount the PDBs that changed or whose pods did. The others keep the status that was read."""
    if after.pdbs is before.pdbs and not changed_pods:
        return after.pdbs
    known = {pdb.ref: pdb for pdb in before.pdbs}
    stale = {pdb.ref for pdb in after.pdbs if known.get(pdb.ref) is not pdb}
    if changed_pods:
        stale.update(_pods_by_pdb(after.pdbs, changed_pods))
    pods = _pods_by_pdb([pdb for pdb in after.pdbs if pdb.ref in stale], after.pods)
    return tuple(_recounted(pdb, pods[pdb.ref], after) if pdb.ref in stale else pdb for pdb in after.pdbs)


def _pods_by_pdb(pdbs: Sequence[Pdb], pods: Iterable[Pod]) -> defaultdict[Ref, list[Pod]]:
    index: SelectorIndex[Ref] = SelectorIndex()
    for pdb in pdbs:
        index.add(frozenset((pdb.ref.namespace,)), pdb.selector, pdb.ref)
    namespaces = {pdb.ref.namespace for pdb in pdbs}
    selected = defaultdict(list)
    for pod in pods:
        if pod.namespace in namespaces:
            for ref in index.selecting(pod.namespace, pod.labels):
                selected[ref].append(pod)
    return selected


def _recounted(pdb: Pdb, pods: Sequence[Pod], snapshot: Snapshot) -> Pdb:
    expected = _expected(pdb, pods, snapshot)
    if expected is None:
        # The controller fails, and then only closes the PDB.
        return replace(pdb, allowed=0, sync_failed=True)
    healthy = sum(pod.active and pod.ready == "True" for pod in pods)
    desired = must_stay(pdb, expected)
    allowed = max(healthy - desired, 0) if expected else 0
    return replace(pdb, expected=expected, healthy=healthy, desired_healthy=desired, allowed=allowed, sync_failed=False)


def _expected(pdb: Pdb, pods: Sequence[Pod], snapshot: Snapshot) -> int | None:
    if pdb.max_unavailable is None and pdb.min_available is None:
        return 0
    if not pdb.counts_replicas:
        return len(pods)
    if uncounted_pods(pdb, pods):
        return None
    running: defaultdict[Ref, int] = defaultdict(int)
    for pod in pods:
        if pod.owners:
            running[workload_of(pod, snapshot.workloads)] += pod.active
    expected = 0
    for ref, count in running.items():
        workload = snapshot.workloads.get(ref)
        expected += count if workload is None or workload.replicas is None else workload.replicas
    return expected
